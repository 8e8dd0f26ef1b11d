"""A greedy search over recipes by cross-validation, and the blend of the best."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._data.rows import Block, Dataset
from .._predictors.heads import SoftmaxHead, between
from .._predictors.models import LatentModel
from .._typing import Array
from .blend import blend_weights
from .recipes import Recipe, Workshop
from .sample import distinct_rows

RowLoss = Callable[[Array, Array], Array]

LANDMARKS = 300


def assign_folds(block: Block, rng: np.random.Generator) -> Array:
    """Each row's fold. Labels with the same features are votes on one item, so stay together."""
    is_label = block.target.max(axis=1, keepdims=True) == 1
    _, items = distinct_rows(np.hstack([block.X, np.where(is_label, 0, block.target.round(12))]))
    count = items.max() + 1
    folds = 3 if count > 1000 else 5 if count > 10 else count if count > 3 else 1
    return rng.permutation(count)[items] % folds


class Search:
    """With `monotone`, only single latent scores are tried, and they are blended as scores."""

    def __init__(
        self,
        data: Dataset,
        block: Block,
        folds: Array,
        row_loss: RowLoss,
        *,
        monotone: bool,
        seed: int,
        report: Callable[[Recipe, float], None] | None,
    ) -> None:
        self._block, self._row_loss = block, row_loss
        self._monotone, self._report = monotone, report
        # The share of the score that a step must gain. Smaller gains are within the noise.
        self._gain = 0.1 / np.sqrt(len(block))
        self._may_deviate = not monotone and len(data.mass) > 2
        self._tests = [folds == fold for fold in range(folds.max() + 1)]
        self._shops = [Workshop(data, block.take(~test), LANDMARKS, seed) for test in self._tests]
        self._held_out: dict[Recipe, Array] = {}
        self.scores: dict[Recipe, float] = {}

    def _output(self, model: LatentModel, X: Array) -> Array:
        """What is averaged in a blend: shares, or for one latent score the cuts."""
        if not self._monotone:
            return model.shares(X)
        assert not isinstance(model.head, SoftmaxHead)
        return np.sort(model.head.thresholds) - model.scores(X)[0][:, None]

    def _losses(self, outputs: Array) -> Array:
        flat = outputs.reshape(-1, outputs.shape[2])
        shares = between("logit", flat) if self._monotone else flat
        truth = np.tile(self._block.target, (len(outputs), 1))
        return self._row_loss(truth, np.maximum(shares, 1e-15)).reshape(len(outputs), -1)

    def _loss(self, output: Array) -> float:
        # Rounded, so that noise in the last digits cannot break a tie.
        return round(
            float(np.average(self._losses(output[None])[0], weights=self._block.weights)), 10
        )

    def score(self, recipe: Recipe) -> float:
        if recipe not in self.scores:
            output = np.empty((len(self._block), self._block.target.shape[1] - self._monotone))
            for shop, test in zip(self._shops, self._tests, strict=True):
                output[test] = self._output(shop.fit(recipe), self._block.X[test])
            self._held_out[recipe], self.scores[recipe] = output, self._loss(output)
            if self._report:
                self._report(recipe, self.scores[recipe])
        return self.scores[recipe]

    def _gains(self, new: Recipe, old: Recipe) -> bool:
        return self.score(old) * (1 - self._gain) > self.score(new)

    def _best(self, *recipes: Recipe) -> Recipe:
        return min(recipes, key=self.score)

    def _scan(self, recipe: Recipe, alpha_steps: range) -> Recipe:
        return self._best(*(replace(recipe, alpha_step=step) for step in alpha_steps))

    def _walk(self, start: Recipe, step: Callable[[Recipe, int], Recipe], most: int) -> Recipe:
        """Step down, or failing that up, for as long as it gains."""
        for direction in (-1, 1):
            best = start
            for _ in range(most):
                self.score(best)
                if not self._gains(further := step(best, direction), best):
                    break
                best = further
            if best != start:
                return best
        return start

    def _tune_alpha(self, recipe: Recipe) -> Recipe:
        def step(at: Recipe, by: int) -> Recipe:
            return replace(at, alpha_step=min(max(at.alpha_step + by, -10), 8))

        return self._walk(recipe, step, 10)

    def _tune_gamma(self, recipe: Recipe) -> Recipe:
        def step(at: Recipe, by: int) -> Recipe:
            # A longer range goes with a lighter penalty.
            moved = replace(at, gamma_step=at.gamma_step + by, alpha_step=at.alpha_step + by)
            return self._tune_alpha(moved)

        return self._walk(self._tune_alpha(recipe), step, 3)

    def _tune_metric(self, recipe: Recipe, metric: str) -> Recipe:
        """At least one metric step, since it may serve the blend; more if it gains well."""
        best = self._tune_alpha(recipe.stretched(metric))
        if self.score(best) > 0.97 * self.score(recipe):
            return best
        for _ in range(3):
            if not self._gains(further := best.stretched(metric), best):
                break
            best = further
        return self._tune_gamma(best)

    def run(self, loss: str) -> None:
        """Score recipes, from plain to rich. `loss` is "maec" or "log", to suit the score."""
        rows, features = self._block.X.shape
        deviation = 0.5 if self._may_deviate else 0.0
        # Scores can be flat in alpha for decades, where a walk would stop, so scan before it.
        for linear in (Recipe("linear", "likelihood"), Recipe("linear", loss, deviation)):
            self._tune_alpha(self._scan(linear, range(6, -3, -2)))
        best = Recipe("matern32", loss, deviation)
        best = self._tune_gamma(self._scan(best, range(4, -1, -2)) if rows < 1000 else best)
        others = [replace(best, loss="likelihood", deviation=0.0, alpha_step=best.alpha_step - 1)]
        if self._may_deviate:
            others += [replace(best, deviation=0.0), replace(best, deviation=3.0)]
        best = plain = self._best(best, *map(self._tune_alpha, others))
        if rows < 30:  # too few to choose among more
            return
        if features > 1:
            best = self._best(best, self._tune_metric(plain, "diagonal"))
        stretch = best.parent is not None
        if 1 < features <= min(rows / 4, 200):
            best = self._best(best, self._tune_metric(plain, "full"))
        self._tune_alpha(replace(best, kernel="rbf", alpha_step=best.alpha_step - 1))
        self._tune_alpha(
            replace(best, gamma_step=best.gamma_step + 1, alpha_step=best.alpha_step + 1)
        )
        ranked = self._tune_alpha(replace(plain, ranks=True))
        if stretch or (features > 1 and self._gains(ranked, plain)):
            ranked = self._best(ranked, self._tune_metric(ranked, "diagonal"))
        rough = self._tune_alpha(
            replace(ranked, kernel="laplacian", gamma_step=ranked.gamma_step + 1)
        )
        if self.score(rough) < 0.98 * self.score(self._best(best, ranked)):  # steps, not slopes
            self._tune_metric(self._tune_gamma(rough), "diagonal")

    def blend(self, most: int, rng: np.random.Generator) -> tuple[dict[Recipe, float], float]:
        """Recipes with their weights, heaviest first, and the blend's held-out loss."""
        recipes, outputs = list(self._held_out), np.array(list(self._held_out.values()))
        weights = blend_weights(outputs, self._losses, self._block.full_weights(), most, rng)
        order = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
        score = self._loss(np.tensordot(weights, outputs, 1))
        return {recipes[at]: float(weights[at]) for at in order}, score
