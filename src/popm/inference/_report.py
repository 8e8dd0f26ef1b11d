"""A result that prints as a table: as text, as HTML, or as a frame."""

from html import escape
from textwrap import wrap

import numpy as np
import pandas as pd

from .._data.frames import make_frame, with_row_names
from .._typing import Array, Table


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


class Report:
    notes: tuple[str, ...]
    _library: str | None

    def _heading(self) -> list[str]:
        raise NotImplementedError

    def _table(self) -> tuple[list[str], dict[str, Array]]:
        """The rows' names, and the columns."""
        raise NotImplementedError

    def to_frame(self) -> Table:
        """The table, in pandas with the terms as index, or in X's library if it has no index."""
        terms, columns = self._table()
        values = np.column_stack(list(columns.values()))
        return with_row_names(make_frame(self._library or "pandas", values, columns), "term", terms)

    def _cells(self) -> list[list[str]]:
        terms, columns = self._table()
        shown = {name: values for name, values in columns.items() if not np.isnan(values).all()}
        return [["", *(name.replace("_", " ") for name in shown)]] + [
            [_printable(term), *(_number(name, values[row]) for name, values in shown.items())]
            for row, term in enumerate(terms)
        ]

    def _sentences(self) -> list[str]:
        return [_printable(f"Note: {note}.") for note in self.notes]

    def __repr__(self) -> str:
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        table = [
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
            for row in cells
        ]
        notes = [line for note in self._sentences() for line in wrap(note, 96)]
        return "\n\n".join("\n".join(part) for part in (self._heading(), table, notes) if part)

    def to_html(self) -> str:
        """The heading, the table and the notes as a piece of HTML."""
        (_, *header), *rows = self._cells()
        table = pd.DataFrame([row[1:] for row in rows], [row[0] for row in rows], header)
        heading = f"<p>{'<br>'.join(map(escape, self._heading()))}</p>"
        notes = "".join(f"<p>{escape(note)}</p>\n" for note in self._sentences())
        return f"<div>{heading}\n{table.to_html(border=0)}\n{notes}</div>"

    def _repr_html_(self) -> str:
        return self.to_html()
