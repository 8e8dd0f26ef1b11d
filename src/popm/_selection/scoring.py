"""What a tuned model minimises."""

import numpy as np

from .._data.parameters import one_of
from ..metrics._losses import RowLoss, log_rows, maec_rows, ranked_probability_rows

# Keeps the log loss finite where a prediction has underflowed.
_LEAST_SHARE = 1e-15
# Losses are rounded to this many decimals, so that noise in the last digits cannot break a tie.
DIGITS = 10

ROW_LOSSES: dict[str, RowLoss] = {
    "maec": maec_rows,
    "log_loss": lambda true, predicted: log_rows(true, np.maximum(predicted, _LEAST_SHARE)),
    "rps": ranked_probability_rows,
}
SCORING = one_of("auto", *ROW_LOSSES)


def choose_scoring(scoring: str) -> str:
    """A key of `ROW_LOSSES`. "auto" is the ranked probability score.

    That is a proper score, so it rewards mean shares. It is also bounded, so it chooses with less
    noise than the log loss.
    """
    return "rps" if scoring == "auto" else scoring
