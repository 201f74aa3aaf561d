"""The one pool of threads that runs the kernels, which all release the interpreter's lock."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from numba import config
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

#: Every core that this process may use, or NUMBA_NUM_THREADS.
THREADS: int = config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


@cache
def _pool() -> tuple[ThreadPoolExecutor, ThreadpoolController]:
    return ThreadPoolExecutor(THREADS, "outsole"), ThreadpoolController()


def parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` on every core, in order, with a bounded number of results waiting. Calls must not nest.

    BLAS is held to one thread meanwhile: its own threads would only compete with ours.
    """
    pool, libraries = _pool()
    pending: deque[Future[Result]] = deque()
    with libraries.limit(limits=1, user_api="blas"):
        try:
            for item in items:
                pending.append(pool.submit(function, item))
                if len(pending) > 4 * THREADS:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()
