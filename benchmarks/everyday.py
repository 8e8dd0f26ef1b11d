"""Other links, errors, tests and the bootstrap: `python -m benchmarks.everyday [part ...]`.

The peer is edi-kernels, which must be installed.
"""

import sys
from functools import partial

import numpy as np
from numpy.testing import assert_allclose

from popm import ProportionalOdds
from popm.inference import proportional_odds_test, summarize

from . import problems
from .peers import edi
from .speed import COLUMNS, report
from .timing import duration, race, row, run_chosen

DRAWS = 1000


def table():
    return problems.linear_labels(100_000, 20, 5)


def links():
    X, labels = table()
    for link in ("probit", "cloglog", "loglog", "cauchit"):
        fit = partial(ProportionalOdds(link=link).fit, X, labels)
        ours, theirs = race(fit, edi.prepare(X, labels, link), rounds=9)
        assert ours.answer.converged_
        assert_allclose(ours.answer.coef_, theirs.answer, atol=1e-3)
        off = abs(ours.answer.coef_ - theirs.answer).max()
        report(f"{link.title()} fit, 100,000 x 20", f"{edi.NAME}, off by {off:.0e}", ours, theirs)


def errors():
    """popm is timed with the sandwich, which needs the peer's information and more."""
    X, labels = table()

    def ours_with(covariance):
        return summarize(ProportionalOdds().fit(X, labels), X, labels, None, covariance).coef_se

    ours, theirs = race(partial(ours_with, "robust"), edi.prepare_errors(X, labels), rounds=9)
    assert_allclose(ours_with("model"), theirs.answer, rtol=1e-3)
    assert_allclose(ours.answer, theirs.answer, rtol=0.02)  # the model is true
    report("Logit fit and summarize, 100,000 x 20", f"{edi.NAME}, with its errors", ours, theirs)


def parallel():
    X, labels = table()
    fit = partial(ProportionalOdds().fit, X, labels)
    methods = ("likelihood-ratio", "robust")
    tests = [partial(proportional_odds_test, fit(), X, labels, method=name) for name in methods]
    *tested, fitted = race(*tests, fit, ours=3, rounds=9)
    # With this many rows and a true model, the two statistics are all but equal.
    assert_allclose(*(timed.answer.statistic for timed in tested), rtol=0.03, atol=0.01)
    for name, timed in zip(methods, tested, strict=True):
        times = duration(timed.seconds), duration(fitted.seconds)
        cost = f"costs {timed.seconds / fitted.seconds:.0f} fits"
        row(f"proportional_odds_test, {name}, 100,000 x 20", "our own logit fit", *times, cost)


def bootstrap():
    """The peer gets the same resamples, ready made, and the best of three settings."""
    X, labels = problems.linear_labels(200, 5, 5)
    model = ProportionalOdds().fit(X, labels)
    copies = np.random.default_rng(0).multinomial(199, np.full(200, 1 / 200), DRAWS)
    resamples = [np.arange(200).repeat(times) for times in copies]
    settings = {}, {"warm": True}, {"warm": True, "optimization_alg": "newton_raphson"}
    ours, *peers = race(
        lambda: summarize(model, X, labels, None, "bootstrap", n_resamples=DRAWS, random_state=0),
        *(edi.prepare_refits(X, labels, resamples, **each) for each in settings),
        rounds=7,
    )
    theirs = min(peers, key=lambda timed: timed.seconds)
    assert_allclose(ours.answer.coef_se, theirs.answer.std(axis=0, ddof=1), rtol=1e-3)
    report(f"Bootstrap of 200 x 5, {DRAWS:,} draws", f"as many fits by {edi.NAME}", ours, theirs)


if __name__ == "__main__":
    parts = (links, errors, parallel, bootstrap)
    run_chosen({part.__name__: part for part in parts}, sys.argv[1:], COLUMNS)
