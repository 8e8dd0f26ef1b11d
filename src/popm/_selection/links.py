"""Checks on left-out rows that learned links beat logistic ones, where the score is flexible."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._data.messages import quietly
from .._data.rows import Block, Dataset
from .._data.target import as_shares
from .._penalised.curves import learn_links
from .._penalised.objective import Control, Objective
from .._penalised.smoothing import SAME_DECIMALS
from .._typing import Array
from ..metrics._losses import ranked_probability_rows
from .sample import training_part

# With this many rows for each coefficient, a score cannot overfit enough to fake a bend.
_ROWS_A_VALUE = 10
# One in this many distinct scores is left out.
_PARTS = 3
# A gain that matters shows long before the fits converge, and so does overfitting.
_ROUGH = Control(tol=3e-3, max_iter=60, on_average=True)


def gains_on_left_out_rows(
    logistic: Callable[[Dataset], Objective],
    data: Dataset,
    size: int,
    precomputed: bool,
    smoothing: float,
    sample: Block,
    scores: Array,
) -> bool:
    """Whether the gain passes its standard error. True at once if `size` coefficients are few.

    `logistic` gives the logistic objective on some rows. Rows of one score are left out together,
    so that copies cannot vouch for each other.
    """
    distinct, ranks = np.unique(scores.round(SAME_DECIMALS), return_inverse=True)
    part = len(sample) / data.rows.extent.rows
    if _ROWS_A_VALUE * min(size * part, len(distinct)) <= len(sample):
        return True
    # Counted from the middle, so that reversing the classes leaves out the same rows.
    held = abs(2 * np.arange(len(distinct)) + 1 - len(distinct)) // 2 % _PARTS == 1
    if held.sum() < 2:
        return False
    out = held[ranks]
    sample = replace(sample, weights=sample.full_weights() * part)
    with quietly():  # the fit itself gives any warning that is due
        objective = logistic(training_part(data, sample, ~out, precomputed))
        start = objective.solve(_ROUGH)
        learned = learn_links(objective, start, objective.data, _ROUGH, smoothing).model
    test = sample.take(out)
    truth, models = as_shares(test.target, len(data.mass)), (objective.model(start), learned)
    before, after = (ranked_probability_rows(truth, model.shares(test.X)) for model in models)
    gains = np.bincount(ranks[out], test.full_weights() * (before - after), len(held))[held]
    return bool(gains.mean() > gains.std(ddof=1) / math.sqrt(len(gains)))
