"""The linear design, on dense or sparse rows. Its coefficients are on standardised features."""

from copy import copy

import numpy as np
from scipy import linalg
from scipy.sparse import issparse

from ..._backend.linalg import is_definite
from ..._data.rows import Block, LocalRows, Rows
from ..._families.base import Loss
from ..._predictors.latent import LinearLatent
from ..._solvers.hessian import Hessian
from ..._typing import Array
from . import linear_sums as sums
from . import sparse
from .base import (
    FEW_ROWS,
    ROUGH_FROM,
    Design,
    Evaluation,
    FewRows,
    linear_sensitivity,
    mixed,
    unmixed,
)
from .collinearity import finds_null_vector, null_space
from .low_rank import basis_of, sketched
from .scaling import standardizer

# With more features a full Hessian may cost more than the whole fit, so a low-rank one goes first.
_SKETCH_FROM = 400
# Beyond this many there is never a full Hessian: each copy would take over 72 MiB.
MOST_FULL = 3072
# The first rank holds the common factors of most tables. It has at most 1 / 16 of X's entries, so
# that applying it adds little to an evaluation.
_FIRST_RANK, _ENTRIES_A_FACTOR = 144, 16
# A slow fit multiplies its rank by this, up to a factor of 64 MiB.
_RANK_GROWTH, _MOST_FACTOR = 4, 2**23
# With m rows a feature, a sample's Hessian leaves 1 / sqrt(m) of the error at each iteration.
_ROWS_A_FEATURE, _ROWS_A_FEATURE_WIDE, _ROWS_A_RANK = 10, 6, 32
# A narrow table's sample grows to 150 rows a feature, while that costs less than an evaluation.
_LEAST_SAMPLE, _AMPLE_ROWS_A_FEATURE, _PRODUCTS_AN_ENTRY = 2000, 150, 20
# A sample is only worth its copy if the whole is this many times larger.
_SAMPLE_GAIN = 1.5
# A sample rules out collinearity if its correlation matrix has no eigenvalue below this.
_CLEARLY_DEFINITE = 1e-8
# Evaluations that a fit takes with a full Hessian.
_FULL_EVALUATIONS = 20


