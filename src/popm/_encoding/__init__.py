"""From a raw frame to numbers: all of `FrameEncoder`."""
