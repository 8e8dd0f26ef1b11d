"""Brings nested fits with random effects to one approximation, so that their ratio is sound."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from ..._typing import Array
from ..fit import Fit
from .likelihood import Mixed
from .terms import RandomTerm, has_small_groups, packed, triangular

# What rounding leaves of a covariance that other terms reproduce, relative to its size.
_ROUNDING = 1e-6

_Fit = TypeVar("_Fit", bound=Fit)


def have_nested_terms(small: Fit, large: Fit) -> bool:
    """Whether the larger fit's terms can give the rows any covariance that the smaller's can."""
    if not isinstance(small.likelihood, Mixed):
        return True
    if not isinstance(large.likelihood, Mixed):
        return False
    terms, generator = small.likelihood.terms, np.random.default_rng(0)
    factors = [generator.standard_normal((term.width, term.width)) for term in terms]
    return _embedded(terms, factors, large.likelihood.terms) is not None


def on_common_ground(fits: list[_Fit]) -> list[_Fit]:
    """Each fit lies in the next. They take the most nodes that any has, if all can have nodes.

    The noise of an iterative block cancels only between points of one likelihood. So a smaller
    fit's loss is taken from the largest fit's likelihood, at the point that stands for it.
    """
    mixed = [fit.likelihood for fit in fits if isinstance(fit.likelihood, Mixed)]
    if not mixed:
        return fits
    can_have_nodes = all(has_small_groups(likelihood.terms) for likelihood in mixed)
    nodes = max(likelihood.quadrature for likelihood in mixed) if can_have_nodes else 1
    fits = [_by_nodes(fit, nodes) for fit in fits]
    if any(likelihood.probes for likelihood in mixed):
        fits[:-1] = [_within(fit, mixed[-1]) for fit in fits[:-1]]
    return fits


def _by_nodes(fit: _Fit, nodes: int) -> _Fit:
    if not isinstance(fit.likelihood, Mixed) or fit.likelihood.quadrature == nodes:
        return fit
    likelihood = replace(fit.likelihood, quadrature=nodes)
    return replace(fit, likelihood=likelihood, optimum=likelihood.maximise(fit.model, fit.point))


def _within(fit: _Fit, larger: Mixed) -> _Fit:
    small = fit.likelihood
    if not isinstance(small, Mixed) or small is larger:
        return fit
    factors = _embedded(small.terms, small.factors(fit.nuisance), larger.terms)
    assert factors is not None
    point = small.with_factors(fit.point, factors)
    loss = replace(larger, family=small.family).evaluate(fit.model, point)[0]
    return replace(fit, optimum=fit.optimum._replace(loss=loss))


def _embedded(
    terms: tuple[RandomTerm, ...], factors: list[Array], larger: tuple[RandomTerm, ...]
) -> list[Array] | None:
    """Factors of the `larger` terms that give the rows the same covariance, if there are any.

    Two covariances are the same if their products with one random vector are.
    """
    probe = np.random.default_rng(0).standard_normal(len(terms[0].codes))
    wanted, basis = (
        np.array([product for term in each for product in term.covariance_products(probe)])
        for each in (terms, larger)
    )
    wanted = packed([factor @ factor.T for factor in factors]) @ wanted
    entries = np.linalg.lstsq(basis.T, wanted, rcond=None)[0]
    if np.linalg.norm(entries @ basis - wanted) > _ROUNDING * np.linalg.norm(wanted):
        return None
    found, least = [], -_ROUNDING * abs(entries).max()
    for term in larger:
        matrix, places = np.zeros((term.width, term.width)), np.tril_indices(term.width)
        matrix[places], entries = np.split(entries, [len(places[0])])
        variances, axes = np.linalg.eigh(matrix)
        if variances[0] < least:
            return None
        found.append(triangular(axes * np.sqrt(variances.clip(0))))
    return found
