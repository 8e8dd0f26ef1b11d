"""Readable names for parameters, and the plug-in protocol of the library maketables."""

import html
import re
import sys
from functools import cached_property
from itertools import compress
from typing import Any, ClassVar, NamedTuple

import pandas as pd

from ..language.design import FormulaDesign
from ..language.evaluation import Coding
from ..language.parts import Part

_COLUMNS = {
    "estimate": "b",
    "se": "se",
    "z": "t",
    "t": "t",
    "p": "p",
    "lower": "ci95l",
    "upper": "ci95u",
    "odds_ratio": "OR",
    "or_lower": "OR95l",
    "or_upper": "OR95u",
}
# maketables takes one label for all formats, and writes it into LaTeX as it is. So each character
# that LaTeX or maketables would read as markup travels as a look-alike, which maketables' table of
# symbols turns into the right thing for each format.
_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {char: char for char in "()]:"} | {"[": "{[}"}
_LATEX |= {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
_ALIKES = "\ufe60\ufe6a\ufe69\ufe5f\ufe4d\ufe5b\ufe5c\ufe59\ufe5a\u2046\ufe55\u2045"
_LOOK_ALIKES = dict(zip(_LATEX, _ALIKES + "\ufe68\u2303\u2053\ufe64\ufe65\uffe8", strict=True))
_SYMBOLS = {
    alike: {"tex": _LATEX[c], "html": html.escape(c), "typst": f"\\{c}", "docx": c, "plain": c}
    for c, alike in _LOOK_ALIKES.items()
}
# What comes before a variable's name in LaTeX: in a row, in an interaction and in the heading.
_BEFORE_A_NAME = ("\n", "\\times$ ", "{c}{")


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
        tuple(_piece(*factor, name) for factor, name in zip(each.factors, names, strict=True))
        for each in part.terms.products
        for names in each.columns
    ]
    return list(compress(columns, part.kept))


def _piece(coding: Coding, reduced: bool, name: str) -> Piece:
    level = name.removeprefix(coding.label)[1:-1]
    level = level.removeprefix("T.") if reduced else level
    variable = coding.expression.marked or coding.label
    return Piece(variable, None if name == coding.label else level, bool(coding.fields))


def as_text(text: Any) -> str:
    if symbols := sys.modules.get("maketables.symbols"):
        symbols.SYMBOLS.update(_SYMBOLS)
    return str(text).translate(str.maketrans(_LOOK_ALIKES))


def _as_name(name: str) -> str:
    """A variable keeps its name where maketables can read that, so that `labels=` can find it.

    One that gets no label then reaches LaTeX as it is, so the whole name becomes a symbol.
    """
    if re.search(r"[][():\\]|^\W*$", name):
        return as_text(name)
    escaped = name.translate(str.maketrans(_LATEX))
    if escaped != name and (module := sys.modules.get("maketables.symbols")):
        for before in _BEFORE_A_NAME:
            shorter = [key for key in module.SYMBOLS if (before + name).startswith(key)]
            module.SYMBOLS[before + name] = {"tex": before + escaped}
            for key in shorter:  # symbols are replaced in order, and a_b would spoil a_b_c
                module.SYMBOLS[key] = module.SYMBOLS.pop(key)
    return name


def _key(piece: Piece) -> str:
    variable = _as_name(piece.variable)
    return variable if piece.level is None else f"{variable}[T.{as_text(piece.level)}]"


class Tabulated:
    """A result that prints as its `summary`, and answers `__maketables_stat__`."""

    _fitted: Any
    summary: Any
    __maketables_default_stat_keys__: ClassVar = ["N", "pseudo_r2", "concordance", "null_p"]
    __maketables_stat_labels__: ClassVar = {
        "null_p": "p against no terms",
        "imputations": "Imputations",
    }

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().to_html()

    @cached_property
    def __maketables_coef_table__(self) -> pd.DataFrame:
        table, names = self.summary().to_frame(), pieces(self._fitted.design)
        keys = [":".join(map(_key, names[n])) if n in names else as_text(n) for n in table.index]
        table = table.rename(columns=_COLUMNS).reindex(columns=[*dict.fromkeys(_COLUMNS.values())])
        return table.set_axis(pd.Index(keys, name="Coefficient"))

    @property
    def __maketables_depvar__(self) -> str:
        first, *others = self._fitted.sample.response.columns
        return as_text(f"{first} to {others[-1]}") if others else _as_name(first)

    @property
    def __maketables_var_labels__(self) -> dict[str, str]:
        names = (piece.variable for each in pieces(self._fitted.design).values() for piece in each)
        return {name: as_text(name) for name in (*names, self.__maketables_depvar__)}

    @property
    def __maketables_vcov_info__(self) -> dict[str, Any]:
        clusters = self._fitted.sample.roles.clusters
        return {"vcov_type": self._fitted.errors.kind, "clustervar": [*map(as_text, clusters)]}
