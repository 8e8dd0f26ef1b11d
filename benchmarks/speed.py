"""popm against its peers: `python -m benchmarks.speed [part ...]`."""

import sys
from functools import partial

import numpy as np
from numpy.testing import assert_allclose
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import scale

from popm import KernelProportionalOdds, ProportionalOdds, kernels, losses, reference
from popm.datasets import make_paper_problem

from . import problems
from .peers import clm, edi, mord_at, statsmodels_ordered
from .timing import duration, race, row, run_chosen

SETTINGS = {"alpha": 0.01, "gamma": 1 / 7}
COLUMNS = ("Work", "Peer", "popm", "Peer's time", "Ratio")


def report(work, peer, ours, theirs):
    ratio = theirs.seconds / ours.seconds
    row(
        work,
        peer,
        duration(ours.seconds),
        duration(theirs.seconds),
        f"{ratio:.{1 + (ratio < 1)}f}x",
    )


def paper(rows, seed=0):
    """Standardised already, so that both sides work on the same kernel."""
    X, Y = make_paper_problem(rows, random_state=seed)
    return scale(X), Y


def ridge():
    return KernelRidge(kernel="rbf", **SETTINGS)


def gram():
    rng = np.random.default_rng(0)
    for features in (7, 32, 128):
        X, Z = rng.normal(size=(2, 4000, features))
        for other, note in ((Z, ""), (None, ", symmetric")):
            calls = (partial(f, X, other, gamma=1 / features) for f in (kernels.rbf, rbf_kernel))
            ours, theirs = race(*calls, keep=lambda K: K[::37].copy())
            assert_allclose(ours.answer, theirs.answer, atol=1e-12)
            report(
                f"RBF Gram, 4,000 x 4,000, {features} features{note}", "rbf_kernel", ours, theirs
            )


def likelihood():
    problem = problems.latent_shares(1_000_000, 5)
    ours, theirs = race(*(partial(side.cumulative_logit, *problem) for side in (losses, reference)))
    for mine, other in zip(ours.answer, theirs.answer, strict=True):
        assert_allclose(mine, other, rtol=1e-9, atol=1e-12)
    report("Likelihood and gradient, 1M rows, 5 classes", "numpy reference", ours, theirs)


def linear():
    X, labels = problems.linear_labels(100_000, 20, 5)
    optimum = reference.fit_linear(X, np.eye(5)[labels], tol=1e-11).coef
    work = "Linear fit, 100,000 x 20, 5 classes"
    for peer in (edi, mord_at, clm, statsmodels_ordered):
        try:
            fit = peer.prepare(X, labels)
        except ImportError:
            row(work, peer.NAME, "", "skipped: not installed", "")
            continue
        ours, theirs = race(lambda: ProportionalOdds().fit(X, labels).coef_, fit)
        assert_allclose(ours.answer, optimum, atol=1e-6)
        report(work, f"{peer.NAME}, off by {abs(theirs.answer - optimum).max():.0e}", ours, theirs)


def small_linear():
    X, labels = problems.linear_labels(200, 5, 5)
    ours, theirs = race(lambda: ProportionalOdds().fit(X, labels).coef_, edi.prepare(X, labels))
    optimum = reference.fit_linear(X, np.eye(5)[labels], tol=1e-11).coef
    assert_allclose(ours.answer, optimum, atol=1e-6)
    peer = f"{edi.NAME}, off by {abs(theirs.answer - optimum).max():.0e}"
    report("Linear fit, 200 x 5, in a loop", peer, ours, theirs)


def embeddings():
    """The peer has two classes, an easier problem. On those, both sides must agree."""
    for spectrum in ("factors", "power law"):
        X, labels = problems.embeddings(20_000, 1536, 5, spectrum)
        model = ProportionalOdds(alpha=1, standardize=False)  # the peer's default penalty
        peer = LogisticRegression(tol=1e-6, max_iter=10_000)
        ours, theirs = race(
            partial(model.fit, X, labels), partial(peer.fit, X, labels > 2), rounds=3
        )
        assert model.converged_
        assert_allclose(model.fit(X, labels > 2).predict(X), peer.predict_proba(X), atol=5e-3)
        work = f"Linear fit, 20,000 x 1,536 float32, {spectrum}"
        report(work, "binary LogisticRegression", ours, theirs)


