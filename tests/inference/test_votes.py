"""Intervals that know a row's number of votes, and posterior shares."""

from copy import copy

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from support import assert_close, assert_valid_shares, one_warning

from popm import KernelProportionalOdds, ProportionalOdds, clm, load, save
from popm.inference import ConformalBands, DirichletIntervals, posterior_shares
from popm.metrics import maec

WORDS = ["low", "mid", "high"]


def simulate(rows, seed, precision=20, sd=0.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 1))
    scores = X + sd * np.random.default_rng(seed + 99).normal(size=X.shape)
    truth = rng.standard_gamma(precision * np.diff(expit([-1, 1] - scores), prepend=0, append=1))
    truth /= truth.sum(axis=1, keepdims=True)
    return X, truth, rng.multinomial(rng.choice([2, 5, 40, 5000], rows), truth)


X, TRUTH, COUNTS = simulate(4000, 0)
VOTES = COUNTS.sum(axis=1)
SEEN = COUNTS / VOTES[:, None]
MODEL = ProportionalOdds(weighting="auto").fit(*simulate(2000, 1)[::2])
HELD_OUT = MODEL, *simulate(4000, 2)[::2]
SPREAD = DirichletIntervals(*HELD_OUT)


def known(sd, precision):
    """Intervals whose scatter is known exactly."""
    spread = copy(SPREAD)
    spread.latent_sd, spread.precision, spread._errors = sd, precision, ()
    return spread


def test_the_precision_is_net_of_the_noise_of_voting():
    assert SPREAD.precision == pytest.approx(20, rel=0.1)
    assert SPREAD.latent_sd < 0.15
    counts, shares = DirichletIntervals(MODEL, X, COUNTS), DirichletIntervals(MODEL, X, SEEN)
    assert DirichletIntervals(MODEL, X, SEEN, votes=VOTES).precision == pytest.approx(
        counts.precision
    )
    assert shares.precision < 5


@pytest.mark.parametrize("totals", [[2], [1, 2, 5, 40, 5000]])
def test_without_votes_every_usual_total_is_covered(totals):
    rng = np.random.default_rng(0)
    votes = rng.choice(totals, len(X))
    counts = rng.multinomial(votes, TRUTH)
    spread, seen = DirichletIntervals(MODEL, X[:2000], counts[:2000]), counts / votes[:, None]
    lower, upper = spread.interval(X)
    for total in totals:
        assert ((lower <= seen) & (seen <= upper))[votes == total].mean() > 0.9
    if len(totals) == 1:
        assert_close([lower, upper], spread.interval(X, votes=2), 0)
    assert spread.sample(X, 5, 0).var() == pytest.approx(seen.var(), rel=0.06)


@pytest.mark.parametrize("kind", ["kernel", "wide"])
def test_a_flexible_model_is_not_judged_by_its_training_errors(kind):
    rng = np.random.default_rng(0)
    X, truth, counts = simulate(600, 4, 60)
    X = np.hstack([X, rng.normal(size=(600, 3 if kind == "kernel" else 90))])
    model = KernelProportionalOdds(alpha=0.01) if kind == "kernel" else ProportionalOdds()
    model.fit(X[:300], counts[:300])
    again = rng.permutation(300)
    spread = DirichletIntervals(model, X[again], counts[again])
    lower, upper = spread.interval(X[300:], votes=np.inf)
    assert 0.87 < ((lower < truth[300:]) & (truth[300:] < upper)).mean() < 0.97
    unrated = counts[:400] * (np.arange(400) < 399)[:, None]
    mean, lower, upper = posterior_shares(model, X[:400], unrated, level=0.9)
    assert 0.87 < ((lower < truth[:400]) & (truth[:400] < upper)).mean() < 0.94
    assert_close(mean[-1:], model.predict(X[399:400]))
    with pytest.raises(ValueError, match="some of the rows"):
        DirichletIntervals(model, X[:150], counts[:150])
    DirichletIntervals(model, X[300:], counts[300:])


