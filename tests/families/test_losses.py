"""The native losses and their gradients, on each instruction set."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special
from support import DISTRIBUTIONS, LINKS, assert_close, numeric_gradient

from popm import losses, reference
from popm._backend.native import core

LOSSES = [("cumulative", link) for link in LINKS] + [
    (kind, "logit") for kind in ("threshold_log", "threshold_absolute", "softmax")
]
# Each side of every vector width and block of rows.
ROWS = (0, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 255, 257, 511, 512, 513, 1025)


def case(rows, classes, kind="cumulative", labels=False):
    """Latent scores, parameters, a target and weights."""
    rng = np.random.default_rng([rows, classes])
    count = classes - (kind != "softmax")
    shares = rng.dirichlet(np.ones(classes), rows)
    target = shares.argmax(axis=1).astype(np.int32) if labels else shares
    latent = rng.uniform(-1, 1, (1 if kind == "cumulative" else count, rows))
    return latent, rng.uniform(-1.5, -0.5, count), target, rng.integers(0, 4, rows) / 2


def thresholds_of(free):
    return np.append(free[0], np.logaddexp(0, free[1:])).cumsum()


def shares_by_definition(link, free, latent):
    cumulative = DISTRIBUTIONS[link].cdf(thresholds_of(free) - latent[:, None])
    return np.diff(cumulative, prepend=0, append=1)


def by_definition(kind, link, target, weights, latent, parameters):
    classes = len(parameters) + (kind != "softmax")
    Y = target if target.ndim == 2 else np.eye(classes)[target]
    observed, predicted = Y.cumsum(axis=1)[:, :-1], special.expit(parameters - latent.T)
    if kind == "cumulative":
        terms = -Y * np.log(shares_by_definition(link, parameters, latent[0]))
    elif kind == "softmax":
        terms = -Y * special.log_softmax(latent.T - parameters, axis=1)
    elif kind == "threshold_log":
        terms = -observed * np.log(predicted) - (1 - observed) * np.log1p(-predicted)
    else:
        terms = np.hypot(predicted - observed, 0.02)
    return terms.sum(axis=1).sum() if weights is None else weights @ terms.sum(axis=1)


@pytest.mark.parametrize("labels", [False, True])
@pytest.mark.parametrize(("kind", "link"), LOSSES)
def test_values_match_the_definition_on_ragged_sizes(isa, kind, link, labels):
    for index, rows in enumerate(ROWS):
        latent, parameters, target, weights = case(rows, 2 + index % 5, kind, labels)
        target = np.asfortranarray(target) if index % 2 else target
        weights = weights if index % 3 else None
        bound = core.RowLoss(kind, link, target, weights, parameters, 0.02)
        expected = by_definition(kind, link, target, weights, latent, parameters)
        assert core.loss_of_latent(bound, latent, 2)[0] == pytest.approx(expected, rel=1e-11)


@pytest.mark.parametrize("labels", [False, True])
@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize(("kind", "link"), LOSSES)
def test_gradients_match_finite_differences(isa, kind, link, classes, labels):
    latent, parameters, target, weights = case(11, classes, kind, labels)

    def evaluate(latent, parameters):
        bound = core.RowLoss(kind, link, target, weights, parameters, 0.02)
        return core.loss_of_latent(bound, latent, 1)

    _, d_latent, d_parameters, _ = evaluate(latent, parameters)
    assert_close(d_latent, numeric_gradient(lambda at: evaluate(at, parameters)[0], latent), 1e-7)
    assert_close(
        d_parameters, numeric_gradient(lambda at: evaluate(latent, at)[0], parameters), 1e-7
    )


@pytest.mark.parametrize("form", ["C", "Fortran", "float32", "kernel"])
@pytest.mark.parametrize(("kind", "link"), [LOSSES[0], LOSSES[1], *LOSSES[-3:]])
def test_the_fused_pass_equals_its_three_steps(isa, kind, link, form):
    rng = np.random.default_rng(0)
    for index, rows in enumerate(ROWS):
        latent, parameters, target, weights = case(rows, 4, kind, labels=index % 2)
        width = (1, 3, 8, 25, 241)[index % 5]
        if form == "kernel":
            X, Z = rng.normal(size=(rows, 3)), rng.normal(size=(width, 3))
            features = core.Features(X, None, None, Z, "rbf", 0.5, 0.0, 1)
            plain = reference.rbf(X, Z, gamma=0.5)
        else:
            X = rng.normal(size=(rows, width)).astype("f4" if form == "float32" else "f8")
            X, shift = np.asfortranarray(X) if form == "Fortran" else X, rng.normal(size=width)
            features, plain = core.Features(X, shift), X - shift
        coef = rng.normal(size=(len(latent), width)) / width
        bound = core.RowLoss(kind, link, target, weights, parameters, 0.02)
        value, d_latent, d_parameters, _ = core.loss_of_latent(bound, coef @ plain.T, 1)
        fused = core.loss_of_features(bound, features, coef, 2)
        for actual, expected in zip(fused, (value, d_latent @ plain, d_parameters), strict=True):
            assert_close(actual, expected, 1e-9)


@pytest.mark.parametrize("link", LINKS)
def test_information_matches_its_definition(link):
    (latent,), free, _, weights = case(9, 4)
    shares = shares_by_definition(link, free, latent)
    slopes = np.array(
        [
            shares_by_definition(link, free + step, latent)
            - shares_by_definition(link, free - step, latent)
            for step in 1e-6 * np.eye(3)
        ]
    )
    each = np.einsum("jic,kic,ic,i->jki", slopes / 2e-6, slopes / 2e-6, 1 / shares, weights)
    cross, inner = core.information(link, free, latent, weights, 1)
    assert_close(cross, each[0], 1e-8)
    assert_close(inner, each.sum(axis=2), 1e-8)


def test_any_parameters_give_ordered_thresholds():
    free = np.array([3.0, -700, -30, 0, 30, 800])
    thresholds, gaps = core.ordered_thresholds(free)
    assert_allclose(thresholds, thresholds_of(free), rtol=1e-15)
    assert_allclose(gaps[1:], np.logaddexp(0, free[2:]), rtol=1e-15)
    assert gaps[0] > 0


@pytest.mark.parametrize("labels", [False, True])
@pytest.mark.parametrize("size", [1, 45, 400, 10_000])
def test_cumulative_logit_matches_the_reference(isa, size, labels):
    for index, rows in enumerate(ROWS[1:]):
        (latent,), free, target, weights = case(rows, 2 + index % 5, labels=labels)
        if not labels and index % 2:
            target = np.ceil(9 * target)
        thresholds = thresholds_of(free) * (size if index % 4 == 0 else 1)
        arguments = size * latent, thresholds, target, weights + 1 if index % 3 else None
        results = losses.cumulative_logit(*arguments), reference.cumulative_logit(*arguments)
        for actual, expected in zip(*results, strict=True):
            assert_allclose(actual, expected, rtol=1e-11, atol=1e-11, equal_nan=False)


def test_the_reference_matches_the_definition_and_finite_differences():
    (latent,), free, Y, weights = case(7, 4)
    thresholds, evaluate = (
        thresholds_of(free),
        partial(reference.cumulative_logit, Y=Y, sample_weight=weights),
    )
    loss, d_latent, d_thresholds = evaluate(latent, thresholds)
    assert_close(loss, by_definition("cumulative", "logit", Y, weights, latent[None], free), 1e-12)
    assert_close(d_latent, numeric_gradient(lambda at: evaluate(at, thresholds)[0], latent), 1e-7)
    assert_close(
        d_thresholds, numeric_gradient(lambda at: evaluate(latent, at)[0], thresholds), 1e-7
    )


@pytest.mark.parametrize(("kind", "link"), LOSSES)
def test_huge_latent_values_give_finite_losses(isa, kind, link):
    latent, parameters, target, _ = case(9, 4, kind)
    bound = core.RowLoss(kind, link, target, None, parameters, 0.02)
    for result in core.loss_of_latent(bound, 1e4 * np.sign(latent), 1):
        assert np.isfinite(result).all()


@pytest.mark.parametrize("labels", [False, True])
def test_empty_classes_may_have_tied_or_infinite_thresholds(isa, labels):
    (latent,), _, target, _ = case(9, 3, labels=labels)
    padded = np.int32([1, 3, 4])[target] if labels else np.insert(target, [0, 1, 3], 0, axis=1)
    loss, d_latent, d_cuts = losses.cumulative_logit(latent, [-np.inf, -1, -1, 1, np.inf], padded)
    expected = reference.cumulative_logit(latent, [-1, 1], target)
    assert_close(loss, expected[0], 1e-12)
    assert_close(d_latent, expected[1], 1e-12)
    assert_close([d_cuts[1] + d_cuts[2], d_cuts[3]], expected[2], 1e-12)
    assert d_cuts[0] == d_cuts[4] == 0


HALVES = np.full((2, 2), 0.5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, np.nan], [0], HALVES), "latent is NaN, infinite or too large in row 1"),
        (([0, np.nan], [0], [0, 1]), "latent is NaN, infinite or too large in row 1"),
        (([np.inf, 0], [0], [1, 0]), "latent is NaN, infinite or too large in row 0"),
        (([0, np.inf], [0], HALVES, [1, 0]), "latent is NaN, infinite or too large in row 1"),
        (([[0, 0]], [0], HALVES), "latent must be 1-D"),
        (([0, 0, 0], [0], HALVES), "latent has 3 rows but Y has 2"),
        (([0, 0], [1, 0], [0, 1]), "thresholds must be .* in rising order"),
        (([0, 0], [], [0, 1]), "thresholds must be one or more"),
        (([0, 0], [np.nan], [0, 1]), "thresholds must be"),
        (([0, 0], [0, 0], [0, 1]), "thresholds leave no room"),
        (([0, 0], [np.inf], [0, 1]), "thresholds leave no room"),
        (([0, 0], [np.inf], np.array([[1, 1e-30], [1, 0]])), "thresholds leave no room"),
        (([0, 0], [0, 1], HALVES), "Y has 2 columns, but there are 3 classes"),
        (([0, 0], [0], [0, 2]), "label 2 in row 1"),
        (([0, 0], [0], np.array([[1, 0], [1.5, -0.5]])), "negative share in row 1"),
        (([0, 0], [0], np.array([[1, 0], [np.nan, 1]])), "NaN in row 1"),
        (([0, 0], [0], np.array([[1.0, 0], [0, 0]])), "row 1 is all zeros"),
        (([0, 0], [0], HALVES, [1, -1]), "sample_weight is negative in row 1"),
    ],
)
def test_bad_input_is_refused(isa, arguments, message):
    with pytest.raises(ValueError, match=message):
        losses.cumulative_logit(*arguments)
