"""What a tuned model minimises, and what ``scoring="auto"`` stands for."""

from collections.abc import Callable

import numpy as np

from .._data.parameters import one_of
from .._data.rows import Dataset
from .._typing import Array
from ..metrics._losses import log_rows, maec_rows, ranked_probability_rows

# From true and predicted shares to one loss a row.
RowLoss = Callable[[Array, Array], Array]

# Keeps the log loss finite where a prediction has underflowed.
_LEAST_SHARE = 1e-15
# MAEC aims at the median of each cumulative share. With this many votes or fewer, that median is 0
# for an end class of probability 0.06, so the class would be predicted never to occur.
_FEW_VOTES = 10
# Shares that were rounded to two decimals still count as fractions.
_ROUNDING = 0.005
# Enough to tell a majority of rows to within 2%.
_JUDGED_ROWS = 2000


def _finite_log_rows(true: Array, predicted: Array) -> Array:
    return log_rows(true, np.maximum(predicted, _LEAST_SHARE))


ROW_LOSSES: dict[str, RowLoss] = {
    "maec": maec_rows,
    "log_loss": _finite_log_rows,
    "rps": ranked_probability_rows,
}
SCORING = one_of("auto", *ROW_LOSSES)


def choose_scoring(scoring: str, data: Dataset) -> str:
    """A key of `ROW_LOSSES`. "auto" is the RPS if most rows hold few votes, and else MAEC.

    The RPS is bounded, so it chooses with less noise than the log loss, and to no harm by either.
    Votes are read off the shares, so that counts, percents and fractions are judged alike.
    """
    if scoring != "auto":
        return scoring
    block = data.rows.sample(_JUDGED_ROWS)
    if block.target.ndim == 1:
        return "rps"
    few = np.zeros(len(block), dtype=bool)
    for votes in range(1, _FEW_VOTES + 1):
        counts = block.target * votes
        few |= (abs(counts - counts.round()) <= _ROUNDING * votes).all(axis=1)
    return "rps" if np.average(few, weights=block.weights) > 0.5 else "maec"
