"""The models that the automatic search can try. A new kind needs only `Candidate`'s methods."""

import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
from scipy.sparse import csr_array, issparse

from ..._data.rows import Block, Dataset, LocalRows
from ..._families.base import Loss, function_count
from ..._families.cumulative import CumulativeLoss
from ..._families.per_threshold import ThresholdLoss
from ..._penalised.curves import learn_links
from ..._penalised.designs.base import Design
from ..._penalised.designs.kernel.exact import exact_design
from ..._penalised.designs.kernel.gram import Space, SparseGram
from ..._penalised.designs.linear import LinearDesign
from ..._penalised.designs.scaling import identity, standardizer
from ..._penalised.objective import Objective, Solution
from ..._penalised.trees.boosting import Boosted, Growth, boost
from ..._predictors.kernel import InputMap, Kernel
from ..._predictors.latent import LinearLatent
from ..._predictors.models import LatentModel
from ..._predictors.wide import Projection
from ..._typing import Array
from ..boosting import bagged_rows, mixed_features
from ..sample import local_block, sample_rows
from .inputs import (
    METRIC_ROWS,
    components,
    learn_metric,
    rank_inputs,
    screened,
    sparse_columns,
    warped_inputs,
)
from .problem import FEW_LANDMARKS, MANY_LANDMARKS
from .trainer import Trainer

# About the best values for a Matérn kernel on real tables of shares.
ALPHA, GAMMA = 0.1, 0.3

_PROJECTIONS = {"components": components, "screened": screened, "screened ranks": screened}
_INPUTS = {
    "standardized": lambda block: standardizer(LocalRows(block)),
    "ranks": rank_inputs,
    "warped": warped_inputs,
}


@dataclass(frozen=True, kw_only=True)
class Candidate(ABC):
    """A model's settings."""

    loss: str = "likelihood"  # which is the paper's; "log" and "maec" are by threshold

    @abstractmethod
    def fit(self, trainer: Trainer) -> LatentModel:
        """A predictor, from the trainer's rows."""

    def describe(self, pilot: Trainer) -> dict[str, Any]:
        """Its entry in ``chosen_``."""
        form = {"kernel": "linear", "gamma": None, "features": "raw", "metric": "isotropic"}
        return form | {"loss": self.loss, "deviation": 0.0, "links": "logit", "alpha": None}

    @property
    def is_plain(self) -> bool:
        """Whether its one score can be averaged with others' under one set of logistic links."""
        return True


def in_words(settings: dict[str, Any]) -> str:
    """A candidate, from its entry in ``chosen_``."""
    if settings["alpha"] is None:
        return f"boosted {settings['kernel']}"
    words = [
        "linear" if settings["gamma"] is None else f"{settings['kernel']} kernel",
        f"{settings['features']} features".replace("components features", "principal components"),
    ]
    if settings["metric"] != "isotropic":
        words.append(f"{settings['metric']} metric")
    if settings.get("links") == "learned":
        words.append("learned links")
    words.append("likelihood" if settings["loss"] == "likelihood" else f"{settings['loss']} loss")
    words += [f"{k} {settings[k]:.3g}" for k in ("deviation", "alpha", "gamma") if settings[k]]
    return ", ".join(words)


