"""Fitted attributes: each one's name in a file, and how it must agree with those before it."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._estimators.kernel_base import dual_coef
from .._predictors.heads import with_empty_classes
from .._predictors.latent import KernelLatent
from .._predictors.models import Blend
from .._typing import Array
from .labels import object_array, read_array, write_array
from .models import write_model
from .nodes import Node, Unsavable

Fit = dict[str, Any]  # by attribute name

_MOST_CLASSES = 1000


class Attribute(NamedTuple):
    field: str
    name: str
    read: Callable[[Node, Fit], Any]
    write: Callable[[Any], Any] = np.asarray


def _or_null(value: Any) -> float | None:
    return None if value is None or math.isnan(value) else float(value)


def _or_nan(node: Node) -> float:
    return math.nan if node.value is None else node.number()


def write_classes(classes: Array) -> Any:
    try:
        return write_array(classes)
    except Unsavable as error:
        raise TypeError(
            f"a model file cannot hold classes of type {error}; name the classes by numbers, "
            "words, dates or intervals, and fit again"
        ) from None


def read_classes(node: Node) -> Array:
    classes = read_array(node)
    fits = classes.ndim == 1 and 2 <= len(classes) <= _MOST_CLASSES
    node.require(fits and classes.dtype.kind in "biufO", f"list 2 to {_MOST_CLASSES} classes")
    with node.building("labels"):
        node.require(len(set(classes.tolist())) == len(classes), "name each class once")
    return classes


def _read_present(node: Node, fit: Fit) -> Array:
    present = node.array(len(fit["classes_"]), dtype="bool")
    node.require(present.sum() >= 2, "mark at least two classes")
    return present


def _read_names(node: Node, fit: Fit) -> Array | None:
    if node.value is None:
        return None
    return object_array([name.text() for name in node.items(fit["n_features_in_"])])


COMMON = (
    Attribute("classes", "classes_", lambda node, _: read_classes(node), write_classes),
    Attribute("present", "_present", _read_present),
    Attribute("n_features", "n_features_in_", lambda node, _: node.integer(1), int),
    Attribute(
        "feature_names",
        "feature_names_in_",
        _read_names,
        lambda names: None if names is None else list(names),
    ),
)
SOLVED = (
    Attribute("iterations", "n_iter_", lambda node, _: node.integer(), int),
    Attribute("converged", "converged_", lambda node, _: node.flag(), bool),
)


def predictor(read: Callable[..., Any], *kinds: list[str]) -> Attribute:
    def sized(node: Node, fit: Fit) -> Any:
        return read(node, fit["n_features_in_"], int(fit["_present"].sum()), *kinds)

    return Attribute("predictor", "_model", sized, write_model)


def _matching(node: Node, expected: Array, within: Any = 0.0) -> Array:
    """An array that repeats what the predictor holds."""
    array = node.array(*expected.shape, finite=False)
    with np.errstate(all="ignore"):
        agrees = (array == expected) | (abs(array - expected) <= within)
    node.require(agrees.all(), "agree with the predictor")
    return array


def _read_thresholds(node: Node, fit: Fit) -> Array:
    return _matching(node, with_empty_classes(fit["_model"].head.thresholds, fit["_present"]))


def _read_linear_thresholds(node: Node, fit: Fit) -> Array:
    cuts = fit["_model"].head.thresholds
    with np.errstate(all="ignore"):
        terms = fit["coef_"] * fit["_model"].latent.centre
        size = abs(terms).sum() + abs(cuts).max()
    node.require(size < 1e305, "not overflow")
    # The sum's last digits depend on the machine that made it.
    return _matching(node, with_empty_classes(cuts + terms.sum(), fit["_present"]), 1e-10 * size)


def _read_separated(node: Node, fit: Fit) -> bool:
    node.require(not (node.flag() and fit["converged_"]), "be false for a fit that converged")
    return node.value


def _read_support(node: Node, fit: Fit) -> Array:
    latent = fit["_model"].latent
    has_centres = isinstance(latent, KernelLatent)
    support = node.array(len(latent.centres) if has_centres else None, dtype="int64")
    distinct = len(np.unique(support)) == len(support)
    node.require(distinct and (support >= 0).all(), "be distinct row numbers")
    if not has_centres:  # a precomputed kernel, with a feature for each training row
        node.require((support < fit["n_features_in_"]).all(), "lie below n_features")
        unused = np.delete(latent.coef, support, axis=1)
        node.require(not unused.any() and not latent.centre.any(), "agree with the predictor")
    return support


def _dual(fit: Fit) -> Array:
    return dual_coef(fit["_model"], fit["support_"])


def _read_class_dual(node: Node, fit: Fit) -> Array:
    present = fit["_present"]
    coef = node.array(len(present), len(fit["support_"]))
    agrees = np.array_equal(coef[present], _dual(fit)) and not coef[~present].any()
    node.require(agrees, "agree with the predictor")
    return coef


def _read_intercept(node: Node, fit: Fit) -> Array:
    expected = np.full(len(fit["_present"]), -np.inf)
    expected[fit["_present"]] = -fit["_model"].head.offsets
    return _matching(node, expected)


def _read_relevances(node: Node, fit: Fit) -> Array:
    has_inputs = isinstance(fit["_model"].latent, KernelLatent)
    shares = node.array(fit["n_features_in_"] if has_inputs else 0)
    within = ((shares >= 0) & (shares <= 1)).all()
    # They are all 0 if every feature is constant.
    node.require(within and (not shares.any() or abs(shares.sum() - 1) < 1e-9), "be shares")
    return shares


def _write_search(results: dict[str, Any]) -> dict[str, Any]:
    splits = sum(key.startswith("split") for key in results)
    gammas = results["param_gamma"]
    return {
        "alphas": results["param_alpha"],
        "gammas": None if np.isnan(gammas).all() else gammas,
        "split_scores": [results[f"split{at}_test_score"] for at in range(splits)],
        "means": results["mean_test_score"],
        "deviations": results["std_test_score"],
        "ranks": results["rank_test_score"],
    }


def _read_search(node: Node, fit: Fit) -> dict[str, Any]:
    alphas, gammas, splits, means, deviations, ranks = node.record(
        "alphas", "gammas", "split_scores", "means", "deviations", "ranks"
    )
    count, has_gamma = len(alphas.array(None)), gammas.value is not None
    gamma = gammas.array(count) if has_gamma else np.full(count, np.nan)
    node.require((alphas.value > 0).all() and not (gamma <= 0).any(), "have settings above 0")
    places = ranks.array(count, dtype="int32")
    ranks.require(((places >= 1) & (places <= count)).all(), f"lie from 1 to {count}")
    deviations.require((deviations.array(count) >= 0).all(), "not be negative")
    means.require(means.array(count).max(initial=-np.inf) == fit["best_score_"], "reach best_score")
    points = zip(alphas.value.tolist(), gamma.tolist(), strict=True)
    params = [{"alpha": a, "gamma": g if has_gamma else None} for a, g in points]
    chosen = {"alpha": fit["alpha_"], "gamma": fit["gamma_"]}
    node.require(chosen in params, "include the chosen alpha and gamma")
    return {
        "params": params,
        "param_alpha": alphas.value,
        "param_gamma": gamma,
        **{f"split{at}_test_score": split.array(count) for at, split in enumerate(splits.items())},
        "mean_test_score": means.value,
        "std_test_score": deviations.value,
        "rank_test_score": places,
    }


def _read_gamma(node: Node) -> float | None:
    return None if node.value is None else node.positive()


def _read_chosen_gamma(node: Node, fit: Fit) -> float | None:
    gamma, latent = _read_gamma(node), fit["_model"].latent
    used = latent.kernel.gamma if isinstance(latent, KernelLatent) else None
    node.require(gamma in (None, used), "agree with the predictor")
    return gamma


_MEMBER: dict[str, tuple[Callable[[Node], Any], Callable[[Any], Any]]] = {
    "kernel": (Node.text, str),
    "loss": (Node.text, str),
    "deviation": (lambda node: node.number(0), float),
    "alpha": (Node.positive, float),
    "gamma": (_read_gamma, _or_null),
    "features": (Node.text, str),
    "metric": (Node.text, str),
    "held_out": (_or_nan, _or_null),
    "weight": (Node.number, float),
}


def _write_members(chosen: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [{key: write(member[key]) for key, (_, write) in _MEMBER.items()} for member in chosen]


def _read_members(node: Node, fit: Fit) -> list[dict[str, Any]]:
    model, chosen = fit["_model"], []
    weights = (model if isinstance(model, Blend) else model.latent).weights
    for member, weight in zip(node.items(len(weights)), weights, strict=True):
        member.record(*_MEMBER)
        chosen.append({key: read(member[key]) for key, (read, _) in _MEMBER.items()})
        member["weight"].require(chosen[-1]["weight"] == weight, "agree with the predictor")
    return chosen


_THRESHOLDS = Attribute("thresholds", "thresholds_", _read_thresholds)
_SUPPORT = Attribute("support", "support_", _read_support, lambda rows: np.asarray(rows, np.int64))
_BEST_SCORE = Attribute("best_score", "best_score_", lambda node, _: _or_nan(node), _or_null)

LINEAR = (
    Attribute("coef", "coef_", lambda node, fit: _matching(node, fit["_model"].latent.coef[0])),
    Attribute("thresholds", "thresholds_", _read_linear_thresholds),
    Attribute("separated", "_separated", _read_separated, bool),
)
KERNEL = (
    _SUPPORT,
    Attribute("dual_coef", "dual_coef_", lambda node, fit: _matching(node, _dual(fit)[0])),
    _THRESHOLDS,
)
TUNED = (
    Attribute("alpha", "alpha_", lambda node, _: node.positive(), float),
    Attribute("gamma", "gamma_", _read_chosen_gamma, _or_null),
    _BEST_SCORE,
    Attribute("search", "cv_results_", _read_search, _write_search),
)
GENERALIZED = (
    _SUPPORT,
    Attribute("dual_coef", "dual_coef_", lambda node, fit: _matching(node, _dual(fit))),
    _THRESHOLDS,
    Attribute("relevances", "feature_relevances_", _read_relevances),
    Attribute("shared_part", "_shared_part", lambda node, _: node.number(0, 1), float),
)
MULTINOMIAL = (
    _SUPPORT,
    Attribute("dual_coef", "dual_coef_", _read_class_dual),
    Attribute("intercept", "intercept_", _read_intercept),
)
AUTOMATIC = (_BEST_SCORE, Attribute("members", "chosen_", _read_members, _write_members))
