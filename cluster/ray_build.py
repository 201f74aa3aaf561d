"""Encode pictures on Ray. The files travel with the tasks, so the nodes need see neither the gallery nor the index."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import cycle
from types import ModuleType
from typing import Any

from outsole.cluster.ray_session import EXPOSED, exposed, other_release, promptly, working_nodes
from outsole.engine.contract import Model
from outsole.engine.errors import ClusterError, InputError, OutsoleError
from outsole.index_builder.encoding import Job, Outcome, encode_here
from outsole.index_builder.presets import restore_model
from outsole.index_builder.versions import release

BATCH_FILES, BATCH_BYTES = 32, 64 << 20
#: Each task runs on every core of its node; a second one fills the first one's pauses.
TASKS_PER_NODE = 2
CHECK_S = 5.0


def _encode(client: str, recipe: tuple[Any, ...], jobs: list[Job | InputError]) -> list[Outcome]:
    import ray

    node = f"The node {ray.util.get_node_ip_address()}"
    if client != release():
        raise other_release(node, release(), client)
    if exposed():
        raise ClusterError(f"{node} {EXPOSED}")
    outcomes = encode_here(restore_model(*recipe), (job for job in jobs if isinstance(job, Job)))
    return [next(outcomes) if isinstance(job, Job) else job for job in jobs]


def _batches(jobs: Iterable[Job]) -> Iterator[list[Job | InputError]]:
    batch: list[Job | InputError] = []
    size = 0
    for job in jobs:
        try:
            batch.append(job := job.loaded())
            size += len(job.source) if isinstance(job.source, bytes) else 0
        except InputError as error:
            batch.append(error)
        if len(batch) == BATCH_FILES or size > BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _result(ray: ModuleType, task: Any) -> list[Outcome]:
    """Ray runs a task again if its node is lost."""
    while True:
        try:
            return ray.get(task, timeout=CHECK_S)
        except ray.exceptions.GetTimeoutError:
            promptly(ray.nodes)  # Fails if the head is lost.
        except ray.exceptions.RayError as error:
            if isinstance(cause := getattr(error, "cause", None), OutsoleError):
                raise cause from None
            raise ClusterError(
                f"The cluster could not encode some pictures ({str(error).strip().splitlines()[-1]}). "
                "Check its nodes and run the command again: it resumes."
            ) from error


def encode_on_ray(ray: ModuleType, model: Model, jobs: Iterable[Job]) -> Iterator[Outcome]:
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    recipe, nodes = ray.put((model.kind, model.arrays(), model.settings())), working_nodes(ray)
    # They reserve no processor, since the workers of `cluster up` may hold them all.
    encode, tasks = ray.remote(num_cpus=0)(_encode), deque[Any]()
    for batch, node in zip(_batches(jobs), cycle(nodes)):
        near = NodeAffinitySchedulingStrategy(node, soft=True)
        tasks.append(encode.options(scheduling_strategy=near).remote(release(), recipe, batch))
        if len(tasks) >= TASKS_PER_NODE * len(nodes):
            yield from _result(ray, tasks.popleft())
    while tasks:
        yield from _result(ray, tasks.popleft())
