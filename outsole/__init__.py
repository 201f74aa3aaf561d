"""A search engine for forensic shoe prints. docs/python.md describes this API.

Names load on first use, so that `outsole --help` does not wait for numba.
"""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from outsole.engine.errors import ClusterError, InputError, OutsoleError, StoreError
    from outsole.engine.geometry import Pose
    from outsole.evaluation import Evaluation, evaluate
    from outsole.index_builder.build import BuildReport, add_references, build_index
    from outsole.index_builder.info import IndexInfo, index_info
    from outsole.index_builder.scale import Scale
    from outsole.search import Hit, Searcher, SearchResult
    from outsole.synth import synthesise

# In a checkout, the subpackages lie beside this folder. Python and Ray's workers find this copy first when they
# start there, whichever way outsole is installed.
if not (Path(__file__).parent / "engine").is_dir():
    __path__.append(str(Path(__file__).parents[1]))

__all__ = [
    "BuildReport",
    "ClusterError",
    "Evaluation",
    "Hit",
    "IndexInfo",
    "InputError",
    "OutsoleError",
    "Pose",
    "Scale",
    "SearchResult",
    "Searcher",
    "StoreError",
    "add_references",
    "build_index",
    "evaluate",
    "index_info",
    "synthesise",
]
#: Where those names live, cheapest import first.
_MODULES = (
    "engine.errors",
    "index_builder.scale",
    "engine.geometry",
    "synth",
    "index_builder.info",
    "index_builder.build",
    "search",
    "evaluation",
)


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'outsole' has no attribute '{name}'")
    modules = (import_module(f"outsole.{module}") for module in _MODULES)
    return next(getattr(module, name) for module in modules if hasattr(module, name))
