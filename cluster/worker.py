"""The Ray actor that holds shards. Its constructor is all that it needs to answer any request."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from outsole.cluster.placement import Block, shard_names
from outsole.cluster.ray_session import exposed
from outsole.engine.errors import ClusterError, OutsoleError
from outsole.index_builder.store import open_store
from outsole.index_builder.versions import release

#: Pings and loading have threads of their own, so that searches cannot hold them up.
THREADS = {"max_concurrency": 4, "concurrency_groups": {"pulse": 1, "loading": 1}}


def too_large(blocks: Sequence[Block], worker: str, limit_bytes: float) -> ClusterError:
    return ClusterError(
        f"The shards {shard_names(blocks)} of {blocks[0].location} do not fit in the "
        f"{limit_bytes / 1e6:.3g} MB of {worker}. Add workers, give them more --memory, or keep fewer --replicas."
    )


class Worker:
    def __init__(self, name: str) -> None:
        # Imported here, because the coordinator needs this class but not numba.
        import ray

        from outsole.cluster.cache import Cache, CachedS3
        from outsole.cluster.holder import Holder

        self._name, self._cache, self._warm = name, Cache(), set[str]()
        self._holder = Holder(lambda at: CachedS3(at, self._cache) if at.startswith("s3://") else open_store(at))
        self._identity = {
            "release": release(),
            "node": ray.get_runtime_context().get_node_id(),
            "host": ray.util.get_node_ip_address(),
            "pid": os.getpid(),
            "exposed": exposed(),
        }

    def ping(self) -> dict[str, Any]:
        """Plain values, which any other release can read."""
        self._holder.tidy()
        return self._identity | {"memory_bytes": self._holder.memory_bytes, "cache_bytes": self._cache.size_bytes}

    def hold(self, blocks: Sequence[Block], memory_bytes: int, cache_bytes: int) -> list[OutsoleError]:
        """Load and keep `blocks`, and return what went wrong."""
        self._holder.keep(blocks, memory_bytes)
        problems, files = [], []
        for block in blocks:
            try:
                (loaded,) = self._holder.load([block])
                loaded.store.each(lambda shard: shard.structures.layout(), loaded.shards)
                if loaded.model.kind not in self._warm:
                    self._rehearse(block, loaded.model)
            except OutsoleError as error:
                problems.append(error)
            else:
                if block.location.startswith("s3://"):
                    files += [(loaded.store, shard.structures.file) for shard in loaded.shards]
        self._cache.keep(files, cache_bytes)  # type: ignore[arg-type]
        return problems

    def _rehearse(self, block: Block, model: Any) -> None:
        """Load or compile the kernels before a search has to wait for them."""
        probe = model.prepare(np.random.default_rng(0).integers(256, size=(48, 48), dtype=np.uint8), None, True)
        (found,) = self._holder.scan(probe, [block], [np.packbits([True])], 1)
        self._holder.match(probe, [block], [(found.rows, found.hints)], "match")
        self._warm.add(model.kind)

    def ask(self, method: str, probe: Any, blocks: Sequence[Block], jobs: Sequence[Any], option: Any) -> list[Any]:
        if sum(block.memory_bytes for block in blocks) > self._holder.limit_bytes:
            raise too_large(blocks, self._name, self._holder.limit_bytes)
        return getattr(self._holder, method)(probe, blocks, jobs, option)
