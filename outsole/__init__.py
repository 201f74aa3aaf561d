"""A search engine for forensic shoe prints. docs/python.md describes this API.

Names load on first use, so that each command imports only what it needs.
"""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    # ruff: noqa: F401
    from outsole.case import Case, Decision
    from outsole.cluster.coordinator import BusyError
    from outsole.cluster.service import cluster_down, cluster_status, cluster_up
    from outsole.cluster.settings import ClusterStatus
    from outsole.comparison import Comparison, explain
    from outsole.engine.errors import ClusterError, InputError, OutsoleError, StoreError
    from outsole.engine.geometry import Pose
    from outsole.evaluation import Evaluation, evaluate
    from outsole.index_builder.copying import copy_index
    from outsole.index_builder.decoding import Upload
    from outsole.index_builder.editing import compact_index, detach_impressions, remove_references, set_metadata
    from outsole.index_builder.enrolment import BuildReport
    from outsole.index_builder.info import Impression, IndexInfo, Reference, index_info, list_references
    from outsole.index_builder.retention import PruneReport, prune_index, purge_references
    from outsole.index_builder.scale import AnyScale, RulerScale, Scale, SoleLength
    from outsole.index_builder.verify import VerifyReport, verify_index
    from outsole.index_builder.versions import Version, index_history
    from outsole.indexing import add_references, build_index, rebuild_index, sync_index
    from outsole.locating import Location, locate
    from outsole.reports import report
    from outsole.results import Hit, LocatedPrint, SearchResult
    from outsole.search import Searcher
    from outsole.synth import synthesise
    from outsole.treads import same_tread

# In a checkout, the subpackages lie beside this folder. Python and Ray's workers find this copy first when they
# start there, whichever way outsole is installed.
if not (Path(__file__).parent / "engine").is_dir():
    __path__.append(str(Path(__file__).parents[1]))

_NAMES = {
    "case": "Case Decision",
    "cluster.coordinator": "BusyError",
    "cluster.service": "cluster_down cluster_status cluster_up",
    "cluster.settings": "ClusterStatus",
    "comparison": "Comparison explain",
    "engine.errors": "ClusterError InputError OutsoleError StoreError",
    "engine.geometry": "Pose",
    "evaluation": "Evaluation evaluate",
    "index_builder.copying": "copy_index",
    "index_builder.decoding": "Upload",
    "index_builder.editing": "compact_index detach_impressions remove_references set_metadata",
    "index_builder.enrolment": "BuildReport",
    "index_builder.info": "Impression IndexInfo Reference index_info list_references",
    "index_builder.retention": "PruneReport prune_index purge_references",
    "index_builder.scale": "AnyScale RulerScale Scale SoleLength",
    "index_builder.verify": "VerifyReport verify_index",
    "index_builder.versions": "Version index_history",
    "indexing": "add_references build_index rebuild_index sync_index",
    "locating": "Location locate",
    "reports": "report",
    "results": "Hit LocatedPrint SearchResult",
    "search": "Searcher",
    "synth": "synthesise",
    "treads": "same_tread",
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names.split()}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'outsole' has no attribute '{name}'")
    return getattr(import_module(f"outsole.{_MODULES[name]}"), name)
