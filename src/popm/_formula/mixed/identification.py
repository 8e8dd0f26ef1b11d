"""Refuses random terms that no amount of such data could estimate."""

from dataclasses import replace

import numpy as np

from ..._backend.memory import require_memory
from ..._families.family import votes_of
from ..._mle.comparisons.nesting import projection
from ..._mle.cuts import CutModel
from ..._mle.mixed.likelihood import Mixed
from ..._mle.mixed.terms import RandomTerm
from ..._typing import Array

# A vector that others leave less than this part of, in squared length, is a combination of them.
_DEPENDENT = 1e-10


def check_identified(likelihood: Mixed, model: CutModel) -> None:
    terms, target = likelihood.terms, likelihood.target
    # Repeats of one label say nothing of a row's own effect but that it is large. A family with a
    # precision has its own model of how a row scatters, against which such an effect shows.
    is_repeated = (likelihood.votes > 1 + 1e-9) | bool(likelihood.family.nuisance_names)
    _check_covariances(terms, is_repeated & (target.ndim == 2))
    _check_response(terms, target)
    _check_against_fixed(terms, model)
    for term in terms:
        _check_slopes_vary(term)


def _check_covariances(terms: tuple[RandomTerm, ...], repeated: Array) -> None:
    """Each entry of each term's covariance must show in how votes covary, in a way of its own.

    The rows' covariance is linear in those entries. Its derivatives are independent if their
    products with one random vector are. A row covaries with itself only if it is `repeated`, that
    is, holds several votes.
    """
    probe = np.random.default_rng(0).random(len(repeated)) - 0.5
    alone = np.where(repeated, 0.0, probe)
    entries = sum(term.width * (term.width + 1) // 2 for term in terms)
    require_memory(8.0 * entries * len(probe), f"a fit of {entries:,} covariances", "drop a slope")
    basis, count = np.empty((entries, len(probe))), 0
    for at, term in enumerate(terms):
        if term.levels < 2:
            raise ValueError(
                f"{term.name} has only one level, and a variance needs several; drop the term"
            )
        for product in term.covariance_products(probe, alone):
            size = product @ product + probe @ probe
            product = product - (basis[:count] @ product) @ basis[:count]
            if product @ product <= _DEPENDENT * size:
                raise ValueError(f"{term.name} cannot be identified: {_reason(term, terms[:at])}")
            basis[count], count = product / np.linalg.norm(product), count + 1


def _reason(term: RandomTerm, earlier: tuple[RandomTerm, ...]) -> str:
    if term.levels == len(term.codes):
        return "each of its levels has one row, so it is the same as the noise; drop the term"
    causes = [f"it repeats what {' + '.join(other.name for other in earlier)} describes"]
    causes = causes if earlier else []
    if term.labels != ("1",):
        causes.append(f"a slope varies too little, or has too few rows, within {term.group}")
    return f"{', or '.join(causes)}; drop {'it' if term.width == 1 else 'a slope'}"


def _check_response(terms: tuple[RandomTerm, ...], target: Array) -> None:
    """If each level keeps to one class, ever larger effects fit ever better."""
    rows, labels, _ = votes_of(target, None)
    for term in terms:
        codes, last = term.codes[rows], np.empty(term.levels, labels.dtype)
        last[codes] = labels
        if term.labels[0] == "1" and np.array_equal(last[codes], labels):
            raise ValueError(
                f"{term.name} cannot be identified: the response never varies within a level of "
                f"{term.group}, so the variance is infinite; fit one row a level, without the term"
            )


def _check_against_fixed(terms: tuple[RandomTerm, ...], model: CutModel) -> None:
    """Fixed effects that can mimic a term's would take them over, and leave a variance of 0."""
    generator = np.random.default_rng(0)
    for term in (term for term in terms if term.levels <= model.size):
        probes = term.slopes * generator.standard_normal(term.levels)[term.codes, None]
        mimicked = projection(replace(model, location=probes, scale=probes[:, :0]), model)[1]
        if mimicked[-term.width :].any():
            raise ValueError(
                f"{term.name} cannot be identified: the fixed effects already give each level of "
                f"{term.group} an effect of its own; keep either those or this term"
            )


def _check_slopes_vary(term: RandomTerm) -> None:
    """Beside an intercept, a slope that no level shows is identified by the model's shape alone."""
    if term.width == 1 or term.labels[0] != "1":
        return
    raw, last = term.slopes @ np.linalg.inv(term.to_raw), np.empty((term.levels, term.width))
    last[term.codes] = raw
    constant = ((raw - last[term.codes]) ** 2).mean(axis=0) <= _DEPENDENT * raw.var(axis=0)
    if constant[1:].any():
        name = term.labels[1 + int(constant[1:].argmax())]
        raise ValueError(
            f"{name} is constant within each level of {term.group}, so no level shows a slope on "
            f"it; drop it from {term.name}, or for a variance that changes with it write "
            f"(1 | {term.group}) + (0 + {name} | {term.group})"
        )
