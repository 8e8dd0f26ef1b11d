"""The linear design, on dense rows. Coordinates are standardised coefficients."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, cg

from .._backend.native import core, threads
from .._data.rows import Block, LocalRows, Rows
from .._families.base import Loss
from .._predictors.kernel import InputMap
from .._predictors.latent import LinearLatent
from .._typing import Array
from .base import Design, Evaluation, Hessian, evaluate_stored, hessian_at, mixed, unmixed
from .scaling import dense_moments, standardizer

# Beyond this many features a full Hessian costs more than it saves.
WIDE = 1500
# An eigenvalue of the correlation matrix below this, relative to the largest, is rounding.
_COLLINEAR = 1e-13


class DenseFeatures:
    """What the linear design needs from one block of rows. `sparse.py` has the other kind."""

    moments = staticmethod(dense_moments)

    @staticmethod
    def evaluate(
        block: Block, coef: Array, loss: Loss, parameters: Array, shift: Array
    ) -> tuple[Any, ...]:
        return evaluate_stored(block, coef, loss, parameters, shift)

    @staticmethod
    def correlate(block: Block, latent: LinearLatent) -> tuple[Any, ...]:
        """The centred features times the weighted latent scores."""
        values, features = (
            latent(block.X) * block.full_weights(),
            core.Features(block.X, latent.centre),
        )
        return (core.multiply_transposed(features, values, threads())[0],)

    @staticmethod
    def covariance(block: Block, inputs: InputMap) -> tuple[Any, ...]:
        total = np.zeros((block.X.shape[1],) * 2)
        for part in _chunks(block):
            total += core.weighted_gram(inputs(part.X), part.full_weights(), threads())
        return (total,)

    @staticmethod
    def hessian(
        block: Block, inputs: InputMap, coef: Array, loss: Loss, parameters: Array
    ) -> tuple[Any, ...]:
        total: tuple[Any, ...] = (0.0,) * 4
        for part in _chunks(block):
            terms = hessian_at(inputs(part.X), part, coef, loss, parameters)
            total = tuple(a + b for a, b in zip(total, terms, strict=False))
        return total


def _chunks(block: Block) -> list[Block]:
    """Slices small enough to standardise in a copy."""
    step = max(2**19 // block.X.shape[1], 4096)
    return [block.take(slice(start, start + step)) for start in range(0, len(block), step)]


def _diagonal_hessian(
    block: Block, features: Any, latent: LinearLatent, loss: Loss, parameters: Array
) -> tuple[Any, ...]:
    curvature = loss.curvature(block.target, block.full_weights(), latent(block.X), parameters)
    first, second = features.moments(replace(block, weights=curvature.rows), latent.centre)
    return first, second, curvature.inner, curvature.coupling


class LinearDesign(Design):
    """With `unpenalised`, coordinates span only the directions that the data can tell apart.

    That makes the solution the one of minimum norm.
    """

    def __init__(
        self, rows: Rows, *, standardize: bool, unpenalised: bool, features: Any = DenseFeatures
    ) -> None:
        self._rows, self._features, self._unpenalised = rows, features, unpenalised
        self.inputs = standardizer(rows, features.moments)
        self.size = count = rows.n_features
        scale = self.inputs.scale
        self.penalty = 1.0 if standardize else np.where(scale > 0, scale * scale, 1.0)
        self.is_wide = count > WIDE
        self._basis: Array | None = None
        self.is_unique = not unpenalised or (count < rows.extent.rows and bool(scale.all()))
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
            return self._rows.sum(self._features.correlate, latent)[0] * scale / weight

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
        return rows.sum(self._features.covariance, self.inputs)[0] / self._rows.extent.weight

    @staticmethod
    def _null_space(covariance: Array) -> Array:
        count = len(covariance)
        if core.cholesky(covariance - count * _COLLINEAR * np.eye(count), threads()):
            return np.zeros((count, 0))
        values, vectors = linalg.eigh(covariance)
        return vectors[:, values <= _COLLINEAR * values[-1]]

    def _expanded(self, coef: Array) -> Array:
        return coef if self._basis is None else coef @ self._basis

    def latent(self, coef: Array, loss: Loss) -> LinearLatent:
        return LinearLatent(
            self.inputs.shift, mixed(loss, self._expanded(coef)) * self.inputs.scale
        )

    def evaluate(self, coef: Array, loss: Loss, parameters: Array, alpha: float) -> Evaluation:
        raw = mixed(loss, self._expanded(coef)) * self.inputs.scale
        value, d_raw, d_parameters = self._rows.sum(
            self._features.evaluate, raw, loss, parameters, self.inputs.shift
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
        gram, cross, inner, coupling = self._sample.sum(
            self._features.hessian, self.inputs, self._expanded(coef), loss, parameters
        )
        if self._basis is not None:
            gram, cross = self._basis @ gram @ self._basis.T, cross @ self._basis.T
        return Hessian(gram, cross, inner, coupling)

    def column_curvature(
        self, coef: Array, loss: Loss, parameters: Array
    ) -> tuple[Array, Array, Array]:
        """Each coordinate's own curvature, then the `inner` and `coupling` of a Hessian."""
        first, second, inner, coupling = self._rows.sum(
            _diagonal_hessian, self._features, self.latent(coef, loss), loss, parameters
        )
        centred = np.maximum(second - first * first / (inner[0, 0] + 1e-300), 0)
        return centred * self.inputs.scale**2, inner, coupling

    def reach(self, alpha: float) -> float:
        return 6 + 2 * float(np.sqrt(self.size))
