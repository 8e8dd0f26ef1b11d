"""Pictures of models. Each function draws on `ax`, or on new axes, and returns the axes.

They need matplotlib. Classes are coloured from dark (lowest) to light (highest), in a scale that
keeps its order in grey and with colour blindness.
"""

from ._fits import effects, residuals
from ._rows import coefficients, comparison, contributions, random_effects
from ._shares import calibration, link_curves, stacked_shares
from ._tuning import tuning_surface

__all__ = [
    "calibration",
    "coefficients",
    "comparison",
    "contributions",
    "effects",
    "link_curves",
    "random_effects",
    "residuals",
    "stacked_shares",
    "tuning_surface",
]
