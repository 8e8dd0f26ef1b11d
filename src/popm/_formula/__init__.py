"""Cumulative link models from a formula and a frame."""

from .api import clm
from .results.comparisons import anova
from .results.pooling import pool
from .results.result import CumulativeLinkFit
from .stored import _open_result

__all__ = ["CumulativeLinkFit", "_open_result", "anova", "clm", "pool"]
