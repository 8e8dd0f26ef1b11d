"""What the pieces of a fit must agree on. Whatever passes here is fit for the native core."""

from typing import Any

import numpy as np

from .._data.parameters import LINKS
from .._predictors.heads import CurveHead, OrderedHead, SoftmaxHead, SortedHead
from .._predictors.latent import KernelLatent, LatentBlend, LinearLatent, TreeLatent
from .._predictors.models import Blend, LatentModel
from .._predictors.wide import SparseKernelLatent
from .._typing import Array
from ..baselines._mean import ConstantModel
from .nodes import Invalid, Node

_PROFILES = ("rbf", "laplacian", "matern32", "matern52", "polynomial")
_MOST_CLASSES = 1000
_AGREE = "agree with the predictor"
# Subtracting a finite score from a cut of this size cannot overflow.
_LARGEST_CUT = 1e290
# A curve's slope is a ratio of such numbers, and is multiplied by scores of up to 1e200.
_LARGEST_IN_CURVE = 1e50
# No fit comes near it, and no sum of such values overflows single precision.
_LARGEST_LEAF = 1e6


def _within(node: Node, values: Any, least: Any, most: Any, wording: str) -> None:
    node.require(((values >= least) & (values <= most)).all(), wording)


def _shares(node: Node, count: int | None) -> int:
    shares = node.array(count)
    _within(node, shares, 0, 1, "be shares that sum to 1")
    node.require(abs(shares.sum() - 1) <= 1e-12, "be shares that sum to 1")
    return len(shares)


def _cuts(node: Node, count: int) -> Any:
    node.require((abs(node.array(count)) <= _LARGEST_CUT).all(), f"be at most {_LARGEST_CUT}")
    return node.value


def _head(node: Node, classes: int) -> int:
    """How many latent scores the head takes."""
    match node.value:
        case SoftmaxHead():
            return len(_cuts(node["offsets"], classes))
        case SortedHead():
            return len(_cuts(node["thresholds"], classes - 1))
        case CurveHead(origin, step):
            size = max(abs(node["coefficients"].array(classes - 1, None)).max(), abs(origin), step)
            node.require(size <= _LARGEST_IN_CURVE, f"hold no number above {_LARGEST_IN_CURVE}")
            return 1
        case OrderedHead():
            node["link"].text(*LINKS)
            cuts, gaps = _cuts(node["thresholds"], classes - 1), _cuts(node["gaps"], classes - 2)
            node["thresholds"].require((np.diff(cuts) >= 0).all(), "not fall")
            agree = abs(np.diff(cuts) - gaps) <= 1e-14 * (abs(cuts[1:]) + abs(cuts[:-1])) + 1e-300
            agree &= gaps >= 0
            node["gaps"].require(agree.all(), "be the differences of the thresholds")
            return 1
    raise Invalid(f"{node.where} must be a head")


def _kernel(node: Node, features: int, scores: int) -> None:
    kernel, inputs = node["kernel"], node["inputs"]
    kernel["profile"].text(*_PROFILES)
    kernel["gamma"].require(kernel["gamma"].number() > 0, "be above 0")
    kernel["degree"].integer(1, 100)
    kernel["coef0"].number(0)
    inputs["shift"].array(features)
    inputs["scale"].require((inputs["scale"].array(features) >= 0).all(), "not be negative")
    if inputs["knots"].value is not None:
        knots = inputs["knots"].array(features, 2, None)
        rising = knots.size and (knots[:, 0, 1:] >= knots[:, 0, :-1]).all()
        inputs["knots"].require(rising, "be in rising order")
    if inputs["matrix"].value is not None:
        features = inputs["matrix"].array(features, None).shape[1]
    node["coef"].array(scores, len(node["centres"].array(None, features)))


def _binning(node: Node, columns: int) -> Array:
    """How many edges each feature has."""
    sums = node["terms"].array(None, None, dtype="float32").shape[1]
    edges = node["edges"].array(None)
    starts = node["starts"].array(columns + sums + 1, dtype="int64")
    node["starts"].require(starts[0] == 0 and starts[-1] == len(edges), "span the edges")
    counts = np.diff(starts)
    _within(node["starts"], counts, 0, 255, "give each feature 1 to 256 bins")
    node["terms"].array(int(starts[columns]) + columns, sums, dtype="float32")
    owners = np.repeat(np.arange(len(counts)), counts)
    node["edges"].require((edges[1:] > edges[:-1])[np.diff(owners) == 0].all(), "rise")
    return counts


