"""The module names that released pickles ask for, which are served only when one asks."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Each name that is gone, and the modules that now hold its classes.
_MOVED: dict[str, tuple[str, ...]] = {
    "_kernel": ("_predictors.kernel",),
    "_model": ("_predictors.heads", "_predictors.latent", "_predictors.models"),
    "_data.encoding": (),
    "_data.encoding.columns": ("_released.parts",),
    "_data.encoding.layout": ("_encoding.encoding",),
    "_data.encoding.terms": ("_released.parts",),
    "_tuning": (),
    "_tuning.candidates": ("_released.parts",),
    "_formula.effects": ("_formula.results.means",),
    "_formula.summary": ("_formula.results.summary",),
}
# The modules that a result of `clm` named in 0.2.0. Their classes are served as stand-ins.
_OF_RESULTS = """
    _designs _designs.cuts _designs.random inference._units
    _optimize _optimize.dirichlet _optimize.likelihood _optimize.multinomial
    _optimize.mixed _optimize.mixed.likelihood
    _formula.convergence _formula.covariance _formula.design _formula.dirichlet _formula.extension
    _formula.fitting _formula.response _formula.result _formula.sampling _formula.terms
    _formula.random _formula.random.likelihood _formula.random.results _formula.random.terms
"""
_MOVED |= dict.fromkeys(_OF_RESULTS.split(), ("_released.results",))


class _MovedModules(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name.startswith("popm.") and name.removeprefix("popm.") in _MOVED:
            return ModuleSpec(name, self, is_package=True)
        return None

    def exec_module(self, module: ModuleType) -> None:
        for home in _MOVED[module.__name__.removeprefix("popm.")]:
            names = vars(import_module(f"popm.{home}"))
            vars(module).update({k: v for k, v in names.items() if isinstance(v, type)})


def keep_module_names() -> None:
    sys.meta_path.append(_MovedModules())
