"""What a cluster is asked to be, and what it reports."""

from dataclasses import dataclass, field

from outsole.engine.errors import OutsoleError


@dataclass(frozen=True)
class Settings:
    #: Each index's location, and the version to keep warm if not the newest.
    indexes: dict[str, int | None] = field(default_factory=dict)
    workers: int = 2
    replicas: int = 2  #: workers that hold each shard, as far as there are that many
    cpus: float = 1  #: what each new worker reserves of its node
    memory_mb: float | None = None  #: for each worker's shards; None is its share of half its node's
    cache_mb: float = 4000  #: of each worker's disk, for an index on S3
    max_searches: int = 32  #: at once; more are refused
    metrics: str = "127.0.0.1:9464"  #: or "" for none


@dataclass(frozen=True)
class WorkerStatus:
    name: str
    state: str  #: pending, refused, loading, serving, silent or leaving
    host: str | None
    pid: int | None
    shards: tuple[str, ...]
    memory_bytes: int
    cache_bytes: int


@dataclass(frozen=True)
class IndexStatus:
    location: str
    version: int
    references: int
    shards: int
    copies: int  #: how many serving workers hold its worst-kept shard


@dataclass(frozen=True)
class ClusterStatus:
    settings: Settings
    address: str = ""
    #: Whether it has come as near to its settings as it can, for now.
    settled: bool = False
    indexes: tuple[IndexStatus, ...] = ()
    workers: tuple[WorkerStatus, ...] = ()
    searches: int = 0  #: under way
    metrics_url: str | None = None
    problems: tuple[OutsoleError, ...] = ()
