"""Learn a semantic hierarchy (Epshtein and Ullman, 2007): what else each part of a sole can look like.

A *view* is a further impression's responses, laid on the first impression's cells. Where a view shows a part much as
the first does, the two are blended into that part's *common* appearance, in which their dirt and grain cancel. Where
the part is missed, what the view shows instead may become an appearance of its own.
"""

from collections.abc import Iterator, Mapping

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from outsole.engine.area import pictured
from outsole.engine.arrays import Array
from outsole.engine.basis import CELL_PX, FIELD_PX, Basis
from outsole.engine.contract import COMMON, Match
from outsole.engine.contrast import normalise
from outsole.engine.geometry import PX_PER_CM, bend
from outsole.engine.params import Params
from outsole.engine.reference import PART_CELLS

#: A part's movement bends a view this far around it.
BEND_PX = 40
#: The correlation of two pictures' pixels above which they are one.
SAME_PICTURE = 0.995
#: A picture with this many times the area of a whole sole's shows its surroundings too.
ROOMY, WHOLE_SOLE_CM = 1.6, 22


def is_copy(picture: Array, other: Array) -> bool:
    """The same picture, saved again, confirms nothing."""
    return picture.shape == other.shape and np.corrcoef(picture.ravel(), other.ravel())[0, 1] > SAME_PICTURE


def view_of(basis: Basis, picture: Array, match: Match, cells: tuple[int, ...]) -> Array:
    """The responses of (H, W) uint8 on the `cells` of the reference that `match` lays on it, and 0 beyond it."""
    area, pose, found = pictured(picture).astype(np.uint8), match.pose.affine(), match.parts[match.parts["found"]]
    centres, shape = found["reference_cm"] * PX_PER_CM, np.array([FIELD_PX + (n - 1) * 2 * CELL_PX for n in cells])
    moves = found["probe_cm"] * PX_PER_CM - (centres @ pose[:, :2].T + pose[:, 2])
    points = np.moveaxis(np.indices(tuple(shape)), 0, 2) - (shape - 1) / 2
    points = points @ pose[:, :2].T + pose[:, 2] + (np.array(picture.shape) - 1) / 2
    sources = (points + bend(tuple(shape), centres + (shape - 1) / 2, moves, BEND_PX, 0.3))[..., ::-1].astype("f4")
    canvas = cv2.remap(normalise((picture - np.float32(127.5)) / 255, area), sources, None, cv2.INTER_CUBIC)
    return basis.view(canvas, cv2.remap(area, sources, None, cv2.INTER_NEAREST), np.eye(2), cells, step=2)


def on_sole(picture: Array, first: Array, match: Match, cells: tuple[int, ...]) -> Array | None:
    """Which `cells` of a photograph the `first` picture covers. The rulers and floors of photographs match each other.

    None if the picture has no room for much besides, or if the first may be only a piece of the sole.
    """
    if picture.size < ROOMY * first.size or max(first.shape) < WHOLE_SOLE_CM * PX_PER_CM:
        return None
    pose, points = match.pose.affine(), np.moveaxis(np.indices(cells), 0, 2) - (np.array(cells) - 1) / 2
    return (np.abs((2 * CELL_PX * points - pose[:, 2]) @ np.linalg.inv(pose[:, :2]).T) < np.array(first.shape) / 2).all(
        2
    )


def _products(first: Array, second: Array) -> Array:
    """For each part, the mean product of two sets of cells."""
    return sliding_window_view((first * second).sum(2), (PART_CELLS, PART_CELLS))[::3, ::3].mean((2, 3))


def _likeness(first: Array, second: Array) -> Array:
    return _products(first, second) / np.sqrt(_products(first, first) * _products(second, second) + 1e-9)


def _cells_of(parts: Array) -> Array:
    """(rows, columns, 1): whether each cell lies in one of these parts."""
    return sliding_window_view(np.pad(parts, 1), (2, 2)).any((2, 3)).repeat(3, 0).repeat(3, 1)[..., None]


def appearances(first: Array, views: Mapping[int, Array], params: Params) -> Iterator[tuple[int, Array, Array]]:
    """Each further appearance's impression, or COMMON, with its cells and the boolean parts that have it."""
    alike = params.alike
    shown = {n: _products(view, view) > params.faintest_view**2 for n, view in views.items()}
    agreed = {n: shown[n] & (_likeness(first, view) > alike) for n, view in views.items()}
    weights = {n: params.view_weight * _cells_of(agreed[n]) for n in views}
    blend = (first + sum(weights[n] * views[n] for n in views)) / np.sqrt(1 + sum(w * w for w in weights.values()))
    yield COMMON, blend, np.any(list(agreed.values()), 0)

    kept: list[tuple[Array, Array]] = []
    for n, view in views.items():
        unseen = shown[n] & ~agreed[n]
        # Wear changes a whole patch of a sole, or shows again in another impression. A lone new view is dirt.
        around = sliding_window_view(np.pad(unseen, 1), (3, 3)).sum((2, 3)) > params.least_neighbours
        again = [shown[other] & (_likeness(view, views[other]) > alike) for other in views if other != n]
        known = [parts & (_likeness(view, cells) > params.redundant) for cells, parts in kept]
        useful = np.any([around, *again], 0) & ~np.any([~unseen, *known], 0)
        useful &= sum(parts for _, parts in kept) < params.most_appearances
        if useful.any():
            kept.append((view, useful))
            yield n, view * _cells_of(useful), useful
