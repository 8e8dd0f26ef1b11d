"""The model with nothing to tune."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from .._backend import native
from .._data import check_parameters, warn
from .._data.parameters import NONE, POSITIVE, Rule, random_generator
from .._data.rows import Dataset
from .._encoding.fitting import Encoded
from .._predictors.models import LatentModel
from .._selection.auto.account import account
from .._selection.auto.candidates import Candidate
from .._selection.auto.importance import importances
from .._selection.auto.members import Members, joined
from .._selection.auto.partitioned import sampling_note
from .._selection.auto.problem import Problem, stored_as, wants_sparse
from .._selection.auto.reading import read_table
from .._selection.auto.selection import UNTUNED, Choice, Selection
from .._selection.boosting import MONOTONIC_CST, column_signs, feature_signs
from .._selection.clock import Clock
from .._selection.scoring import SCORING, choose_scoring
from .._selection.splits import CV
from .._selection.weighting import precision_in_use
from .._typing import Array, Table
from .base import also_y
from .raw import RawFrameEstimator

# A fit that takes this many times its budget has missed it.
_OVERRUN = 1.2
# With fewer rows kernels lead, and the levels' counts cost them more than they give trees.
_COUNTS_FROM = 3000


def _on_stored(function: Callable[[Any], Array], sparse: bool, X: Any) -> Array:
    return function(stored_as(X, sparse))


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
        `summary` puts them in words.
    scoring_ : str
        The score that was minimised.
    best_score_ : float
        Minus the blend's held-out loss, allowing for the choice of the blend. NaN if there were
        under four distinct rows of X, when the linear model is used untuned.
    feature_importances_ : array of shape (n_features_in_,)
        For each column of X, its share of the change in predictions when one column is shuffled.
    columns_ : dict
        What the encoder did to each column. Empty if X needed none.
    precision_ : float or None
        The precision s, with ``weighting="auto"``. None for labels.
    classes_ : array of shape (K,)

    Examples
    --------
    >>> from popm import AutoMembership, datasets
    >>> X, Y = datasets.load_pneumo(return_X_y=True)
    >>> model = AutoMembership(random_state=0).fit(X, Y)
    >>> model.scoring_, round(sum(member["weight"] for member in model.chosen_), 6)
    ('rps', 1.0)
    """

    scoring: str
    monotonic_cst: Any
    cv: Any
    time_budget: float | None
    random_state: Any
    memory_budget_mb: float
    verbose: bool
    scoring_: str
    best_score_: float
    chosen_: list[dict[str, Any]]
    feature_importances_: Array
    _sparse: bool = False
    _candidates: tuple[Candidate, ...] = ()
    _takes_sparse = True
    _rules: ClassVar[dict[str, Rule]] = {
        "scoring": SCORING,
        "cv": CV,
        "monotonic_cst": MONOTONIC_CST,
        "time_budget": NONE | POSITIVE,
    }

    def __init__(
        self,
        *,
        scoring: str = "auto",
        monotone: bool = False,
        monotonic_cst: Any = None,
        weighting: str = "auto",
        cv: Any = None,
        time_budget: float | None = None,
        random_state: Any = None,
        memory_budget_mb: float = 512,
        classes: Any = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._keep(locals())

    @also_y
    def fit(self, X: Table, Y: Table, sample_weight: Table = None, groups: Table = None) -> Self:
        """Choose a blend and fit it. A failure or an interrupt leaves the estimator as it was.

        Parameters
        ----------
        X, Y, sample_weight
            As for `ProportionalOdds.fit`, but X may be a raw frame.
        groups : array of shape (n,), optional
            Pass them if new rows will come from new groups. A group's rows are then held out
            together, in the search and in the encoder. They go to the splitter in `cv` too.
        """
        check_parameters(vars(self), **self._rules)
        clock, seed = self._start()
        with native.fitting(self.n_threads):
            settings = self.classes, self.weighting, seed, self.memory_budget_mb
            data, encoded = read_table(
                X, Y, sample_weight, groups, *settings, counts_from=_COUNTS_FROM
            )
            sparse = wants_sparse(data, self.memory_budget_mb)
            problem = self._problem(X, data, encoded, sparse, seed)
            scoring, choice = choose_scoring(self.scoring), Choice({UNTUNED: 1.0}, {})
            if splits := problem.splits(self.cv, X):
                aims = scoring, bool(self.monotone), self.weighting
                choice = Selection(problem, splits, *aims, clock).run()
            return self._finish(problem, choice, scoring, clock)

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
        chosen = list(zip(self._candidates, self.chosen_, strict=True))
        choice = Choice(
            {member: entry["weight"] for member, entry in chosen},
            {member: entry["held_out"] for member, entry in chosen},
            -self.best_score_,
            self.precision_,
            self._scatter,
        )
        clock, seed = self._start()
        with native.fitting(self.n_threads):
            settings = self.classes_, self.weighting, seed, self.memory_budget_mb
            data, encoded = read_table(
                X, Y, sample_weight, groups, *settings, self, counts_from=_COUNTS_FROM
            )
            problem = self._problem(X, data, encoded, self._sparse, seed)
            has_kernel = any(entry["gamma"] for entry in self.chosen_)
            if problem.resources.signs is not None and has_kernel:
                raise ValueError("the blend was chosen without monotonic_cst; call fit")
            return self._finish(problem, choice, self.scoring_, clock)

    def _start(self) -> tuple[Clock, int]:
        seed = int(random_generator(self.random_state).integers(2**32))
        return Clock(self.time_budget, bool(self.verbose)), seed

    def _problem(
        self, X: Table, data: Dataset, encoded: Encoded | None, sparse: bool, seed: int
    ) -> Problem:
        encoding = None if encoded is None else encoded.encoding
        width = data.rows.n_features if encoding is None else len(encoding.columns)
        by_column = column_signs(self.monotonic_cst, data.feature_names, width, X)
        signs = feature_signs(by_column, encoding) if by_column.any() else None
        return Problem.of(data, encoded, sparse, seed, self.memory_budget_mb, signs)

    def _finish(self, problem: Problem, choice: Choice, scoring: str, clock: Clock) -> Self:
        """Fit the chosen members on all rows, and keep the result."""
        data, encoded = problem.data, problem.encoded
        precision = precision_in_use(data, self.weighting, choice.precision)
        members = Members(problem, choice, precision, clock)
        models = members.fit()
        weights = np.array([choice.weights[member] for member in models])
        weights /= weights.sum()
        model = joined(list(models.values()), weights, bool(self.monotone))
        fitted = {
            "_model": model,
            "_encoding": None if encoded is None else encoded.encoding,
            "_sparse": problem.sparse,
            "_sampling": sampling_note(data, encoded, blended=True),
            "_candidates": tuple(models),
            "scoring_": scoring,
            "best_score_": -choice.loss,
            "precision_": choice.precision if self.weighting == "auto" else None,
            "_scatter": choice.scatter if self.weighting == "auto" else None,
            "feature_importances_": importances(problem, model, clock.left()),
            "chosen_": [
                members.describe(member)
                | {"held_out": choice.held_out.get(member, np.nan), "weight": float(weight)}
                for member, weight in zip(models, weights, strict=True)
            ],
            "classes_": data.classes,
            "n_features_in_": data.rows.n_features
            if encoded is None
            else len(encoded.encoding.columns),
            "_present": data.present,
        }
        if data.feature_names is not None:
            fitted["feature_names_in_"] = data.feature_names
        if clock.left(_OVERRUN) < 0:
            warn(
                f"the fit took {clock.elapsed:.2g} s, though time_budget={self.time_budget:g}: "
                "reading X and the quickest model cannot be cut short. Raise it, or pass fewer rows"
            )
        self._replace_fit(fitted)
        return self

    def _apply(self, function: Callable[[Any], Array], X: Table) -> Any:
        return super()._apply(partial(_on_stored, function, self._sparse), X)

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
        return account(self)
