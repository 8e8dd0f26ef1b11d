"""The module names that released pickles ask for."""

import sys
from types import ModuleType

from ._predictors import heads, kernel, latent, models

_MOVED = {"popm._kernel": [kernel], "popm._model": [heads, latent, models]}


def keep_module_names() -> None:
    for name, homes in _MOVED.items():
        module = sys.modules[name] = ModuleType(name)
        for home in homes:
            vars(module).update({k: v for k, v in vars(home).items() if isinstance(v, type)})
