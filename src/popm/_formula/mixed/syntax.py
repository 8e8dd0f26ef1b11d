"""Takes the random terms out of a formula's right side."""

import re
from typing import NamedTuple

from ..language.text import Expression, ModelTerm, columns_in, encode, parse

_QUOTED = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'""")


class Written(NamedTuple):
    """One random term as it was written: the terms of its effects, and its group."""

    effects: list[ModelTerm]
    group: tuple[str, ...]
    correlated: bool

    @property
    def columns(self) -> list[str]:
        return [*self.group, *columns_in(self.effects)]


def split_random(right_side: str, names: tuple[str, ...]) -> tuple[str, list[Written]]:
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
                terms += _read(effects, right_side[bar.end() : mark.start()], bar[0], names)
                fixed = fixed[:start] + "1".ljust(mark.end() - start) + fixed[mark.end() :]
    return fixed, terms


def _read(effects: str, groups: str, bar: str, names: tuple[str, ...]) -> list[Written]:
    shown = f"({effects.strip()} {bar} {groups.strip()})"
    terms = list(parse(effects, names)) if effects.strip() else []
    nests = [term.factors for term in parse(groups, names) if term.degree]
    if not terms or not nests:
        raise ValueError(f"{shown} needs effects and a group, as in (1 | rater) or (1 + x | rater)")
    found = [tuple(_column(factor, shown) for factor in nest) for nest in nests]
    return [Written(terms, group, correlated=bar == "|") for group in found]


def _column(factor: Expression, shown: str) -> str:
    """Any column is taken as a factor here, so C() and R's factor() change nothing."""
    for name in factor.columns:
        if factor.code in (form.format(encode(name)) for form in ("{}", "C({})", "factor({})")):
            return name
    raise ValueError(
        f"the group in {shown} must be a column, or columns joined by : or /; add a column "
        f"for {factor.label} to the frame"
    )
