"""The text of a formula: its sides, its fixed and random terms, and the Python code of each factor.

A factor is run as Python. A column's name therefore reaches it only as a code of plain letters and
digits, which is turned back in whatever is shown.
"""

import ast
import keyword
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple
from unicodedata import normalize

from .functions import MODULES, with_meaning
from .library import expand

_STRING = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"""
_TOKEN = re.compile(
    rf"""`(?P<ticked>[^`]*)` | \bQ\(\s*(?P<mark>["'])(?P<quoted>.*?)(?P=mark)\s*\)
    | {_STRING} | %in% | %/% | %% | \^
    | (?<=[)\]`])\.[\w.]* | \.?\d[\w.]*  # the attributes of a result, and numbers
    | (?P<name>(?:[\w.]|[^\0-\x7f\s])+) (?:\s*(?P<after>\(|=(?!=)))?""",
    re.VERBOSE,
)
# R's spellings. Python would read a ^ as an exclusive or.
_SPELLINGS = {"^": "**", "%in%": ":", "%/%": "//", "%%": "%", "TRUE": "True", "FALSE": "False"}
_CODE = re.compile(r"_q((?:[0-9a-f]{2})*)q_")
_QUOTED = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'""")
_BAR = "Write a random effect as (1 | group), added to the main formula"


@dataclass(frozen=True)
class Expression:
    """One factor of a term: how it is shown, and the code that computes it."""

    label: str
    code: str

    @cached_property
    def columns(self) -> list[str]:
        """The data's columns that it reads."""
        codes = _CODE.finditer(_masked(self.code))
        return list(dict.fromkeys(decode(code[0]) for code in codes))

    @cached_property
    def is_column(self) -> bool:
        return bool(_CODE.fullmatch(self.code))

    @property
    def is_number(self) -> bool:
        return self.code.replace(".", "", 1).isdigit()

    @cached_property
    def marked(self) -> str | None:
        """The column whose values it takes as levels, if any."""
        return self.columns[0] if re.match(rf"C\({_CODE.pattern}[,)]", self.code) else None


@dataclass(frozen=True, eq=False)
class ModelTerm:
    """A product of factors, in any order. The intercept has none.

    `without` names columns that a stored fit found aliased, and so must stay out.
    """

    factors: tuple[Expression, ...]
    without: tuple[str, ...] = ()

    @property
    def degree(self) -> int:
        return len(self.factors)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ModelTerm) and set(self.factors) == set(other.factors)

    def __hash__(self) -> int:
        return hash(frozenset(self.factors))


class Written(NamedTuple):
    """One random term as it was written: the terms of its effects, and its group."""

    effects: list[ModelTerm]
    group: tuple[str, ...]
    correlated: bool


def label(term: ModelTerm) -> str:
    return ":".join(factor.label for factor in term.factors) or "1"


def columns_in(terms: Iterable[ModelTerm]) -> list[str]:
    factors = (factor for term in terms for factor in term.factors)
    return list(dict.fromkeys(name for factor in factors for name in factor.columns))


def encode(name: str) -> str:
    return f"_q{name.encode().hex()}q_"


def decode(text: str) -> str:
    return _CODE.sub(lambda match: bytes.fromhex(match[1]).decode(errors="replace"), text)


def sides(formula: str) -> tuple[list[str], str]:
    """The response's columns, and the right side."""
    if not isinstance(formula, str):
        raise TypeError(f"formula must be text such as 'rating ~ temp', not {formula!r}")
    # A tilde or a plus inside backticks is part of a name.
    found = re.fullmatch(r"((?:`[^`]*`|[^`~])*)~(.*)", formula, re.DOTALL)
    parts = re.findall(r"(?:`[^`]*`|[^`+])+", found[1]) if found else []
    names = [part.strip().removeprefix("`").removesuffix("`") for part in parts]
    if not found or not names or not all(names) or not found[2].strip():
        raise ValueError(
            f"the formula {formula!r} needs a response, a ~ and terms: 'rating ~ temp', or "
            "'low + mid + high ~ temp' for class columns, or 'rating ~ 1'"
        )
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"the response lists {repeated[0]!r} twice; give each class one column")
    return names, found[2]


def right_side(text: str | None, name: str) -> str:
    """The terms of a one-sided formula, whose ~ may be left out."""
    if text is not None and not isinstance(text, str):
        raise TypeError(f"{name} must be a one-sided formula such as '~ temp', not {text!r}")
    return "1" if text is None else text.strip().removeprefix("~")


@lru_cache(maxsize=64)
def parse(text: str, names: tuple[str, ...], dot: tuple[str, ...] = ()) -> tuple[ModelTerm, ...]:
    """The terms of a right side, for a table with these `names`. A dot stands for those in `dot`.

    A factor that reads an unknown column stays even if it is subtracted, to be refused by name.
    """
    encoded = _encode_names(text, names)
    places: dict[Expression, str] = {}

    def placeholder(factor: Expression) -> str:
        return places.setdefault(factor, f"v{len(places)}")

    for start, stop in reversed(list(_factor_spans(encoded))):
        factor = _expression(encoded[start:stop], text)
        encoded = f"{encoded[:start]} {placeholder(factor)} {encoded[stop:]}"
    unknown = [factor for factor in places if not set(factor.columns) <= set(names)]
    found = expand(encoded, [placeholder(Expression(name, encode(name))) for name in dot])
    if found is None or re.search(r"%in%\s*\(", _masked(text)):
        raise _unreadable(text, encoded)
    factors = {place: factor for factor, place in places.items()}
    if not unknown:
        _refuse_arithmetic(encoded, found, factors)
    terms = [
        ModelTerm(tuple(factors.get(key) or Expression(key, key) for key in term if key != "1"))
        for term in found
    ]
    return (*terms, *(ModelTerm((factor,)) for factor in unknown))


