"""Estimators in a file. Parameters come from the constructor, and a fit from the annotations."""

from collections.abc import Set
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cache
from inspect import signature
from types import NoneType, UnionType
from typing import Any, ClassVar, Union, get_args, get_origin, get_type_hints

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._data import check_parameters
from .._mle.noise.scatter import LazyScatter
from .._released.estimators import upgraded
from .._stored import KINDS, PARTS, RETIRED, name_of, named
from .checks import check_derived, check_fit
from .container import MOST_HEADER_BYTES, depth, dump
from .nodes import Invalid, Node, Unsavable
from .values import read_setting, write_setting

_PIPELINE = "pipeline"
_ESTIMATORS = (*KINDS, _PIPELINE)
# Any other attribute's field is its name without the underscores at its ends.
_FIELDS = {
    "_model": "predictor",
    "n_features_in_": "n_features",
    "feature_names_in_": "feature_names",
    "n_iter_": "iterations",
}
# Attributes that only some fits have. A derived one is there whenever it should be.
_OPTIONAL: dict[str, tuple[str, ...]] = {
    "learned_links": ("coef_", "dual_coef_", "support_"),
    "auto_membership": ("feature_importances_", "_encoding", "_sparse", "_candidates"),
}
_OUTPUT = "_sklearn_output_config"  # what `set_output` sets
_MARKS = _OUTPUT, "_words_hidden"  # the second is what a clone knows of its maker
# The parameters that prediction reads. Any other is kept as it was, and checked by the next fit.
_PREDICTING = ("n_threads", "rule", "monotone")
# One parameter must leave room in the header for the others.
_MOST_BYTES, _MOST_DEPTH = MOST_HEADER_BYTES // 8, 24

_hints = cache(get_type_hints)


def _attributes(kind: Any) -> dict[str, str]:
    """The names of an estimator's fitted attributes, by their field in a file."""
    hints = _hints(kind)
    names = [n for n in hints if "_" in (n[0], n[-1]) and get_origin(hints[n]) is not ClassVar]
    return {_FIELDS.get(name, name.strip("_")): name for name in names}


def _conforms(value: Any, hint: Any) -> bool:
    """Whether a value has the annotated type. Protocols are left to `checks`."""
    kind, inner = get_origin(hint) or hint, get_args(hint)
    if kind in (Union, UnionType):
        return any(_conforms(value, choice) for choice in inner)
    if kind is list or (kind is tuple and inner[1:] == (...,)):
        return type(value) is kind and all(_conforms(item, inner[0]) for item in value)
    if kind in (float, int):
        return isinstance(value, kind | int | np.integer) and not isinstance(value, bool)
    if kind is bool:
        return isinstance(value, bool | np.bool_)
    is_checked = kind in (NoneType, str, tuple, dict, np.ndarray) or is_dataclass(kind)
    return not is_checked or isinstance(value, kind)


def _write(value: Any, notes: list[str], fitted: bool = True) -> Any:
    """`notes` gains a sentence for each thing left out. Estimators in `value` may be `fitted`."""
    kind = type(value)
    if (name := name_of(kind)) in PARTS:
        return {name: {f.name: _write(getattr(value, f.name), notes) for f in fields(kind)}}
    if kind is dict:
        return {"mapping": [_write([*pair], notes, fitted) for pair in value.items()]}
    if kind in (list, tuple, LazyScatter):
        items = [_write(item, notes, fitted) for item in value]
        return items if kind is list else {"tuple": items}
    if hasattr(value, "get_params"):
        return write_estimator(value, notes, fitted)
    return write_setting(value)


def _read_part(kind: Any, node: Node) -> Any:
    """`kind` is a dataclass, or a function from a retired part's fields to today's part."""
    if not isinstance(kind, type):
        with node.building("consistent"):
            part = kind(**{name: _read(field) for name, field in node.fields().items()})
            return _read(Node(_write(part, []), node.where))  # checked as if the file had held it
    given = node.fields(signature(kind).parameters)
    values = {name: _read(field, _hints(kind)[name]) for name, field in given.items()}
    for name, value in values.items():
        if type(value) is np.ndarray and value.dtype.kind == "f":
            given[name].array(*value.shape, dtype=value.dtype.name)  # which must be finite
        elif type(value) is float:
            given[name].number()
    with node.building("consistent"):
        part = kind(**values)
        if hasattr(part, "check"):
            part.check()
    return part


def _read(node: Node, hint: Any = Any) -> Any:
    tag, value = node.tag, node.value
    if tag in _ESTIMATORS:
        value = _read_estimator(node)
    elif tag in PARTS or tag in RETIRED:
        value = _read_part(named(tag), node[tag])
    elif tag == "mapping":
        with node.building("pairs"):
            value = dict(map(_read, node[tag].items()))
    elif tag == "tuple":
        value = tuple(map(_read, node[tag].items()))
    else:
        value = list(map(_read, node.items())) if type(value) is list else read_setting(node)
    node.require(_conforms(value, hint), f"not be of type {type(value).__name__}")
    return value