@dataclass(frozen=True)
class Basis:
    """A design, the rows as it sees them, the projection that made them so, and the fits on it."""

    design: Design
    data: Dataset
    projection: Projection | None = None
    last: dict[Loss, Solution] = field(default_factory=dict)
    models: dict[Candidate, LatentModel] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class PenalisedCandidate(Candidate):
    """A penalised fit on a design, in units that carry over to other rows.

    `alpha` is per unit of a row's weight, and `gamma` per unit of the features' total variance.
    """

    deviation: float = 0.0
    alpha: float = ALPHA
    learned_links: bool = False

    @abstractmethod
    def basis(self, trainer: Trainer) -> Basis:
        """Its design on the trainer's rows."""

    @property
    def is_plain(self) -> bool:
        return not self.learned_links

    def fit(self, trainer: Trainer) -> LatentModel:
        shape = replace(self, loss="", deviation=0.0, alpha=ALPHA, learned_links=False)
        basis = trainer.kept(shape, lambda: self.basis(trainer))
        if self not in basis.models:
            loss = self.loss_for(trainer)
            objective = Objective(basis.design, loss, self.alpha_for(trainer), basis.data)
            start = basis.last.get(loss)
            solution = objective.solve(trainer.control, start, start.hessian if start else None)
            basis.last[loss] = solution
            if self.learned_links:
                model = learn_links(objective, solution, basis.data, trainer.control).model
            else:
                model = objective.model(solution)
            basis.models[self] = replace(model, projection=basis.projection)
        return basis.models[self]

    def alpha_for(self, trainer: Trainer) -> float:
        return self.alpha * float(trainer.problem.block.full_weights().mean())

    def loss_for(self, trainer: Trainer) -> Loss:
        if self.loss == "likelihood":
            return CumulativeLoss()
        return ThresholdLoss(trainer.problem.classes - 1, self.deviation, self.loss == "maec")

    def describe(self, pilot: Trainer) -> dict[str, Any]:
        links = "learned" if self.learned_links else "logit"
        settings = {"deviation": self.deviation, "links": links, "alpha": self.alpha_for(pilot)}
        return super().describe(pilot) | settings

    def check(self) -> None:
        known = self.loss in ("likelihood", "log", "maec") and self.alpha > 0
        if not known or self.deviation < 0:
            raise ValueError("a candidate's loss, deviation or alpha is out of range")


def _masked(block: Block, used: Array) -> Block:
    return replace(block, X=csr_array(block.X * used) if issparse(block.X) else block.X * used)


@dataclass(frozen=True, kw_only=True)
class LinearCandidate(PenalisedCandidate):
    standardize: bool = True

    def fit(self, trainer: Trainer) -> LatentModel:
        """Under `monotonic_cst`, features whose slopes have the wrong sign are dropped in turn."""
        if (signs := trainer.problem.signs) is None:
            return super().fit(trainer)
        used = np.ones(len(signs), dtype=bool)
        while True:
            data = replace(trainer.data, rows=trainer.data.rows.map(_masked, used))
            model = super().fit(replace(trainer, data=data))
            wrong = (cast(LinearLatent, model.latent).coef * signs < 0).any(axis=0)
            if not wrong.any():
                return model
            used = used & ~wrong

    def basis(self, trainer: Trainer) -> Basis:
        design = LinearDesign(trainer.data.rows, standardize=self.standardize, unpenalised=False)
        return Basis(design, trainer.data)

    def describe(self, pilot: Trainer) -> dict[str, Any]:
        return super().describe(pilot) | {"features": "standardized" if self.standardize else "raw"}


def _projected(block: Block, projection: Projection) -> Block:
    return replace(block, X=projection(block.X))


@dataclass(frozen=True, kw_only=True)
class KernelCandidate(PenalisedCandidate):
    """With a `parent`, inputs are the parent's, stretched by a `metric` learned from its fit."""

    kernel: str = "matern32"
    gamma: float = GAMMA
    features: str = "standardized"
    metric: str = "isotropic"
    parent: "KernelCandidate | None" = None
    landmarks: int = MANY_LANDMARKS  # in the search; the final fit takes more

    @property
    def is_plain(self) -> bool:
        return super().is_plain and self.features not in _PROJECTIONS

    def stretched(self, metric: str) -> "KernelCandidate":
        return replace(self, metric=metric, parent=self)

    def _metrics(self) -> list[str]:
        return [] if self.parent is None else [*self.parent._metrics(), self.metric]

    def _projection(self, pilot: Trainer) -> Projection | None:
        learn = _PROJECTIONS.get(self.features)
        return pilot.learned(learn, lambda: learn(local_block(pilot.data))) if learn else None

    def inputs(self, pilot: Trainer) -> InputMap:
        projection, block = self._projection(pilot), local_block(pilot.data)

        def learn() -> InputMap:
            if self.parent is not None:
                sample = pilot.data.rows.sample(METRIC_ROWS)
                sample = _projected(sample, projection) if projection else sample
                return learn_metric(self.parent.fit(pilot), sample, self.metric == "full")
            if projection and self.features == "screened ranks":
                return rank_inputs(_projected(block, projection))
            if projection:
                return identity(len(projection.layer.coef))
            return _INPUTS[self.features](block)

        return pilot.learned((self.features, self.metric, self.parent), learn)

    def _gamma(self, pilot: Trainer) -> float:
        if self.parent is not None:  # a metric keeps the total variance
            return replace(self.parent, gamma=self.gamma)._gamma(pilot)
        varying = int(np.count_nonzero(self.inputs(pilot).scale))
        return self.gamma / max(varying, 1)

    def basis(self, trainer: Trainer) -> Basis:
        data, pilot = trainer.data, trainer.pilot
        if projection := self._projection(pilot):
            data = replace(data, rows=data.rows.map(_projected, projection))
        space = Space(Kernel(self.kernel, self._gamma(pilot)), self.inputs(pilot))
        size = self.landmarks, self.alpha_for(trainer), function_count(self.loss_for(trainer))
        return Basis(trainer.kernel_design(space, data, *size), data, projection)

    def describe(self, pilot: Trainer) -> dict[str, Any]:
        return super().describe(pilot) | {
            "kernel": self.kernel,
            "gamma": self._gamma(pilot),
            "features": self.features,
            "metric": " then ".join(self._metrics()) or "isotropic",
        }

    def check(self) -> None:
        super().check()
        known = self.kernel in ("matern32", "rbf", "laplacian") and self.gamma > 0
        known = known and FEW_LANDMARKS <= self.landmarks <= MANY_LANDMARKS
        if not known or self.features not in (*_INPUTS, *_PROJECTIONS):
            raise ValueError("a candidate's kernel, gamma, landmarks or features are unknown")


