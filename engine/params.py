"""The default model's tuning values. An index stores them with the weights."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Params:
    # Views of the probe. Quarter turns and mirroring make 48 orientations of the six angles.
    angles_deg: tuple[float, ...] = (-30, -15, 0, 15, 30, 45)
    upright_angles_deg: tuple[float, ...] = (-12, 0, 12)
    view_sizes: tuple[float, ...] = (0.82, 0.94, 1.08)
    #: Each view is pooled at these further sizes, which costs no run of the basis.
    table_sizes: tuple[float, ...] = (0.966, 1.035)

    # Round 1.
    #: A reference's 16 px patch with weaker responses is blank, and gets no code.
    min_strength: float = 0.45
    #: Nats for each unit of a probe's product with a dictionary part.
    sharpness: float = 8.0
    #: The prior that a dictionary part is not occluded.
    visible: float = 0.5
    pool_reach_px: float = 9.0
    table_step_nats: float = 0.2

    # Round 2.
    refine_angles_deg: tuple[float, ...] = (0, -2.5, 2.5, -5, 5, -7.5, 7.5)
    refine_sizes: tuple[float, ...] = (1, 0.97, 1.03, 0.94, 1.06)
    #: The most that a part may move in all, and within its region.
    reach_cells: int = 4
    part_reach_cells: int = 2
    region_reach_cells: int = 3
    #: For each squared cell of movement.
    part_cost_nats: float = 0.2
    region_cost_nats: float = 0.4
    #: The log odds that a part, or a whole region, is occluded.
    part_occluded_nats: float = 0.0
    region_occluded_nats: float = -1.0
