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
    found, largest = [], mixed[-1]
    for fit in fits:
        own, common = fit.likelihood, fit
        if isinstance(own, Mixed) and own.quadrature != nodes:
            own = replace(own, quadrature=nodes)
            common = replace(fit, likelihood=own, optimum=own.maximise(fit.model, fit.point))
        if isinstance(own, Mixed) and fit is not fits[-1] and any(each.probes for each in mixed):
            factors = _embedded(own.terms, own.factors(common.point), largest.terms)
            assert factors is not None
            point = own.with_factors(common.point, factors)
            loss = replace(largest, family=own.family).evaluate(fit.model, point)[0]
            common = replace(common, optimum=common.optimum._replace(loss=loss))
        found.append(common)
    return found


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
