"""A probe's response maps: a few views of it, and the scan's tables."""

from dataclasses import dataclass

import numpy as np

from outsole.engine import symmetry
from outsole.engine.arrays import Array
from outsole.engine.basis import CELL_PX, CHANNELS, Basis
from outsole.engine.blocks import BLOCK_VALUES, PROBE_STEP, PROBE_ZERO, Views
from outsole.engine.contrast import normalise
from outsole.engine.dictionary import PART_PX, Dictionary
from outsole.engine.geometry import similarity, size_weight
from outsole.engine.params import Params
from outsole.engine.threads import parallel

#: Blank cells around a view, so that a block that lies partly on the probe still counts.
MARGIN_CELLS = 2


@dataclass(frozen=True)
class Probe:
    views: Views
    tables: tuple[Array, ...]  #: each view's table for the scan, sizes varying fastest
    linear: Array  #: (angles, sizes, 2, 2): from each view's frame to the probe's
    symmetries: int  #: 1 if upright, else 8

    def __post_init__(self) -> None:
        # Arrays come from Ray read-only. Were ours writable, every kernel would be compiled twice.
        for array in self.views:
            array.flags.writeable = False


def _views(maps: list[Array], linear: Array, symmetries: int) -> Views:
    layout = np.c_[np.cumsum([0, *(cells.size for cells in maps[:-1])]), [cells.shape[:2] for cells in maps]]
    block = np.arange(BLOCK_VALUES, dtype=np.uint16).reshape(3, 3, CHANNELS)
    return Views(
        values=np.concatenate([cells.ravel() for cells in maps]),
        layout=np.tile(layout, (symmetries, 1)),
        to_cells=np.tile(np.linalg.inv(linear) / CELL_PX, (symmetries, 1, 1)),
        linear=np.concatenate([linear @ symmetry.matrix(g) for g in range(symmetries)]),
        order=np.repeat([symmetry.move_responses(block, g).ravel() for g in range(symmetries)], len(maps), 0),
    )


def prepare(
    basis: Basis, dictionary: Dictionary, params: Params, image: Array, area: Array | None, upright: bool
) -> Probe:
    """Look at (H, W) uint8, within the boolean `area`, at each of the angles and sizes in `params`."""
    angles = params.upright_angles_deg if upright else params.angles_deg
    linear = np.array([similarity(angle, size) for angle in angles for size in params.sizes])
    canvas = normalise(image / np.float32(255), area)
    inside = np.ones_like(image) if area is None else area.astype(np.uint8)

    def look(view: Array) -> tuple[Array, Array]:
        nodes = np.ceil(np.abs(np.linalg.inv(view)) @ image.shape / PART_PX - 0.25).astype(int)
        responses = basis.view(canvas, inside, view, tuple(nodes * (PART_PX // CELL_PX) + 1))
        levels = np.rint(responses / PROBE_STEP).clip(1 - PROBE_ZERO, PROBE_ZERO - 1) + PROBE_ZERO
        margins = [(MARGIN_CELLS, MARGIN_CELLS)] * 2 + [(0, 0)]
        padded = np.pad(levels.astype(np.uint8), margins, constant_values=PROBE_ZERO)
        return padded, dictionary.table(responses, size_weight(view))

    maps, tables = zip(*parallel(look, linear), strict=True)
    symmetries = 1 if upright else symmetry.SYMMETRIES
    return Probe(_views(list(maps), linear, symmetries), tables, linear.reshape(len(angles), -1, 2, 2), symmetries)
