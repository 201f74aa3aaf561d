"""What an index holds."""

from collections import Counter
from dataclasses import dataclass

from outsole.index_builder.folders import StrPath
from outsole.index_builder.groups import Group
from outsole.index_builder.scale import Scale
from outsole.index_builder.snapshot import Snapshot
from outsole.index_builder.versions import FORMAT_VERSION


@dataclass(frozen=True)
class IndexInfo:
    references: int
    shards: int
    removed_rows: int  #: which `compact` would drop
    model: str
    version: int
    format: int
    created: str  #: when this version was published, in UTC
    software: str  #: the release that published it
    stored_bytes: int  #: of this version
    memory_bytes: int  #: what its holders keep in memory
    columns: tuple[str, ...]  #: of the metadata
    scales: dict[str, int]  #: how many references were read at each scale, with its source


@dataclass(frozen=True)
class Reference:
    id: str
    source: str  #: the file that was read
    sha256: str  #: of that file
    scale: Scale
    metadata: dict[str, str]
    kind: str  #: an impression, a photograph of a sole, or a scene print


def list_references(index: StrPath, *, version: int | None = None) -> list[Reference]:
    snapshot = Snapshot.open(index, version)
    return [
        Reference(name, source, sha256, Scale(ppcm, scale_source), snapshot.metadata(place), kind)
        for (name, source, sha256, ppcm, scale_source, kind), place in sorted(snapshot.records())
    ]


def index_info(index: StrPath, *, version: int | None = None) -> IndexInfo:
    snapshot = Snapshot.open(index, version)
    manifest = snapshot.manifest
    groups = [Group(snapshot.store, manifest.weights), *(shard.group for shard in snapshot.shards())]
    scales = Counter((record.ppcm, record.scale_source) for record, _ in snapshot.records())
    return IndexInfo(
        references=manifest.references,
        shards=len(manifest.shards),
        removed_rows=sum(len(shard.removed) for shard in manifest.shards),
        model=manifest.model,
        version=manifest.version,
        format=FORMAT_VERSION,
        created=manifest.created,
        software=manifest.software,
        stored_bytes=sum(
            file.size for files in (manifest.files(), *(g.files.values() for g in groups)) for file in files
        ),
        memory_bytes=sum(shard.memory_bytes for shard in manifest.shards),
        columns=manifest.columns,
        scales={str(Scale(*scale)): count for scale, count in scales.items()},
    )