def _refuse_arithmetic(text: str, found: list[list[str]], factors: dict[str, Expression]) -> None:
    """Between terms, x^2, x * x and a - b are all just the first column, which nobody means."""
    if square := re.search(r"(v\d+)\s*(?:\*\*|[*:]\s*\1\b)", text):
        name = factors[square[1]].label
        raise ValueError(f"between terms, a power of {name} is just {name}; write I({name}**2)")
    written, kept = re.findall(r"v\d+|(?<!\d)\.", text), {key for term in found for key in term}
    idle = [key for key in written if key not in kept and written.count(key) == 1]
    if idle and "." not in written:
        name = factors[idle[0]].label
        raise ValueError(
            f"{name} is taken from terms that lack it; for a difference, write I(... - {name})"
        )


def _unreadable(text: str, rest: str = "") -> ValueError:
    remedy = "Put a name with spaces or signs in backticks, and arithmetic inside I(...)"
    if "~" in rest:
        remedy = "Only the main formula has a left side"
    elif "|" in rest:
        remedy = _BAR
    elif "%in%" in text:
        remedy = "Write %in% as a : between terms, or as x.isin([...]) inside a function"
    return ValueError(f"cannot read {text.strip()!r}. {remedy}")


def _masked(text: str) -> str:
    """`text` with its strings blanked out."""
    return re.sub(_STRING, lambda match: "'" * len(match[0]), text)


def _encode_names(text: str, names: Iterable[str]) -> str:
    """`text` with a code for each column. The longest run of dotted words that is one counts."""
    known = {normalize("NFC", name): name for name in names} | {name: name for name in names}

    def column(name: str) -> str | None:
        return known.get(name, known.get(normalize("NFC", name)))

    def swap(match: re.Match[str]) -> str:
        quoted = match["quoted"] if match["ticked"] is None else match["ticked"]
        if quoted is not None:
            return encode(column(quoted) or quoted)
        name, after = match["name"], match["after"] or ""
        if name is None or name == ".":
            return _SPELLINGS.get(match[0], match[0])
        if after == "=":
            return name.replace(".", "_") + after  # as in ns(x, Boundary.knots=...)
        words = name.split(".")
        longest = len(words) - bool(after)
        for count in range(longest, 1 if words[0] in MODULES and words[1:] else 0, -1):
            if found := column(".".join(words[:count])):
                return ".".join([encode(found), *words[count:]]) + after
        is_word = name in _SPELLINGS or keyword.iskeyword(words[0] if after else name)
        if not longest or words[0] in MODULES or is_word:
            return _SPELLINGS.get(name, name) + after
        return ".".join([encode(".".join(words[:longest])), *words[longest:]]) + after

    return _TOKEN.sub(swap, text)


def _factor_spans(text: str) -> Iterator[tuple[int, int]]:
    """Where the factors are: each a name with any calls and attributes, or code in braces."""
    start, depth = None, 0
    for mark in re.finditer(r"[\w.]+|.|$", _masked(text), re.DOTALL):
        if start is not None and not depth and not re.match(r"[.(\[]", mark[0]):
            yield start, mark.start()
            start = None
        if start is None and re.match(r"[A-Za-z_{]", mark[0]):
            start = mark.start()
        if start is not None:
            depth += (mark[0] in ("(", "[", "{")) - (mark[0] in (")", "]", "}"))


def _expression(source: str, text: str) -> Expression:
    if _CODE.fullmatch(source):
        return Expression(decode(source), source)
    source = source[1:-1].strip() if source[0] == "{" else source
    # As words, these bind less tightly than a comparison, as they do in R.
    words = {"&": " and ", "|": " or ", "!": " not "}
    logical = re.sub(
        rf"{_STRING}|&&?|\|\|?|!(?!=)", lambda match: words.get(match[0][0], match[0]), source
    )
    try:
        code = with_meaning(ast.parse(logical.strip(), mode="eval"))
    except SyntaxError:
        raise _unreadable(text) from None
    try:
        shown = ast.unparse(ast.parse(source, mode="eval"))
    except SyntaxError:
        shown = source
    return Expression(decode(shown), code)


def split_random(text: str, names: tuple[str, ...]) -> tuple[str, list[Written]]:
    """The fixed terms' text, and the random terms. A bar that is out of place stays in the text."""
    plain = _QUOTED.sub(lambda match: "_" * len(match[0]), text)
    fixed, terms = text, []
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
                effects = text[start + 1 : bar.start()]
                terms += _random_terms(effects, text[bar.end() : mark.start()], bar[0], names)
                fixed = fixed[:start] + "1".ljust(mark.end() - start) + fixed[mark.end() :]
    return fixed, terms


def _random_terms(effects: str, groups: str, bar: str, names: tuple[str, ...]) -> list[Written]:
    shown = f"({effects.strip()} {bar} {groups.strip()})"
    terms = list(parse(effects, names)) if effects.strip() else []
    nests = [term.factors for term in parse(groups, names) if term.degree]
    if not terms or not nests:
        raise ValueError(f"{shown} needs effects and a group, as in (1 | rater) or (1 + x | rater)")
    found = [tuple(_group_column(factor, shown) for factor in nest) for nest in nests]
    return [Written(terms, group, correlated=bar == "|") for group in found]


def _group_column(factor: Expression, shown: str) -> str:
    """Any column is taken as a factor here, so C() and R's factor() change nothing."""
    for name in factor.columns:
        if factor.code in (form.format(encode(name)) for form in ("{}", "C({})", "factor({})")):
            return name
    raise ValueError(
        f"the group in {shown} must be a column, or columns joined by : or /; add a column "
        f"for {factor.label} to the frame"
    )
