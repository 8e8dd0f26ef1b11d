"""Cumulative link models from a formula and a frame."""