def _trees(node: Node, columns: int, scores: int) -> None:
    edges, sizes = _binning(node["binning"], columns), node["sizes"].array(None, dtype="int32")
    _within(node["sizes"], sizes, 0, 255, "give each tree 1 to 256 leaves")
    splits, count = node["splits"], int(sizes.sum(dtype=np.int64))
    node["sizes"].require(len(splits.value) == count, "agree with the splits")
    leaf, feature, cut = splits.array(count, 3, dtype="int32").T
    made = np.arange(count) - np.repeat(sizes.cumsum() - sizes, sizes)
    _within(splits, leaf, 0, made, "each divide a leaf that its tree already has")
    _within(splits, feature, 0, len(edges) - 1, "each be on one of the features")
    _within(splits, cut, 0, edges[feature] - 1, "each be at one of its feature's edges")
    values = node["leaves"].array(count + len(sizes), scores, dtype="float32")
    _within(node["leaves"], abs(values), 0, _LARGEST_LEAF, f"be at most {_LARGEST_LEAF:g}")


def _indices(node: Node, size: int) -> int:
    """How many there are."""
    node.require(node.value.ndim == 1 and node.value.dtype.kind == "i", "list whole numbers")
    _within(node, node.value, 0, size - 1, f"lie from 0 to {size - 1}")
    return len(node.value)


def _sparse_kernel(node: Node, features: int, scores: int) -> None:
    """scipy's own check of a CSR matrix trusts all its starts if the last is not above 0."""
    node["gamma"].require(node.value.gamma > 0, "be above 0")
    width = len(node["scale"].array(_indices(node["columns"], features)))
    size = len(node["values"].array(_indices(node["indices"], width)))
    node["coef"].array(scores, _indices(node["starts"], size + 1) - 1)
    starts = node.value.starts
    spans = starts[0] == 0 and starts[-1] == size and (np.diff(starts) >= 0).all()
    node["starts"].require(spans, "rise from 0 to the number of values")


def _projection(node: Node, features: int) -> int:
    """How many features it gives."""
    if node.value is None:
        return features
    if node["columns"].value is not None:
        features = _indices(node["columns"], features)
    outputs = len(node["layer"]["coef"].array(None, features))
    node.require(outputs, "give a feature")
    _predictor(node["layer"], features, outputs, True)
    return outputs


def _predictor(node: Node, features: int, outputs: int, is_latent: bool = False) -> None:
    """`outputs` counts a latent's scores, or else the classes that are not empty."""
    match node.value, is_latent:
        case (Blend(), False) | (LatentBlend(), True):
            for member in node["members"].items(_shares(node["weights"], None)):
                _predictor(member, features, outputs, is_latent)
        case ConstantModel(), False:
            _shares(node["mean"], outputs)
        case LatentModel(latent, head), False:
            features = _projection(node["projection"], features)
            scores = _head(node["head"], outputs)
            if isinstance(head, SortedHead) and isinstance(latent, TreeLatent):
                scores = 1 if latent.leaves.shape[1] == 1 else scores  # one may serve them all
            _predictor(node["latent"], features, scores, True)
        case LinearLatent(), True:
            node["centre"].array(features)
            node["coef"].array(outputs, features)
        case KernelLatent(), True:
            _kernel(node, features, outputs)
        case TreeLatent(), True:
            _trees(node, features, outputs)
        case SparseKernelLatent(), True:
            _sparse_kernel(node, features, outputs)
        case _:
            raise Invalid(f"{node.where} must be of a type that belongs here")


def _classes(node: Node) -> None:
    classes = node.value
    fits = classes.ndim == 1 and 2 <= len(classes) <= _MOST_CLASSES
    node.require(fits and classes.dtype.kind in "biufO", f"list 2 to {_MOST_CLASSES} classes")
    node.require(len(set(classes.tolist())) == len(classes), "name each class once")


def _support(node: Node, latent: Any) -> None:
    has_centres = isinstance(latent, KernelLatent)
    support = node.array(len(latent.centres) if has_centres else None, dtype="int64")
    distinct = len(np.unique(support)) == len(support)
    node.require(distinct and (support >= 0).all(), "be distinct row numbers")
    if not has_centres:  # a precomputed kernel, with a feature for each training row
        node.require((support < len(latent.centre)).all(), "lie below n_features")
        unused = np.delete(latent.coef, support, axis=1)
        node.require(not unused.any() and not latent.centre.any(), _AGREE)


