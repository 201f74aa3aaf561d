"""The one pool of threads that runs the kernels, which all release the interpreter's lock."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any, TypeVar

from numba import config
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

#: Every core that this process may use, or NUMBA_NUM_THREADS.
THREADS: int = config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


_pool, _libraries = cache(lambda: ThreadPoolExecutor(THREADS, "outsole")), cache(ThreadpoolController)
#: An entry for each running call of `parallel`: the limit that the first of them set.
_limits: list[Any] = []
_counting = Lock()


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    with _counting:
        _limits.append(_limits[0] if _limits else _libraries().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _counting:
            limit = _limits.pop()
            if not _limits:
                limit.restore_original_limits()


def parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` on every core, in order, with a bounded number of results waiting. Calls must not nest.

    BLAS is held to one thread meanwhile: its own threads would only compete with ours.
    """
    pending: deque[Future[Result]] = deque()
    with _one_blas_thread():
        try:
            for item in items:
                pending.append(_pool().submit(function, item))
                if len(pending) > 4 * THREADS:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()
