"""The Parquet catalogue: where each shard row came from. Only this module uses fastparquet.

It is imported on use, because it pulls in pandas, for which a search should not wait.
"""

from io import BytesIO
from typing import NamedTuple

from outsole.engine.arrays import Array


class Record(NamedTuple):
    """With a model, this decides all that a row holds."""

    id: str
    source: str  #: the file that was read
    sha256: str  #: of that file
    ppcm: float
    scale_source: str


def to_parquet(records: list[Record], sizes_cm: Array) -> bytes:
    import fastparquet
    import pandas

    table = pandas.DataFrame(records).assign(height_cm=sizes_cm[:, 0], width_cm=sizes_cm[:, 1])
    buffer = BytesIO()
    fastparquet.write(buffer, table, compression="ZSTD", write_index=False)
    return buffer.getvalue()


def from_parquet(data: bytes) -> list[Record]:
    import fastparquet

    table = fastparquet.ParquetFile(BytesIO(data)).to_pandas(list(Record._fields))
    return list(map(Record, *(table[field].tolist() for field in Record._fields)))
