"""AutoMembership's validation, vote weights, learned links, time budget and progress."""

import itertools
import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit
from support import assert_valid_shares, one_warning, problem

from popm import AutoMembership, ProportionalOdds
from popm.dominance import is_monotone
from popm.metrics import maec


def shares_at(latent):
    return np.diff(expit([-1.0, 1.0] - latent[:, None]), prepend=0, append=1)


def sites(count, rng):
    """Rows whose features tell their site, and whose site alone sets the target."""
    site = np.repeat(np.arange(count), 8)
    place = rng.normal(size=count)[site] + rng.normal(0, 1e-3, len(site))
    X = pd.DataFrame({"site": [f"{count}-{number}" for number in site], "place": place})
    return X, shares_at(rng.normal(size=count)[site] + rng.normal(0, 0.1, len(site)))


@pytest.mark.parametrize("cv", [None, GroupKFold(3)])
def test_with_groups_the_score_is_that_of_new_groups(cv):
    rng = np.random.default_rng(0)
    (X, Y), (new_X, new_Y) = sites(40, rng), sites(300, rng)
    model = AutoMembership(cv=cv, scoring="maec", random_state=0).fit(X, Y, groups=X["site"])
    median = np.diff(np.median(Y.cumsum(axis=1), axis=0), prepend=0)
    assert -model.best_score_ > 0.9 * maec(Y, np.tile(median, (len(Y), 1)))
    assert -model.score(new_X, new_Y) < 1.1 * maec(new_Y, np.tile(median, (len(new_Y), 1)))


def test_a_splitter_in_time_order_sees_the_drift_that_random_folds_hide():
    time = np.arange(120.0)[:, None]
    Y = shares_at(np.random.default_rng(0).normal(0, 0.3, 120).cumsum())
    ordered, shuffled = (
        AutoMembership(cv=cv, random_state=0).fit(time, Y)
        for cv in (TimeSeriesSplit(3), list(KFold(3, shuffle=True, random_state=0).split(time)))
    )
    assert -ordered.best_score_ > 2 * -shuffled.best_score_


@pytest.mark.parametrize(
    ("settings", "groups", "message"),
    [
        ({"cv": "five"}, None, "cv must be"),
        ({"cv": 50}, None, "lower cv"),
        ({"cv": [(np.arange(40), np.arange(0))]}, None, "no split"),
        ({"cv": GroupKFold(2)}, None, "groups"),
        ({}, np.zeros(40), "2 groups"),
        ({}, np.arange(39), "groups"),
        ({}, "site", "pass X\\['site'\\]"),
        ({"time_budget": 0}, None, "time_budget"),
        ({"scoring": "accuracy"}, None, "scoring"),
    ],
)
def test_settings_that_cannot_work_are_named(settings, groups, message):
    with pytest.raises((ValueError, TypeError), match=message):
        AutoMembership(**settings).fit(*problem(), groups=groups)


def test_rows_weigh_by_their_information_at_a_held_out_precision():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1400, 2))
    shares = shares_at(np.sin(2 * X[:, 0]) + X[:, 1])
    drawn = rng.gamma(30 * shares[:400])
    totals = np.ceil(np.exp(rng.normal(1.5, 2.2, 400))).astype(int)
    counts = rng.multinomial(totals, drawn / drawn.sum(axis=1, keepdims=True))
    auto, rows = (
        AutoMembership(random_state=0, **settings).fit(X[:400], counts)
        for settings in ({}, {"weighting": "rows"})
    )
    assert 15 < auto.precision_ < 40  # the model's own error counts as scatter
    assert rows.precision_ is None
    assert -auto.score(X[400:], shares[400:]) < 0.8 * -rows.score(X[400:], shares[400:])


def test_a_monotone_model_learns_bent_links():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(800, 2))
    latent = X @ [1.0, 1.0]
    cumulative = np.c_[0.4 * expit(-8 * latent), 0.4 + 0.6 * expit(-latent)]
    shares = np.diff(cumulative, prepend=0, append=1)
    counts = rng.multinomial(100, shares[:300])
    model = AutoMembership(monotone=True, random_state=0).fit(X[:300], counts)
    logistic = ProportionalOdds().fit(X[:300], counts)
    assert [member["links"] for member in model.chosen_] == ["learned"]
    assert -model.score(X[300:], shares[300:]) < 0.3 * -logistic.score(X[300:], shares[300:])
    assert is_monotone(model, 10 * X)
    ordered = model.predict_cumulative(X)[np.argsort(model.predict_latent(X))]
    assert (np.diff(ordered, axis=0) <= 1e-12).all()


@pytest.fixture
def ticks(monkeypatch):
    """A clock that gains a second each time it is read, so that no test depends on speed."""
    count = itertools.count()
    monkeypatch.setattr("popm._selection.clock.time", SimpleNamespace(monotonic=count.__next__))
    return count


def test_a_time_budget_cuts_the_search_short(ticks):
    X, Y = problem(400)
    model = AutoMembership(time_budget=40, random_state=0).fit(X[:100], Y[:100])
    assert next(ticks) <= 48
    assert -model.score(X[100:], Y[100:]) < 0.9 * maec(Y[100:], np.tile(Y.mean(axis=0), (300, 1)))


def test_a_budget_that_cannot_be_kept_warns_and_gives_the_linear_model(ticks):
    X, Y = problem(100)
    with one_warning("though time_budget=1: "):
        model = AutoMembership(time_budget=1, random_state=0).fit(X, Y)
    assert_valid_shares(model.predict(X))
    assert maec(model.predict(X), ProportionalOdds().fit(X, Y).predict(X)) < 0.1


def test_progress_rises_to_the_end(capsys):
    AutoMembership(verbose=True, random_state=0).fit(*problem(30, 1))
    lines = capsys.readouterr().out.splitlines()
    done = [int(re.match(r"popm: +(\d+)% ", line)[1]) for line in lines]
    assert done == sorted(done)
    assert done[0] < 10
    assert done[-1] == 100
    assert len(set(done)) > 5
