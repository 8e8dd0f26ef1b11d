"""The documents of older model files, as today's reader takes them."""

from collections.abc import Collection
from typing import Any

import numpy as np

from .._io.nodes import Node

_V1_KINDS = (
    *("proportional_odds", "kernel_proportional_odds", "kernel_proportional_odds_cv"),
    *("kernel_generalized_odds", "kernel_multinomial_logit", "auto_membership", "mean_membership"),
)
_V1_NAMES = {"relevances": "feature_relevances", "search": "cv_results", "members": "chosen"}
_V1_SEARCH = {"means": "mean", "deviations": "std", "ranks": "rank"}
_NAN = {"float": "nan"}


def _mapping(values: dict[str, Any]) -> Any:
    return {"mapping": [[key, value] for key, value in values.items()]}


def _v1_predictor(node: Node, is_latent: bool = False) -> Any:
    """Version 1 kept a kernel's fields side by side, and had one name for both blends."""
    if node.tag == "scored":
        latent, head = node["scored"].record("latent", "head")
        return {"scored": {"latent": _v1_predictor(latent, True), "head": head.value}}
    if node.tag == "blend":
        weights, members = node["blend"].record("weights", "members")
        parts = {"tuple": [_v1_predictor(member, is_latent) for member in members.items()]}
        tag = "latent_blend" if is_latent else "blend"
        return {tag: {"members": parts, "weights": weights.value}}
    if node.tag == "constant":
        return {"constant": {"mean": node["constant"]["shares"].value}}
    if node.tag != "kernel":
        return node.value
    names = ["function", "gamma", "degree", "coef0", "shift", "scale", "matrix", "knots"]
    *values, centres, coef = (
        field.value for field in node["kernel"].record(*names, "centres", "coef")
    )
    kernel = {"function": dict(zip(["profile", *names[1:4]], values[:4], strict=True))}
    inputs = {"inputs": dict(zip(names[4:], values[4:], strict=True))}
    return {"kernel": {"kernel": kernel, "inputs": inputs, "centres": centres, "coef": coef}}


def _v1_search(node: Node) -> Any:
    node.fields(["alphas", "gammas", "split_scores", *_V1_SEARCH])
    alphas, given = node["alphas"].array(None), node["gammas"]
    gammas = [None] * len(alphas) if given.value is None else given.array(len(alphas)).tolist()
    points = zip(alphas.tolist(), gammas, strict=True)
    splits = enumerate(node["split_scores"].items())
    return _mapping(
        {"params": [_mapping({"alpha": alpha, "gamma": gamma}) for alpha, gamma in points]}
        | {"param_alpha": alphas, "param_gamma": np.array(gammas, dtype=np.float64)}
        | {f"split{at}_test_score": split.value for at, split in splits}
        | {f"{new}_test_score": node[old].value for old, new in _V1_SEARCH.items()}
    )


def _v1_member(node: Node) -> Any:
    held_out = node["held_out"].value
    return _mapping(node.value | {"held_out": _NAN if held_out is None else held_out})


def _from_version_1(node: Node, kinds: Collection[str] = (*_V1_KINDS, "ordinal_classifier")) -> Any:
    kind, content = node.tagged(kinds)
    parameters, old = content.record("parameters", "fit")
    settings = {name: field.value for name, field in parameters.fields().items()}
    if "estimator" in settings and (template := parameters["estimator"]).tag == "template":
        inner, arguments = template["template"].tagged(_V1_KINDS)
        settings["estimator"] = {inner: {"parameters": arguments.value, "fit": None}}
    changes = {
        "estimator": lambda field: _from_version_1(field, _V1_KINDS),
        "predictor": _v1_predictor,
        "search": _v1_search,
        "members": lambda field: [_v1_member(member) for member in field.items()],
        "best_score": lambda field: _NAN if field.value is None else field.value,
        "feature_names": lambda field: {"objects": field.value},
    }
    fit = {
        _V1_NAMES.get(name, name): changes[name](field) if name in changes else field.value
        for name, field in old.fields().items()
        if name != "feature_names" or field.value is not None
    }
    return {kind: {"parameters": settings, "fit": fit}}


def migrated(version: int, document: Any) -> Node:
    """Version 2 needs no rewriting: it differs from 3 only in parts that are now retired."""
    node = Node(document, "model")
    return Node(_from_version_1(node), "model") if version == 1 else node
