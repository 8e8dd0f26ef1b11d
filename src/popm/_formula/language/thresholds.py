"""Thresholds as linear functions of fewer parameters, as in R's `ordinal`."""

from itertools import pairwise

import numpy as np

from ..._typing import Array

SPACINGS = ("flexible", "symmetric", "equidistant")


def cut_names(classes: Array) -> list[str]:
    return [f"{lower}|{upper}" for lower, upper in pairwise(classes.tolist())]


def threshold_basis(structure: str, classes: Array) -> tuple[Array, list[str]]:
    """The thresholds that each parameter makes, (K - 1, T), and the parameters' names."""
    count = len(classes) - 1
    if structure == "flexible":
        return np.eye(count), cut_names(classes)
    if count < 2:
        raise ValueError(f"{structure} thresholds need at least 3 classes; use 'flexible'")
    if structure == "equidistant":
        return np.column_stack([np.ones(count), np.arange(count)]), ["threshold.1", "spacing"]
    # Each threshold's signed number of steps from the middle one, or from the middle two.
    place = np.arange(count) - (count - 1) / 2
    spacings = np.sign(place)[:, None] * (
        np.floor(abs(place))[:, None] == np.arange(1, (count + 1) // 2)
    )
    names = [f"spacing.{step + 1}" for step in range(spacings.shape[1])]
    if count % 2:
        return np.column_stack([np.ones(count), spacings]), ["central", *names]
    return np.column_stack([place < 0, place > 0, spacings]), ["central.1", "central.2", *names]
