"""The tables that come with the package."""

from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from .._data import check_parameters
from .._data.parameters import FLAG

_PNEUMO = """\
Pneumoconiosis in coal miners

371 miners in 8 groups. The feature is a group's years of exposure, and the target counts its
miners by severity: normal, mild, severe.

Collected by Ashford (1959). Taken from the R package VGAM (GPL-3).
"""
_HOUSING = """\
Satisfaction with housing in Copenhagen

1,681 householders in 24 groups. The features mark their influence on management (against low), the
type of dwelling (against a tower) and contact with other residents (against low). The target counts
them by satisfaction: Low, Medium, High.

Collected by Madsen (1976). Taken from the R package MASS (GPL-2 or GPL-3).
"""
_WINE = """\
Bitterness of wine

72 ratings from 1 (least bitter) to 5: nine judges each tasted eight bottles. The features mark a
warm crush, and contact between juice and skins. `groups` holds each row's judge.

Collected by Randall (1989). Taken from the R package ordinal (GPL-2 or later).
"""
_SOUP = """\
Telling a test soup from a reference

1,847 ratings by 185 respondents, from 1 (sure that it is the reference) to 6 (sure that it is not).
PROD says whether the soup was the reference or a test product, PRODID which of six it was, and DAY
on which of two days it was tasted. SOUPTYPE (the kind usually eaten), GENDER and LOCATION describe
the respondent, RESP, whom `groups` holds.

Collected by Unilever Research. Taken from the R package ordinal (GPL-2 or later).
"""
_STRAWBERRY = """\
Red core disease in strawberries

48 plots: the crosses of three male and four female parents, in four blocks. The target counts each
plot's nine or ten plants by rising damage: C1, C2, C3.

Collected by Jansen (1990). Taken from the R package agridat (MIT).
"""
_ELECTION = """\
The importance of religion to Canadians

2,231 adults of the 2011 Canadian Election Study say how important religion is in their life: not,
notvery, somewhat or very. The sample was stratified by `province`, which `groups` holds. `weight`
is the number of adults that each stands for. The others are gender, education, an urban or rural
home, and whether abortion should be banned.

Collected by Fournier, Cutler, Soroka and Stolle, and distributed by the Institute for Social
Research, York University. Taken from the R package carData (GPL-2 or later), as CES11.
"""
_ARCTIC_LAKE = """\
Sediments of an Arctic lake

39 samples from the bed of a lake. The feature is the depth of the water in metres, and the target
is the sample's shares by ever finer grain: sand, silt, clay. They are rounded.

Published in Aitchison's The Statistical Analysis of Compositional Data (1986). Taken from the R
package DirichletReg (GPL-2 or later).
"""
_STREPTOMYCIN = """\
Streptomycin for pulmonary tuberculosis

107 patients of the trial of 1948, randomised to an `arm`. `rad_num` is the change in the chest
X-ray after six months, from 1 (death) to 6 (considerable improvement). The other columns describe
the patient at the start, and one has no `baseline_esr`. `groups` holds the gender, within which the
arms were drawn.

Collected by the Medical Research Council. Taken from the R package medicaldata (MIT), as strep_tb.
"""


def _read(name: str) -> pd.DataFrame:
    with files(__package__).joinpath(f"{name}.csv").open() as file:
        return pd.read_csv(file)


def _counts(name: str, description: str) -> Bunch:
    table = _read(name)
    target = table.filter(regex="^y_")
    data = table.drop(columns=target.columns).astype(float)
    return Bunch(data=data, target=target.rename(columns=lambda y: y[2:]), DESCR=description)


def _analysis(name: str, factors: list[str], target: Any, groups: str, description: str) -> Bunch:
    """A table with text columns: its factors as indicators, and the columns as they are."""
    table = _read(name)
    return Bunch(
        data=pd.get_dummies(table[factors], drop_first=True, dtype=float),
        target=table[target] if isinstance(target, list) else table[target].rename("rating"),
        groups=pd.factorize(table[groups], sort=True)[0].astype(np.int64) + 1,
        frame=table,
        DESCR=description,
    )


def _deliver(table: Bunch, return_X_y: bool, as_frame: bool) -> Any:
    check_parameters(locals(), return_X_y=FLAG, as_frame=FLAG)
    table.feature_names = table.data.columns.tolist()
    classes = table.target.columns if table.target.ndim == 2 else np.unique(table.target)
    table.classes = classes.tolist()
    if not as_frame:
        table.pop("frame", None)
        table.data, table.target = (
            np.array(t.to_numpy().tolist()) for t in (table.data, table.target)
        )
    return (table.data, table.target) if return_X_y else table


