"""Read a table of probes and their true references."""

import csv
import io
from collections.abc import Container
from pathlib import Path

from outsole.engine.errors import InputError
from outsole.index_builder.sources import canonical_id

COLUMNS = ("probe", "reference")
SEPARATORS = ",;\t|"


def _rows(path: Path, text: str) -> list[tuple[int, str, str]]:
    """The line number, probe and reference of each row below the header that is not empty."""
    for separator in SEPARATORS:
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        rows = ([cell.strip() for cell in row] for row in reader)
        for header in ([cell.lower() for cell in row] for row in rows):
            if all(column in header for column in COLUMNS):
                if any(header.count(column) > 1 for column in COLUMNS):
                    raise InputError(f"{path} has two columns of one name. Keep one 'probe' and one 'reference'.")
                cells = (dict(zip(header, row, strict=False)) for row in rows if any(row))
                return [(reader.line_num, row.get("probe", ""), row.get("reference", "")) for row in cells]
    raise InputError(
        f"{path} has no header with the columns 'probe' and 'reference'. Add one, and save it as CSV UTF-8."
    )


def read_labels(path: Path, known: Container[str]) -> list[tuple[Path, str]]:
    """Each probe's file and its reference, which must be among `known`."""
    try:
        rows = _rows(path, path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path} is not CSV text in UTF-8 ({error}). Save it as CSV UTF-8.") from None
    if not rows:
        raise InputError(f"{path} lists no probe. Add a row for each.")
    labels = []
    for line, probe, reference in rows:
        file, name = path.parent / probe.replace("\\", "/"), canonical_id(reference)
        if not file.is_file():
            raise InputError(f"{path}, line {line}: there is no file {file}. Give a path relative to the table.")
        if name not in known:
            raise InputError(
                f"{path}, line {line}: the index has no reference '{name}'. Give its id: the file name without the "
                "extension, with any leading zeros that a spreadsheet has dropped."
            )
        labels.append((file, name))
    return labels
