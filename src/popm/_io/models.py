"""The part of a fit that predicts. Whatever is read here is fit for the native core."""

from collections.abc import Collection
from typing import Any

import numpy as np

from .._predictors.heads import Head, OrderedHead, SoftmaxHead, SortedHead
from .._predictors.kernel import InputMap, Kernel
from .._predictors.latent import KernelLatent, LatentBlend, LinearLatent
from .._predictors.models import Blend, LatentModel
from .._typing import Array
from ..baselines._mean import ConstantModel
from .nodes import Node

_LINKS = ("logit", "probit", "cloglog", "loglog", "cauchit")
_KERNELS = ("rbf", "laplacian", "matern32", "matern52", "polynomial")
# Subtracting a finite score from a cut of this size cannot overflow.
_LARGEST_CUT = 1e290


def write_model(part: Any) -> dict[str, Any]:
    match part:
        case LatentModel(latent, head):
            return {"scored": {"latent": write_model(latent), "head": write_model(head)}}
        case Blend(members, weights) | LatentBlend(members, weights):
            return {"blend": {"weights": weights, "members": list(map(write_model, members))}}
        case ConstantModel(mean):
            return {"constant": {"shares": mean}}
        case LinearLatent(centre, coef):
            return {"linear": {"centre": centre, "coef": coef}}
        case KernelLatent(Kernel(profile, gamma, degree, coef0), inputs, centres, coef):
            return {
                "kernel": {
                    "function": profile,
                    "gamma": float(gamma),
                    "degree": int(degree),
                    "coef0": float(coef0),
                    "knots": inputs.knots,
                    "shift": inputs.shift,
                    "scale": inputs.scale,
                    "matrix": inputs.matrix,
                    "centres": centres,
                    "coef": coef,
                }
            }
        case OrderedHead(link, thresholds, gaps):
            return {"ordered": {"link": link, "thresholds": thresholds, "gaps": gaps}}
        case SortedHead(thresholds):
            return {"sorted": {"thresholds": thresholds}}
        case SoftmaxHead(offsets):
            return {"softmax": {"offsets": offsets}}
    raise TypeError(f"model files have no place for a {type(part).__name__}")


def _read_shares(node: Node, count: int | None) -> Array:
    shares = node.array(count)
    within = ((shares >= 0) & (shares <= 1)).all()
    node.require(within and abs(shares.sum() - 1) <= 1e-12, "be shares that sum to 1")
    return shares


def _read_blend(node: Node) -> tuple[list[Node], Array]:
    weights, members = node.record("weights", "members")
    shares = _read_shares(weights, None)
    return members.items(len(shares)), shares


def _read_cuts(node: Node, count: int) -> Array:
    cuts = node.array(count)
    node.require((abs(cuts) <= _LARGEST_CUT).all(), f"be at most {_LARGEST_CUT} in size")
    return cuts


def _read_head(node: Node, classes: int, heads: Collection[str]) -> tuple[Head, int]:
    """The head, and how many latent scores it takes."""
    tag, content = node.tagged(heads)
    if tag == "softmax":
        return SoftmaxHead(_read_cuts(content.record("offsets")[0], classes)), classes
    if tag == "sorted":
        return SortedHead(_read_cuts(content.record("thresholds")[0], classes - 1)), classes - 1
    link, thresholds, gaps = content.record("link", "thresholds", "gaps")
    cuts, widths = _read_cuts(thresholds, classes - 1), _read_cuts(gaps, classes - 2)
    thresholds.require((np.diff(cuts) >= 0).all(), "not fall")
    agree = abs(np.diff(cuts) - widths) <= 1e-14 * (abs(cuts[1:]) + abs(cuts[:-1])) + 1e-300
    gaps.require((agree & (widths >= 0)).all(), "be the differences of the thresholds")
    return OrderedHead(link.text(*_LINKS), cuts, widths), 1


def _read_knots(node: Node, features: int) -> Array:
    knots = node.array(features, 2, None)
    node.require(knots.size and (knots[:, 0, 1:] >= knots[:, 0, :-1]).all(), "be in rising order")
    return knots


def _read_kernel(node: Node, features: int, scores: int) -> KernelLatent:
    names = "function gamma degree coef0 knots shift scale matrix centres coef"
    function, gamma, degree, coef0, knots, shift, scale, matrix, centres, coef = node.record(
        *names.split()
    )
    kernel = Kernel(
        function.text(*_KERNELS), gamma.positive(), degree.integer(1, 100), coef0.number(0)
    )
    inputs = InputMap(
        shift.array(features),
        scale.array(features),
        None if matrix.value is None else matrix.array(features, features),
        None if knots.value is None else _read_knots(knots, features),
    )
    scale.require((inputs.scale >= 0).all(), "not be negative")
    points = centres.array(None, features)
    return KernelLatent(kernel, inputs, points, coef.array(scores, len(points)))


def _read_latent(node: Node, features: int, scores: int, latents: Collection[str]) -> Any:
    tag, content = node.tagged(latents)
    if tag == "kernel":
        return _read_kernel(content, features, scores)
    if tag == "linear":
        centre, coef = content.record("centre", "coef")
        return LinearLatent(centre.array(features), coef.array(scores, features))
    members, weights = _read_blend(content)
    single = ("linear", "kernel")
    return LatentBlend(tuple(_read_latent(m, features, scores, single) for m in members), weights)


def read_scored(
    node: Node, features: int, classes: int, latents: Collection[str], heads: Collection[str]
) -> LatentModel:
    """`latents` and `heads` name the kinds that are allowed. `classes` leaves out empty ones."""
    latent, head = node.tagged(["scored"])[1].record("latent", "head")
    top, scores = _read_head(head, classes, heads)
    return LatentModel(_read_latent(latent, features, scores, latents), top)


def read_blended(node: Node, features: int, classes: int) -> Blend | LatentModel:
    tag, content = node.tagged(["blend", "scored"])
    if tag == "scored":
        return read_scored(node, features, classes, ["blend"], ["ordered"])
    members, weights = _read_blend(content)
    kinds = ["linear", "kernel"], ["ordered", "sorted"]
    return Blend(tuple(read_scored(m, features, classes, *kinds) for m in members), weights)


def read_constant(node: Node, features: int, classes: int) -> ConstantModel:
    return ConstantModel(_read_shares(node.tagged(["constant"])[1].record("shares")[0], classes))