def kernel_fit():
    X, Y = paper(4000)
    model = KernelProportionalOdds(n_components=None, **SETTINGS)
    ours, theirs = race(lambda: model.fit(X, Y), lambda: ridge().fit(X, Y))
    assert model.converged_
    report("Exact kernel fit, 4,000 rows", "KernelRidge.fit", ours, theirs)


def kernel_reference():
    X, Y = paper(2000)

    def fit(tol):
        return KernelProportionalOdds(n_components=None, tol=tol, **SETTINGS).fit(X, Y)

    def objective(model):
        latent = model.predict_latent(X)
        loss = losses.cumulative_logit(latent, model.thresholds_, Y)[0]
        return loss + SETTINGS["alpha"] / 2 * model.dual_coef_ @ latent

    def plain(tol):
        return reference.fit_kernel(X, Y, tol=tol, **SETTINGS)

    # Each side gets the loosest tolerance that brings it within 1e-8 of the optimum.
    goal = objective(fit(1e-7)) * (1 + 1e-8)
    our_tol = next(tol for tol in np.logspace(-1, -6, 11) if objective(fit(tol)) <= goal)
    its_tol = next(tol for tol in np.logspace(-5, -9, 9) if plain(tol).objective <= goal)
    calls = partial(fit, our_tol), partial(fit, 1e-6), partial(plain, its_tol)
    same, default, theirs = race(*calls, ours=2, budget=20)
    assert_allclose(theirs.answer.objective, objective(default.answer), rtol=1e-8)
    report("Exact kernel fit, 2,000 rows, same objective", "numpy reference", same, theirs)
    report("Exact kernel fit, 2,000 rows, our default tol", "numpy reference", default, theirs)


def _same_function(rows):
    """Our model, and a KernelRidge that predicts its latent score."""
    X, Y = paper(rows)
    model, peer = KernelProportionalOdds(n_components=None, **SETTINGS).fit(X, Y), ridge()
    peer.fit(X[:2], Y[:2, 0])
    peer.X_fit_, peer.dual_coef_ = X, model.dual_coef_
    return model, peer


def predict():
    model, peer = _same_function(4000)
    new = paper(100_000, seed=1)[0]

    def in_chunks(size):
        return np.concatenate([peer.predict(new[i : i + size]) for i in range(0, len(new), size)])

    ours, *chunked = race(lambda: model.predict(new), *(partial(in_chunks, n) for n in (250, 2000)))
    theirs = min(chunked, key=lambda timed: timed.seconds)
    assert_allclose(model.predict_latent(new), theirs.answer, atol=1e-8)
    report("Kernel predict, 100,000 rows x 4,000 centres", "KernelRidge.predict", ours, theirs)


def small():
    X, Y = paper(20)
    ours, theirs = race(
        lambda: KernelProportionalOdds(**SETTINGS).fit(X, Y), lambda: ridge().fit(X, Y)
    )
    assert ours.answer.converged_
    report("Kernel fit, 20 rows", "KernelRidge.fit", ours, theirs)
    for centres in (20, 4000):
        model, peer = _same_function(centres)
        ours, theirs = race(partial(model.predict, X[:1]), partial(peer.predict, X[:1]))
        assert_allclose(model.predict_latent(X[:1]), theirs.answer, atol=1e-8)
        report(f"Kernel predict, one row, {centres:,} centres", "KernelRidge.predict", ours, theirs)


if __name__ == "__main__":
    parts = (gram, likelihood, linear, small_linear, embeddings)
    parts += (kernel_fit, kernel_reference, predict, small)
    run_chosen({part.__name__: part for part in parts}, sys.argv[1:], COLUMNS)
