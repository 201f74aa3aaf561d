"""Rows as a table for the terminal, or as CSV."""

import csv
import io
from collections.abc import Iterable, Sequence

from outsole.terminal import printable


def as_table(rows: Sequence[Sequence[object]]) -> str:
    cells = [[printable(cell).replace("\n", "\\n") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def as_csv(rows: Iterable[Sequence[object]]) -> str:
    from outsole.index_builder.spreadsheets import inert

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(inert, row) for row in rows)
    return text.getvalue()
