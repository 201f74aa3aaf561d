"""Holders as Ray actors."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from outsole.cluster.fleet import place
from outsole.cluster.holder import Holder
from outsole.cluster.ray_session import session
from outsole.engine.errors import ClusterError, OutsoleError
from outsole.index_builder.manifest import Manifest

#: Each actor runs its kernels on every core of its node; a second one fills the first one's pauses.
HOLDERS_PER_NODE = 2
DEADLINE_S = 900


class RayFleet:
    def __init__(self, root: Path, manifest: Manifest, address: str, holders: int | None = None) -> None:
        with ExitStack() as stack:
            self._ray = ray = stack.enter_context(session(address))
            nodes = sum(node["Alive"] for node in ray.nodes())
            self._hands = place(manifest, holders or HOLDERS_PER_NODE * nodes)
            actor = ray.remote(num_cpus=0, scheduling_strategy="SPREAD")(Holder)
            self._actors = [actor.remote(root, hand) for hand in self._hands]
            for handle in self._actors:
                stack.callback(ray.kill, handle)
            self._cleanup = stack.pop_all()

    def __len__(self) -> int:
        return len(self._actors)

    def share(self, probe: Any) -> Any:
        return self._ray.put(probe)

    def ask(self, method: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        calls = [getattr(actor, method).remote(*own) for actor, own in zip(self._actors, arguments, strict=True)]
        return [self._answer(call, hand) for call, hand in zip(calls, self._hands, strict=True)]

    def _answer(self, call: Any, hand: Manifest) -> Any:
        try:
            return self._ray.get(call, timeout=DEADLINE_S)
        except self._ray.exceptions.RayError as error:
            if isinstance(cause := getattr(error, "cause", None), OutsoleError):
                raise cause from None
            raise ClusterError(
                f"The worker that holds shards {', '.join(shard.name for shard in hand.shards)} did not answer "
                f"({type(error).__name__}), so there is no result. Check the cluster and search again."
            ) from error

    def close(self) -> None:
        self._actors = []
        self._cleanup.close()
