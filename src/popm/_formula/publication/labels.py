"""Each parameter's name, taken apart into the user's own variables and levels."""

from itertools import product
from typing import NamedTuple

from ..language.design import FormulaDesign
from ..language.evaluation import Coding
from ..language.parts import Part


class Piece(NamedTuple):
    """A variable, with its level or its place in a basis, such as a spline's."""

    variable: str
    level: str | None = None
    is_basis: bool = False


def pieces(design: FormulaDesign) -> dict[str, tuple[Piece, ...]]:
    """By the names of the parameters. An interaction has several pieces."""
    cuts = [(Piece("threshold", name),) for name in design.basis_names]
    nominal = [cut + column for column in _of_part(design.nominal) for cut in cuts]
    scale = [(Piece("log scale"), *column) for column in _of_part(design.scale)]
    return dict(zip(design.names, cuts + nominal + _of_part(design.location) + scale, strict=True))


def in_words(parts: tuple[Piece, ...]) -> str:
    if parts[0] == Piece("threshold", parts[0].level) and parts[1:]:
        return f"{in_words(parts[1:])}, at {parts[0].level}"
    words = (name if level is None else f"{name}: {level}" for name, level, _ in parts)
    return " \N{MULTIPLICATION SIGN} ".join(words)


def _of_part(part: Part) -> list[tuple[Piece, ...]]:
    columns = [
        column[::-1]
        for each in part.terms.products
        for column in product(*(_of_factor(*factor) for factor in each.factors[::-1]))
    ]
    return [column for column, kept in zip(columns, part.kept, strict=True) if kept]


def _of_factor(coding: Coding, reduced: bool) -> list[Piece]:
    expression, found = coding.expression, []
    variable = expression.columns[0] if expression.marks_column else coding.label
    is_plain = coding.levels is not None and coding.contrasts is None
    for name in coding.names(reduced):
        level = name.removeprefix(coding.label)[1:-1]
        level = level.removeprefix("T.") if reduced or not is_plain else level
        found.append(Piece(variable, None if name == coding.label else level, bool(coding.fields)))
    return found
