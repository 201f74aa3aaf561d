"""The Parquet catalogue: where each shard row came from. Only this module uses fastparquet.

It is imported on use, because it pulls in pandas, for which a search should not wait.
"""

from collections.abc import Iterable
from io import BytesIO
from itertools import groupby
from typing import NamedTuple

from outsole.engine.arrays import Array
from outsole.index_builder.kinds import IMPRESSION


class Record(NamedTuple):
    """One impression. With a model, a reference's records decide all that its rows hold."""

    id: str
    source: str  #: the file that was read
    sha256: str  #: of that file
    ppcm: float
    scale_source: str
    kind: str = IMPRESSION  #: older catalogues lack this column


def by_reference(records: Iterable[Record]) -> dict[str, list[Record]]:
    return {name: list(own) for name, own in groupby(records, lambda record: record.id)}


def to_parquet(records: list[Record], sizes_cm: Array) -> bytes:
    import fastparquet
    import pandas

    table = pandas.DataFrame(records).assign(height_cm=sizes_cm[:, 0], width_cm=sizes_cm[:, 1])
    buffer = BytesIO()
    fastparquet.write(buffer, table, compression="ZSTD", write_index=False)
    return buffer.getvalue()


def from_parquet(data: bytes) -> list[Record]:
    import fastparquet

    file = fastparquet.ParquetFile(BytesIO(data))
    fields = [field for field in Record._fields if field in file.columns]
    table = file.to_pandas(fields)
    return list(map(Record, *(table[field].tolist() for field in fields)))
