"""The thesis's models as settings of one model: a basis, a way to learn the tree, and its freedom."""

from dataclasses import dataclass, replace
from typing import Literal

#: An occlusion layer above every tree: each child of the root is visible or occluded as a whole.
TOP = 99


@dataclass(frozen=True)
class TreeParams:
    basis: Literal["gabor", "gabor-bank", "log"] = "log"
    learning: Literal["flat", "grid", "em", "greedy", "multi"] = "greedy"

    # Appearance (3.3, 4.3.2, 6.2.2).
    weight: float = 5.0  #: lambda
    saturation: float = 3.0  #: tau
    #: The root mean square of an image's filter responses, before the sigmoid.
    response_rms: float = 2.0

    # Freedom (5.4, 5.5.3, 5.5.4).
    leaf_reach_px: int = 1
    leaf_reach_deg: float = 0.0
    #: How far the layers above the leaves may move one in all; an even number.
    part_reach_px: int = 4
    #: The layer whose nodes may be occluded: 1 for leaves, 2 for parts, or 0 for none.
    occlusion_layer: int = 2

    # Learning (3.2, 5.2.2, 5.3, 5.5.2).
    #: Filters count as independent below this squared correlation.
    independence: float = 0.12
    #: Matching pursuit stops at this response, over the image's root mean square.
    min_response: float = 1.0
    grid_px: int = 20
    part_px: int = 41
    part_leaves: int = 24
    #: No two parts lie closer than this share of their width.
    spacing: float = 0.4
    em_parts: int = 4
    em_rounds: int = 8
    greedy_rounds: int = 5
    max_parts: int = 24
    max_pairs: int = 8  #: in each higher layer
    max_layers: int = 6

    # Poses. Each coarse pose is evaluated from the leaves up; fine ones move the root's children.
    upright_angles_deg: tuple[float, ...] = (-12, 0, 12)
    angle_step_deg: float = 12.0
    size: float = 0.95
    fine_angles_deg: tuple[float, ...] = (0, -4, 4)
    fine_sizes: tuple[float, ...] = (1, 0.96, 1.04, 0.92, 1.08)


_CABM = TreeParams()
_ABM_LOG = TreeParams(learning="flat", min_response=1.3, leaf_reach_px=2, part_reach_px=0, occlusion_layer=1)
_ABM_GABOR = replace(_ABM_LOG, min_response=1.0, basis="gabor", weight=3.0, saturation=6.0, response_rms=1.0)
_MULTI = TreeParams(learning="multi", leaf_reach_px=2, part_reach_px=8, occlusion_layer=TOP)

PRESETS = {
    "abm-gabor": _ABM_GABOR,
    "abm-gabor-passive": replace(_ABM_GABOR, weight=1.0, occlusion_layer=0),
    "abm-gabor-unoriented": replace(_ABM_GABOR, leaf_reach_deg=180.0),
    "abm-gabor-bank": replace(_ABM_GABOR, basis="gabor-bank", min_response=2.0),
    "abm-log": _ABM_LOG,
    "abm-log-passive": replace(_ABM_LOG, weight=2.0, occlusion_layer=0),
    "cabm-log-grid": replace(_CABM, learning="grid"),
    "cabm-log-em": replace(_CABM, learning="em"),
    "cabm-log": _CABM,
    "cabm-log-rigid": replace(_CABM, leaf_reach_px=0, part_reach_px=0),
    "cabm-log-unoccluded": replace(_CABM, occlusion_layer=0),
    "cabm-log-10px": replace(_CABM, leaf_reach_px=2, part_reach_px=8),
    "cabm-log-20px": replace(_CABM, leaf_reach_px=2, part_reach_px=18),
    "cabm-log-multi": _MULTI,
    "cabm-log-multi-20px": replace(_MULTI, part_reach_px=18),
}
