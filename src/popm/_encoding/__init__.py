"""From a raw frame to numbers: all of `FrameEncoder`."""

from .._data.columns import Frame, read_frame
from .encoding import Encoding

__all__ = ["Encoding", "Frame", "read_frame"]
