"""Cumulative link models from a formula and a frame."""

from .api import anova, clm
from .results.result import CumulativeLinkFit

__all__ = ["CumulativeLinkFit", "anova", "clm"]
