"""Takes the random terms out of a formula's right side."""

import re
from typing import Any, NamedTuple

from ..language.text import columns_in, decode, encode_names, parse

_QUOTED = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'""")


class Written(NamedTuple):
    """One random term as it was written: formulaic's terms for its effects, and its group."""

    effects: list[Any]
    group: tuple[str, ...]
    correlated: bool

    @property
    def columns(self) -> list[str]:
        return [*self.group, *columns_in(self.effects)]


def split_random(right_side: str) -> tuple[str, list[Written]]:
    """The fixed terms' text, and the random terms. A bar that is out of place stays in the text."""
    plain = _QUOTED.sub(lambda match: "_" * len(match[0]), right_side)
    fixed, terms = right_side, []
    depth = start = 0
    bar: re.Match[str] | None = None
    for mark in re.finditer(r"[()]|\|\|?", plain):
        if mark[0] == "(":
            start, bar = (start, bar) if depth else (mark.start(), None)
            depth += 1
        elif mark[0] != ")":
            bar = mark if depth == 1 else bar
        else:
            depth -= 1
            before, after = plain[:start].rstrip()[-1:], plain[mark.end() :].lstrip()[:1]
            if depth == 0 and bar and before in ("", "+") and after in ("", "+", "-"):
                effects = right_side[start + 1 : bar.start()]
                terms += _read(effects, right_side[bar.end() : mark.start()], bar[0])
                fixed = fixed[:start] + "1".ljust(mark.end() - start) + fixed[mark.end() :]
    return fixed, terms


def _read(effects: str, groups: str, bar: str) -> list[Written]:
    shown = f"({effects.strip()} {bar} {groups.strip()})"
    terms = list(parse(effects)) if effects.strip() else []
    nests = [term.factors for term in parse(groups) if term.degree]
    if not terms or not nests:
        raise ValueError(f"{shown} needs effects and a group, as in (1 | rater) or (1 + x | rater)")
    names = [tuple(_column(factor, shown) for factor in nest) for nest in nests]
    return [Written(terms, group, correlated=bar == "|") for group in names]


def _column(factor: Any, shown: str) -> str:
    """Any column is taken as a factor here, so C() and R's factor() change nothing."""
    found = re.fullmatch(r"(?:C|factor)\((\w+)\)|(\w+)", encode_names(factor.expr))
    if not found:
        raise ValueError(
            f"the group in {shown} must be a column, or columns joined by : or /; add a column "
            f"for {decode(factor.expr)} to the frame"
        )
    return decode(found[1] or found[2])
