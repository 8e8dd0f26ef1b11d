"""What the pickles of earlier releases need in order to open."""

from .modules import keep_module_names

__all__ = ["keep_module_names"]
