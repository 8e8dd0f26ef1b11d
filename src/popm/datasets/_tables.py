"""The tables that come with the package. A loader's docstring is its table's `DESCR`."""

import inspect
from collections.abc import Callable, Sequence
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from .._data import check_parameters
from .._data.parameters import FLAG


def _load(
    loader: Callable[..., Any],
    options: dict[str, bool],
    target: str | list[str],
    factors: Sequence[str] = (),
    groups: str | None = None,
) -> Any:
    """The features are the indicators of the `factors`, or with none, all the other columns."""
    check_parameters(options, return_X_y=FLAG, as_frame=FLAG)
    with files(__package__).joinpath(f"{loader.__name__.removeprefix('load_')}.csv").open() as file:
        frame = pd.read_csv(file).rename(columns=lambda name: name.removeprefix("y_"))
    features = frame[list(factors)] if factors else frame.drop(columns=target)
    X = pd.get_dummies(features, drop_first=True).astype(float)
    Y = frame[target] if isinstance(target, list) else frame[target].rename("rating")
    table = Bunch(
        feature_names=X.columns.tolist(),
        classes=target if isinstance(target, list) else np.unique(Y).tolist(),
        DESCR="\n\n".join((inspect.getdoc(loader) or "").split("\n\n")[:3]) + "\n",
    )
    if groups:
        table.groups = pd.factorize(frame[groups], sort=True)[0].astype(np.int64) + 1
    if options["as_frame"]:
        table.update(data=X, target=Y, frame=frame)
    else:
        table.update(data=np.array(X, order="C"), target=np.array(Y.to_numpy().tolist()))
    return (table.data, table.target) if options["return_X_y"] else table


def load_pneumo(*, return_X_y: bool = False, as_frame: bool = False) -> Any:
    """Pneumoconiosis in coal miners.

    371 miners in 8 groups. The feature is a group's years of exposure, of which the usual model
    takes the logarithm. The target counts its miners by severity: normal, mild, severe.

    Collected by Ashford (1959). Taken from the R package VGAM (GPL-3).

    Parameters
    ----------
    return_X_y : bool, default=False
        Return ``(data, target)`` alone.
    as_frame : bool, default=False
        Give `data` and `target` as pandas objects, and the whole table as `frame`, for `popm.clm`.

    Returns
    -------
    Bunch
        With `data`, `target`, `feature_names`, `classes` (lowest first) and `DESCR`.

    Examples
    --------
    >>> from popm.datasets import load_pneumo
    >>> miners = load_pneumo()
    >>> miners.classes, miners.target[-1].tolist()
    (['normal', 'mild', 'severe'], [4, 2, 5])
    """
    return _load(load_pneumo, locals(), ["normal", "mild", "severe"])


def load_housing(*, return_X_y: bool = False, as_frame: bool = False) -> Any:
    """Satisfaction with housing in Copenhagen. Options and result are as for `load_pneumo`.

    1,681 householders in 24 groups. The features mark their influence on management (against low),
    the type of dwelling (against a tower) and contact with other residents (against low). The
    target counts them by satisfaction: Low, Medium, High.

    Collected by Madsen (1976). Taken from the R package MASS (GPL-2 or GPL-3).

    Examples
    --------
    >>> from popm.datasets import load_housing
    >>> load_housing().data.shape
    (24, 6)
    """
    return _load(load_housing, locals(), ["Low", "Medium", "High"])


def load_wine(*, return_X_y: bool = False, as_frame: bool = False) -> Any:
    """Bitterness of wine. Options and result are as for `load_pneumo`.

    72 ratings from 1 (least bitter) to 5: nine judges each tasted eight bottles. The features mark
    a warm crush, and contact between juice and skins. `groups` holds each row's judge.

    Collected by Randall (1989). Taken from the R package ordinal (GPL-2 or later).

    Examples
    --------
    >>> from popm.datasets import load_wine
    >>> load_wine().feature_names
    ['temp_warm', 'contact_yes']
    """
    return _load(load_wine, locals(), "rating", ["temp", "contact"], "judge")


