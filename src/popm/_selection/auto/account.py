"""An automatic fit in words."""

import math
from typing import Any

import numpy as np

_SCORES = {"maec": "MAEC", "log_loss": "log loss", "rps": "ranked probability score"}
# A screenful.
_LISTED_COLUMNS = 25


def in_words(settings: dict[str, Any]) -> str:
    """A candidate, from an entry of `chosen_`."""
    if settings["alpha"] is None:
        return f"boosted {settings['kernel']}"
    words = [
        "linear" if settings["gamma"] is None else f"{settings['kernel']} kernel",
        f"{settings['features']} features".replace("components features", "principal components"),
    ]
    if settings["metric"] != "isotropic":
        words.append(f"{settings['metric']} metric")
    if settings.get("links") == "learned":
        words.append("learned links")
    words.append("likelihood" if settings["loss"] == "likelihood" else f"{settings['loss']} loss")
    words += [f"{k} {settings[k]:.3g}" for k in ("deviation", "alpha", "gamma") if settings[k]]
    return ", ".join(words)


def column_lines(model: Any) -> list[str]:
    importances = model.feature_importances_
    names = getattr(model, "feature_names_in_", None)
    lines = ["", "importance  column"]
    for at in np.argsort(-importances, kind="stable")[:_LISTED_COLUMNS]:
        name = f"x{at}" if names is None else names[at]
        made = f": {model.columns_[name]}" if name in model.columns_ else ""
        lines.append(f"{importances[at]:10.3f}  {name}{made}")
    if (rest := len(importances) - _LISTED_COLUMNS) > 0:
        lines.append(f"and {rest:,} more, in feature_importances_")
    return lines


def account(model: Any) -> str:
    """The text of a fitted `AutoMembership`'s summary."""
    if math.isnan(model.best_score_):
        lines = ["Too few distinct rows to validate on, so the linear model is used untuned"]
    else:
        lines = [f"Held-out {_SCORES[model.scoring_]}: {-model.best_score_:.4g}"]
    if model.precision_ is not None:
        lines.append(f"Precision s: {model.precision_:.3g}")
    lines += model._sampling.splitlines()
    lines += ["", "weight  held out  model"]
    lines += [f"{m['weight']:6.2f}  {m['held_out']:8.4g}  {in_words(m)}" for m in model.chosen_]
    if hasattr(model, "feature_importances_"):  # a model from popm 0.1 has none
        lines += column_lines(model)
    return "\n".join(lines)
