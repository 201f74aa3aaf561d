"""The default model's tuning values. An index stores them with the weights."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Params:
    # Views of the probe. Quarter turns and mirroring make 48 orientations of the six angles.
    angles_deg: tuple[float, ...] = (-30, -15, 0, 15, 30, 45)
    upright_angles_deg: tuple[float, ...] = (-12, 0, 12)
    sizes: tuple[float, ...] = (0.83, 0.95, 1.09)

    #: Responses lose this share of their mean nearby. A texture that covers many parts would otherwise
    #: count as new evidence in each of them.
    texture_share: float = 0.4
    texture_sigma_px: float = 20.0

    # Round 1.
    #: A reference's 16 px patch with weaker responses is blank, and gets no code.
    min_strength: float = 0.4
    #: Nats for each unit of a probe's product with a dictionary part.
    sharpness: float = 8.0
    #: The prior that a dictionary part is not occluded.
    visible: float = 0.5
    table_step_nats: float = 0.2

    # Round 2.
    refine_angles_deg: tuple[float, ...] = (0, -2.5, 2.5, -5, 5, -7.5, 7.5)
    refine_sizes: tuple[float, ...] = (1, 0.973, 1.028, 0.946, 1.057, 0.92, 1.087)
    #: The most that a part may move: in all, within its region, and with it.
    reach_cells: int = 4
    part_reach_cells: int = 2
    region_reach_cells: int = 3
    #: For each squared cell of movement.
    part_cost_nats: float = 0.08
    region_cost_nats: float = 0.2
