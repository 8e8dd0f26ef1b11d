"""A fit's rows as the automatic search needs them: encoded, dense or sparse, and sampled."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from ..._backend.memory import require_memory
from ..._data.rows import Block, Dataset, LocalRows
from ..._data.target import as_shares
from ..._encoding.fitting import Encoded
from ..._penalised.designs.outliers import find_outliers
from ..._penalised.designs.scaling import standardizer
from ..._typing import Array, Table
from ..boosting import mixed_features
from ..splits import Split, count_units, make_splits, tuning_rows
from ..weighting import weighted_at
from .search import Fold
from .stages import WIDE
from .trainer import MANY_LANDMARKS, Resources, Trainer

# More rows than these hardly change the choice. Wide tables get fewer, down to the second number.
_TUNING_ROWS, _FEWEST_TUNING_ROWS = 6000, 500
# About how many copies of the tuning rows the search holds at once.
_COPIES = 8
# A wide table with fewer non-zeros than this is text or the like, and is treated as sparse.
_SPARSE_SHARE = 0.1
# Designs that a fold keeps, memory allowing. Later stages come back to about so many.
_KEPT_DESIGNS = 8
# With fewer units there is nothing to validate on, and with up to the second number each is a fold.
_FEWEST_UNITS, _LEAVE_ONE_OUT = 4, 10
# Five folds waste fewer rows and three take less time. From here on, time matters more.
_MANY_UNITS = 600


def wants_sparse(data: Dataset, memory_budget_mb: float) -> bool:
    """Whether to work on sparse rows. It follows from the values, not from their container."""
    X = data.rows.sample(_FEWEST_TUNING_ROWS).X
    if not isinstance(data.rows, LocalRows):
        return issparse(X)
    if issparse(X) and 8 * data.rows.extent.rows * X.shape[1] > memory_budget_mb * 2**20:
        return True
    filled = X.count_nonzero() if issparse(X) else np.count_nonzero(X)
    return X.shape[1] > WIDE and filled < _SPARSE_SHARE * X.shape[0] * X.shape[1]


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
    """All rows (`data`), and those to tune on (`block`)."""

    data: Dataset
    block: Block
    is_whole: bool  # whether `block` stands for every row
    encoded: Encoded | None
    resources: Resources

    @classmethod
    def of(
        cls,
        data: Dataset,
        encoded: Encoded | None,
        sparse: bool,
        seed: int,
        budget_mb: float,
        signs: Array | None = None,
    ) -> "Problem":
        data = replace(data, rows=data.rows.map(_block_stored_as, sparse))
        size = _TUNING_ROWS
        if not sparse:
            room = budget_mb * 2**20 / (8 * data.rows.n_features * _COPIES)
            size = min(size, max(int(room), _FEWEST_TUNING_ROWS))
        block = tuning_rows(data, size)
        X = block.X if sparse else np.ascontiguousarray(block.X, dtype=np.float64)
        block = replace(block, X=X, target=as_shares(block.target, len(data.mass)))
        mixed = mixed_features(None if encoded is None else encoded.encoding, data.rows.n_features)
        resources = Resources(float(block.full_weights().mean()), seed, budget_mb, signs, mixed)
        return cls(data, block, data.rows.extent.rows <= size, encoded, resources)

    @property
    def sparse(self) -> bool:
        return issparse(self.block.X)

    def splits(self, cv: Any, X: Table) -> list[Split]:
        """None at all if there is too little to validate on. The first have most to train on."""
        block, count = self.block, count_units(self.block)
        if cv is None and count < _FEWEST_UNITS and "groups" not in block.extras:
            return []
        folds = count if count <= _LEAVE_ONE_OUT else 3 if count > _MANY_UNITS else 5
        splits = make_splits(cv, self.data, block, self.resources.seed, folds, X)
        return sorted(splits, key=lambda split: -len(split.train))

    def has_outliers(self) -> bool:
        """Sparse columns are not standardised, so far values matter less there."""
        rows = LocalRows(self.block)
        return not self.sparse and any(find_outliers(rows, standardizer(rows).scale))

    def weighted(self, precision: float | None) -> Block:
        """The tuning rows. With a `precision`, they are weighed by their effective votes."""
        if precision is None:
            return self.block
        rows = weighted_at(self.data.part(self.block), precision).rows
        assert isinstance(rows, LocalRows)
        return rows.block

    def features(self, split: Split, rows: Block) -> Any:
        """The features of these rows, made without the targets that the split holds out."""
        if self.encoded is None or not self.encoded.supervised:
            return rows.X
        tested, units = self.block.full_index()[split.test], self.encoded.units
        hidden = np.isin(units, units[tested]) if split.trained is None else ~split.trained
        hidden[tested] = True
        return stored_as(self.encoded.holding_out(hidden)[rows.full_index()], self.sparse)

    def fold(self, split: Split, X: Any, precision: float | None, kept: int = 1) -> Fold:
        # A candidate is only settings, so empty columns can go.
        if issparse(X) and X.nnz and self.resources.signs is None:
            X = X[:, np.unique(X.indices)]
        block = replace(self.weighted(precision), X=X)
        trainer = Trainer(self.data.part(block.take(split.train)), self.resources, kept)
        return Fold(trainer, X[split.test], split.test)

    def designs_in_budget(self) -> int:
        """How many rough designs fit in half of the memory budget."""
        rows = len(self.block)
        size = 8 * rows * (min(rows, MANY_LANDMARKS) + min(self.block.X.shape[1], WIDE * 5))
        if self.sparse:
            size = max(size, 4 * rows**2)
        return int(self.resources.memory_budget_mb * 2**20 / 2 / size)

    def kept_designs(self, folds: int) -> int:
        return min(max(self.designs_in_budget() // folds, 1), _KEPT_DESIGNS)
