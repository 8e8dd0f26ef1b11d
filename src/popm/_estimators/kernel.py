"""The paper's kernel model."""

from dataclasses import field

from .._data.rows import Dataset
from .._families.cumulative import CumulativeLoss
from .._predictors.heads import with_empty_classes
from .._typing import Array
from .base import HasLatent
from .kernel_base import KernelEstimator, dual_coef
from .state import State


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
    link : {"logit", "probit", "cloglog", "loglog", "cauchit"}, default="logit"
    random_state : int or generator, optional
        Seeds the choice of landmarks.
    memory_budget_mb : float, default=512
        Kernel values against the landmarks are kept if they fit this many MiB (on Dask, for each
        worker). Otherwise each pass recomputes them.
    weighting, classes, standardize, tol, max_iter, n_threads, verbose
        As for `ProportionalOdds`. The kernel sees standardised features unless
        ``standardize=False``.

    Attributes
    ----------
    dual_coef_ : array of shape (centres,)
    support_ : array of shape (centres,)
        The training rows that `dual_coef_` belongs to: the landmarks, or all rows with weight.
    thresholds_ : array of shape (K - 1,)
    classes_ : array of shape (K,)
    n_iter_ : int
    converged_ : bool
    precision_ : float or None
        As for `ProportionalOdds`, but from predictions for rows that were left out.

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
