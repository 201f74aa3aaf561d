"""The default model's tuning values. An index stores them with the weights."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Params:
    # Views of the probe. Quarter turns and mirroring make 48 orientations of the six angles.
    angles_deg: tuple[float, ...] = (-30, -15, 0, 15, 30, 45)
    upright_angles_deg: tuple[float, ...] = (-13, 0, 13)
    sizes: tuple[float, ...] = (0.86, 1, 1.14)
    #: Evidence at a size ratio r is weighted by exp(-(log r / size_spread) ** 2).
    size_spread: float = 0.4

    # Round 1.
    #: A reference's 16 px patch with weaker responses is blank, and gets no code.
    min_strength: float = 0.4
    #: Nats for each unit of a probe's product with a dictionary part.
    sharpness: float = 8.0
    #: The prior that a dictionary part is not occluded.
    visible: float = 0.5
    table_step_nats: float = 0.2

    # Round 2.
    hints: int = 4
    upright_hints: int = 2
    #: A close look starts from this many shifts in each orientation. The scan often misplaces a faint print.
    close_shifts: int = 6
    refine_angles_deg: tuple[float, ...] = (0, -1.5, 1.5, -3, 3, -5, 5, -7.5, 7.5)
    refine_sizes: tuple[float, ...] = (1, 0.973, 1.028, 0.946, 1.057, 0.917, 1.087, 0.88)
    #: See `parts.Tree`.
    part_slope: float = 0.6
    part_offset_nats: float = -0.9
    part_convexity: float = 0.35
    part_cost_nats: float = 0.04
    region_cost_nats: float = 0.12
    #: The costs of a part's and a region's move in a glance, whose cells are twice as wide.
    glance_costs_nats: tuple[float, float] = (0.3, 0.5)

    # Several impressions of one sole: see `hierarchy`.
    #: An impression is aligned if fewer unrelated soles than this share would fit it as well.
    aligned_below: float = 0.05
    #: A view of a part with a weaker mean response shows nothing.
    faintest_view: float = 0.3
    #: Two views of a part are alike above this correlation, and above the second one adds nothing to the other.
    alike: float = 0.15
    redundant: float = 0.6
    #: A new view that no other impression repeats needs so many of the 8 parts around it to be new too.
    least_neighbours: int = 3
    #: Of one part, besides the first and the common one.
    most_appearances: int = 3
    #: Of each further impression in the common appearance, against 1 for the first.
    view_weight: float = 0.5
    #: The slope and offset of the common appearance. It is the cleaner, so more is asked of it, and it then says more.
    common_odds: tuple[float, float] = (0.9, -2.2)
    #: Those of a new appearance, which is less likely than the first.
    new_odds: tuple[float, float] = (0.6, -1.2)
    #: The cost of using further appearances at all: about what they add by chance to an unrelated print's score.
    appearances_cost_nats: float = 25.0
    #: A further impression as a whole has its parts' deviations raised by this factor. It is one more chance for a
    #: wrong sole, and dirt in a scene print matches the dirt in others.
    whole_look_doubt: float = 1.2

    #: See `chance.by_chance`. `python -m benchmarks.accuracy flags` checks them on generated prints.
    chance_exponent: float = 4.0
    chance_offset_nats: float = 20.0
