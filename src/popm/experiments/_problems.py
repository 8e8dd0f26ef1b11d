"""The paper's problem, and three with a linear latent score for the claim of section 4.4."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from .._typing import Array
from ..datasets._simulators import PAPER_CENTRES, PAPER_LINKS, Link, paper_latent


class TrueModel(NamedTuple):
    latent: Callable[[Array], Array]
    links: Sequence[Link]


def _linear_latent(X: Array) -> Array:
    return 3.5 + 3 * (X[:, 0] + X[:, 1] - X[:, 2] - X[:, 3])


def _plateau(centre: float, u: Array) -> Array:
    """All links stand still together for scores from 2.5 to 4.5, and fall fast on either side."""
    return expit(centre - 3.5 - 3 * (u - np.clip(u, 2.5, 4.5)))


def _steps(centre: float, u: Array) -> Array:
    """Each link falls in two sharp steps of its own."""
    return (expit(4 * (centre - 1.5 - u)) + expit(4 * (centre + 1.5 - u))) / 2


PROBLEMS = {
    "paper": TrueModel(paper_latent, PAPER_LINKS),
    "logistic": TrueModel(_linear_latent, PAPER_LINKS),
    "plateau": TrueModel(_linear_latent, [partial(_plateau, centre) for centre in PAPER_CENTRES]),
    "steps": TrueModel(_linear_latent, [partial(_steps, centre) for centre in PAPER_CENTRES]),
}
