"""Numbers of votes, and the scatter that they add to a row's shares."""

import numpy as np

from .._data.frames import require_in_memory
from .._data.tables import as_floats
from .._data.target import check_lengths
from .._typing import Array, Table
from ._mixtures import MOST_VOTES


def read_votes(votes: Table, rows: int) -> Array:
    """One number of votes a row, from a column or from one number for all. It may be infinite."""
    require_in_memory(votes=votes)
    values = as_floats(votes, "votes", "pass one number a row")[0].astype(np.float64)
    if values.ndim > 1:
        raise ValueError(f"votes must be one number a row, but has shape {values.shape}")
    values = np.full(rows, values) if values.ndim == 0 else values
    check_lengths(rows, len(values), "votes")
    bad = ~(values >= 1) | (values != np.floor(values))
    if bad.any():
        raise ValueError(
            f"votes has {values[bad.argmax()]:g} in row {bad.argmax()}; pass whole numbers from 1, "
            "or np.inf for shares with no noise of voting"
        )
    return np.where(values > MOST_VOTES, np.inf, values)


def draw_votes(shares: Array, votes: Array, rng: np.random.Generator) -> Array:
    """The shares seen when each row's votes are cast. Infinitely many show the true shares."""
    finite, seen = np.isfinite(votes), shares.copy()
    seen[finite] = (
        rng.multinomial(votes[finite].astype(np.int64), shares[finite]) / votes[finite, None]
    )
    return seen
