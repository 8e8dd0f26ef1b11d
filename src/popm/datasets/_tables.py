"""The tables that come with the package."""

from importlib.resources import files
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from .._data import check_parameters
from .._data.parameters import FLAG
from .._typing import Array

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


def _read(name: str) -> tuple[list[str], Array]:
    header, *lines = files(__package__).joinpath(f"{name}.csv").read_text("ascii").splitlines()
    return header.split(","), np.loadtxt(lines, delimiter=",")


def _counts(name: str, description: str) -> Bunch:
    columns, values = _read(name)
    classes = [column.removeprefix("y_") for column in columns if column.startswith("y_")]
    width = len(columns) - len(classes)
    return Bunch(
        data=values[:, :width].copy(),
        target=values[:, width:].astype(np.int64),
        feature_names=columns[:width],
        classes=classes,
        DESCR=description,
    )


def _deliver(table: Bunch, return_X_y: bool, as_frame: bool) -> Any:
    check_parameters(
        {"return_X_y": return_X_y, "as_frame": as_frame}, return_X_y=FLAG, as_frame=FLAG
    )
    if as_frame:
        try:
            import pandas
        except ImportError as error:
            raise ImportError("as_frame=True needs pandas; install it, or take arrays") from error
        table.data = pandas.DataFrame(table.data, columns=table.feature_names)
        if table.target.ndim == 2:
            table.target = pandas.DataFrame(table.target, columns=table.classes)
        else:
            table.target = pandas.Series(table.target, name="rating")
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
    the result's `groups` says which of nine judges gave each rating.

    Examples
    --------
    >>> from popm.datasets import load_wine
    >>> wine = load_wine()
    >>> wine.feature_names, wine.target[:4].tolist()
    (['temp_warm', 'contact_yes'], [2, 3, 3, 4])
    """
    columns, values = _read("wine")
    judges, ratings = values[:, 2].astype(np.int64), values[:, 3].astype(np.int64)
    table = Bunch(
        data=values[:, :2].copy(),
        target=ratings,
        groups=judges,
        feature_names=columns[:2],
        classes=np.unique(ratings).tolist(),
        DESCR=_WINE,
    )
    return _deliver(table, return_X_y, as_frame)
