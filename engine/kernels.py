"""How kernels are compiled and cached. They release the interpreter's lock.

The default model's kernels avoid numpy's reductions, such as `max`: loading one of those would import scipy.
"""

from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

#: Kernels call each other across files, but numba looks only at a kernel's own file to see if it is stale.
_SOURCES = sha256(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))).hexdigest()

_OPTIONS: dict[str, Any] = {"nogil": True, "no_cfunc_wrapper": True, "error_model": "numpy"}


class _Cache(FunctionCache):
    def _index_key(self, sig: Any, codegen: Any) -> Any:
        return super()._index_key(sig, codegen), _SOURCES

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba would first import its whole compiler, and scipy, which takes longer than a search."""
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def kernel(function: Callable[..., Any]) -> Any:
    """For a function that Python calls."""
    compiled: Any = njit(**_OPTIONS)(function)
    compiled._cache = _Cache(function)
    return compiled


def inner(function: Callable[..., Any]) -> Any:
    """For a small function that only kernels call. The optimiser inlines it, with its constant arguments."""
    options: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True, "forceinline": True}
    return njit(**options)(function)
