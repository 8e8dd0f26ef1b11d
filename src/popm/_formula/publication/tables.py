"""The plug-in protocol of maketables, which sets models side by side in Word, LaTeX and HTML."""

import html
import re
import sys
from functools import cached_property
from typing import Any, ClassVar

import pandas as pd

from .labels import Piece, pieces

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
_MARKUP = "&%$#_{}\\^~<>|()[]:"
_LOOK_ALIKES = (
    "\ufe60\ufe6a\ufe69\ufe5f\ufe4d\ufe5b\ufe5c\ufe68\u2303\u2053\ufe64\ufe65\uffe8"
    "\ufe59\ufe5a\u2045\u2046\ufe55"
)
_NAMED = ["backslash", "asciicircum", "asciitilde", "less", "greater", "bar"]
_LATEX = [
    *(f"\\{c}" for c in _MARKUP[:7]),
    *(f"\\text{n}{{}}" for n in _NAMED),
    *"()",
    "{[}",
    *"]:",
]
_SYMBOLS = {
    alike: {
        "tex": tex,
        "html": html.escape(char),
        "typst": f"\\{char}",
        "docx": char,
        "plain": char,
    }
    for char, alike, tex in zip(_MARKUP, _LOOK_ALIKES, _LATEX, strict=True)
}
_TO_LOOK_ALIKES = str.maketrans(_MARKUP, _LOOK_ALIKES)
# What comes before a variable's name in LaTeX: in a row, in an interaction and in the heading.
_BEFORE_A_NAME = ("\n", "\\times$ ", "{c}{")


def as_text(text: Any) -> str:
    if symbols := sys.modules.get("maketables.symbols"):
        symbols.SYMBOLS.update(_SYMBOLS)
    return str(text).translate(_TO_LOOK_ALIKES)


def _as_name(name: str) -> str:
    """A variable keeps its name where maketables can read that, so that `labels=` can find it.

    One that gets no label then reaches LaTeX as it is, so the whole name becomes a symbol.
    """
    if re.search(r"[][():\\]|^\W*$", name):
        return as_text(name)
    escaped = name.translate(dict(zip(map(ord, _MARKUP), _LATEX, strict=True)))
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
