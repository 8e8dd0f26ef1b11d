"""The linear proportional odds model."""

from dataclasses import field
from typing import ClassVar

from sklearn.exceptions import ConvergenceWarning

from .._data import warn
from .._data.parameters import NOT_NEGATIVE, Rule
from .._data.rows import Dataset
from .._families.cumulative import CumulativeLoss
from .._penalised.designs.linear import LinearDesign
from .._penalised.designs.outliers import check_far_values
from .._penalised.objective import Objective
from .._penalised.separation import is_separated
from .._predictors.heads import with_empty_classes
from .._typing import Array
from .base import HasLatent, SolvedEstimator
from .state import State

# How many times a far value must inflate a standard deviation: to make a thousand columns that
# share it look collinear, and to put the other rows' variance near the rounding of its square.
_FAKES_COLLINEARITY, _STRAINS = 1e4, 1e6


class LinearEstimator(SolvedEstimator, HasLatent):
    """The linear model, at settings that are given or tuned."""

    coef_: Array = field(init=False)
    thresholds_: Array = field(init=False)
    _takes_sparse = True

    def _may_overfit(self, data: Dataset) -> bool:
        return data.rows.n_features > max(10, data.rows.extent.rows / 20)

    @classmethod
    def _derived(cls, fit: State) -> State:
        latent, head = fit["_model"].latent, fit["_model"].head
        thresholds = head.thresholds + latent.coef[0] @ latent.centre
        return {
            "coef_": latent.coef[0].copy(),
            "thresholds_": with_empty_classes(thresholds, fit["_present"]),
        }


class ProportionalOdds(LinearEstimator):
    """Cumulative shares ``F(thresholds_ - X @ coef_)``, fitted to shares, counts or labels.

    Parameters
    ----------
    alpha : float, default=0.0
        The penalty ``alpha / 2 * |w|^2`` is added to the loss summed over rows.
    link : {"logit", "probit", "cloglog", "loglog", "cauchit"}, default="logit"
        The distribution F, named as in R's ``ordinal``.
    weighting : {"rows", "votes", "auto"}, default="rows"
        How much a row of counts weighs: once, once a vote, or by the information that it holds
        at the estimated precision. Weights have mean 1.
    classes : list, optional
        The classes from lowest to highest. Word labels need it; it also reorders a frame's columns.
    standardize : bool, default=True
        Whether the penalty is on standardised features. `coef_` is in the user's units either way.
    tol : float, default=1e-6
        How close predicted shares should be to the optimum's.
    max_iter : int, default=1000
    n_threads : int, optional
        By default all CPUs that the process may use, up to ``OMP_NUM_THREADS``.
    verbose : bool, default=False
        Print progress.

    Attributes
    ----------
    coef_ : array of shape (features,)
        A positive coefficient means higher classes, as in R and statsmodels.
    thresholds_ : array of shape (K - 1,)
    precision_ : float or None
        With ``weighting="auto"``, the paper's s: rows' shares are Dirichlet(s * prediction).
        Infinite if counts spread no more than votes must; None for labels.
    classes_ : array of shape (K,)
    n_iter_ : int
    converged_ : bool

    Examples
    --------
    >>> from popm import ProportionalOdds
    >>> X, Y = [[0.0], [1.0], [2.0]], [[8, 1, 1], [3, 4, 3], [1, 1, 8]]
    >>> ProportionalOdds().fit(X, Y).predict([[1.0]]).round(2)
    array([[0.35, 0.31, 0.35]])
    """

    alpha: float = 0.0
    link: str = "logit"
    standardize: bool = True
    _separated: bool = field(init=False)
    _rules: ClassVar[dict[str, Rule]] = {"alpha": NOT_NEGATIVE}

    def _fit(self, data: Dataset) -> State:
        design = LinearDesign(data.rows, standardize=self.standardize, unpenalised=self.alpha == 0)
        strains = _FAKES_COLLINEARITY if design.is_collinear else _STRAINS
        harmful = 0 if self.standardize else strains
        check_far_values(data.rows, design.scale, data.feature_names, harmful)
        objective = Objective(design, CumulativeLoss(self.link), self.alpha, data)
        solution = objective.solve(self._control())
        separated = self.alpha == 0 and is_separated(objective, solution, self._control())
        if not design.is_unique:
            warn(
                "the coefficients are not unique: features are constant or collinear, or there are "
                "more than rows. This is the minimum-norm solution; drop features or set alpha > 0"
            )
        if separated:
            warn(
                "perfect or partial separation: some features split the classes exactly, so the "
                "best coefficients are infinite. Predictions are valid but overconfident; set "
                "alpha > 0",
                ConvergenceWarning,
            )
            report = {"n_iter_": solution.iterations, "converged_": False}
        else:
            report = self._report(solution)
        return report | {"_model": objective.model(solution), "_separated": separated}