def _search(node: Node, fit: dict[str, Any]) -> None:
    points = node["params"].value
    node.require(all(len(column) == len(points) for column in node.value.values()), "be a table")
    chosen = {name: fit[f"{name}_"] for name in points[0]}
    node.require(chosen in points, "include the chosen settings")
    ranks = node["rank_test_score"].array(None, dtype="int32")
    _within(Node(ranks, f"{node.where} ranks"), ranks, 1, len(ranks), f"lie from 1 to {len(ranks)}")
    best = node["mean_test_score"].array(None).max()
    node["mean_test_score"].require(best == fit["best_score_"], "reach best_score")


def _check(name: str, node: Node, fit: dict[str, Any]) -> None:
    match name:
        case "classes_":
            _classes(node)
        case "order_":
            _classes(node)
            inner, order = fit["estimator_"], node.value.tolist()
            node.require(not hasattr(inner, "predict_proba"), "go with a membership estimator")
            node.require(order == inner.classes_.tolist(), "be the estimator's classes")
        case "_present":
            present = node.array(len(fit["classes_"]), dtype="bool")
            node.require(present.sum() >= 2, "mark at least two classes")
        case "n_features_in_":
            node.integer(1)
        case "feature_names_in_":
            names = Node(node.value.tolist(), node.where.removesuffix("_in"))
            for item in names.items(fit["n_features_in_"]):
                item.text()
        case "_encoding" if node.value is not None and "_model" in fit:
            node["columns"].items(fit["n_features_in_"])
        case "_model":
            encoding = fit.get("_encoding")
            features = len(encoding.outputs) if encoding else fit["n_features_in_"]
            _predictor(node, features, int(fit["_present"].sum()))
        case "_candidates" if node.value:
            node.items(len(fit["chosen_"]))
        case "support_":
            _support(node, fit["_model"].latent)
        case "_separated" if node.value:
            node.require(not fit["converged_"], "be false for a fit that converged")
        case "smoothing_":
            node.require(node.value > 0, "be above 0")
        case "_shared_part":
            node.number(0, 1)
        case "feature_relevances_" | "feature_importances_" if node.array(None).any():
            # They are all 0 if no feature varies.
            _shares(node, fit["n_features_in_"])
        case "gamma_" if node.value is not None:
            node.require(node.value == fit["_model"].latent.kernel.gamma, _AGREE)
        case "cv_results_":
            _search(node, fit)
        case "chosen_":
            weights = getattr(getattr(fit["_model"], "latent", fit["_model"]), "weights", [1.0])
            for member, weight in zip(node.items(len(weights)), weights, strict=True):
                member["weight"].require(member["weight"].value == weight, _AGREE)


def check_fit(fit: Node) -> None:
    first = ["classes_", "_present", "n_features_in_", "feature_names_in_", "_model", "gamma_"]
    for name in sorted(fit.value, key=lambda name: [*first, name].index(name)):
        node = Node(fit.value[name], f"{fit.where}.{name.strip('_')}")
        with node.building("agree with the other fields"):
            _check(name, node, fit.value)


def check_derived(kind: Any, fit: Node) -> dict[str, Any]:
    """The derived attributes. Those that `fit` holds already must agree with them."""
    with fit.building("whole"), np.errstate(all="ignore"):
        derived, slack = kind._derived(fit.value), 0.0
        if "coef_" in derived:  # the last digits of coef . centre depend on the machine
            model = fit.value["_model"]
            size = abs(derived["coef_"] * model.latent.centre).sum()
            fit.require(size < 1e305, "not overflow")
            slack = 1e-10 * (size + np.abs(getattr(model.head, "thresholds", 0.0)).max())
        for name in derived.keys() & fit.value.keys():
            ours, theirs = np.asarray(derived[name]), np.asarray(fit.value[name])
            agrees = ours.shape == theirs.shape and (
                np.allclose(ours, theirs, 0, slack * (name == "thresholds_"), equal_nan=True)
                if ours.dtype.kind == "f"
                else ours.tolist() == theirs.tolist()
            )
            Node(None, f"{fit.where}.{name.strip('_')}").require(agrees, _AGREE)
    return derived
