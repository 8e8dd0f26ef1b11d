"""The schema: each estimator's name in a file, its parameters and its fitted attributes.

A name here is a promise to every file already saved. To change what is written, raise the format's
version and go on reading the old one.
"""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._data import check_parameters
from .._estimators.auto import AutoMembership
from .._estimators.classifier import OrdinalClassifier
from .._estimators.generalized import KernelGeneralizedOdds
from .._estimators.kernel import KernelProportionalOdds
from .._estimators.kernel_cv import KernelProportionalOddsCV
from .._estimators.linear import ProportionalOdds
from ..baselines import KernelMultinomialLogit, MeanMembership, MembershipForest
from .attributes import (
    AUTOMATIC,
    COMMON,
    GENERALIZED,
    KERNEL,
    LINEAR,
    MULTINOMIAL,
    SOLVED,
    TUNED,
    Attribute,
    Fit,
    predictor,
    read_classes,
    write_classes,
)
from .models import read_blended, read_constant, read_scored
from .nodes import Node
from .settings import left_out, read_setting, write_setting


class Kind(NamedTuple):
    estimator: type
    parameters: tuple[str, ...]
    attributes: tuple[Attribute, ...]


def _solved(latents: list[str], head: str) -> tuple[Attribute, ...]:
    return (*COMMON, predictor(read_scored, latents, [head]), *SOLVED)


_SOLVER = ("classes", "standardize", "tol", "max_iter", "n_threads", "verbose")
_SIZING = ("random_state", "memory_budget_mb")
_KERNEL = ("kernel", "degree", "coef0", "n_components", *_SIZING, *_SOLVER)
_DUAL = ["kernel", "linear"]  # a precomputed kernel's score is linear in X
_CLASSIFIER = "ordinal_classifier"

KINDS = {
    "proportional_odds": Kind(
        ProportionalOdds, ("alpha", "link", *_SOLVER), (*_solved(["linear"], "ordered"), *LINEAR)
    ),
    "kernel_proportional_odds": Kind(
        KernelProportionalOdds,
        ("alpha", "gamma", "link", *_KERNEL),
        (*_solved(_DUAL, "ordered"), *KERNEL),
    ),
    "kernel_proportional_odds_cv": Kind(
        KernelProportionalOddsCV,
        ("alphas", "gammas", "cv", "link", *_KERNEL),
        (*_solved(_DUAL, "ordered"), *KERNEL, *TUNED),
    ),
    "kernel_generalized_odds": Kind(
        KernelGeneralizedOdds,
        ("alpha", "gamma", "deviation", "loss", "metric", *_KERNEL),
        (*_solved(_DUAL, "sorted"), *GENERALIZED),
    ),
    "kernel_multinomial_logit": Kind(
        KernelMultinomialLogit,
        ("alpha", "gamma", *_KERNEL),
        (*_solved(_DUAL, "softmax"), *MULTINOMIAL),
    ),
    "auto_membership": Kind(
        AutoMembership,
        ("scoring", "monotone", *_SIZING, "classes", "n_threads", "verbose"),
        (*COMMON, predictor(read_blended), *AUTOMATIC),
    ),
    "mean_membership": Kind(MeanMembership, ("classes",), (*COMMON, predictor(read_constant))),
    _CLASSIFIER: Kind(OrdinalClassifier, ("estimator", "classes", "rule"), ()),
}
_NAMES = {kind.estimator: name for name, kind in KINDS.items()}
_MEMBERSHIP = [name for name in KINDS if name != _CLASSIFIER]
_FEATURES = ("n_features_in_", "feature_names_in_")
# The parameters that prediction reads. Any other is kept as it was, and checked by the next fit.
_PREDICTING = ("n_threads", "rule", "monotone")


