"""What the estimators that tune their own penalty share."""

from dataclasses import field
from typing import Any, ClassVar, Self

from .._data.parameters import Rule
from .._families.cumulative import CumulativeLoss
from .._selection.path import Scores
from .._selection.scoring import ROW_LOSSES, SCORING, RowLoss, choose_scoring
from .._selection.splits import CV
from .._typing import Table
from .base import SolvedEstimator, also_y
from .state import State


class TunedEstimator(SolvedEstimator):
    alphas: Any = None
    cv: Any = None
    scoring: str = "auto"
    link: str = "logit"
    alpha_: float = field(init=False)
    scoring_: str = field(init=False)
    best_score_: float = field(init=False)
    cv_results_: dict[str, Any] = field(init=False)
    _rules: ClassVar[dict[str, Rule]] = {"scoring": SCORING, "cv": CV}

    @also_y
    def fit(self, X: Table, Y: Table, sample_weight: Table = None, groups: Table = None) -> Self:
        """Tune, then fit as `ProportionalOdds.fit` does. A group's rows are held out together."""
        return self._fit_table(X, Y, sample_weight, groups)

    def _losses(self) -> tuple[CumulativeLoss, RowLoss]:
        """The one that is fitted, and the one that held-out rows are scored by."""
        return CumulativeLoss(self.link), ROW_LOSSES[choose_scoring(self.scoring)]

    def _chosen(self, scores: Scores) -> State:
        results = scores.results()
        return {
            "alpha_": scores.best[0],
            "scoring_": choose_scoring(self.scoring),
            "best_score_": float(results["mean_test_score"].max()),
            "cv_results_": results,
        }