def _tag_of(model: Any) -> str:
    kind, name = type(model), type(model).__name__
    if (tag := _PIPELINE if kind is Pipeline else name_of(kind)) in _ESTIMATORS:
        return tag
    if name == "MembershipForest":
        raise TypeError(
            "a MembershipForest cannot be saved in a model file, since its trees are "
            "scikit-learn's own objects. Use AutoMembership, which can be; or store the forest "
            "with skops, or with joblib.dump if only trusted files will be loaded"
        )
    if kind.__module__.startswith("popm._formula"):
        raise TypeError(
            "a result of popm.clm holds a formula, which is code, and a model file holds none; "
            "store it with pickle, and load only files that you trust"
        )
    if parent := next(filter(name_of, kind.__mro__), None):
        raise TypeError(
            f"this is a {name}, a subclass of {parent.__name__}, and a model file cannot hold its "
            f"code; save a plain {parent.__name__}, or use joblib.dump"
        )
    raise TypeError(
        f"a model file holds popm's own estimators and pipelines of them, not {name}. From a "
        "search, save best_estimator_; or store it all with joblib.dump"
    )


def _write_parameter(name: str, value: Any, notes: list[str]) -> Any:
    """Never fails: what cannot be kept as it is gets a note."""
    kind = type(value).__name__
    # Such as a Series. With no length it may be an iterator, which must not be used up.
    is_listed = hasattr(value, "__len__") and not isinstance(value, str | bytes | Set | dict)
    for as_list in (False, True) if is_listed else (False,):
        with suppress(TypeError, Invalid, RecursionError):
            written = _write(list(value) if as_list else value, notes, fitted=False)
            if len(text := dump(written)[0]) <= _MOST_BYTES and depth(text) <= _MOST_DEPTH:
                _read(Node(written, name))
                if as_list:
                    notes.append(f"{name} is saved as a list of its items, not as a {kind}")
                return written
    notes.append(
        f"{name} is not saved, since a model file cannot hold this {kind}. Predictions are not "
        f"affected; to fit the loaded model again, first call set_params({name}=...)"
    )
    return {"not_saved": kind}


def _write_fit(model: Any, notes: list[str]) -> dict[str, Any]:
    state = vars(model)
    derived, fit = check_derived(type(model), Node(state, "model")), {}
    for field, name in _attributes(type(model)).items():
        if name in state and name not in derived:
            try:
                fit[field] = _write(state[name], notes)
            except Unsavable as error:
                raise TypeError(
                    f"a model file cannot hold {field} of type {error}; name the classes by "
                    "numbers, words, dates or intervals, and fit again"
                ) from None
    known = {*_attributes(type(model)).values(), *derived, *model.get_params(deep=False), *_MARKS}
    if others := sorted(state.keys() - known):
        notes.append(
            f"these attributes of {type(model).__name__} are not saved: {', '.join(others)}. "
            "Set them again after loading"
        )
    return fit


def write_estimator(model: Any, notes: list[str], fitted: bool = True) -> dict[str, Any]:
    tag, given = _tag_of(model), model.get_params(deep=False)
    parameters = {k: _write_parameter(k, v, notes) for k, v in given.items() if k != "steps"}
    fit = None
    if tag == _PIPELINE:  # its steps are its fit
        parameters["steps"] = _write([*map(tuple, model.steps)], notes, fitted)
    elif fitted:
        check_is_fitted(model, msg="this %(name)s is not fitted yet; call fit before saving it")
        fit = _write_fit(model, notes)
    elif vars(model).keys() - {*given, *_MARKS}:
        notes.append(
            "only the parameters of estimator are saved, not its own fit or other attributes. The "
            "classifier predicts with estimator_, which is saved whole"
        )
    output = {"output": _write(vars(model)[_OUTPUT], notes)} if _OUTPUT in vars(model) else {}
    return {tag: {"parameters": parameters, "fit": fit, **output}}


def read_model(node: Node) -> Any:
    """The fitted estimator that a file is about."""
    model = _read_estimator(node)
    with node.building("fitted"):
        check_is_fitted(model)
    return model


def _read_estimator(node: Node) -> Any:
    tag, content = node.tagged(_ESTIMATORS)
    kind = Pipeline if tag == _PIPELINE else named(tag)
    parameters, fit = content["parameters"], content["fit"]
    state = {k: _read(field) for k, field in parameters.fields(signature(kind).parameters).items()}
    with parameters.building("valid"):
        check_parameters({name: state[name] for name in _PREDICTING if name in state})
        if kind is Pipeline:
            for name, step in state["steps"]:
                fits = hasattr(step, "get_params") or step in (None, "passthrough")
                parameters.require(fits and type(name) is str, "name each step, and be popm's own")
            return Pipeline(**state)
    if output := content.fields(["parameters", "fit", "output"]).get("output"):
        state[_OUTPUT] = _read(output, dict)
    if fit.value is not None:
        names, hints = _attributes(kind), _hints(kind)
        for field, value in fit.fields(names).items():
            state[names[field]] = _read(value, hints[names[field]])
    with content.building("whole"):
        state = upgraded(kind, state)
    if fit.value is not None:
        check_fit(Node(state, fit.where))
        state |= check_derived(kind, Node(state, fit.where))
        optional = ("feature_names_in_", "_sampling", *_OPTIONAL.get(tag, ()))
        for field, name in names.items():
            fit.require(name in state or name in optional, f"have the field {field!r}")
    model = kind.__new__(kind)
    vars(model).update(state)
    return model
