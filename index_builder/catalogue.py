"""The Parquet catalogue: where each shard row came from. Only this module uses fastparquet.

It is imported on use, because it pulls in pandas, for which a search should not wait.
"""

from dataclasses import asdict, dataclass
from io import BytesIO

from outsole.index_builder.manifest import ShardEntry
from outsole.index_builder.store import Files, Store


@dataclass(frozen=True)
class Record:
    id: str
    source: str  #: the file that was read
    sha256: str  #: of that file
    ppcm: float
    scale_source: str
    width_cm: float
    height_cm: float


def _path(shard: str) -> str:
    return f"catalogue/{shard}.parquet"


def write_catalogue(store: Store, shard: str, records: list[Record]) -> Files:
    import fastparquet
    import pandas

    table = pandas.DataFrame([asdict(record) | {"shard": shard, "row": row} for row, record in enumerate(records)])
    buffer = BytesIO()
    fastparquet.write(buffer, table, compression="ZSTD", write_index=False)
    return {_path(shard): store.create(_path(shard), buffer.getvalue())}


def read_catalogue(store: Store, shard: ShardEntry) -> list[Record]:
    """The records of the shard's rows that are not removed."""
    import fastparquet

    data = store.read(_path(shard.name), shard.files[_path(shard.name)])
    table = fastparquet.ParquetFile(BytesIO(data)).to_pandas().drop(index=list(shard.removed), columns=["shard", "row"])
    return [Record(**row) for row in table.to_dict("records")]
