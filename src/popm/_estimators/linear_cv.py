"""The linear model, tuning itself."""

from operator import attrgetter
from typing import Any, ClassVar, Self, cast

from .._data.parameters import FLAG, Rule, integer, one_of
from .._data.rows import Dataset
from .._families.cumulative import CumulativeLoss
from .._penalised.designs.linear import LinearDesign
from .._penalised.designs.outliers import check_far_values
from .._penalised.linear import fit_linear
from .._penalised.objective import Control
from .._predictors.models import Model
from .._selection.linear_path import LinearPath, Trial, make_splits, results
from .._selection.sample import tuning_rows
from .._selection.scoring import ROW_LOSSES, SCORING, choose_scoring
from .._typing import Array, Table
from .base import HasLatent, SolvedEstimator, also_y
from .linear import ProportionalOdds
from .state import State

_TUNING_ROWS = 50_000
_PILOT = Control(tol=1e-3, max_iter=100, on_average=True)
_SPLITTER = Rule(
    "None, a splitter or a list of splits",
    lambda cv: (
        cv is None
        or (not isinstance(cv, str) and any(hasattr(cv, a) for a in ("split", "__iter__")))
    ),
)


class ProportionalOddsCV(SolvedEstimator, HasLatent):
    """`ProportionalOdds` with `alpha` and `standardize` chosen by cross-validation.

    It suits wide or sparse features: words, spectra, embeddings. Penalties are tried from heavy to
    light, each fit starting from the last, on at most 50,000 rows. The final fit uses all rows.

    Parameters
    ----------
    alphas : list of float, optional
        By default, steps of a factor of about 3 down from a penalty that leaves nearly the mean,
        until two in a row gain nothing.
    standardize : bool or "auto", default="auto"
        "auto" tries both. Standardising frees rare columns from the penalty, which suits features
        in different units and harms counts of words.
    scoring : {"auto", "maec", "log_loss", "rps"}, default="auto"
        What to minimise. "auto" is "rps" for labels and rows of few votes, and otherwise MAEC.
    cv : int, splitter or list of splits, optional
        By default 5 shuffled folds, which keep a group's rows together, and copies of a row.
    link, weighting, classes, tol, max_iter, n_threads, verbose
        As for `ProportionalOdds`.

    Attributes
    ----------
    alpha_ : float
    standardize_ : bool
        The chosen settings.
    scoring_ : str
    best_score_ : float
        Minus their held-out loss.
    cv_results_ : dict of arrays
        As in ``GridSearchCV``.
    coef_, thresholds_, classes_, precision_, n_iter_, converged_
        As for `ProportionalOdds`.

    Examples
    --------
    >>> from popm import ProportionalOddsCV, datasets
    >>> X, Y = datasets.load_housing(return_X_y=True)
    >>> model = ProportionalOddsCV().fit(X, Y)
    >>> model.scoring_, bool(model.best_score_ == model.cv_results_["mean_test_score"].max())
    ('maec', True)
    """

    alphas: Any
    standardize: bool | str
    scoring: str
    cv: Any
    link: str
    alpha_: float
    standardize_: bool
    scoring_: str
    best_score_: float
    cv_results_: dict[str, Any]
    coef_: Array
    thresholds_: Array
    _takes_sparse = True
    _rules: ClassVar[dict[str, Rule]] = {
        "scoring": SCORING,
        "standardize": FLAG | one_of("auto"),
        "cv": integer(2) | _SPLITTER,
    }

    def __init__(
        self,
        *,
        alphas: Any = None,
        standardize: bool | str = "auto",
        scoring: str = "auto",
        cv: Any = None,
        link: str = "logit",
        weighting: str = "rows",
        classes: Any = None,
        tol: float = 1e-6,
        max_iter: int = 1000,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._keep(locals())

    @also_y
    def fit(self, X: Table, Y: Table, sample_weight: Table = None, groups: Table = None) -> Self:
        """Tune, then fit as `ProportionalOdds.fit` does. `groups` goes to the folds."""
        return self._fit_by(self._fit, X, Y, sample_weight, groups=groups)

    def _print(self, trial: Trial) -> None:
        if self.verbose:
            print(
                f"popm: held-out loss {trial.losses.mean():.5f} for alpha {trial.alpha:.3g}, "
                f"standardize {trial.standardize}",
                flush=True,
            )

    def _pilot(self, data: Dataset) -> Model:
        # Each of p standardised coefficients is expected to explain 1 / p of a unit of variance.
        rows, weight = data.rows.extent
        alpha = data.rows.n_features * weight / rows
        return fit_linear(data, CumulativeLoss(self.link), alpha, _PILOT)[0]

    def _fit(self, data: Dataset) -> State:
        loss, scoring = CumulativeLoss(self.link), choose_scoring(self.scoring, data)
        sample = tuning_rows(data, _TUNING_ROWS)
        splits, trials = make_splits(self.cv, data, sample), []
        for standardize in (
            (True, False) if self.standardize == "auto" else (bool(self.standardize),)
        ):
            path = LinearPath(data, sample, splits, loss, ROW_LOSSES[scoring], standardize)
            trials += path.run(self.alphas, self._print)
            del path
        best = min(trials, key=attrgetter("rank"))
        model, solution = fit_linear(
            data, loss, best.alpha, self._control(), standardize=best.standardize
        )
        if self.standardize:
            scale = cast(LinearDesign, solution.design).scale
            check_far_values(data.rows, scale, data.feature_names)
        return self._report(solution) | {
            "_model": model,
            "alpha_": best.alpha,
            "standardize_": best.standardize,
            "scoring_": scoring,
            "best_score_": -float(best.losses.mean()),
            "cv_results_": results(trials),
        }

    @classmethod
    def _derived(cls, fit: State) -> State:
        return ProportionalOdds._derived(fit)

    _latent_terms = ProportionalOdds._latent_terms
