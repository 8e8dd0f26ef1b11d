"""Readies a design's Hessian for the core's preconditioner (see cpp/linalg/preconditioner.h)."""

from typing import Any

import numpy as np

from .._backend.native import core, threads
from .._designs.base import Hessian
from .._typing import Array

_ONE = np.ones(1)


def preconditioner(
    hessian: Hessian, mixing: Array | None, penalty: Any, size: int, weight: float
) -> core.Preconditioner:
    """For the summed loss plus ``sum(penalty * coef**2) / 2``, all over `weight`."""
    gram, cross, inner, coupling, diagonal, _ = hessian
    coupled, penalty = len(gram), np.full(size, penalty)
    if mixing is None:
        own, rotation, strengths, diagonals = (
            inner,
            None,
            _ONE,
            (penalty[coupled:] + diagonal)[None],
        )
    else:
        # Softmax offsets can all move together at no cost; the outer product pins that.
        trace = coupling.trace() + 1e-300
        pin = coupling.diagonal() / np.sqrt(trace) * (abs(coupling.sum()) <= 1e-9 * trace)
        own = coupling + np.outer(pin, pin)
        between = mixing.T @ coupling @ mixing / (inner[0, 0] + 1e-300)
        strengths, rotation = np.linalg.eigh(between)
        strengths, rotation = np.maximum(strengths, 1e-12), np.ascontiguousarray(rotation)
        # Functions of about equal strength share a factor.
        strengths = strengths[-1] * 2 ** np.round(np.log2(strengths / strengths[-1]))
        diagonals = between.diagonal()[:, None] * diagonal + penalty[coupled:]
    return core.Preconditioner(
        gram,
        cross,
        inner,
        own,
        mixing,
        rotation,
        strengths,
        penalty[:coupled],
        diagonals,
        weight,
        threads(),
    )
