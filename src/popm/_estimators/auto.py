"""The model with nothing to tune."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn.utils.metaestimators import available_if

from .._data.parameters import Rule, one_of, random_generator
from .._data.rows import Dataset
from .._designs.kernel.choice import AUTO_EXACT_ROWS, Sizing
from .._optimize.objective import Control
from .._predictors.heads import OrderedHead
from .._predictors.latent import LatentBlend
from .._predictors.models import Blend, LatentModel
from .._tuning.recipes import Recipe, Workshop
from .._tuning.sample import merged, tuning_rows
from .._tuning.search import LANDMARKS, Search, assign_folds
from .._typing import Array, Table
from ..metrics._losses import log_rows, maec_rows, ranked_probability_rows
from .base import MembershipEstimator, latent_score

_TUNING_ROWS = 6000
# Members are stopped well within their statistical error, not at the optimum's last digits.
_FINAL = Control(tol=1e-3, max_iter=200, on_average=True)
_ROW_LOSSES = {"maec": maec_rows, "log_loss": log_rows, "rps": ranked_probability_rows}


def _describe(recipe: Recipe, mean_weight: float, features: int) -> dict[str, Any]:
    linear = recipe.kernel == "linear"
    return {
        "kernel": recipe.kernel,
        "loss": recipe.loss,
        "deviation": recipe.deviation,
        "alpha": recipe.alpha(mean_weight),
        "gamma": None if linear else recipe.gamma(features),
        "features": "ranks" if recipe.ranks else "standardized",
        "metric": " then ".join(recipe.metrics()) or "isotropic",
    }


def _print_trial(mean_weight: float, features: int, recipe: Recipe, score: float) -> None:
    settings = _describe(recipe, mean_weight, features)
    words = [f"{k} {v:.3g}" if isinstance(v, float) else f"{v}" for k, v in settings.items() if v]
    print(f"popm: held-out loss {score:.5f} for {', '.join(words)}", flush=True)


def _one_score(members: list[Any], weights: Array) -> LatentModel:
    """The mean of single-score models, taken over scores and thresholds."""
    thresholds = weights @ np.array([np.sort(member.head.thresholds) for member in members])
    scores = tuple(replace(m.latent, coef=m.latent.coef[:1].copy()) for m in members)
    head = OrderedHead("logit", thresholds, np.diff(thresholds))
    return LatentModel(LatentBlend(scores, weights), head)


class AutoMembership(MembershipEstimator):
    """Chooses among popm's models and their settings by cross-validation, and blends the best.

    It tries linear and kernel models, with one latent score or a score per threshold, on
    standardised features, ranks and learned metrics. The search sees at most 6,000 rows; the
    chosen models are then fitted on all of them.

    Parameters
    ----------
    scoring : {"maec", "log_loss", "rps"}, default="maec"
        What to minimise. MAEC rewards the **median** of each cumulative share. For mean shares, or
        for probabilities from labels, choose log loss or the ranked probability score.
    monotone : bool, default=False
        Allow one latent score only, so that any two predictions are ordered by stochastic
        dominance. The model then has `predict_latent`.
    random_state : int or generator, optional
        Seeds the folds and the landmarks.
    memory_budget_mb
        As for `KernelProportionalOdds`.
    classes, n_threads, verbose
        As for `ProportionalOdds`.

    Attributes
    ----------
    chosen_ : list of dict
        The settings, held-out loss and weight of each model in the blend, heaviest first.
    best_score_ : float
        Minus the blend's held-out loss. The same folds chose the blend, so it is optimistic. NaN
        if there were under four distinct rows of X, when the linear model is used untuned.
    classes_ : array of shape (K,)

    Examples
    --------
    >>> from popm import AutoMembership, datasets
    >>> X, Y = datasets.load_pneumo(return_X_y=True)
    >>> model = AutoMembership(random_state=0).fit(X, Y)
    >>> round(sum(member["weight"] for member in model.chosen_), 6)
    1.0
    """

    scoring: str
    monotone: bool
    best_score_: float
    chosen_: list[dict[str, Any]]
    random_state: Any
    memory_budget_mb: float
    verbose: bool
    _rules: ClassVar[dict[str, Rule]] = {"scoring": one_of(*_ROW_LOSSES)}

    def __init__(
        self,
        *,
        scoring: str = "maec",
        monotone: bool = False,
        random_state: Any = None,
        memory_budget_mb: float = 512,
        classes: Any = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._keep(locals())

    def _fit(self, data: Dataset) -> dict[str, Any]:
        rng, (rows, _) = random_generator(self.random_state), data.rows.extent
        block = merged(tuning_rows(data, _TUNING_ROWS), len(data.mass))
        folds, seed = assign_folds(block, rng), int(rng.integers(2**32))
        shop = Workshop(data, block, LANDMARKS, seed)
        scale = shop.mean_weight, data.rows.n_features
        weights, score, scores = {Recipe("linear", "likelihood", alpha_step=-2): 1.0}, np.nan, {}
        if folds.any():
            search = Search(
                data,
                block,
                folds,
                _ROW_LOSSES[self.scoring],
                monotone=bool(self.monotone),
                seed=seed,
                report=partial(_print_trial, *scale) if self.verbose else None,
            )
            search.run("maec" if self.scoring == "maec" else "log")
            (weights, score), scores = search.blend(5 if rows <= 100_000 else 2, rng), search.scores
            del search
        if rows <= AUTO_EXACT_ROWS:  # so that weights and repeated rows give the same digits
            data = data.part(block)
        sizing = Sizing("auto", self.memory_budget_mb, seed)
        control = replace(_FINAL, verbose=bool(self.verbose))
        members = [shop.refit(recipe, data, sizing, control) for recipe in weights]
        shares = np.array(list(weights.values()))
        return {
            "_model": _one_score(members, shares)
            if self.monotone
            else Blend(tuple(members), shares),
            "best_score_": -float(score),
            "chosen_": [
                _describe(recipe, *scale)
                | {"held_out": scores.get(recipe, np.nan), "weight": weight}
                for recipe, weight in weights.items()
            ],
        }

    @available_if(lambda self: self.monotone)
    def predict_latent(self, X: Table) -> Array:
        """The latent score g(x), of shape (n,). Only with ``monotone=True``."""
        model = self._fitted()[0]
        if not isinstance(model, LatentModel):
            raise ValueError("this model was fitted with monotone=False; fit it again")
        return self._apply(partial(latent_score, model, 1.0, 0.0), X)
