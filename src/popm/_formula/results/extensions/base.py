"""What a likelihood with nuisance parameters adds to a result."""

from typing import Any, NamedTuple

import numpy as np

from ...._typing import Array, Table


class RandomPart(NamedTuple):
    """Each row's latent shift, which is normal with this mean and deviation."""

    mean: Array
    sd: Array
    mean_variance: Array  # of the estimate of `mean`, given the parameters
    slopes: Array | None = None  # (n, parameters): how `mean` moves with the point


class Extension:
    """The plain model adds nothing. `random` is "known", "typical" or "average" throughout."""

    # Words for the heading of the summary, such as "random effects by Laplace's approximation".
    title: str = ""
    notes: tuple[str, ...] = ()
    # The data's columns that `random_part` always reads, and those it reads for "known" alone.
    columns: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()

    def stored(self) -> dict[str, Any]:
        """What a pickle must hold beyond the point and its errors, as plain data."""
        return {}

    def blocks(self, fit: Any) -> list[tuple[str, Table]]:
        """Further tables of the summary, each with its title."""
        return []

    def intervals(self, fit: Any, method: str, level: float) -> Table | None:
        """Further rows of `confint`: a frame with the columns lower and upper."""
        return None

    def random_part(self, frame: Table | None, nuisance: Array, random: str) -> RandomPart | None:
        """For the rows of `frame`, or the fitted rows."""
        return None

    def draw_latent(
        self, nuisance: Array, generator: np.random.Generator, random: str
    ) -> Array | float:
        """A simulated latent shift for each fitted row."""
        return 0.0