def load_pneumo(*, return_X_y: bool = False, as_frame: bool = False) -> Any:
    """Counts of coal miners by severity of pneumoconiosis, from Ashford (1959).

    There are 8 rows, 1 feature and 3 classes. The usual model takes the feature's logarithm.

    Parameters
    ----------
    return_X_y : bool, default=False
        Return ``(data, target)`` alone.
    as_frame : bool, default=False
        Give `data` and `target` as pandas objects.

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
    return _deliver(_counts("pneumo", _PNEUMO), return_X_y, as_frame)


def load_housing(*, return_X_y: bool = False, as_frame: bool = False) -> Any:
    """Counts of Copenhagen householders by satisfaction, from Madsen (1976).

    There are 24 rows, 6 features and 3 classes. Options and result are as for `load_pneumo`.

    Examples
    --------
    >>> from popm.datasets import load_housing
    >>> X, Y = load_housing(return_X_y=True)
    >>> X.shape, Y.shape
    ((24, 6), (24, 3))
    """
    return _deliver(_counts("housing", _HOUSING), return_X_y, as_frame)


def load_wine(*, return_X_y: bool = False, as_frame: bool = False) -> Any:
    """Ratings of the bitterness of wine, one label a row, from Randall (1989).

    There are 72 rows, 2 features and 5 classes. Options and result are as for `load_pneumo`, and
    the result's `groups` says which of nine judges gave each rating. With `as_frame`, its `frame`
    is the whole table with its text columns, ready for `popm.clm`.

    Examples
    --------
    >>> from popm.datasets import load_wine
    >>> wine = load_wine()
    >>> wine.feature_names, wine.target[:4].tolist()
    (['temp_warm', 'contact_yes'], [2, 3, 3, 4])
    """
    wine = _analysis("wine", ["temp", "contact"], "rating", "judge", _WINE)
    return _deliver(wine, return_X_y, as_frame)


def load_soup(*, return_X_y: bool = False, as_frame: bool = False) -> Any:
    """Ratings of how surely a soup differs from a reference, from Unilever Research.

    There are 1,847 labels in 6 classes, by 185 respondents. Options and result are as for
    `load_wine`.

    Examples
    --------
    >>> from popm.datasets import load_soup
    >>> load_soup(as_frame=True).frame.columns.tolist()
    ['RESP', 'PROD', 'PRODID', 'SURENESS', 'DAY', 'SOUPTYPE', 'GENDER', 'LOCATION']
    """
    factors = ["PROD", "DAY", "SOUPTYPE", "GENDER", "LOCATION"]
    return _deliver(_analysis("soup", factors, "SURENESS", "RESP", _SOUP), return_X_y, as_frame)


def load_strawberry(*, return_X_y: bool = False, as_frame: bool = False) -> Any:
    """Counts of strawberry plants by damage from red core disease, from Jansen (1990).

    There are 48 plots and 3 classes. Options and result are as for `load_wine`.

    Examples
    --------
    >>> from popm.datasets import load_strawberry
    >>> load_strawberry(as_frame=True).frame.loc[0].tolist()[:3]
    ['P1', 'P5', 'B1']
    """
    factors, classes = ["male", "female", "block"], ["C1", "C2", "C3"]
    plots = _analysis("strawberry", factors, classes, "plot", _STRAWBERRY)
    return _deliver(plots, return_X_y, as_frame)


def load_election(*, return_X_y: bool = False, as_frame: bool = False) -> Any:
    """A survey with weights and strata: the importance of religion, in the 2011 Canadian election.

    There are 2,231 labels in 4 classes. Options and result are as for `load_wine`.

    Examples
    --------
    >>> from popm.datasets import load_election
    >>> load_election().classes
    ['not', 'notvery', 'somewhat', 'very']
    """
    factors = ["gender", "education", "urban"]
    adults = _analysis("election", factors, "importance", "province", _ELECTION)
    return _deliver(adults, return_X_y, as_frame)


def load_streptomycin(*, return_X_y: bool = False, as_frame: bool = False) -> Any:
    """The Medical Research Council's randomised trial of streptomycin for tuberculosis (1948).

    There are 107 labels in 6 classes. Options and result are as for `load_wine`.

    Examples
    --------
    >>> from popm.datasets import load_streptomycin
    >>> load_streptomycin(as_frame=True).frame["arm"].value_counts().to_dict()
    {'Streptomycin': 55, 'Control': 52}
    """
    factors = ["arm", "gender", "baseline_condition"]
    patients = _analysis("streptomycin", factors, "rad_num", "gender", _STREPTOMYCIN)
    return _deliver(patients, return_X_y, as_frame)


def load_arctic_lake(*, return_X_y: bool = False, as_frame: bool = False) -> Any:
    """Shares of sand, silt and clay in a lake's bed by depth, from Aitchison (1986).

    There are 39 rows, 1 feature and 3 classes. Options and result are as for `load_pneumo`. With
    `as_frame`, the result's `frame` is the whole table, ready for `popm.clm`.

    Examples
    --------
    >>> from popm.datasets import load_arctic_lake
    >>> load_arctic_lake(as_frame=True).frame.loc[0].to_dict()
    {'depth': 10.4, 'sand': 0.775, 'silt': 0.195, 'clay': 0.03}
    """
    lake = _counts("arctic_lake", _ARCTIC_LAKE)
    lake.frame = lake.data.join(lake.target)
    return _deliver(lake, return_X_y, as_frame)
