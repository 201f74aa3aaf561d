"""Read a table of probes, with their true references or their scales."""

from collections.abc import Collection
from pathlib import Path

from outsole.engine.errors import InputError
from outsole.index_builder.metadata import fold
from outsole.index_builder.scale import Scale, scale_in
from outsole.index_builder.spreadsheets import IdMatcher, read_sheet

COLUMNS = ("probe", "reference")


def _file(table: Path, cell: str) -> Path:
    return table.parent / cell.replace("\\", "/")


def read_scales(path: Path) -> dict[Path, Scale]:
    """By resolved path, for each probe that has a value in the column `ppcm` or `dpi`."""
    header, lines = read_sheet(path, lambda cells: "probe" in cells, "a column 'probe'")
    scales = dict[Path, Scale]()
    for line, cells in lines:
        row = dict(zip(map(fold, header), cells, strict=True))
        try:
            if (scale := scale_in(row)) and scales.setdefault(_file(path, row["probe"]).resolve(), scale) != scale:
                raise InputError("an earlier line gives this probe another scale. Keep one.")
        except InputError as error:
            raise InputError(f"{path}, line {line}: {error}") from None
    return scales


def read_labels(path: Path, known: Collection[str]) -> list[tuple[Path, str]]:
    """Each probe's file and its reference, which must be among `known`."""
    header, lines = read_sheet(path, lambda cells: set(COLUMNS) <= set(cells), "the columns 'probe' and 'reference'")
    if not lines:
        raise InputError(f"{path} lists no probe. Add a row for each.")
    probe, reference = map([fold(name) for name in header].index, COLUMNS)
    matcher, labels = IdMatcher(known, (cells[reference] for _, cells in lines)), []
    for line, cells in lines:
        file = _file(path, cells[probe])
        if not file.is_file():
            raise InputError(f"{path}, line {line}: there is no file {file}. Give a path relative to the table.")
        if len(names := matcher(cells[reference])) != 1:
            cause = f"could be {' or '.join(names)}" if names else "is no reference of the index"
            raise InputError(
                f"{path}, line {line}: '{cells[reference]}' {cause}. Give its id: the file name without the extension."
            )
        labels.append((file, names[0]))
    return labels
