"""The model with nothing to tune."""

import math
from collections.abc import Callable
from dataclasses import field, replace
from typing import Any, ClassVar, Self

from .._backend import native
from .._data import check_parameters, warn
from .._data.parameters import NONE, POSITIVE, Rule
from .._predictors.models import LatentModel
from .._selection.auto.candidates import Candidate, in_words
from .._selection.auto.members import fit_members
from .._selection.auto.partitioned import sampling_note
from .._selection.auto.problem import Problem, stored_as
from .._selection.auto.selection import Choice, choose
from .._selection.scoring import SCORING, choose_scoring
from .._selection.splits import CV
from .._typing import Array, Table
from .base import also_y
from .raw import RawFrameEstimator

# A fit that takes this many times its budget has missed it.
_OVERRUN = 1.2
_SCORES = {"maec": "MAEC", "log_loss": "log loss", "rps": "ranked probability score"}


class AutoMembership(RawFrameEstimator):
    """Takes a table as it is, chooses among popm's models by cross-validation, and blends the best.

    X may be a raw frame with text, categories, dates and gaps, which a built-in `FrameEncoder`
    reads by name; an array; a sparse matrix; or a Dask frame or array. The members are linear
    models, kernels and boosted trees. Kernels are tuned on at most 6,000 rows, and the blend is
    chosen at the table's real size.

    Parameters
    ----------
    scoring : {"auto", "maec", "log_loss", "rps"}, default="auto"
        What to minimise. "auto" is "rps", the ranked probability score. That and the log loss
        reward mean shares, and MAEC the **median** of each cumulative share.
    monotone : bool, default=False
        Allow one latent score only, so that any two predictions are ordered by stochastic
        dominance. The model then has `predict_latent`.
    monotonic_cst : dict or list, optional
        As for `BoostedOdds`. No kernel can keep it, so trees and linear models remain.
    weighting : {"auto", "rows", "votes"}, default="auto"
        How rows of counts weigh, as for `ProportionalOdds`. "auto" estimates the precision from
        held-out predictions.
    cv : int, splitter or list of splits, optional
        By default five random folds, or three on larger tables. These, and a number of folds, keep
        groups together. Any scikit-learn splitter will do, such as one for rows in time order.
        Copies of a row always stay on one side.
    time_budget : float, optional
        Seconds that `fit` or `refit` may take. The search is cut short and the final fits made
        smaller to suit, so the result then depends on the machine's speed.
    random_state : int or generator, optional
        Seeds the folds and the landmarks.
    memory_budget_mb : float, default=512
        About how much memory the fit may take, beyond the table and its encoded copy.
    verbose : bool, default=False
        Print how far along the fit is, and each candidate's held-out loss.
    classes, n_threads
        As for `ProportionalOdds`.

    Attributes
    ----------
    chosen_ : list of dict
        The settings, held-out loss and weight of each model in the blend, heaviest first.
    scoring_ : str
        The score that was minimised.
    best_score_ : float
        Minus the blend's held-out loss, allowing for the choice of the blend. NaN if there were
        under four distinct rows of X, when the linear model is used untuned.
    feature_importances_ : array of shape (n_features_in_,)
        For each column of X, its share of the change in predictions when one column is shuffled.
    columns_ : dict
        What the encoder did to each column. Empty if X needed none.
    precision_, classes_
        As for `ProportionalOdds`.

    Examples
    --------
    >>> from popm import AutoMembership, datasets
    >>> X, Y = datasets.load_pneumo(return_X_y=True)
    >>> model = AutoMembership(random_state=0).fit(X, Y)
    >>> model.scoring_, round(sum(member["weight"] for member in model.chosen_), 6)
    ('rps', 1.0)
    """

    scoring: str = "auto"
    cv: Any = None
    time_budget: float | None = None
    scoring_: str = field(init=False)
    chosen_: list[dict[str, Any]] = field(init=False)
    _sparse: bool = False
    _candidates: tuple[Candidate, ...] = ()
    _takes_sparse = True
    _rules: ClassVar[dict[str, Rule]] = RawFrameEstimator._rules | {
        "scoring": SCORING,
        "cv": CV,
        "time_budget": NONE | POSITIVE,
    }
    # With fewer rows kernels lead, and the levels' counts cost them more than they give trees.
    _counts_from = 3000

    def _fit_problem(self, problem: Problem, X: Table) -> Self:
        problem = replace(problem, scoring=choose_scoring(self.scoring))
        problem = problem.stored(problem.wants_sparse())
        return self._finish(problem, choose(problem, self.cv, X))

    @also_y
    def refit(self, X: Table, Y: Table, sample_weight: Table = None, groups: Table = None) -> Self:
        """Fit the chosen blend on other rows, with no new search. Arguments are those of `fit`.

        The encoding, metrics and coefficients are learned anew, from these rows alone. The members'
        settings and weights stay, and so do the held-out losses and the precision.
        """
        self._fitted()
        if not self._candidates:
            raise ValueError("popm 0.1 did not record what refit needs; call fit once first")
        check_parameters(vars(self), **self._rules)
        if bool(self.monotone) != isinstance(self._model, LatentModel):
            raise ValueError("monotone has changed since the blend was chosen; call fit")
        chosen = dict(zip(self._candidates, self.chosen_, strict=True))
        choice = Choice(
            {member: entry["weight"] for member, entry in chosen.items()},
            {member: entry["held_out"] for member, entry in chosen.items()},
            -self.best_score_,
            (self.precision_, self._scatter),
        )
        with native.fitting(self.n_threads):
            problem = self._problem(X, Y, sample_weight, groups, is_refit=True)
            if problem.signs is not None and any(entry["gamma"] for entry in self.chosen_):
                raise ValueError("the blend was chosen without monotonic_cst; call fit")
            problem = replace(problem, scoring=self.scoring_)
            return self._finish(problem.stored(self._sparse), choice)

    def _finish(self, problem: Problem, choice: Choice) -> Self:
        """Fit the chosen members on all rows, and keep the result."""
        model, entries = fit_members(problem, choice)
        fitted = self._fit_of(problem, model, choice.loss, choice.precisions) | {
            "_sparse": problem.sparse,
            "_sampling": sampling_note(problem, blended=True),
            "_candidates": tuple(entries),
            "scoring_": problem.scoring,
            "chosen_": list(entries.values()),
        }
        if (clock := problem.clock).left(_OVERRUN) < 0:
            warn(
                f"the fit took {clock.elapsed:.2g} s, though time_budget={self.time_budget:g}: "
                "reading X and the quickest model cannot be cut short. Raise it, or pass fewer rows"
            )
        return self._keep_fit(problem.data, fitted)

    def _apply(self, function: Callable[[Any], Array], X: Table) -> Any:
        sparse = self._sparse
        return super()._apply(lambda X: function(stored_as(X, sparse)), X)

    def summary(self) -> str:
        """What was chosen, how well it did, and what each column was made into and is worth.

        Examples
        --------
        >>> from popm import AutoMembership, datasets
        >>> X, Y = datasets.load_pneumo(return_X_y=True)
        >>> print(AutoMembership(random_state=0).fit(X, Y).summary())  # doctest: +ELLIPSIS
        Held-out ranked probability score: 0.0...
        """
        self._fitted()
        lines = [f"Held-out {_SCORES[self.scoring_]}: {-self.best_score_:.4g}"]
        if math.isnan(self.best_score_):
            lines = ["Too few distinct rows to validate on, so the linear model is used untuned"]
        if self.precision_ is not None:
            lines.append(f"Precision s: {self.precision_:.3g}")
        lines += [*self._sampling.splitlines(), "", "weight  held out  model"]
        lines += [f"{m['weight']:6.2f}  {m['held_out']:8.4g}  {in_words(m)}" for m in self.chosen_]
        if hasattr(self, "feature_importances_"):  # a model from popm 0.1 has none
            lines += self._column_lines()
        return "\n".join(lines)
