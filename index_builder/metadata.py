"""A shard's metadata: a small file beside it, so that a correction re-encodes nothing."""

import json
import re
import unicodedata
from collections.abc import Mapping, Sequence

import numpy as np

from outsole.engine.arrays import Array
from outsole.index_builder.store import Store, Stored

#: One reference's value in each column. A blank is absent or empty.
Facts = Mapping[str, str]


def fold(text: str) -> str:
    """What is left of a name or value when letter case, spacing and the way of writing a decimal do not count."""
    text = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    if decimal := re.fullmatch(r"(\d+)[.,](\d\d?)", text):
        return f"{decimal[1]}.{decimal[2].rstrip('0')}".rstrip(".")
    return text


def write_table(store: Store, name: str, rows: Sequence[Facts]) -> Stored | None:
    """Blanks alone need no file."""
    columns = {column for row in rows for column, value in row.items() if value}
    table = {column: [row.get(column, "") for row in rows] for column in sorted(columns)}
    return store.create(f"{name}.json", json.dumps(table).encode()) if table else None


class Table:
    def __init__(self, store: Store, file: Stored | None, rows: int) -> None:
        stored = json.loads(store.read(file)) if file else {}
        self.columns = {column: np.array(values, np.dtypes.StringDType()) for column, values in stored.items()}
        self._rows = rows
        self._folded: dict[str, Array] = {}

    def row(self, row: int) -> dict[str, str]:
        return {column: values[row] for column, values in self.columns.items() if values[row]}

    def column(self, column: str) -> Array:
        return self.columns[column] if column in self.columns else np.zeros(self._rows, np.dtypes.StringDType())

    def folded(self, column: str) -> Array:
        if column not in self._folded:
            values = self.column(column)
            folds = {value: fold(value) for value in set(values.tolist())}
            self._folded[column] = np.array([folds[value] for value in values.tolist()], values.dtype)
        return self._folded[column]
