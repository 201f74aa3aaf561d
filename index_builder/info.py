"""What an index holds."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from outsole.index_builder.catalogue import read_catalogue
from outsole.index_builder.folders import StrPath
from outsole.index_builder.manifest import FORMAT_VERSION, read_manifest
from outsole.index_builder.scale import Scale
from outsole.index_builder.store import Store


@dataclass(frozen=True)
class IndexInfo:
    references: int
    shards: int
    model: str
    version: int
    format: int
    created: str  #: when this version was published, in UTC
    software: str  #: the release that published it
    stored_bytes: int
    scales: dict[str, int]  #: how many references were read at each scale, with its source


def index_info(index: StrPath) -> IndexInfo:
    store = Store(Path(index))
    manifest = read_manifest(store)
    records = (record for shard in manifest.shards for record in read_catalogue(store, shard))
    groups = (manifest.model_files, *(shard.files for shard in manifest.shards))
    return IndexInfo(
        references=manifest.references,
        shards=len(manifest.shards),
        model=manifest.model,
        version=manifest.version,
        format=FORMAT_VERSION,
        created=manifest.created,
        software=manifest.software,
        stored_bytes=sum(checksum.size for files in groups for checksum in files.values()),
        scales=dict(Counter(str(Scale(record.ppcm, record.scale_source)) for record in records)),
    )
