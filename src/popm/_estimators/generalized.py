"""The kernel model with a score of its own for each threshold."""

from dataclasses import field, replace

import numpy as np

from .._backend.linalg import product
from .._backend.memory import require_memory
from .._data.rows import Block, Dataset
from .._families.per_threshold import ThresholdLoss
from .._penalised.designs.low_rank import basis_of
from .._predictors.heads import with_empty_classes
from .._predictors.latent import KernelLatent
from .._predictors.models import LatentModel
from .._selection.auto.inputs import METRIC_ROWS, learn_metric, relevances
from .._typing import Array
from .base import HasLatent
from .kernel import KernelEstimator, dual_coef
from .state import State


def _narrowed(model: LatentModel, sample: Block) -> LatentModel:
    """The same function of `sample`, in no more dimensions than its gradients there can span.

    A full metric is a square matrix of that size, and so is each of the four that lead to it.
    """
    latent = model.latent
    assert isinstance(latent, KernelLatent)
    width = sample.X.shape[1]
    # Other kernels' gradients are sums of points. The L1 distance's are not.
    if latent.kernel.profile != "laplacian" and width > len(latent.centres) + len(sample):
        basis = basis_of(np.vstack([latent.centres, latent.inputs(sample.X)]))
        if not len(basis):  # every feature is constant
            basis = np.eye(1, width)
        inputs = replace(latent.inputs, matrix=np.ascontiguousarray(basis.T))
        centres = product(latent.centres, basis.T)
        return replace(model, latent=replace(latent, inputs=inputs, centres=centres))
    require_memory(40 * width**2, f"a full metric on {width:,} features", "use metric='diagonal'")
    return model


class KernelGeneralizedOdds(KernelEstimator, HasLatent):
    """Cumulative share k is ``sigmoid(threshold_k - g(x) - d_k(x))``, then sorted into a curve.

    The deviations d_k let two rows' curves cross, which one latent score cannot. That is often
    more accurate, and gives up the guarantee of stochastic dominance. `predict_latent` is g.

    Parameters
    ----------
    alpha : float, default=0.1
        The penalty on g.
    deviation : float, default=0.5
        Each d_k is penalised by ``alpha / deviation``. 0 is one latent score.
    loss : {"log", "maec"}, default="log"
        "log" is binary log loss at each threshold, and estimates mean shares. "maec" is smoothed
        absolute error; it estimates the **median** of each cumulative share, so on labels or few
        votes it predicts shares near 0 and 1.
    metric : {"isotropic", "diagonal", "full"}, default="isotropic"
        The last two fit once, stretch the features (or any directions) along which predictions
        change, and fit again.
    kernel, gamma, degree, coef0, n_components, random_state, memory_budget_mb
        As for `KernelProportionalOdds`.
    weighting, classes, standardize, tol, max_iter, n_threads, verbose
        As for `ProportionalOdds`.

    Attributes
    ----------
    feature_relevances_ : array of shape (features,)
        Each feature's share of the squared distance. They sum to 1, and are equal when isotropic.
    dual_coef_ : array of shape (thresholds, centres)
        Of ``g + d_k``, for the thresholds between classes that are not empty.
    support_, thresholds_, classes_, n_iter_, converged_, precision_
        As for `KernelProportionalOdds`.

    Examples
    --------
    >>> from popm import KernelGeneralizedOdds
    >>> X, Y = [[0.0], [1.0]], [[1, 8, 1], [4, 2, 4]]  # the same centre, another spread
    >>> KernelGeneralizedOdds(alpha=1e-4).fit(X, Y).predict(X).round(1)
    array([[0.1, 0.8, 0.1],
           [0.4, 0.2, 0.4]])
    """

    alpha: float = 0.1
    deviation: float = 0.5
    loss: str = "log"
    metric: str = "isotropic"
    gamma: float | None = None
    thresholds_: Array = field(init=False)
    feature_relevances_: Array = field(init=False)
    _shared_part: float = field(init=False)

    def _fit(self, data: Dataset) -> State:
        space = plain = self._space(data, self.gamma)
        count = len(data.mass) - 1
        loss = ThresholdLoss(count, float(self.deviation))
        if self.metric != "isotropic":
            if space.kernel is None:
                raise ValueError("a precomputed kernel has no metric to learn; use 'isotropic'")
            pilot = self._solve(data, space, loss, self.alpha)["_model"]
            sample, full = data.rows.sample(METRIC_ROWS), self.metric == "full"
            inputs = learn_metric(_narrowed(pilot, sample) if full else pilot, sample, full)
            space = replace(space, inputs=inputs)
        fitted = self._solve(data, space, replace(loss, absolute=self.loss == "maec"), self.alpha)
        return fitted | {
            "feature_relevances_": relevances(space.inputs, plain.inputs),
            # The penalty gives g this much of the scores' mean; the deviations hold the rest.
            "_shared_part": count / (count + loss.deviation),
        }

    @classmethod
    def _derived(cls, fit: State) -> State:
        return {
            "dual_coef_": dual_coef(fit["_model"], fit["support_"]),
            "thresholds_": with_empty_classes(fit["_model"].head.thresholds, fit["_present"]),
        }
