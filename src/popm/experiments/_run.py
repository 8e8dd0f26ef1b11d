"""Draws data, tunes each method on the validation rows, and scores it on the test rows."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid
from sklearn.utils.parallel import Parallel, delayed

from .._data import check_parameters
from .._data.parameters import NONE, POSITIVE, Rule, integer, one_of
from .._estimators.kernel import KernelProportionalOdds
from .._typing import Array
from ..baselines import Comparison, KernelMultinomialLogit, MeanMembership, MembershipForest
from ..datasets import simulate_ordinal
from ..datasets._simulators import PAPER_CENTRES, PAPER_LINKS, Link, paper_latent
from ..metrics import maec

FEATURES = 7


class TrueModel(NamedTuple):
    latent: Callable[[Array], Array]
    links: Sequence[Link]


def _linear_latent(X: Array) -> Array:
    return 3.5 + 3 * (X[:, 0] + X[:, 1] - X[:, 2] - X[:, 3])


def _plateau(centre: float, u: Array) -> Array:
    """All links stand still together for scores from 2.5 to 4.5, and fall fast on either side."""
    return expit(centre - 3.5 - 3 * (u - np.clip(u, 2.5, 4.5)))


def _steps(centre: float, u: Array) -> Array:
    """Each link falls in two sharp steps of its own."""
    return (expit(4 * (centre - 1.5 - u)) + expit(4 * (centre + 1.5 - u))) / 2


# The paper's problem, and three with a linear latent score for the claim of section 4.4.
PROBLEMS = {
    "paper": TrueModel(paper_latent, PAPER_LINKS),
    "logistic": TrueModel(_linear_latent, PAPER_LINKS),
    "plateau": TrueModel(_linear_latent, [partial(_plateau, centre) for centre in PAPER_CENTRES]),
    "steps": TrueModel(_linear_latent, [partial(_steps, centre) for centre in PAPER_CENTRES]),
}


class Method(NamedTuple):
    """`searching` holds settings that only make the search cheaper. The final fit drops them."""

    estimator: Any
    grid: dict[str, Any]
    searching: dict[str, Any]


# Every method that has settings tries 20 of them.
_RBF = {"alpha": np.logspace(0, -4, 5), "gamma": 4.0 ** np.arange(-2, 2) / FEATURES}
_LINEAR = {"alpha": np.logspace(3, -3, 20)}
_FOREST = {"min_samples_leaf": [8, 5, 3, 2, 1], "max_features": [2, 3, 5, 7]}
METHODS = {
    "POPM-RBF": Method(KernelProportionalOdds(random_state=0), _RBF, {}),
    "POPM-linear": Method(KernelProportionalOdds(kernel="linear", random_state=0), _LINEAR, {}),
    "MKLR-RBF": Method(KernelMultinomialLogit(random_state=0), _RBF, {}),
    "MKLR-linear": Method(KernelMultinomialLogit(kernel="linear", random_state=0), _LINEAR, {}),
    "forest": Method(
        MembershipForest(n_estimators=100, random_state=0), _FOREST, {"n_estimators": 20}
    ),
    "mean": Method(MeanMembership(), {}, {}),
}
_METHOD = one_of(*METHODS)
_RULES = {
    "problem": one_of(*PROBLEMS),
    "methods": NONE
    | Rule(
        f"a list of names, each {_METHOD.wording}",
        lambda v: isinstance(v, list | tuple) and len(v) > 0 and all(map(_METHOD.holds, v)),
    ),
    "train_rows": integer(2),
    "validation_rows": integer(1),
    "test_rows": integer(1),
    "repetitions": integer(1),
    "precision": POSITIVE,
    "random_state": NONE | integer(0),
}


def _draw(problem: TrueModel, rows: int, precision: float, rng: Any) -> tuple[Array, ...]:
    """X, Y and the true shares."""
    X = rng.uniform(1, 2, (rows, FEATURES))
    options = {"precision": precision, "random_state": rng, "return_true_shares": True}
    return X, *simulate_ordinal(X, *problem, **options)


def _tune(method: Method, train: tuple[Array, ...], validation: tuple[Array, ...]) -> Any:
    """The method, fitted to the training rows with the settings that validate best."""

    def fit(**settings: Any) -> Any:
        return clone(method.estimator).set_params(**settings).fit(*train[:2])

    def score(settings: dict[str, Any]) -> float:
        return fit(**settings, **method.searching).score(*validation[:2])

    return fit(**max(ParameterGrid(method.grid), key=score))


def _repeat(
    problem: str,
    names: list[str],
    sizes: Sequence[int],
    precision: float,
    streams: list[np.random.Generator],
) -> list[tuple[float, float]]:
    """The test MAEC and the seconds spent fitting, for each method and then the true model."""
    train, validation, (X, Y, true_shares) = (
        _draw(PROBLEMS[problem], rows, precision, stream)
        for rows, stream in zip(sizes, streams, strict=True)
    )
    results = []
    for name in names:
        start = perf_counter()
        model = _tune(METHODS[name], train, validation)
        seconds = perf_counter() - start
        results.append((maec(Y, model.predict(X)), seconds))
    return [*results, (maec(Y, true_shares), 0.0)]


def run_experiment(
    *,
    problem: str = "paper",
    methods: Sequence[str] | None = None,
    train_rows: int = 20,
    validation_rows: int = 20,
    test_rows: int = 1000,
    repetitions: int = 30,
    precision: float = 100,
    random_state: int | None = 0,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Comparison:
    """Compare the paper's model with its baselines on simulated data (section 4.5).

    Each repetition draws new rows. Each method is fitted to the training rows with 20 settings, and
    the one with the least MAEC on the validation rows is scored on the test rows.

    Parameters
    ----------
    problem : {"paper", "logistic", "plateau", "steps"}, default="paper"
        "paper" is `popm.datasets.make_paper_problem`. The rest have a linear latent score, and
        links of the shape named.
    methods : list, optional
        By default all of "POPM-RBF", "POPM-linear", "MKLR-RBF", "MKLR-linear", "forest" and "mean".
    train_rows, validation_rows, test_rows : int, default=20, 20 and 1000
    repetitions : int, default=30
    precision : float, default=100
        The paper's s.
    random_state : int or None, default=0
    n_jobs : int, optional
        How many repetitions to run at once, as in scikit-learn. The scores do not depend on it.
    verbose : bool, default=False
        Print progress to standard error.

    Returns
    -------
    popm.baselines.Comparison
        Test MAEC, one column a repetition. The last row is the true model, which has only the
        noise to get wrong. The fit times include tuning.

    Examples
    --------
    >>> from popm.experiments import run_experiment
    >>> result = run_experiment(methods=["POPM-RBF", "mean"], repetitions=2)
    >>> result.names, result.scores.shape
    (['POPM-RBF', 'mean', 'true model'], (3, 2))
    """
    check_parameters(locals(), **_RULES)
    names = list(dict.fromkeys(methods or METHODS))
    sizes = train_rows, validation_rows, test_rows
    # A stream for each set, so that changing one size leaves the other sets as they were. They are
    # spawned here, since numpy 1.26 loses a generator's seed when it is sent to a worker.
    jobs = (
        delayed(_repeat)(problem, names, sizes, precision, rng.spawn(3))
        for rng in np.random.default_rng(random_state).spawn(repetitions)
    )
    results = []
    for done, result in enumerate(Parallel(n_jobs=n_jobs, return_as="generator")(jobs), 1):
        results.append(result)
        if verbose:
            end = "\r" if sys.stderr.isatty() and done < repetitions else "\n"
            print(f"repetition {done} of {repetitions}", end=end, file=sys.stderr, flush=True)
    scores, seconds = np.array(results).T
    return Comparison([*names, "true model"], scores, "MAEC", seconds)
