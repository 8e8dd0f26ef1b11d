"""What an estimator from an earlier release's pickle or model file lacks."""

from inspect import signature
from typing import Any

from .._stored import name_of

# Parameters whose default is not how the estimator behaved before it had them.
_WHEN_ABSENT: dict[str | None, dict[str, Any]] = {
    "auto_membership": {"weighting": "rows"},
    "kernel_proportional_odds_cv": {"scoring": "maec"},
}


def upgraded(kind: type, state: dict[str, Any]) -> dict[str, Any]:
    """The parameters and the fit, with all that later releases have added to them."""
    name = next(filter(None, map(name_of, kind.__mro__)), None)
    defaults = {key: parameter.default for key, parameter in signature(kind).parameters.items()}
    state = defaults | _WHEN_ABSENT.get(name, {}) | state
    if "_model" in state or "_encoding" in state:
        state.setdefault("_seen", None)
    if "_model" in state:
        if hasattr(kind, "weighting"):
            state = {"precision_": None, "_scatter": None} | state
        if name in ("auto_membership", "kernel_proportional_odds_cv"):
            state.setdefault("scoring_", state["scoring"])
        if name == "auto_membership" and "_encoding" not in state:
            state.setdefault("columns_", {})
    return state
