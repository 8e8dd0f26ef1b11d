"""The linear design, on dense or sparse rows. Its coefficients are on standardised features."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg
from scipy.sparse import issparse
from scipy.sparse.linalg import LinearOperator, cg

from .._backend.native import core, threads
from .._data.rows import Block, LocalRows, Rows
from .._families.base import Loss
from .._predictors.kernel import InputMap
from .._predictors.latent import LinearLatent
from .._typing import Array
from . import dense, sparse
from .base import Design, Evaluation, Hessian, curvature_on, linear_sensitivity, mixed, unmixed
from .scaling import standardizer

# Beyond this many features a full Hessian costs more than it saves.
WIDE = 1500
# An eigenvalue of the correlation matrix below this, relative to the largest, is rounding.
_COLLINEAR = 1e-13
# Rows whose curvature, with a value for each threshold, is held at once.
_CHUNK = 2**15


def algebra(X: Any) -> Any:
    return sparse if issparse(X) else dense


def _evaluate(block: Block, *arguments: Any) -> Evaluation:
    return algebra(block.X).evaluate(block, *arguments)


def _moments(block: Block, shift: Array) -> tuple[Array, ...]:
    return algebra(block.X).moments(block, shift)


def _correlate(block: Block, latent: LinearLatent) -> tuple[Array]:
    values = latent(block.X) * block.full_weights()
    return (algebra(block.X).transposed(block.X, values, latent.centre)[0],)


def _covariance(block: Block, inputs: InputMap) -> tuple[Array]:
    return (algebra(block.X).gram(block.X, block.full_weights(), inputs),)


def _hessian(
    block: Block, inputs: InputMap, latent: LinearLatent, loss: Loss, parameters: Array
) -> tuple[Any, ...]:
    if len(block) > _CHUNK:
        total: tuple[Any, ...] = (0.0,) * 4
        for at in range(0, len(block), _CHUNK):
            terms = _hessian(block.take(slice(at, at + _CHUNK)), inputs, latent, loss, parameters)
            total = tuple(a + b for a, b in zip(total, terms, strict=True))
        return total
    X = block.X
    rows, cross, inner, coupling = curvature_on(block, latent(X), loss, parameters)
    cross = algebra(X).transposed(X, np.ascontiguousarray(cross), inputs.shift) * inputs.scale
    return algebra(X).gram(X, rows, inputs), cross, inner, coupling


def _diagonal_hessian(
    block: Block, latent: LinearLatent, loss: Loss, parameters: Array
) -> tuple[Any, ...]:
    curvature = curvature_on(block, latent(block.X), loss, parameters)
    first, second = _moments(replace(block, weights=curvature.rows), latent.centre)
    return curvature.rows.sum(), first, second, curvature.inner, curvature.coupling


class LinearDesign(Design):
    """With `unpenalised`, coefficients span only the directions that the data can tell apart.

    That makes the solution the one of minimum norm.
    """

    def __init__(self, rows: Rows, *, standardize: bool, unpenalised: bool) -> None:
        width, self._compaction = rows.n_features, None
        if isinstance(rows, LocalRows) and issparse(rows.block.X):
            block, self._compaction = sparse.compacted(rows.block)
            rows = LocalRows(block)
        self._rows, self._unpenalised = rows, unpenalised
        self.inputs = standardizer(rows, _moments)
        self.size = count = rows.n_features
        scale = self.inputs.scale
        self.penalty = 1.0 if standardize else np.where(scale > 0, scale * scale, 1.0)
        self.is_wide = count > WIDE
        self._basis: Array | None = None
        self._sample, self.covariance = rows, np.zeros((0, 0))
        self.is_unique = not unpenalised or np.count_nonzero(scale) == width < rows.extent.rows
        if self.is_wide:
            self.is_unique = self.is_unique and not (unpenalised and self._finds_null_vector())
            return
        self._sample, self.covariance = self._choose_sample()
        if unpenalised and (null := self._null_space(self.covariance)).size:
            self.is_unique = False
            # The minimum-norm solution is orthogonal to the null space in the penalty's metric.
            self._basis = linalg.qr((null.T * self.penalty).T)[0][:, null.shape[1] :].T
            self.covariance = self._basis @ self.covariance @ self._basis.T
            self.size, self.penalty = len(self._basis), 1.0

    def _finds_null_vector(self) -> bool:
        """Whether conjugate gradients leave part of a random vector that the features ignore."""
        scale, weight = self.inputs.scale, self._rows.extent.weight

        def correlate(vector: Array) -> Array:
            latent = LinearLatent(self.inputs.shift, (vector * scale)[None])
            return self._rows.sum(_correlate, latent)[0] * scale / weight

        probe = np.random.default_rng(0).standard_normal(self.size)
        operator = LinearOperator((self.size, self.size), correlate, dtype=np.float64)
        left = probe - cg(operator, correlate(probe), rtol=1e-12, maxiter=200)[0]
        return bool(left @ left > 1e-10 and left @ correlate(left) < _COLLINEAR * (left @ left))

    def _choose_sample(self) -> tuple[Rows, Array]:
        """Rows to precondition on, and their correlation matrix.

        A sample will do unless it misses a rare feature or cannot rule out collinearity.
        """
        rows, count = self._rows, self._rows.n_features
        size = max(2000, 10 * count, min(150 * count, 20 * rows.extent.rows // count))
        if 1.5 * size < rows.extent.rows:
            sample = LocalRows(rows.sample(size))
            covariance = self._covariance(sample)
            varies = self.inputs.scale > 0
            seen = covariance[np.ix_(varies, varies)]
            typical = (abs(np.log2(seen.diagonal() + 1e-9)) < 1).all()
            if typical and core.cholesky(seen - 1e-8 * np.eye(len(seen)), threads()):
                return sample, covariance
        return rows, self._covariance(rows) if self._unpenalised else np.zeros((0, 0))

    def _covariance(self, rows: Rows) -> Array:
        return rows.sum(_covariance, self.inputs)[0] / self._rows.extent.weight

    @staticmethod
    def _null_space(covariance: Array) -> Array:
        count = len(covariance)
        if core.cholesky(covariance - count * _COLLINEAR * np.eye(count), threads()):
            return np.zeros((count, 0))
        values, vectors = linalg.eigh(covariance)
        return vectors[:, values <= _COLLINEAR * values[-1]]

    def _raw(self, coef: Array, loss: Loss) -> Array:
        """Each latent score's coefficients on the centred features."""
        return mixed(loss, coef if self._basis is None else coef @ self._basis) * self.inputs.scale

    def latent(self, coef: Array, loss: Loss) -> LinearLatent:
        latent = LinearLatent(self.inputs.shift, self._raw(coef, loss))
        return latent if self._compaction is None else self._compaction.restored(latent)

    def evaluate(self, coef: Array, loss: Loss, parameters: Array, alpha: float) -> Evaluation:
        value, d_raw, d_parameters = self._rows.sum(
            _evaluate, self._raw(coef, loss), loss, parameters, self.inputs.shift
        )
        d_coef = unmixed(loss, d_raw * self.inputs.scale)
        if self._basis is not None:
            d_coef = d_coef @ self._basis.T
        return self._penalised((value, d_coef, d_parameters), coef, alpha)

    def hessian(self, coef: Array, loss: Loss, parameters: Array) -> Hessian:
        if self.is_wide:
            curvature, inner, coupling = self.column_curvature(coef, loss, parameters)
            if self._unpenalised:  # steps in the penalty's own metric keep the norm least
                curvature = self.penalty * np.mean(curvature / self.penalty)
            return Hessian(np.zeros((0, 0)), np.zeros((len(inner), 0)), inner, coupling, curvature)
        if self.covariance.size and not coef.any() and not loss.curvature_needs_target:
            # At the start all rows have one curvature, so the covariance is the Hessian already.
            weight = np.array([self._rows.extent.weight])
            unit = loss.curvature(np.zeros(1), weight, mixed(loss, coef[:, :1]), parameters)
            cross = np.zeros((len(unit.inner), self.size))
            return Hessian(unit.rows[0] * self.covariance, cross, unit.inner, unit.coupling)
        latent = LinearLatent(self.inputs.shift, self._raw(coef, loss))
        gram, cross, inner, coupling = self._sample.sum(
            _hessian, self.inputs, latent, loss, parameters
        )
        if self._basis is not None:
            gram, cross = self._basis @ gram @ self._basis.T, cross @ self._basis.T
        return Hessian(gram, cross, inner, coupling)

    def column_curvature(
        self, coef: Array, loss: Loss, parameters: Array
    ) -> tuple[Array, Array, Array]:
        """Each coefficient's own curvature, then the `inner` and `coupling` of a Hessian."""
        latent = LinearLatent(self.inputs.shift, self._raw(coef, loss))
        total, first, second, inner, coupling = self._rows.sum(
            _diagonal_hessian, latent, loss, parameters
        )
        centred = np.maximum(second - first * first / (total + 1e-300), 0)
        return centred * self.inputs.scale**2, inner, coupling

    def sensitivity(self, alpha: float) -> float:
        return linear_sensitivity(self.size)
