"""Random effects from the plain data that `RandomEffects.stored` gave."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np

from ..fitted import Fitted
from .likelihood import FormulaMixed
from .results import Modes, RandomEffects


def restored_mixed(fitted: Fitted, stored: Mapping[str, Any]) -> tuple[Fitted, RandomEffects]:
    """The point holds each term's factor along the axes on which the search ended."""
    likelihood = cast(FormulaMixed, fitted.likelihood)
    terms = tuple(
        replace(term.turned(np.linalg.solve(term.to_raw, axes)), to_raw=axes)
        for term, axes in zip(likelihood.terms, stored["axes"], strict=True)
    )
    likelihood = replace(likelihood, terms=terms, **stored["integration"])
    vars(fitted)["likelihood"] = likelihood  # `replace` would lose the stored errors
    modes = [Modes(**each) for each in stored["modes"]]
    estimate = fitted.model, fitted.point, fitted.errors.matrix
    return fitted, RandomEffects(likelihood, *estimate, modes, stored["nested"], stored["remarks"])