def load_soup(*, return_X_y: bool = False, as_frame: bool = False) -> Any:
    """Telling a test soup from a reference. Options and result are as for `load_pneumo`.

    1,847 ratings by 185 respondents, from 1 (sure that it is the reference) to 6 (sure that it is
    not). PROD says whether the soup was the reference or a test product, PRODID which of six it
    was, and DAY on which of two days it was tasted. SOUPTYPE (the kind usually eaten), GENDER and
    LOCATION describe the respondent, RESP, whom `groups` holds.

    Collected by Unilever Research. Taken from the R package ordinal (GPL-2 or later).

    Examples
    --------
    >>> from popm.datasets import load_soup
    >>> load_soup(as_frame=True).frame.columns.tolist()
    ['RESP', 'PROD', 'PRODID', 'SURENESS', 'DAY', 'SOUPTYPE', 'GENDER', 'LOCATION']
    """
    factors = ["PROD", "DAY", "SOUPTYPE", "GENDER", "LOCATION"]
    return _load(load_soup, locals(), "SURENESS", factors, "RESP")


def load_strawberry(*, return_X_y: bool = False, as_frame: bool = False) -> Any:
    """Red core disease in strawberries. Options and result are as for `load_pneumo`.

    48 plots: the crosses of three male and four female parents, in four blocks. The target counts
    each plot's nine or ten plants by rising damage: C1, C2, C3. `groups` numbers the plots.

    Collected by Jansen (1990). Taken from the R package agridat (MIT).

    Examples
    --------
    >>> from popm.datasets import load_strawberry
    >>> load_strawberry(as_frame=True).frame.loc[0].tolist()[:3]
    ['P1', 'P5', 'B1']
    """
    return _load(load_strawberry, locals(), ["C1", "C2", "C3"], ["male", "female", "block"], "plot")


def load_election(*, return_X_y: bool = False, as_frame: bool = False) -> Any:
    """The importance of religion to Canadians. Options and result are as for `load_pneumo`.

    2,231 adults of the 2011 Canadian Election Study say how important religion is in their life:
    not, notvery, somewhat or very. The sample was stratified by `province`, which `groups` holds.
    `weight` is the number of adults that each stands for. The others are gender, education, an
    urban or rural home, and whether abortion should be banned.

    Collected by Fournier, Cutler, Soroka and Stolle, and distributed by the Institute for Social
    Research, York University. Taken from the R package carData (GPL-2 or later), as CES11.

    Examples
    --------
    >>> from popm.datasets import load_election
    >>> load_election().classes
    ['not', 'notvery', 'somewhat', 'very']
    """
    factors = ["gender", "education", "urban"]
    return _load(load_election, locals(), "importance", factors, "province")


def load_streptomycin(*, return_X_y: bool = False, as_frame: bool = False) -> Any:
    """Streptomycin for pulmonary tuberculosis. Options and result are as for `load_pneumo`.

    107 patients of the trial of 1948, randomised to an `arm`. `rad_num` is the change in the chest
    X-ray after six months, from 1 (death) to 6 (considerable improvement). The other columns
    describe the patient at the start, and one has no `baseline_esr`. `groups` holds the gender,
    within which the arms were drawn.

    Collected by the Medical Research Council. Taken from the R package medicaldata (MIT), as
    strep_tb.

    Examples
    --------
    >>> from popm.datasets import load_streptomycin
    >>> load_streptomycin(as_frame=True).frame["arm"].value_counts().to_dict()
    {'Streptomycin': 55, 'Control': 52}
    """
    factors = ["arm", "gender", "baseline_condition"]
    return _load(load_streptomycin, locals(), "rad_num", factors, "gender")


def load_arctic_lake(*, return_X_y: bool = False, as_frame: bool = False) -> Any:
    """Sediments of an Arctic lake. Options and result are as for `load_pneumo`.

    39 samples from the bed of a lake. The feature is the depth of the water in metres, and the
    target is the sample's shares by ever finer grain: sand, silt, clay. They are rounded.

    Published in Aitchison's The Statistical Analysis of Compositional Data (1986). Taken from the R
    package DirichletReg (GPL-2 or later).

    Examples
    --------
    >>> from popm.datasets import load_arctic_lake
    >>> load_arctic_lake(as_frame=True).frame.loc[0].to_dict()
    {'depth': 10.4, 'sand': 0.775, 'silt': 0.195, 'clay': 0.03}
    """
    return _load(load_arctic_lake, locals(), ["sand", "silt", "clay"])
