"""A probe's response maps: a few views of it, and the scan's tables."""

from dataclasses import dataclass

import cv2
import numpy as np

from outsole.engine import symmetry
from outsole.engine.area import pictured
from outsole.engine.arrays import Array
from outsole.engine.basis import CELL_PX, CHANNELS, Basis
from outsole.engine.blocks import BLOCK_VALUES, Views, lay_out
from outsole.engine.contrast import normalise
from outsole.engine.dictionary import PART_PX, Dictionary
from outsole.engine.fit import size_weight
from outsole.engine.geometry import similarity
from outsole.engine.hints import Sieve
from outsole.engine.params import Params
from outsole.engine.threads import parallel


@dataclass(frozen=True)
class Probe:
    """Poses here are about `centre`, the middle of the area that is searched."""

    views: Views
    tables: tuple[Array, ...]  #: each view's (codes, rows, columns) table for the scan, sizes varying fastest
    frames: Array  #: (n, 2, 3): for each symmetry and table, from pixels about its corner to the probe's
    hints: int  #: how many orientations of each impression round 2 tries; the close look gets one more
    centre: Array  #: in pixels from the picture's centre
    rough: Sieve | None = None  #: for a gallery too large to scan in full

    def __post_init__(self) -> None:
        # Arrays come from Ray read-only. Were ours writable, every kernel would be compiled twice.
        for array in (*self.views, self.frames):
            array.flags.writeable = False


def _views(maps: list[Array], linear: Array, symmetries: int) -> Views:
    """`maps` holds each view's map at 4 px, then at 8 px."""
    starts = np.cumsum([0, *(cells.size for cells in maps[:-1])])
    layout = np.c_[starts, [(len(cells), cells.shape[2] // 4) for cells in maps]].reshape(-1, 2, 3)
    block = np.arange(BLOCK_VALUES, dtype=np.uint16).reshape(3, 3, CHANNELS)
    return Views(
        values=np.concatenate([cells.ravel() for cells in maps]),
        layout=np.tile(layout, (symmetries, 1, 1)),
        to_cells=np.tile(np.linalg.inv(linear) / CELL_PX, (symmetries, 1, 1)),
        linear=np.concatenate([linear @ symmetry.matrix(g) for g in range(symmetries)]),
        order=np.repeat([symmetry.move_responses(block, g).ravel() for g in range(symmetries)], len(linear), 0),
    )


def _by_code(table: Array) -> Array:
    return cv2.transpose(table.reshape(-1, table.shape[2])).reshape(-1, *table.shape[:2])


def _frames(tables: tuple[Array, ...], linear: Array, symmetries: int) -> Array:
    moved = np.concatenate([linear @ symmetry.matrix(g).T for g in range(symmetries)])
    nodes = np.array([symmetry.move(table, g).shape[:2] for g in range(symmetries) for table in tables])
    return np.concatenate([moved, moved @ nodes[..., None] * (-PART_PX / 2)], 2)


def prepare(
    basis: Basis, dictionary: Dictionary, params: Params, image: Array, area: Array | None, upright: bool
) -> Probe:
    """Look at (H, W) uint8, within the boolean `area`, at each of the angles and sizes in `params`."""
    angles = params.upright_angles_deg if upright else params.angles_deg
    linear = np.array([similarity(angle, size) for angle in angles for size in params.sizes])
    inside = (pictured(image) if area is None else area).astype(np.uint8)
    left, top, width, height = cv2.boundingRect(inside)
    centre = np.array([top + height / 2, left + width / 2]) - np.array(image.shape) / 2
    image, inside = (
        np.ascontiguousarray(pixels[top : top + height, left : left + width]) for pixels in (image, inside)
    )
    # About mid-grey, inversion only changes signs, so not even the rounding differs.
    canvas = normalise((image - np.float32(127.5)) / 255, None if inside.all() else inside)
    outline = np.concatenate(cv2.findContours(inside, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0])
    corners = outline.reshape(-1, 2)[:, ::-1] - (np.array(inside.shape) - 1) / 2

    def look(view: Array) -> tuple[list[Array], Array]:
        nodes = np.ceil(2 * np.abs(corners @ np.linalg.inv(view).T).max(0) / PART_PX - 0.25).clip(1).astype(int)
        responses = basis.view(canvas, inside, view, tuple(nodes * (PART_PX // CELL_PX) + 1))
        coarse = np.ascontiguousarray(responses[::2, ::2])
        return [lay_out(responses), lay_out(coarse)], dictionary.table(coarse, size_weight(view, params.size_spread))

    maps, tables = zip(*parallel(look, linear), strict=True)
    symmetries = 1 if upright else symmetry.SYMMETRIES
    return Probe(
        _views([cells for pair in maps for cells in pair], linear, symmetries),
        tuple(map(_by_code, tables)),
        _frames(tables, linear, symmetries),
        params.upright_hints if upright else params.hints,
        centre,
    )
