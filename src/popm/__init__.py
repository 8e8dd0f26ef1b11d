"""Ordinal regression where each target is a distribution over ordered classes."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

from ._backend.native import show_config
from ._data import DataWarning
from ._released.modules import keep_module_names as _keep_module_names
from ._version import __version__

if _TYPE_CHECKING:
    from ._estimators.auto import AutoMembership
    from ._estimators.boosted import BoostedOdds
    from ._estimators.classifier import OrdinalClassifier
    from ._estimators.encoder import FrameEncoder
    from ._estimators.generalized import KernelGeneralizedOdds
    from ._estimators.kernel import KernelProportionalOdds
    from ._estimators.kernel_cv import KernelProportionalOddsCV
    from ._estimators.learned_links import LearnedLinks
    from ._estimators.linear import ProportionalOdds
    from ._estimators.linear_cv import ProportionalOddsCV
    from ._formula import anova, clm, pool
    from ._io import load, save

__all__ = [
    "AutoMembership",
    "BoostedOdds",
    "DataWarning",
    "FrameEncoder",
    "KernelGeneralizedOdds",
    "KernelProportionalOdds",
    "KernelProportionalOddsCV",
    "LearnedLinks",
    "OrdinalClassifier",
    "ProportionalOdds",
    "ProportionalOddsCV",
    "__version__",
    "anova",
    "clm",
    "load",
    "pool",
    "save",
    "show_config",
]

_keep_module_names()

# Loaded on first use, so that `import popm` stays quick and needs no matplotlib.
_HOMES = {
    "AutoMembership": "._estimators.auto",
    "BoostedOdds": "._estimators.boosted",
    "FrameEncoder": "._estimators.encoder",
    "KernelGeneralizedOdds": "._estimators.generalized",
    "KernelProportionalOdds": "._estimators.kernel",
    "KernelProportionalOddsCV": "._estimators.kernel_cv",
    "LearnedLinks": "._estimators.learned_links",
    "OrdinalClassifier": "._estimators.classifier",
    "ProportionalOdds": "._estimators.linear",
    "ProportionalOddsCV": "._estimators.linear_cv",
    "_open_result": "._formula",  # pickles of clm's results name it
    "anova": "._formula",
    "clm": "._formula",
    "load": "._io",
    "pool": "._formula",
    "save": "._io",
}
_SUBMODULES = (
    "baselines",
    "datasets",
    "dominance",
    "experiments",
    "inference",
    "kernels",
    "losses",
    "metrics",
    "plots",
    "reference",
    "targets",
)


def __getattr__(name: str) -> _Any:
    if name in _HOMES:
        return globals().setdefault(name, getattr(_import_module(_HOMES[name], __name__), name))
    if name in _SUBMODULES:
        return _import_module(f".{name}", __name__)
    raise AttributeError(f"module 'popm' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_SUBMODULES]
