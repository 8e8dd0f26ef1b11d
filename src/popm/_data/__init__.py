"""Tables and targets, checked and made into rows. Nothing here changes a caller's array."""

from .features import check_features, check_names, read_features
from .messages import DataWarning, warn
from .pairing import check_same_order
from .parameters import check_parameters
from .target import Target, check_target, check_weights

__all__ = [
    "DataWarning",
    "Target",
    "check_features",
    "check_names",
    "check_parameters",
    "check_same_order",
    "check_target",
    "check_weights",
    "read_features",
    "warn",
]
