"""Small published tables, and simulators of the paper's models."""

from ._simulators import make_paper_problem, simulate_ordinal, simulate_unordered
from ._tables import (
    load_arctic_lake,
    load_election,
    load_housing,
    load_pneumo,
    load_soup,
    load_strawberry,
    load_streptomycin,
    load_wine,
)

__all__ = [
    "load_arctic_lake",
    "load_election",
    "load_housing",
    "load_pneumo",
    "load_soup",
    "load_strawberry",
    "load_streptomycin",
    "load_wine",
    "make_paper_problem",
    "simulate_ordinal",
    "simulate_unordered",
]
