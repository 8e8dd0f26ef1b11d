"""A maximum and its errors as plain data, so that a pickle repeats no search or bootstrap."""

from collections.abc import Mapping
from typing import Any

from ..._mle.cuts import CutModel
from ..._mle.likelihood import Likelihood, Optimum
from ..language.design import Design
from .covariance import Errors
from .fitting import Fitted, Sample, Uncertainty


def stored_fit(fitted: Fitted) -> dict[str, Any]:
    """The point is that of centred columns, since moving it to the user's origin loses digits."""
    errors, bread, flat = fitted.uncertainty
    return {
        "names": fitted.design.names,
        "optimum": fitted.optimum._asdict(),
        "errors": errors._asdict(),
        "bread": bread,
        "flat": flat,
    }


def restored_fit(
    sample: Sample,
    design: Design,
    model: CutModel,
    likelihood: Likelihood,
    stored: Mapping[str, Any],
) -> Fitted:
    if design.names != stored["names"]:
        raise ValueError("the stored terms no longer give the stored parameters; fit them again")
    fitted = Fitted(sample, design, model, likelihood, Optimum(**stored["optimum"]))
    errors = Errors(**stored["errors"])
    vars(fitted)["uncertainty"] = Uncertainty(errors, stored["bread"], stored["flat"])
    return fitted
