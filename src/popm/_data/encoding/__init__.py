"""From a raw frame to numbers, by rules that `_tuning.encode` has fitted."""

from .frame import Frame, read_frame
from .layout import Encoding

__all__ = ["Encoding", "Frame", "read_frame"]
