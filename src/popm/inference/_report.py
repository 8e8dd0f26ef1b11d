"""A result that prints as tables: as text, as HTML, or as a frame."""

from html import escape
from textwrap import wrap

import numpy as np
import pandas as pd

from .._data.frames import make_frame, with_row_names
from .._typing import Array, Table

# The rows' names, and the columns by name.
NamedRows = tuple[list[str], dict[str, Array]]


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def _number(column: str, value: float) -> str:
    if np.isnan(value):
        return "-"
    if column == "p":
        return "<0.0001" if value < 1e-4 else f"{value:.4f}"
    if column == "df":
        return f"{value:.0f}"
    return f"{value:.2f}" if column in ("z", "t", "statistic") else f"{value:#.4g}".rstrip(".")


def _cells(terms: list[str], columns: dict[str, Array]) -> list[list[str]]:
    shown = {name: values for name, values in columns.items() if not np.isnan(values).all()}
    return [["", *(name.replace("_", " ") for name in shown)]] + [
        [_printable(term), *(_number(name, values[row]) for name, values in shown.items())]
        for row, term in enumerate(terms)
    ]


class Report:
    """A subclass gives its heading, and either its one `_table` or all its `_tables`."""

    notes: tuple[str, ...]
    _library: str | None

    def _heading(self) -> list[str]:
        raise NotImplementedError

    def _table(self) -> NamedRows:
        raise NotImplementedError

    def _tables(self) -> dict[str, NamedRows]:
        """By title."""
        return {"": self._table()}

    def to_frame(self) -> Table:
        """The table, in pandas with the terms as index, or in X's library if it has no index."""
        terms, columns = self._table()
        values = np.column_stack(list(columns.values()))
        return with_row_names(make_frame(self._library or "pandas", values, columns), "term", terms)

    def _sentences(self) -> list[str]:
        return [_printable(f"Note: {note}.") for note in self.notes]

    def __repr__(self) -> str:
        heading = (wrap(text, 96, subsequent_indent="  ") for text in self._heading())
        parts = [[line for lines in heading for line in lines]]
        for title, table in self._tables().items():
            cells = _cells(*table)
            first, *rest = (max(map(len, column)) for column in zip(*cells, strict=True))
            rows = [
                "  ".join([name.ljust(first), *map(str.rjust, row, rest)]) for name, *row in cells
            ]
            parts.append([title, *rows] if title else rows)
        parts.append([line for note in self._sentences() for line in wrap(note, 96)])
        return "\n\n".join("\n".join(part) for part in parts if part)

    def to_html(self) -> str:
        """The heading, the tables and the notes as a piece of HTML."""
        parts = [f"<p>{'<br>'.join(map(escape, self._heading()))}</p>"]
        for title, table in self._tables().items():
            (_, *header), *rows = _cells(*table)
            frame = pd.DataFrame([row[1:] for row in rows], [row[0] for row in rows], header)
            parts += [f"<p>{escape(title)}</p>"] if title else []
            parts.append(frame.to_html(border=0))
        parts += [f"<p>{escape(note)}</p>" for note in self._sentences()]
        return "<div>" + "\n".join(parts) + "\n</div>"

    _repr_html_ = to_html
