"""Read a table as people save it: CSV with any usual separator or a workbook, with titles and empty rows."""

import codecs
import csv
import datetime
import io
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from outsole.engine.errors import InputError
from outsole.index_builder.decoding import SUFFIXES, UNREAD_SUFFIXES
from outsole.index_builder.metadata import fold
from outsole.index_builder.sources import canonical_id, some

SEPARATORS = ",;\t|"
#: How xlsx files begin, and how xls files do.
WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
MAX_BYTES = 256 << 20
#: The header is among this many first rows that are not empty.
HEADER_ROWS = 100
#: A spreadsheet runs text that begins with one of these.
FORMULA_SIGNS = ("=", "+", "-", "@")

#: A line number, and that line's cells.
Line = tuple[int, list[str]]
IsHeader = Callable[[list[str]], bool]


class Sheet(NamedTuple):
    header: list[str]
    lines: list[Line]  #: those below it that are not empty, each as wide as the header


def inert(cell: object) -> object:
    """A cell for a CSV file, which a spreadsheet will not run. `read_sheet` undoes this."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(FORMULA_SIGNS) else cell


def _text(cell: object) -> str:
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() else f"{cell:.15g}"
    if isinstance(cell, datetime.datetime):
        return cell.isoformat(" ").removesuffix(" 00:00:00")
    text = str(cell).strip()
    if quoted := re.fullmatch(r'="(.*)"', text):  # the usual way to keep leading zeros
        return quoted[1]
    return text[1:] if inert(text[1:]) == text else text


def _from_header(rows: Iterable[tuple[int, Iterable[object]]], is_header: IsHeader) -> list[Line]:
    lines = ((number, cells) for number, row in rows if any(cells := list(map(_text, row))))
    for _, line in zip(range(HEADER_ROWS), lines, strict=False):
        if is_header([fold(cell) for cell in line[1]]):
            return [line, *lines]
    return []


def _workbook(path: Path, data: bytes, is_header: IsHeader) -> list[Line]:
    from python_calamine import CalamineError, CalamineWorkbook

    found = {}
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        for sheet in (book.get_sheet_by_name(name, load_merged_cells=True) for name in book.sheet_names):
            grid = sheet.to_python(skip_empty_area=False)
            # A value that is merged down a column belongs to each of its rows.
            for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
                for row in grid[top + 1 : bottom + 1]:
                    row[left : left + 1] = grid[top][left : left + 1]
            if lines := _from_header(enumerate(grid, 1), is_header):
                found[sheet.name] = lines
    except CalamineError as error:
        raise InputError(f"{path} is no workbook that outsole reads ({error}). Save it as xlsx or CSV UTF-8.") from None
    if len(found) > 1:
        raise InputError(f"{path} has a table on several sheets: {some(found)}. Save the one that you mean on its own.")
    return next(iter(found.values()), [])


def _separated(text: str, separator: str) -> Iterator[Line]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    for row in reader:
        # Such a quote swallows every later line into one cell.
        if row and "\n" in row[-1] and text.rstrip().endswith(row[-1].rstrip()):
            raise csv.Error("a quote is never closed")
        yield reader.line_num, row


def _csv(path: Path, data: bytes, is_header: IsHeader) -> list[Line]:
    try:
        text = data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}: the text is not UTF-8, so its letters are in doubt. Save it as CSV UTF-8 or xlsx."
        ) from None
    text, readings, failure = text.replace("\r\n", "\n"), [], None
    for separator in SEPARATORS:
        try:
            readings.append(_from_header(_separated(text, separator), is_header))
        except csv.Error as error:
            failure = error
    if failure and not any(readings):
        raise InputError(f"{path} is not CSV: {failure}. Save it as CSV UTF-8 or xlsx.")
    # Split at the wrong separator, a title may pass for a header, but for a narrower and earlier one.
    return max(filter(None, readings), key=lambda lines: (len(lines[0][1]), lines[0][0]), default=[])


def read_sheet(path: Path, is_header: IsHeader, wanted: str) -> Sheet:
    """`is_header` sees a row's folded cells. `wanted` says what it looks for."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than {MAX_BYTES >> 20} MiB. Split the table.")
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    if not (found := (_workbook if data.startswith(WORKBOOKS) else _csv)(path, data, is_header)):
        raise InputError(f"{path} has no header with {wanted}. Add one, and save it as CSV UTF-8 or xlsx.")
    (_, header), *lines = found
    names = [fold(name) for name in header if name]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{path} has two columns named '{twice[0]}'. Rename one.")
    for number, cells in lines:
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}, line {number} has more cells than the header. Put quotes around text that holds a separator."
            )
    return Sheet(header, [(number, (cells + [""] * len(header))[: len(header)]) for number, cells in lines])


def _loosely(name: str) -> str:
    """What a spreadsheet or a typist leaves of an id."""
    name = fold(name)
    return name.lstrip("0") or "0" if name.isdecimal() else name


class IdMatcher:
    """Finds the references that the `cells` of one column mean."""

    def __init__(self, ids: Collection[str], cells: Iterable[str]) -> None:
        self._ids, self._loose = set(ids), defaultdict(list)
        for name in sorted(ids):
            self._loose[_loosely(name)].append(name)
        #: The ids that some cell spells out.
        self.exact = self._ids & set(map(self._tidied, cells))

    def _tidied(self, cell: str) -> str:
        if (name := canonical_id(cell)) in self._ids:
            return name
        name = name.removeprefix("'").replace("\\", "/").removeprefix("./")
        stem, dot, suffix = name.rpartition(".")
        return stem if dot + suffix.lower() in SUFFIXES | UNREAD_SUFFIXES else name

    def __call__(self, cell: str) -> list[str]:
        """Several ids if the cell is ambiguous."""
        name = self._tidied(cell)
        # A bare 17 may be what is left of 00017, even where there is a reference 17.
        if name in self._ids and not (name.isdecimal() and name == _loosely(name)):
            return [name]
        alike = self._loose.get(_loosely(name), [])
        return [other for other in alike if other == name or other not in self.exact] or alike
