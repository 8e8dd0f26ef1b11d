"""What the kernel estimators share."""

from dataclasses import field
from typing import Any

from .._data.features import check_kernel_matrix
from .._data.rows import Dataset, LocalRows
from .._families.base import Loss, function_count
from .._penalised.designs.kernel.choice import Sizing
from .._penalised.designs.kernel.gram import Space
from .._penalised.designs.kernel.pivots import check_semidefinite
from .._penalised.designs.outliers import check_far_values
from .._penalised.designs.scaling import identity, standardizer
from .._penalised.objective import Objective, Solution
from .._predictors.kernel import Kernel
from .._predictors.latent import KernelLatent, LinearLatent
from .._predictors.models import LatentModel
from .._typing import Array
from .base import SolvedEstimator
from .state import State


def dual_coef(model: LatentModel, support: Array) -> Array:
    """One row a latent score, one column a row of `support`."""
    assert isinstance(model.latent, KernelLatent | LinearLatent)
    coef = model.latent.coef
    return coef.copy() if isinstance(model.latent, KernelLatent) else coef[:, support]


class KernelEstimator(SolvedEstimator):
    kernel: str = "rbf"
    degree: int = 3
    coef0: float = 1.0
    n_components: int | str | None = "auto"
    random_state: Any = None
    memory_budget_mb: float = 512
    standardize: bool = True
    support_: Array = field(init=False)
    dual_coef_: Array = field(init=False)

    def _space(self, data: Dataset, gamma: float | None) -> Space:
        rows = data.rows
        if self.kernel == "precomputed":
            if not isinstance(rows, LocalRows):
                raise TypeError("kernel='precomputed' needs X in memory; use X.compute()")
            check_kernel_matrix(rows.block.X)
            check_semidefinite(rows.block.X)
            return Space(None, identity(0))
        kernel = Kernel.named(self.kernel, gamma, rows.n_features, self.degree, self.coef0)
        if not self.standardize:
            return Space(kernel, identity(rows.n_features))
        inputs = standardizer(rows)
        check_far_values(rows, inputs.scale, data.feature_names)
        return Space(kernel, inputs)

    def _report(self, solution: Solution) -> State:
        if solution.design.lost_to_rounding:
            raise ValueError(
                "alpha is too small for a kernel of this size and precision: rounding would shape "
                "the fit, and hide small features beside large ones. Standardise X, or raise alpha"
            )
        return super()._report(solution)

    def _sizing(self) -> Sizing:
        return Sizing(self.n_components, self.memory_budget_mb, self.random_state)

    def _solve(self, data: Dataset, space: Space, loss: Loss, alpha: float) -> State:
        design = self._sizing().design(space, data.rows, alpha, function_count(loss))
        objective = Objective(design, loss, alpha, data)
        solution = objective.solve(self._control())
        return self._report(solution) | {
            "_model": objective.model(solution),
            "support_": design.support,
        }
