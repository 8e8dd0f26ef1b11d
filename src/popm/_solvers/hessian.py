"""What a solver is told of curvature, and the coordinates that it makes of it."""

from typing import Any, NamedTuple, Protocol

from .._typing import Array


class Hessian(NamedTuple):
    """The summed loss's second derivatives, without the penalty.

    With features Z, one latent score Z w, the loss's parameters t and its `Curvature` c, they are

        [[gram,   -cross'],      gram  = Z' diag(c.rows) Z
         [-cross,  inner ]]      cross = c.cross Z

    by (w, t). With several scores, the block for their coefficients is taken as the Kronecker
    product of ``coupling / inner`` and `gram`.

    `gram` may cover only the first coefficients, or none, and `cross` those or more. For the rest,
    ``diag(diagonal) + low_rank' low_rank`` stands for ``gram - cross' inv(inner) cross``.
    """

    gram: Array
    cross: Array
    inner: Array
    coupling: Array
    diagonal: Any = 0.0
    low_rank: Array | None = None
    rows: Any = None  # `c.rows`, where the design's coordinates need it


class Coordinates(Protocol):
    """A linear map T from the solver's variables to moves of a point."""

    def step(self, u: Array, scale: float, origin: Array, /) -> Array:
        """``origin + scale * T u``."""

    def pull_back(self, gradient: Array, scale: float, /) -> Array:
        """``scale * T' gradient``."""