@pytest.mark.parametrize("votes", [1, 2, 7, 100, 101, 3000])
def test_ends_are_beta_binomial_quantiles(votes):
    rows, spread = np.linspace(-9, 9, 7)[:, None], known(0, 20)
    a, b = 20 * MODEL.predict(rows), 20 * (1 - MODEL.predict(rows))
    running = stats.betabinom.pmf(np.arange(votes + 1)[:, None, None], votes, a, b).cumsum(axis=0)
    exact = np.array([(running < tail).sum(axis=0) for tail in (0.05, 0.95)])
    found = votes * np.array(spread.interval(rows, votes=votes))
    assert_close(found, exact, 1e-9 if votes <= 100 else 1.01 + votes / 1000)
    assert (found[0] <= exact[0] + 1e-9).all()
    assert_close(spread.interval(rows, votes=np.inf)[1], stats.beta.ppf(0.95, a, b))


@pytest.mark.parametrize("votes", [2, 5, 40, 5000])
def test_coverage_holds_for_small_and_large_totals(votes):
    rows = votes == VOTES
    lower, upper = (ends[rows] for ends in SPREAD.interval(X, votes=VOTES))
    covered = (lower <= SEEN[rows]) & (SEEN[rows] <= upper)
    assert 0.88 < covered.mean() < (0.94 if votes > 5 else 1)
    # A band's promise is a mean over calibration sets too. One set has an error of 0.013.
    covered = []
    for seed in range(10, 30, 2):
        bands = ConformalBands(MODEL, *simulate(4000, seed)[::2])
        new, _, counts = simulate(4000, seed + 1)
        rows = counts.sum(axis=1) == votes
        lower, upper = bands.interval(new[rows], votes=votes)
        curves = counts[rows].cumsum(axis=1) / votes
        covered += list(((lower <= curves) & (curves <= upper)).all(axis=1))
    assert 0.885 < np.mean(covered) < 0.915


def test_draws_are_dirichlet_multinomial():
    votes = np.array([3, 50, np.inf])
    draws = known(0, 20).sample(np.zeros((3, 1)), 20_000, 0, votes=votes)
    assert_valid_shares(draws.reshape(-1, 3))
    assert_close(3 * draws[:, 0], (3 * draws[:, 0]).round())
    alpha = 20 * MODEL.predict([[0]])[0]
    expected = [stats.dirichlet_multinomial.var(alpha, n) / n**2 for n in (3, 50)]
    assert draws.var(axis=0) == pytest.approx(
        np.array([*expected, stats.dirichlet.var(alpha)]), rel=0.05
    )


@pytest.mark.parametrize(("sd", "precision"), [(1.3, 100), (0.5, np.inf), (2.0, 2)])
def test_with_latent_noise_draws_keep_the_mean_and_ends_are_their_quantiles(sd, precision):
    spread, rows = known(sd, precision), [[-2.0], [0.5]]
    for votes in (np.inf, 30):
        draws = spread.sample(rows, 40_000, 0, votes=votes)
        assert_close(draws.mean(axis=0), MODEL.predict(rows), 0.005)
        for kind, values in (("shares", draws), ("exceedance", 1 - draws.cumsum(axis=2))):
            ends = spread.interval(rows, kind=kind, votes=votes)
            for end, tail in zip(ends, (0.05, 0.95), strict=True):
                assert ((values < end - 0.004).mean(axis=0) < tail + 0.01).all()
                assert ((values <= end + 1e-9).mean(axis=0) > tail - 0.01).all()


def test_intervals_have_a_width_where_votes_are_independent():
    covered = []
    for seed in range(10):
        X, truth, counts = simulate(150, seed, 1e15)
        model = ProportionalOdds(weighting="auto").fit(X[:50], counts[:50])
        spread = DirichletIntervals(model, X[:50], counts[:50])
        for lower, upper in (
            posterior_shares(model, X[50:], counts[50:], level=0.9)[1:],
            spread.interval(X[50:], votes=np.inf),
        ):
            assert (upper - lower > 1e-4).all()
            covered.append((lower < truth[50:]) & (truth[50:] < upper))
    assert np.mean(covered) > 0.9


