"""Pictures of models. Each function draws on `ax`, or on new axes, and returns the axes.

They need matplotlib. Classes are coloured from dark (lowest) to light (highest), in a scale that
keeps its order in grey and with colour blindness.
"""

from ._coefficients import coefficients
from ._contributions import contributions
from ._effects import effects
from ._modes import random_effects
from ._residuals import residuals
from ._results import comparison, tuning_surface
from ._shares import calibration, link_curves, stacked_shares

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
