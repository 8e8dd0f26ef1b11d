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
    "_data.encoding.columns": ("_encoding.columns",),
    "_data.encoding.layout": ("_encoding.layout",),
    "_data.encoding.terms": ("_encoding.terms",),
    "_tuning": (),
    "_tuning.candidates": ("_selection.auto.candidates",),
    "_designs": (),
    "_designs.cuts": ("_mle.cuts",),
    "_designs.random": ("_mle.mixed.terms",),
    "_optimize": (),
    "_optimize.dirichlet": ("_mle.dirichlet",),
    "_optimize.likelihood": ("_mle.likelihood",),
    "_optimize.multinomial": ("_mle.multinomial",),
    "_optimize.mixed": (),
    "_optimize.mixed.likelihood": ("_mle.mixed.likelihood",),
    "_formula.random": (),
    "_formula.terms": ("_formula.language.columns",),
    "_formula.design": ("_formula.language.design",),
    "_formula.response": ("_formula.sample.response",),
    "_formula.sampling": ("_formula.sample.sampling",),
    "_formula.result": ("_formula.results.result",),
    "_formula.extension": ("_formula.results.extension",),
    "_formula.dirichlet": ("_formula.results.dirichlet",),
    "_formula.fitting": ("_formula.fits.fitting",),
    "_formula.covariance": ("_formula.fits.covariance",),
    "_formula.convergence": ("_formula.fits.convergence",),
    "_formula.random.likelihood": ("_formula.mixed.likelihood",),
    "_formula.random.results": ("_formula.mixed.results",),
    "_formula.random.terms": ("_formula.mixed.terms",),
}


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