def _name_of(model: Any, role: str) -> str:
    if type(model) in _NAMES:
        return _NAMES[type(model)]
    if isinstance(model, MembershipForest):
        raise TypeError(
            "a MembershipForest cannot be saved in a model file, since its trees are "
            "scikit-learn's own objects. Use AutoMembership, which can be; or store the forest "
            "with skops, or with joblib.dump if only trusted files will be loaded"
        )
    given = type(model).__name__
    for parent in type(model).__mro__:
        if parent in _NAMES:
            raise TypeError(
                f"{role} is a {given}, a subclass of {parent.__name__}, and a model file cannot "
                f"hold its code; save a plain {parent.__name__}, or use joblib.dump"
            )
    raise TypeError(
        f"{role} must be one of popm's own estimators, not {given}. From a search, save "
        "best_estimator_; from a pipeline, save the last step, or store it all with joblib.dump"
    )


def _write_parameter(name: str, value: Any, notes: list[str]) -> Any:
    if name != "estimator" or not hasattr(value, "get_params"):
        return write_setting(name, value, notes)
    if _NAMES.get(type(value)) not in _MEMBERSHIP:  # it was set after the fit
        return left_out(name, value, notes)
    if vars(value).keys() - value.get_params().keys():
        notes.append(
            "only the parameters of estimator are saved, not its own fit or other attributes. The "
            "classifier predicts with estimator_, which is saved whole"
        )
    return {"template": {_NAMES[type(value)]: _write_parameters(value, notes)}}


def _write_parameters(model: Any, notes: list[str]) -> dict[str, Any]:
    names = KINDS[_NAMES[type(model)]].parameters
    return {name: _write_parameter(name, getattr(model, name), notes) for name in names}


def _read_parameter(name: str, node: Node) -> Any:
    if name == "estimator" and type(node.value) is dict and "template" in node.value:
        tag, parameters = node.record("template")[0].tagged(_MEMBERSHIP)
        return _unfitted(KINDS[tag], parameters)
    value = read_setting(node)
    if name in _PREDICTING:
        with node.building("valid"):
            check_parameters({name: value})
    return value


def _unfitted(kind: Kind, node: Node) -> Any:
    fields = zip(kind.parameters, node.record(*kind.parameters), strict=True)
    return kind.estimator(**{name: _read_parameter(name, field) for name, field in fields})


def write_estimator(model: Any, notes: list[str], role: str = "model") -> dict[str, Any]:
    """The document for a fitted estimator. `notes` gains a sentence for each thing left out."""
    name = _name_of(model, role)
    kind, state = KINDS[name], vars(model)
    check_is_fitted(model, msg="this %(name)s is not fitted yet; call fit before saving it")
    if name == _CLASSIFIER:
        inner = write_estimator(model.estimator_, notes, "the classifier's estimator")
        fit = {"order": write_classes(model.order_), "estimator": inner}
        known = {"order_", "classes_", "estimator_", *_FEATURES}
    else:
        fit = {part.field: part.write(state.get(part.name)) for part in kind.attributes}
        known = {part.name for part in kind.attributes}
    if others := sorted(state.keys() - known - set(kind.parameters)):
        notes.append(
            f"these attributes of {type(model).__name__} are not saved: {', '.join(others)}. "
            "Set them again after loading"
        )
    return {name: {"parameters": _write_parameters(model, notes), "fit": fit}}


def _read_classifier(node: Node) -> Fit:
    order, estimator = node.record("order", "estimator")
    estimator.tagged(_MEMBERSHIP)
    inner, labels = read_estimator(estimator), read_classes(order)
    with order.building("labels that can be sorted"):
        order.require(labels.tolist() == inner.classes_.tolist(), "be the estimator's classes")
        fit = {"estimator_": inner, "classes_": np.sort(labels), "order_": labels}
    return fit | {name: getattr(inner, name) for name in _FEATURES if hasattr(inner, name)}


def _read_fit(kind: Kind, node: Node) -> Fit:
    fit: Fit = {}
    fields = node.record(*(part.field for part in kind.attributes))
    for part, field in zip(kind.attributes, fields, strict=True):
        fit[part.name] = part.read(field, fit)
    if fit["feature_names_in_"] is None:
        del fit["feature_names_in_"]
    return fit


def read_estimator(node: Node) -> Any:
    name, content = node.tagged(KINDS)
    parameters, fit = content.record("parameters", "fit")
    model = _unfitted(KINDS[name], parameters)
    vars(model).update(
        _read_classifier(fit) if name == _CLASSIFIER else _read_fit(KINDS[name], fit)
    )
    return model