class LinearDesign(Design):
    """With `unpenalised`, coefficients span only the directions that the data can tell apart.

    That makes the solution the one of minimum norm. `covariance` is that of the standardised
    features, in those directions; it is empty where the fit has no need of it.
    """

    def __init__(self, rows: Rows, *, standardize: bool, unpenalised: bool) -> None:
        width, self._compaction = rows.n_features, None
        self._entries = rows.extent.rows * width
        if isinstance(rows, LocalRows) and issparse(rows.block.X):
            block, self._compaction = sparse.compacted(rows.block)
            rows, self._entries = LocalRows(block), block.X.nnz
        self.rows = self._sample = rows
        self.inputs = standardizer(rows, sums.moments)
        self.size = count = rows.n_features
        scale = self.inputs.scale
        self.penalty = 1.0 if standardize else np.where(scale > 0, scale * scale, 1.0)
        self.covariance = np.zeros((0, 0))
        self._basis: Array | None = None
        self._rank: int | None = None  # of the Hessian, or None for a full one
        self._rough = not unpenalised and count >= ROUGH_FROM
        self._can_be_full = count <= min(MOST_FULL, max(_SKETCH_FROM, 2 * rows.extent.rows))
        varying = int(np.count_nonzero(scale))
        # Whether an unpenalised fit has features that vary, but not independently.
        self.is_collinear = unpenalised and varying >= rows.extent.rows
        if count <= _SKETCH_FROM or (unpenalised and self._can_be_full):
            self._prepare_full(unpenalised)
            self.is_collinear |= self.size < varying
        else:
            self._prepare_low_rank(min(_FIRST_RANK, self._entries // (_ENTRIES_A_FACTOR * count)))
            self.is_collinear = self.is_collinear or (
                unpenalised and finds_null_vector(rows, self.inputs)
            )
            self.patience = _FULL_EVALUATIONS + self._cost_of_more()
        self.is_unique = not (unpenalised and (self.is_collinear or varying < width))

    def _sampled(self, size: int) -> Rows:
        worthwhile = _SAMPLE_GAIN * size < self.rows.extent.rows
        return LocalRows(self.rows.sample(size)) if worthwhile else self.rows

    def _is_typical(self, variances: Array) -> bool:
        """Whether a sample has each feature's variance to a factor of 2, and so misses none."""
        seen = variances[self.inputs.scale > 0]
        return bool(((seen > 0.5) & (seen < 2)).all())

    def _covariance(self, rows: Rows) -> Array:
        return rows.sum(sums.covariance, self.inputs)[0] / self.rows.extent.weight

    def _prepare_full(self, unpenalised: bool) -> None:
        """A sample will do unless it misses a rare feature or cannot rule out collinearity."""
        count = self.size
        affordable = _PRODUCTS_AN_ENTRY * self.rows.extent.rows // max(count, 1)
        ample = min(_AMPLE_ROWS_A_FEATURE * count, affordable)
        sample = self._sampled(max(_LEAST_SAMPLE, _ROWS_A_FEATURE * count, ample))
        if sample is not self.rows:
            covariance, varies = self._covariance(sample), self.inputs.scale > 0
            seen = covariance if varies.all() else covariance[np.ix_(varies, varies)]
            if self._is_typical(covariance.diagonal()) and is_definite(seen, _CLEARLY_DEFINITE):
                self._sample, self.covariance = sample, covariance
        if not unpenalised:
            return
        if self._sample is self.rows:
            self.covariance = self._covariance(self.rows)
        if (null := null_space(self.covariance)).size:
            # The minimum-norm solution is orthogonal to the null space in the penalty's metric.
            self._basis = linalg.qr((null.T * self.penalty).T)[0][:, null.shape[1] :].T
            self.covariance = self._basis @ self.covariance @ self._basis.T
            self.size, self.penalty = len(self._basis), 1.0

    def _typical_sample(self, size: int) -> Rows:
        size, block = max(size, _LEAST_SAMPLE), getattr(self.rows, "block", None)
        step = self.rows.extent.rows // size
        if self._compaction:
            sample = self.rows
        elif (
            step > 1 and block is not None and block.weights is None and block.X.flags.c_contiguous
        ):
            # Wide rows are dear to copy, and a slice of them is read in place.
            X, target = block.X[::step], np.ascontiguousarray(block.target[::step])
            sample = LocalRows(Block(X, target, np.full(len(X), len(block) / len(X))))
        else:
            sample = self._sampled(size)
        if sample is self.rows:
            return sample
        squares = sample.sum(sums.moments, self.inputs.shift)[1] / self.rows.extent.weight
        return sample if self._is_typical(squares * self.inputs.scale**2) else self.rows

    def _prepare_low_rank(self, rank: int) -> None:
        self._rank = min(rank, self.size, self.rows.extent.rows, _MOST_FACTOR // self.size)
        self._sample = self._typical_sample(_ROWS_A_RANK * self._rank)

    def _cost_of_more(self) -> float:
        """What the next better Hessian would cost, in evaluations of the loss."""
        count, rows = self.size, self.rows.extent.rows
        if not self._can_be_full:
            return np.inf
        used = 1.0 if self._compaction else min(1.0, _ROWS_A_FEATURE_WIDE * count / rows)
        products = used * self._entries**2 / rows / 2 + count**3 / 3
        return products / (_PRODUCTS_AN_ENTRY * self._entries)

    @property
    def scale(self) -> Array:
        """The inverse standard deviation of each of X's columns, or 0 for a constant one."""
        scale = self.inputs.scale
        return scale if self._compaction is None else self._compaction.widened(scale)

    @property
    def is_low_rank(self) -> bool:
        return self._rank is not None

    def _raw(self, coef: Array, loss: Loss) -> Array:
        """Each latent score's coefficients on the centred features."""
        return mixed(loss, coef if self._basis is None else coef @ self._basis) * self.inputs.scale

    def scores(self, coef: Array, loss: Loss) -> LinearLatent:
        """As `latent`, but for `rows`, from which empty sparse columns are gone."""
        return LinearLatent(self.inputs.shift, self._raw(coef, loss))

    def latent(self, coef: Array, loss: Loss) -> LinearLatent:
        latent = self.scores(coef, loss)
        return latent if self._compaction is None else self._compaction.restored(latent)

    def evaluate(self, coef: Array, loss: Loss, parameters: Array, alpha: float) -> Evaluation:
        value, d_raw, d_parameters = self.rows.sum(
            sums.evaluate, self._raw(coef, loss), loss, parameters, self.inputs.shift
        )
        d_coef = unmixed(loss, d_raw * self.inputs.scale)
        if self._basis is not None:
            d_coef = d_coef @ self._basis.T
        return self._penalised((value, d_coef, d_parameters), coef, alpha)

    def hessian(self, coef: Array, loss: Loss, parameters: Array) -> Hessian:
        if self.covariance.size and not coef.any() and not loss.curvature_needs_target:
            # At the start all rows have one curvature, so the covariance is the Hessian already.
            weight = np.array([self.rows.extent.weight])
            unit = loss.curvature(np.zeros(1), weight, mixed(loss, coef[:, :1]), parameters)
            cross = np.zeros((len(unit.inner), self.size))
            return Hessian(unit.rows[0] * self.covariance, cross, unit.inner, unit.coupling)
        arguments = self.inputs, self.scores(coef, loss), loss, parameters, self._rough
        if self._rank is None:
            gram, cross, inner, coupling = self._sample.sum(sums.hessian, *arguments)
            if self._basis is not None:
                gram, cross = self._basis @ gram @ self._basis.T, cross @ self._basis.T
            return Hessian(gram, cross, inner, coupling)
        # Sketch with rows of X, which lie nearer the leading eigenvectors than random vectors do.
        X = self._sample.sample(max(self._rank, 1)).X[: self._rank]
        basis = basis_of(self.inputs(X.toarray() if issparse(X) else X))
        hessian = sketched(basis, self._sample.sum(sums.hessian, *arguments, basis), self._rough)
        if not self.is_collinear:
            return hessian
        # With a diagonal in proportion to the penalty, the solver finds the minimum-norm solution.
        return hessian._replace(diagonal=self.penalty * np.mean(hessian.diagonal / self.penalty))

    def few_rows(self) -> FewRows | None:
        sample, count = self._sample, self._sample.extent.rows
        if (
            self._compaction
            or self._basis is not None
            or (sample is self.rows and count > FEW_ROWS)
        ):
            return None
        block = sample.block if isinstance(sample, LocalRows) else sample.sample(count)
        return FewRows(block, self.inputs.shift, self.inputs.scale, sample is not self.rows)

    def refined(self, coef: Array, hessian: Hessian, slow: bool) -> tuple[Design, Array]:
        if not slow:
            return self, coef
        other = copy(self)
        if self._rank is None:
            other._rough, other._sample = False, self.rows
        elif self._can_be_full:
            other._rank = None
            other._sample = self._typical_sample(_ROWS_A_FEATURE_WIDE * self.size)
        else:
            other._rough = False
            other._prepare_low_rank(max(_FIRST_RANK, _RANK_GROWTH * self._rank))
        return other, coef

    def sensitivity(self, alpha: float) -> float:
        return linear_sensitivity(self.size)
