"""The kernel baseline that ignores the order of the classes."""

from dataclasses import field

import numpy as np

from .._data.rows import Dataset
from .._estimators.kernel import KernelEstimator, dual_coef
from .._estimators.state import State
from .._families.softmax import SoftmaxLoss
from .._typing import Array


class KernelMultinomialLogit(KernelEstimator):
    """Shares ``softmax(g_1(x), ..., g_K(x))``, with a kernel function for each class.

    This is the paper's MKLR. It ignores the order of the classes, so its predictions need not be
    ordered by dominance.

    Parameters
    ----------
    alpha : float, default=0.1
        The penalty is ``alpha / 2`` times the sum of ``|g_k|^2``. Intercepts are not penalised.
    kernel, gamma, degree, coef0, n_components, random_state, memory_budget_mb
        As for `popm.KernelProportionalOdds`.
    weighting, classes, standardize, tol, max_iter, n_threads, verbose
        As for `popm.ProportionalOdds`.

    Attributes
    ----------
    dual_coef_ : array of shape (K, centres)
    intercept_ : array of shape (K,)
        Minus infinity for an empty class.
    support_, classes_, n_iter_, converged_, precision_
        As for `popm.KernelProportionalOdds`.

    Examples
    --------
    >>> from popm.baselines import KernelMultinomialLogit
    >>> X, Y = [[0.0], [1.0]], [[5, 1, 4], [1, 8, 1]]
    >>> KernelMultinomialLogit(alpha=0.001).fit(X, Y).predict(X).round(1)
    array([[0.5, 0.1, 0.4],
           [0.1, 0.8, 0.1]])
    """

    alpha: float = 0.1
    gamma: float | None = None
    intercept_: Array = field(init=False)

    def _fit(self, data: Dataset) -> State:
        space = self._space(data, self.gamma)
        return self._solve(data, space, SoftmaxLoss(len(data.mass)), self.alpha)

    @classmethod
    def _derived(cls, fit: State) -> State:
        model, support, present = fit["_model"], fit["support_"], fit["_present"]
        coef, intercept = np.zeros((len(present), len(support))), np.full(len(present), -np.inf)
        coef[present], intercept[present] = dual_coef(model, support), -model.head.offsets
        return {"dual_coef_": coef, "intercept_": intercept}