@dataclass(frozen=True, kw_only=True)
class SparseKernelCandidate(PenalisedCandidate):
    """A kernel on all sparse columns. A rare column is in few rows, so each row is a centre."""

    gamma: float = GAMMA

    @property
    def is_plain(self) -> bool:
        return False

    def _gamma(self, variance: float) -> float:
        return self.gamma / (float(variance) or 1.0)

    def basis(self, trainer: Trainer) -> Basis:
        block = sample_rows(trainer.data, trainer.problem.exact_rows)
        columns, scale, variances = sparse_columns(block)
        gram = SparseGram(block, columns, scale, self._gamma(variances.sum()))
        design = exact_design(gram, block, self.alpha_for(trainer))
        return Basis(design, trainer.data.part(block))

    def describe(self, pilot: Trainer) -> dict[str, Any]:
        gamma = self._gamma(sparse_columns(local_block(pilot.data))[2].sum())
        return super().describe(pilot) | {"kernel": "matern32", "gamma": gamma}


@dataclass(frozen=True, kw_only=True)
class TreeCandidate(Candidate):
    """The trees of `BoostedOdds`, with a `single` score or one for each threshold.

    `fine` trees take shorter steps, see more rows and features, and let thresholds differ more.
    They are slower, and their errors differ enough to gain in a blend.
    """

    loss: str = "log"
    single: bool = False
    fine: bool = False

    def boost(self, trainer: Trainer, rows: Block, held_out: Array, least_bags: int = 1) -> Boosted:
        growth = Growth.for_table(len(rows), rows.X.shape[1], self.single)
        if self.fine:
            growth = growth._replace(
                rate=growth.rate / 2,
                features=2 * growth.features,
                rows=min(2 * growth.rows, 1.0),
                deviation=10 * growth.deviation,
            )
            held_out = held_out[: max(least_bags, 2)]
        elif trainer.teacher is None:
            growth, held_out = growth._replace(rate=2 * growth.rate), held_out[:2]

        def is_late(rounds: int, loss: float) -> bool:
            return time.monotonic() > trainer.control.deadline

        problem = trainer.problem
        seed, mixed = problem.seed + self.fine, mixed_features(problem.encoded, problem.width)
        return boost(rows, problem.classes, held_out, growth, seed, problem.signs, is_late, mixed)

    def fit(self, trainer: Trainer) -> LatentModel:
        rows = sample_rows(trainer.data, trainer.problem.tree_rows)
        if "units" in rows.extras:  # they stand for the groups, of which a fold may have just one
            rows = replace(rows, extras={k: v for k, v in rows.extras.items() if k != "groups"})
        return self.boost(trainer, *bagged_rows(rows, trainer.problem.seed)).mean()

    def describe(self, pilot: Trainer) -> dict[str, Any]:
        form = {"kernel": "fine trees" if self.fine else "trees", "features": "binned"}
        return super().describe(pilot) | form | {"deviation": float(not self.single)}
