"""From a raw frame to numbers: all of `FrameEncoder`."""

from .frame import Frame, read_frame
from .layout import Encoding

__all__ = ["Encoding", "Frame", "read_frame"]
