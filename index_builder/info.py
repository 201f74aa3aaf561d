"""What an index holds."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from outsole.index_builder.folders import StrPath
from outsole.index_builder.groups import Group
from outsole.index_builder.scale import Scale
from outsole.index_builder.snapshot import Place, Snapshot
from outsole.index_builder.versions import FORMAT_VERSION


@dataclass(frozen=True)
class IndexInfo:
    references: int
    impressions: int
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
    scales: dict[str, int]  #: how many impressions were read at each scale, with its source


@dataclass(frozen=True)
class Impression:
    number: int  #: within its reference, from 1
    source: str  #: the file that was read
    sha256: str  #: of that file
    scale: Scale
    kind: str  #: a test impression, a photograph of a sole, or a scene print


@dataclass(frozen=True)
class Reference:
    """Its file, checksum, scale and kind are those of its first impression."""

    id: str
    source: str
    sha256: str
    scale: Scale
    metadata: dict[str, str]
    kind: str
    impressions: tuple[Impression, ...]


def reference_at(snapshot: Snapshot, place: Place) -> Reference:
    records = [snapshot.record(own) for own in snapshot.impressions(place)]
    impressions = tuple(
        Impression(number, source, sha256, Scale(ppcm, scale_source), kind)
        for number, (_, source, sha256, ppcm, scale_source, kind) in enumerate(records, 1)
    )
    first = impressions[0]
    return Reference(
        records[0].id, first.source, first.sha256, first.scale, snapshot.metadata(place), first.kind, impressions
    )


def list_references(
    index: StrPath, ids: str | Iterable[str] | None = None, *, version: int | None = None
) -> list[Reference]:
    """All, or those of `ids`, in order of id."""
    snapshot = Snapshot.open(index, version)
    if ids is None:
        places = {record.id: place for record, place in snapshot.records() if snapshot.live[place.shard][place.row]}
    else:
        places = snapshot.require(ids)
    return [reference_at(snapshot, places[name]) for name in sorted(places)]


def index_info(index: StrPath, *, version: int | None = None) -> IndexInfo:
    snapshot = Snapshot.open(index, version)
    manifest = snapshot.manifest
    groups = [Group(snapshot.store, manifest.weights), *(shard.group for shard in snapshot.shards())]
    scales = Counter((record.ppcm, record.scale_source) for record, _ in snapshot.records())
    return IndexInfo(
        references=manifest.references,
        impressions=manifest.impressions,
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