@pytest.mark.parametrize("source", ["fit", "clm", "counts"])
def test_a_posterior_with_latent_noise_is_nearer_and_covers(source, tmp_path):
    X, truth, counts = simulate(3000, 3, 100, sd=1.2)
    frame = pd.DataFrame(counts, columns=WORDS).assign(x=X[:, 0])
    model = ProportionalOdds(weighting="auto").fit(frame[["x"]][:800], frame[WORDS][:800])
    alone = posterior_shares(model, frame[["x"]], counts, precision=model.precision_).to_numpy()
    if source == "fit":
        save(model, tmp_path / "model")
        model = load(tmp_path / "model")
    elif source == "clm":
        model = clm("low + mid + high ~ x", frame[:800])
    else:
        model = model.set_params(weighting="rows").fit(frame[["x"]][:800], frame[WORDS][:800])
    found, lower, upper = np.array(posterior_shares(model, frame[["x"]], counts, level=0.9))
    votes = counts.sum(axis=1)
    assert maec(truth[votes < 9], found[votes < 9]) < 0.95 * maec(
        truth[votes < 9], alone[votes < 9]
    )
    for rows in (votes < 9, votes == 40, votes == 5000):
        assert 0.875 < ((lower < truth) & (truth < upper))[rows].mean() < 0.925
    if source != "counts":
        assert_close(posterior_shares(model, frame[["x"]][:1], counts[:1]), found[:1], 1e-12)


def test_posterior_shares_are_the_dirichlet_update():
    counts = COUNTS[:6] * (np.arange(6) > 0)[:, None]
    alpha = 17 * MODEL.predict(X[:6]) + counts
    mean, lower, upper = posterior_shares(MODEL, X[:6], counts, level=0.8, precision=17)
    assert_close(mean, [stats.dirichlet.mean(row) for row in alpha])
    assert_close(
        [lower, upper], stats.beta.interval(0.8, alpha, alpha.sum(axis=1, keepdims=True) - alpha)
    )
    cumulative = posterior_shares(MODEL, X[:6], counts, kind="cumulative", precision=17)
    assert_close(cumulative, mean.cumsum(axis=1))
    assert_close(posterior_shares(MODEL, X[:6], counts, precision=0), [mean[0], *SEEN[1:6]])
    assert_close(posterior_shares(MODEL, X[:6], counts, precision=np.inf), MODEL.predict(X[:6]))


def test_posterior_shares_beat_both_sources_and_their_scores_are_covered():
    plain = ProportionalOdds().fit(X, COUNTS)  # it has no precision of its own
    for model in (MODEL, plain):
        error = maec(TRUTH, posterior_shares(model, X, COUNTS), per_row=True)
        for rival in (SEEN, model.predict(X)):
            assert error[VOTES == 5].mean() < maec(TRUTH[VOTES == 5], rival[VOTES == 5])
    _, lower, upper = posterior_shares(
        MODEL, X, COUNTS, kind="expected", scores=[1, 2, 5], level=0.9
    )
    true = TRUTH @ [[1], [2], [5]]
    assert_close([(true < lower).mean(), (true > upper).mean()], [0.05, 0.05], 0.015)


def test_posterior_frames_are_matched_by_name():
    frame = pd.DataFrame({"x": X[:, 0]}, index=np.arange(4000) + 7)
    counts = pd.DataFrame(COUNTS, frame.index, WORDS)
    model = ProportionalOdds().fit(frame, counts)
    found = posterior_shares(model, frame, counts[["mid", "high", "low"]])
    assert (list(found.columns), found.index[0]) == (WORDS, 7)
    assert_close(found, posterior_shares(model, frame, COUNTS))


def test_faults():
    plain = ProportionalOdds().fit(X, SEEN)
    for message, call in {
        "votes has 0 in row 1": lambda: SPREAD.interval(X[:2], votes=[3, 0]),
        "votes has 2.5 in row 0": lambda: SPREAD.sample(X[:2], votes=2.5),
        "votes has 3": lambda: SPREAD.interval(X[:2], votes=[3, 3, 3]),
        "from counts, or with votes=": lambda: ConformalBands(MODEL, X, SEEN).interval(X, votes=5),
        "not whole numbers": lambda: posterior_shares(MODEL, X, TRUTH),
        "negative share in row 0": lambda: posterior_shares(MODEL, X[:1], [[1, -1, 0]]),
        "a column a class": lambda: posterior_shares(MODEL, X, VOTES),
        "only 5 rows.*pass precision=": lambda: posterior_shares(plain, X[:5], COUNTS[:5]),
        "precision must be": lambda: posterior_shares(MODEL, X, COUNTS, precision=-1),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(ValueError, match="X and votes have the same index labels"):
        SPREAD.interval(pd.DataFrame(X), votes=pd.Series(VOTES)[::-1])
    with one_warning("no width"):
        posterior_shares(MODEL, X[:5], COUNTS[:5], precision=np.inf, level=0.9)
