"""The names that model files and pickles know estimators and their parts by.

Stored things hold these names and no module's, so a class may move. A name is promised for ever,
with its fields: a part that changes shape takes a new name, and its old one goes into `RETIRED`.
"""

from dataclasses import fields
from pkgutil import resolve_name
from typing import Any

from ._version import __version__

VERSION = 3

# Each is imported when it is first asked for.
KINDS = {
    "proportional_odds": "_estimators.linear:ProportionalOdds",
    "proportional_odds_cv": "_estimators.linear_cv:ProportionalOddsCV",
    "kernel_proportional_odds": "_estimators.kernel:KernelProportionalOdds",
    "kernel_proportional_odds_cv": "_estimators.kernel_cv:KernelProportionalOddsCV",
    "kernel_generalized_odds": "_estimators.generalized:KernelGeneralizedOdds",
    "kernel_multinomial_logit": "baselines._multinomial:KernelMultinomialLogit",
    "learned_links": "_estimators.learned_links:LearnedLinks",
    "auto_membership": "_estimators.auto:AutoMembership",
    "boosted_odds": "_estimators.boosted:BoostedOdds",
    "mean_membership": "baselines._mean:MeanMembership",
    "ordinal_classifier": "_estimators.classifier:OrdinalClassifier",
    "frame_encoder": "_estimators.encoder:FrameEncoder",
}
# Dataclasses, stored by their fields.
PARTS = {
    "scored": "_predictors.models:LatentModel",
    "blend": "_predictors.models:Blend",
    "constant": "baselines._mean:ConstantModel",
    "linear": "_predictors.latent:LinearLatent",
    "kernel": "_predictors.latent:KernelLatent",
    "latent_blend": "_predictors.latent:LatentBlend",
    "sparse_kernel": "_predictors.wide:SparseKernelLatent",
    "projection": "_predictors.wide:Projection",
    "trees": "_predictors.latent:TreeLatent",
    "binning": "_predictors.latent:Binning",
    "function": "_predictors.kernel:Kernel",
    "inputs": "_predictors.kernel:InputMap",
    "ordered": "_predictors.heads:OrderedHead",
    "sorted": "_predictors.heads:SortedHead",
    "softmax": "_predictors.heads:SoftmaxHead",
    "curves": "_predictors.heads:CurveHead",
    "encoding": "_encoding.encoding:Encoding",
    "column_rule": "_data.columns.column:Column",
    "quantity": "_encoding.kinds:Quantity",
    "category": "_encoding.kinds:Category",
    "prose": "_encoding.prose:Prose",
    "unused": "_encoding.kinds:Unused",
    "output": "_encoding.kinds:Output",
    "level_effects": "_encoding.terms:Term",
    "factor": "_encoding.terms:Factor",
    "linear_settings": "_selection.auto.candidates:LinearCandidate",
    "kernel_settings": "_selection.auto.candidates:KernelCandidate",
    "tree_settings": "_selection.auto.candidates:TreeCandidate",
    "sparse_kernel_settings": "_selection.auto.candidates:SparseKernelCandidate",
}
# Functions from an earlier release's fields to today's part.
RETIRED = {
    "column": "_released.parts:column",
    "term": "_released.parts:term",
    "linear_candidate": "_released.parts:linear",
    "kernel_candidate": "_released.parts:kernel",
    "sparse_kernel_candidate": "_released.parts:sparse_kernel",
}
_PLACES = {name: f"popm.{place}" for name, place in (KINDS | PARTS | RETIRED).items()}
_NAMES = {place: name for name, place in _PLACES.items()}
# Leads the tuple that stands for a part in a pickle.
_PART = "popm part"


def named(name: str) -> Any:
    """The class or function that has this name."""
    return resolve_name(_PLACES[name])


def name_of(kind: type) -> str | None:
    """None for a class without a name, such as a user's subclass."""
    return _NAMES.get(f"{kind.__module__}:{kind.__qualname__}")


def blank(name: str, version: int) -> Any:
    """An estimator for pickle to fill. Pickles name this function, so it must stay here."""
    if version > VERSION:
        raise ValueError(f"this pickle is from a later popm than {__version__}; upgrade popm")
    return object.__new__(named(name))


def stand_in(name: str) -> type:
    """A class for a pickle of 0.2.0 to fill, in place of the retired part of this name."""
    return type(name, (), {"retired": name})


def packed(value: Any) -> Any:
    """`value` with each part in it as plain data."""
    if type(value) is tuple:
        return tuple(map(packed, value))
    if name := getattr(type(value), "retired", None):
        return _PART, name, {field: packed(part) for field, part in vars(value).items()}
    if (name := name_of(type(value))) in PARTS:
        return _PART, name, {f.name: packed(getattr(value, f.name)) for f in fields(value)}
    return value


def unpacked(value: Any) -> Any:
    match value:
        case tuple([str(mark), str(name), dict(parts)]) if mark == _PART:
            return named(name)(**{field: unpacked(part) for field, part in parts.items()})
    return tuple(map(unpacked, value)) if type(value) is tuple else value
