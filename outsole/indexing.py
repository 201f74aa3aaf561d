"""The calls that encode pictures, each with `cluster`: "local" or an address, to do that work on Ray."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from outsole.index_builder import build, editing, syncing
from outsole.index_builder.enrolment import BuildReport


def _with_cluster(function: Callable[..., BuildReport]) -> Callable[..., BuildReport]:
    @wraps(function)
    def run(*arguments: Any, cluster: str | None = None, **options: Any) -> BuildReport:
        if not cluster:
            return function(*arguments, **options)
        from outsole.cluster.ray_build import encode_on_ray
        from outsole.cluster.ray_session import session

        with session(cluster) as ray:
            return function(*arguments, **options, encoder=partial(encode_on_ray, ray))

    return run


build_index = _with_cluster(build.build_index)
add_references = _with_cluster(build.add_references)
sync_index = _with_cluster(syncing.sync_index)
rebuild_index = _with_cluster(editing.rebuild_index)
