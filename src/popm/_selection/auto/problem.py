"""What one automatic fit was given: its rows, as numbers, and its settings."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from ..._backend.memory import require_memory
from ..._data.rows import Block, Dataset, LocalRows
from ..._data.target import as_shares
from ..._encoding.fitting import Encoded
from ..._penalised.designs.outliers import find_outliers
from ..._penalised.designs.scaling import standardizer
from ..._typing import Array
from ..clock import Clock
from ..splits import Split, tuning_rows

# With more columns than this, a table is of words, spectra or the like.
WIDE = 200
# A wide table with fewer non-zeros than this is treated as sparse.
_SPARSE_SHARE = 0.1
# On real tables these rank kernels, widths and metrics as an exact fit does. The second number
# serves wide tables, and fits that turn out too rich for the first.
FEW_LANDMARKS, MANY_LANDMARKS = 128, 256
# More rows than these hardly change the choice. Wide tables get fewer, down to the second number.
_TUNING_ROWS, _FEWEST_TUNING_ROWS = 6000, 500
# About how many copies of the tuning rows the search holds at once.
_COPIES = 8
# With more rows trees lead, and the finer points of kernels hardly matter.
_LARGE = 20_000


def stored_as(X: Any, sparse: bool) -> Any:
    if issparse(X) == sparse:
        return X
    if sparse:
        return csr_array(X, dtype=np.float64)
    work = "X as a dense table, which is what this model's kernels read,"
    require_memory(8.0 * X.shape[0] * X.shape[1], work, "pass fewer rows at a time")
    return X.toarray()


def _block_stored_as(block: Block, sparse: bool) -> Block:
    return replace(block, X=stored_as(block.X, sparse))


@dataclass(frozen=True)
class Problem:
    """`signs` are those of `monotonic_cst`, by feature. `budget` is of memory, in bytes."""

    data: Dataset
    encoded: Encoded | None
    signs: Array | None
    weighting: str
    monotone: bool
    seed: int
    budget: float
    clock: Clock
    scoring: str = "rps"
    sparse: bool = False

    def wants_sparse(self) -> bool:
        """Whether to work on sparse rows. It follows from the values, not from their container."""
        X = self.data.rows.sample(_FEWEST_TUNING_ROWS).X
        if not isinstance(self.data.rows, LocalRows):
            return issparse(X)
        if issparse(X) and 8 * self.rows * self.width > self.budget:
            return True
        filled = X.count_nonzero() if issparse(X) else np.count_nonzero(X)
        return self.width > WIDE and filled < _SPARSE_SHARE * X.shape[0] * self.width

    def stored(self, sparse: bool) -> "Problem":
        rows = self.data.rows.map(_block_stored_as, sparse)
        return replace(self, data=replace(self.data, rows=rows), sparse=sparse)

    @property
    def rows(self) -> int:
        return self.data.rows.extent.rows

    @property
    def width(self) -> int:
        return self.data.rows.n_features

    @property
    def classes(self) -> int:
        return len(self.data.mass)

    @property
    def tuning_size(self) -> int:
        room = np.inf if self.sparse else self.budget / (8 * self.width * _COPIES)
        return int(min(max(room, _FEWEST_TUNING_ROWS), _TUNING_ROWS))

    @property
    def is_sample(self) -> bool:
        """Whether dense rows are screened on a sample, and then validated at their real size."""
        return self.rows > self.tuning_size and not self.sparse

    @property
    def is_large(self) -> bool:
        return self.is_sample and self.rows > _LARGE

    @property
    def exact_rows(self) -> int:
        """As many as an exact kernel may have, at 8 bytes for each pair."""
        return max(MANY_LANDMARKS, int(np.sqrt(self.budget / 8)))

    @property
    def tree_rows(self) -> int:
        """As many as trees may have: a copy of each, its bins, and each bag's scores and sums."""
        return max(MANY_LANDMARKS, int(self.budget / (10 * self.width + 40 * self.classes + 250)))

    @cached_property
    def block(self) -> Block:
        """The rows to tune on."""
        block = tuning_rows(self.data, self.tuning_size)
        X = block.X if self.sparse else np.ascontiguousarray(block.X, dtype=np.float64)
        return replace(block, X=X, target=as_shares(block.target, self.classes))

    @cached_property
    def has_outliers(self) -> bool:
        """Whether a few far values flatten a standardised feature, which no sparse one is."""
        rows = LocalRows(self.block)
        return not self.sparse and any(find_outliers(rows, standardizer(rows).scale))

    def features(self, split: Split, rows: Block) -> Any:
        """The features of these rows, made without the targets that the split holds out."""
        if self.encoded is None or not self.encoded.encoding.supervised:
            return rows.X
        tested, units = self.block.full_index()[split.test], self.encoded.units
        hidden = np.isin(units, units[tested]) if split.trained is None else ~split.trained
        hidden[tested] = True
        return stored_as(self.encoded.holding_out(hidden)[rows.full_index()], self.sparse)
