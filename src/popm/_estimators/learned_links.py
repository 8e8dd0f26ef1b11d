"""The paper's model with free links (equation 12 and Proposition 4.1)."""

import math
from dataclasses import field, replace
from functools import partial
from typing import Any, ClassVar, cast

from .._data.parameters import POSITIVE, Rule, one_of
from .._data.rows import Dataset
from .._families.cumulative import CumulativeLoss
from .._penalised.curves import MOST_CLASSES, learn_links
from .._penalised.designs.base import Design
from .._penalised.designs.linear import LinearDesign
from .._penalised.designs.outliers import check_far_values
from .._penalised.objective import Objective
from .._selection.links import gains_on_left_out_rows
from .._selection.weighting import Precisions, estimate
from .._typing import Array
from .base import HasLatent
from .kernel import KernelEstimator, dual_coef
from .state import State

# That of the other estimators, so that links which stay logistic give their predictions.
_LOGISTIC_TOL = 1e-6
# A curve's degrees of freedom, roughly: 1 if it stays logistic, and at most its 19 coefficients.
# An error of 4 moves the estimate of s by 4% at 100 rows.
_FREEDOM_A_CURVE = 5
_INFINITE = Rule("inf", lambda value: isinstance(value, float) and value == math.inf)


class LearnedLinks(KernelEstimator, HasLatent):
    """Cumulative shares ``h_k(g(x))``: one latent score g, and a falling curve for each threshold.

    The score and the curves are fitted together, starting from logistic links, which are kept
    unless the data show bends. Any two predictions are ordered by stochastic dominance.

    Parameters
    ----------
    kernel : str, default="linear"
        The kind of score, as for `KernelProportionalOdds`. A linear score has a coefficient for
        each feature, so it is exact at any size and takes no landmarks.
    smoothing : "auto" or float, default="auto"
        The strength of the pull towards logistic links. "auto" chooses it from the data, and
        checks a flexible score's bends on left-out rows. ``inf`` keeps logistic links.
    tol : float, default=1e-4
        How close predicted shares should be to the optimum's, if curves are learned.
    alpha, gamma, degree, coef0, n_components, random_state, memory_budget_mb
        As for `KernelProportionalOdds`.
    weighting, classes, standardize, max_iter, n_threads, verbose
        As for `ProportionalOdds`.

    Attributes
    ----------
    smoothing_ : float
        Infinite if the links stayed logistic.
    coef_ : array of shape (features,)
        For a linear score, which is ``X @ coef_``. Positive means higher classes.
    dual_coef_, support_ : arrays of shape (centres,)
        For any other kernel, as for `KernelProportionalOdds`.
    classes_, n_iter_, converged_, precision_
        As for `ProportionalOdds`.

    Examples
    --------
    >>> import numpy as np
    >>> from popm import LearnedLinks
    >>> x = np.linspace(-3, 3, 200)
    >>> low = 0.2 + 0.6 / (1 + np.exp(4 * x))  # levels off short of 0 and 1
    >>> model = LearnedLinks().fit(x[:, None], np.column_stack([low, 1 - low]))
    >>> model.predict([[-2.0], [2.0]]).round(1)
    array([[0.8, 0.2],
           [0.2, 0.8]])
    """

    kernel: str = "linear"
    alpha: float = 0.1
    smoothing: float | str = "auto"
    gamma: float | None = None
    tol: float = 1e-4
    smoothing_: float = field(init=False)
    coef_: Array = field(init=False)
    _rules: ClassVar[dict[str, Rule]] = {"smoothing": one_of("auto") | POSITIVE | _INFINITE}

    def _fit(self, data: Dataset) -> State:
        if len(data.mass) > MOST_CLASSES:
            raise ValueError(
                f"LearnedLinks takes at most {MOST_CLASSES} classes, but Y has {len(data.mass):,}; "
                "merge neighbouring classes, or use ProportionalOdds"
            )
        logistic, control = self._logistic(data), self._control()
        start = logistic.solve(replace(control, tol=min(self.tol, _LOGISTIC_TOL)))
        smoothing = None if isinstance(self.smoothing, str) else float(self.smoothing)
        size, precomputed = start.design.size, self.kernel == "precomputed"
        confirm = partial(gains_on_left_out_rows, self._logistic, data, size, precomputed)
        fit = learn_links(logistic, start, data, control, smoothing, confirm)
        fitted: State = {"_model": fit.model, "smoothing_": fit.smoothing}
        if self.kernel != "linear":
            fitted["support_"] = cast(Any, logistic.design).support
        return self._report(fit.solution) | fitted

    def _estimate_precision(self, data: Dataset) -> Precisions:
        if self.kernel != "linear":
            return super()._estimate_precision(data)
        parameters = data.rows.n_features + _FREEDOM_A_CURVE * (len(data.mass) - 1)
        return estimate(data, self._pilot, parameters)

    def _logistic(self, data: Dataset) -> Objective:
        design: Design
        if self.kernel == "linear":
            design = LinearDesign(data.rows, standardize=self.standardize, unpenalised=False)
            if self.standardize:
                check_far_values(data.rows, design.scale, data.feature_names)
        else:
            design = self._sizing().design(self._space(data, self.gamma), data.rows, self.alpha)
        return Objective(design, CumulativeLoss(), self.alpha, data)

    @classmethod
    def _derived(cls, fit: State) -> State:
        if "support_" in fit:
            return {"dual_coef_": dual_coef(fit["_model"], fit["support_"])[0]}
        return {"coef_": fit["_model"].latent.coef[0].copy()}
