"""Triangular fuzzy memberships."""

from typing import Any

import numpy as np

from .._data.frames import frame_like, require_in_memory
from .._data.labels import check_class_count, check_classes, class_array
from .._data.messages import listing
from .._data.names import no_answer_codes
from .._data.tables import as_floats
from .._typing import Table


def from_scores(scores: Table, centres: Any, *, classes: Any = None) -> Table:
    """Share each continuous score between the two classes whose centres lie around it.

    A class's membership is 1 at its centre and falls linearly to 0 at its neighbours' centres.
    Scores beyond the outer centres belong wholly to the outer classes. Between them nothing is
    lost: ``Y @ centres`` gives the scores back.

    Parameters
    ----------
    scores : column of n numbers
    centres : list of K rising numbers
    classes : list, optional
        Names for the columns of a frame. By default the centres.

    Returns
    -------
    table of shape (n, K)
        A frame, with the same index, if `scores` is a frame's column. Otherwise an array.

    Examples
    --------
    >>> from popm.targets import from_scores
    >>> from_scores([-3, 2.5, 10], centres=[0, 10, 30])
    array([[1.  , 0.  , 0.  ],
           [0.75, 0.25, 0.  ],
           [0.  , 1.  , 0.  ]])
    """
    require_in_memory(scores=scores)
    remedy = "convert it to plain numbers"
    values = as_floats(scores, "scores", remedy)[0].astype(np.float64)
    if values.ndim not in (1, 2) or values.shape[1:] not in ((), (1,)):
        raise ValueError(f"scores must be one number a row, but has shape {values.shape}")
    values = values.ravel()
    if not np.isfinite(values).all():
        row = np.isfinite(values).argmin()
        raise ValueError(f"scores has {values[row]} in row {row}; drop that row")
    peaks = as_floats(centres, "centres", remedy)[0].astype(np.float64)
    if peaks.ndim != 1 or len(peaks) < 2:
        raise ValueError(f"centres must list a number for each of 2 or more classes: {centres!r}")
    if not (np.isfinite(peaks).all() and (np.diff(peaks) > 0).all()):
        raise ValueError(f"centres must be finite and rise strictly; got {listing(peaks)}")
    check_class_count(len(peaks), "centres")
    names = class_array(centres) if classes is None else check_classes(classes)
    if len(names) != len(peaks):
        raise ValueError(f"classes has {len(names)} names, but there are {len(peaks)} centres")
    if (outside := (values < peaks[0]) | (values > peaks[-1])).any():
        known = np.union1d(values[outside], peaks).tolist()
        if codes := [code for code in no_answer_codes(known, len(values), 0) if code not in peaks]:
            raise ValueError(
                f"scores has {listing(codes)}, which seem to mean no answer; drop those rows, or "
                "clip scores to the outer centres to keep them"
            )
    values = values.clip(peaks[0], peaks[-1])
    upper = np.searchsorted(peaks, values).clip(1)
    part = (values - peaks[upper - 1]) / (peaks[upper] - peaks[upper - 1])
    shares, rows = np.zeros((len(values), len(peaks))), np.arange(len(values))
    shares[rows, upper - 1], shares[rows, upper] = 1 - part, part
    return frame_like(scores, shares, names.tolist())
