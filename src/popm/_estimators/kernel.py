"""The paper's kernel model, and what all kernel estimators share."""

from dataclasses import field
from typing import Any

from .._data.features import check_kernel_matrix
from .._data.rows import Dataset, LocalRows
from .._families.base import Loss, function_count
from .._families.cumulative import CumulativeLoss
from .._penalised.designs.kernel.choice import Sizing
from .._penalised.designs.kernel.gram import Space
from .._penalised.designs.kernel.pivots import check_semidefinite
from .._penalised.designs.outliers import check_far_values
from .._penalised.designs.scaling import identity, standardizer
from .._penalised.objective import Objective, Solution
from .._predictors.heads import with_empty_classes
from .._predictors.kernel import Kernel
from .._predictors.latent import KernelLatent, LinearLatent
from .._predictors.models import LatentModel
from .._typing import Array
from .base import HasLatent, SolvedEstimator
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
        kernel = Kernel.named(self.kernel, rows.n_features, gamma, self.degree, self.coef0)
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


class OrderedKernelEstimator(KernelEstimator, HasLatent):
    """The paper's objective, at settings that are given or tuned."""

    thresholds_: Array = field(init=False)

    @classmethod
    def _derived(cls, fit: State) -> State:
        return {
            "dual_coef_": dual_coef(fit["_model"], fit["support_"])[0],
            "thresholds_": with_empty_classes(fit["_model"].head.thresholds, fit["_present"]),
        }


class KernelProportionalOdds(OrderedKernelEstimator):
    """Cumulative shares ``F(thresholds_ - g(x))``, with g a sum of kernel functions.

    With one latent score, any two predictions are ordered by stochastic dominance.

    Parameters
    ----------
    alpha : float, default=0.1
        The penalty ``alpha / 2 * |g|^2`` is added to the loss summed over rows. It must be above 0.
    kernel : str, default="rbf"
        One of "rbf", "linear", "polynomial", "laplacian", "matern32" and "matern52", as in
        `popm.kernels`. With "precomputed", X holds kernel values against the training rows.
    gamma : float, optional
        By default 1 / features.
    degree, coef0 : int and float, default=3 and 1.0
        For the polynomial kernel.
    n_components : int, None or "auto", default="auto"
        None is the exact model, and an integer is at most that many landmarks. "auto" is exact up
        to 5,000 rows, and takes 1,000 landmarks beyond.
    random_state : int or generator, optional
        Seeds the choice of landmarks.
    memory_budget_mb : float, default=512
        Kernel values against the landmarks are kept if they fit this many MiB (on Dask, for each
        worker). Otherwise each pass recomputes them.
    link, weighting, classes, standardize, tol, max_iter, n_threads, verbose
        As for `ProportionalOdds`. With `standardize`, the kernel sees standardised features.

    Attributes
    ----------
    dual_coef_ : array of shape (centres,)
    support_ : array of shape (centres,)
        The training rows that `dual_coef_` belongs to: the landmarks, or all rows with weight.
    thresholds_, classes_, n_iter_, converged_, precision_
        As for `ProportionalOdds`, but the precision is from predictions for rows left out.

    Examples
    --------
    >>> from popm import KernelProportionalOdds
    >>> X, Y = [[0.0], [1.0], [2.0]], [[8, 1, 1], [1, 1, 8], [8, 1, 1]]
    >>> KernelProportionalOdds().fit(X, Y).predict_class(X)
    array([0, 2, 0])
    """

    alpha: float = 0.1
    gamma: float | None = None
    link: str = "logit"

    def _fit(self, data: Dataset) -> State:
        space = self._space(data, self.gamma)
        return self._solve(data, space, CumulativeLoss(self.link), self.alpha)
