"""The settings of `AutoMembership`'s members, which 0.2.0 stored as steps on its grids."""

from typing import Any

from .._selection.auto import candidates as today
from .._stored import stand_in


def _alpha(step: int) -> float:
    return 10 ** (step / 2 - 1)


def _gamma(step: int) -> float:
    return 0.3 * 3.0**step


def linear(alpha_step: int, **rest: Any) -> Any:
    return today.LinearCandidate(alpha=_alpha(alpha_step), **rest)


def kernel(alpha_step: int, gamma_step: int, **rest: Any) -> Any:
    return today.KernelCandidate(alpha=_alpha(alpha_step), gamma=_gamma(gamma_step), **rest)


def sparse_kernel(alpha_step: int, gamma_step: int, **rest: Any) -> Any:
    return today.SparseKernelCandidate(alpha=_alpha(alpha_step), gamma=_gamma(gamma_step), **rest)


LinearCandidate = stand_in("linear_candidate")
KernelCandidate = stand_in("kernel_candidate")
SparseKernelCandidate = stand_in("sparse_kernel_candidate")
