"""Round 2's leaves: correlate the 24 px blocks of a reference with a probe, and refine its pose.

A pose is a (2, 3) affine map from (row, column) pixel offsets about the reference's centre to those
about the probe's. Within one block, the small turn between a pose and its nearest view is ignored.
"""

from typing import Any, NamedTuple

import numpy as np

from outsole.engine.arrays import Array
from outsole.engine.kernels import inner, kernel
from outsole.engine.simd import (
    cast,
    full,
    largest,
    load,
    load_repeated,
    maximum,
    minimum,
    pair_products,
    picked,
    shifted,
    store,
    total,
    view,
)

#: A block is 3 x 3 reference cells of 32 responses, 8 px apart.
BLOCK_PX, BLOCK_VALUES = 24, 288
HALF_BLOCK = BLOCK_VALUES // 2
#: Stored values are `round(response / step) + zero`: 4 bits for a reference, 7 for a probe.
REFERENCE_STEP, REFERENCE_ZERO = 0.045, 8
PROBE_STEP, PROBE_ZERO = 0.01, 64
#: A block is correlated at TILE x TILE places at once, and a map has that many blank cells around it.
TILE = 8
#: The coarse vote shifts a pose by up to this many steps of 8 px.
VOTE_STEPS = 2
VOTE_SIDE = 2 * VOTE_STEPS + 1
#: Blocks are displaced by up to this many cells of 4 px.
REACH = 3
SIDE = 2 * REACH + 1


class Views(NamedTuple):
    """A probe's response maps, and the orientations in which they can be read."""

    #: uint8: all the maps, each (rows, 8, columns, 4), so that one load holds four channels of TILE columns
    values: Array
    #: (n, 2, 3) int64: for each orientation, the start, rows and columns of its maps at 4 px and at 8 px
    layout: Array
    to_cells: Array  #: (n, 2, 2) float64: from probe pixels to the 4 px map's cells, about their centres
    linear: Array  #: (n, 2, 2) float64: the linear part of the pose that the orientation fits best
    order: Array  #: (n, BLOCK_VALUES) uint16: how to reorder a block for that map


class Blocks(NamedTuple):
    """The blocks of a reference that a pose lays on the probe."""

    values: Array  #: (n, BLOCK_VALUES) int8, in the order of the view
    bias: Array  #: (n,) int32: each one's product with a blank probe
    energy: Array  #: (n,) float32
    numbers: Array  #: (n,) int64: which of the reference's blocks, in raster order
    centres: Array  #: (n, 2) float64: where each lies, in 4 px cells from the map's centre


@kernel
def lay_out(responses: Array) -> Array:
    """(n, m, 32) float32 responses as one of `Views.values`."""
    rows, columns = responses.shape[:2]
    values = np.full((rows + 2 * TILE, 8, columns + 2 * TILE), PROBE_ZERO * 0x01010101, np.int32)
    cell = np.empty(8, np.int32)
    for y in range(rows):
        for x in range(columns):
            levels = maximum(load(responses, (y * columns + x) * 32, 32) * (1 / PROBE_STEP), 1 - PROBE_ZERO)
            store(cell, 0, view(cast(minimum(levels, PROBE_ZERO - 1) + PROBE_ZERO, np.uint8), np.int32))
            for quad in range(8):
                values[y + TILE, quad, x + TILE] = cell[quad]
    return values.view(np.uint8)


@kernel
def nearest_view(views: Views, pose: Array) -> int:
    best, nearest = 0, np.inf
    for n in range(len(views.linear)):
        distance = 0.0
        for i in range(4):
            distance += (views.linear[n, i // 2, i % 2] - pose[i // 2, i % 2]) ** 2
        if distance < nearest - 1e-9:
            best, nearest = n, distance
    return best


@inner
def _is_seen(views: Views, orientation: int, y: float, x: float) -> bool:
    """Whether the probe has a response there."""
    start, rows, columns = views.layout[orientation, 0]
    row, column = round(y + (rows - 1) / 2), round(x + (columns - 1) / 2)
    if 0 <= row < rows and 0 <= column < columns:
        for quad in range(8):
            four = view(load(views.values, start + ((row * 8 + quad) * columns + column) * 4, 4), np.int32)
            if total(four) != PROBE_ZERO * 0x01010101:
                return True
    return False


@kernel
def on_probe(packed: Array, views: Views, orientation: int, pose: Array) -> Blocks:
    """Unpack the blocks that are not blank, and whose middle `pose` lays on the probe.

    packed : (rows, columns, HALF_BLOCK) uint8. Value i is the low nibble of byte i, and value i + HALF_BLOCK its high
    nibble.
    """
    rows, columns = packed.shape[:2]
    most, count = rows * columns, 0
    values, plain = np.empty((most, BLOCK_VALUES), np.int8), np.empty(BLOCK_VALUES, np.int8)
    bias, energy = np.empty(most, np.int32), np.empty(most, np.float32)
    index, centres = np.empty(most, np.int64), np.empty((most, 2))
    to_cells, order = views.to_cells[orientation], views.order[orientation]
    channels = cast(load(order, 0, 16) & 15, np.uint8)
    for k in range(most):
        u, v = (k // columns - (rows - 1) / 2) * BLOCK_PX, (k % columns - (columns - 1) / 2) * BLOCK_PX
        u, v = pose[0, 0] * u + pose[0, 1] * v + pose[0, 2], pose[1, 0] * u + pose[1, 1] * v + pose[1, 2]
        y, x = to_cells[0, 0] * u + to_cells[0, 1] * v, to_cells[1, 0] * u + to_cells[1, 1] * v
        if not _is_seen(views, orientation, y, x):
            continue
        sums = squares = full(np.int16(0), 16)
        for at in range(0, HALF_BLOCK, 16):
            nibbles = cast(load(packed, k * HALF_BLOCK + at, 16), np.int16)
            low, high = (nibbles & 15) - REFERENCE_ZERO, (nibbles >> 4) - REFERENCE_ZERO
            sums, squares = sums + low + high, squares + low * low + high * high
            store(plain, at, cast(low, np.int8))
            store(plain, at + HALF_BLOCK, cast(high, np.int8))
        if total(squares):
            for at in range(0, BLOCK_VALUES, 16):
                store(values, count * BLOCK_VALUES + at, picked(load(plain, order[at] // 16 * 16, 16), channels))
            bias[count], energy[count] = PROBE_ZERO * total(sums), total(squares) * REFERENCE_STEP**2
            index[count], centres[count, 0], centres[count, 1] = k, y, x
            count += 1
    return Blocks(values[:count], bias[:count], energy[:count], index[:count], centres[:count])


@inner
def _line(pairs: Any, bias: int) -> Any:
    """Sums wrap at 16 bits, but what is left without the bias fits them."""
    words = view(pairs, np.int32)
    return cast((words + (words << 16) - (bias << 16)) >> 16, np.float32)


@inner
def _column(values: Array, at: int, down: int, top: Any, middle: Any, bottom: Any) -> Any:
    upper = pair_products(load(values, at, 32), top) + pair_products(load(values, at + down, 32), middle)
    return upper + pair_products(load(values, at + 2 * down, 32), bottom)


@inner
def _tile(blocks: Array, k: int, bias: int, values: Array, start: int, columns: int, gap: int) -> Any:
    """TILE lines of TILE products of block `k`, whose cells are `gap` apart, from the map's cell at `start`.

    With a constant `gap`, the lines share their loads.
    """
    down = 32 * columns
    a = b = c = d = e = f = g = h = full(np.int16(0), 16)
    for n in range(24):
        at, own = start + 4 * (n // 8 * gap + n % 8 * columns), k * BLOCK_VALUES + 4 * n
        top, middle = load_repeated(blocks, own, 32), load_repeated(blocks, own + 96, 32)
        bottom = load_repeated(blocks, own + 192, 32)
        a += _column(values, at, gap * down, top, middle, bottom)
        b += _column(values, at + down, gap * down, top, middle, bottom)
        c += _column(values, at + 2 * down, gap * down, top, middle, bottom)
        d += _column(values, at + 3 * down, gap * down, top, middle, bottom)
        e += _column(values, at + 4 * down, gap * down, top, middle, bottom)
        f += _column(values, at + 5 * down, gap * down, top, middle, bottom)
        g += _column(values, at + 6 * down, gap * down, top, middle, bottom)
        h += _column(values, at + 7 * down, gap * down, top, middle, bottom)
    upper = _line(a, bias), _line(b, bias), _line(c, bias), _line(d, bias)
    return (*upper, _line(e, bias), _line(f, bias), _line(g, bias), _line(h, bias))


@kernel
def refine_pose(packed: Array, views: Views, pose: Array, changes: Array) -> Array:
    """The pose, among small changes of `pose`, for which the blocks vote most.

    changes : (2, n) float32, n a multiple of TILE: the cosine and the sine of each turn, times its scale. They act
    about the middle of the overlap with the probe.
    """
    orientation = nearest_view(views, pose)
    values, bias, energy, _, centres = on_probe(packed, views, orientation, pose)
    if not len(values):
        return pose
    probe, (start, rows, columns) = views.values, views.layout[orientation, 1]
    pivot_y = pivot_x = 0.0
    for k in range(len(values)):
        pivot_y, pivot_x = pivot_y + centres[k, 0] / 2 / len(values), pivot_x + centres[k, 1] / 2 / len(values)
    # The first cell, in the 8 px map, of a block on the pivot at the first shift.
    base_y, base_x = pivot_y + (rows - 3) / 2 - VOTE_STEPS, pivot_x + (columns - 3) / 2 - VOTE_STEPS
    count, pitch = changes.shape[1], 2 * TILE + 2 * sum(packed.shape[:2])
    votes, maps = np.zeros((count, VOTE_SIDE, TILE), np.float32), np.zeros((pitch, pitch), np.float32)
    places = np.empty(count, np.int32)
    for k in range(len(values)):
        dy, dx = centres[k, 0] / 2 - pivot_y, centres[k, 1] / 2 - pivot_x
        top = left = full(np.int32(1 << 20), TILE)
        bottom = right = full(np.int32(0), TILE)
        for n in range(0, count, TILE):
            cos, sin = load(changes, n, TILE), load(changes, count + n, TILE)
            ys, xs = cast(base_y + cos * dy - sin * dx, np.int32), cast(base_x + sin * dy + cos * dx, np.int32)
            top, left, bottom, right = minimum(top, ys), minimum(left, xs), maximum(bottom, ys), maximum(right, xs)
            store(places, n, ys * pitch + xs)
        first_y, first_x = -largest(0 - top), -largest(0 - left)
        for y in range(first_y, largest(bottom) + VOTE_SIDE, TILE):
            for x in range(first_x, largest(right) + VOTE_SIDE, TILE):
                # A tile that leaves the margin has next to nothing on the probe.
                inside = 0 <= y <= rows - TILE - 2 and 0 <= x <= columns - TILE - 2
                weight = inside / (energy[k] + 1)
                lines = _tile(values, k, bias[k], probe, start + inside * 4 * (8 * y * columns + x), columns, 1)
                for i in range(TILE):
                    store(maps, (y - first_y + i) * pitch + x - first_x, lines[i] * maximum(lines[i], 0) * weight)
        for n in range(count):
            for i in range(VOTE_SIDE):
                at, source = (n * VOTE_SIDE + i) * TILE, places[n] + (i - first_y) * pitch - first_x
                store(votes, at, load(votes, at, TILE) + load(maps, source, TILE))

    best = 0, VOTE_STEPS, VOTE_STEPS
    for n, y, x in np.ndindex(count, VOTE_SIDE, VOTE_SIDE):
        if votes[n, y, x] > votes[best]:
            best = n, y, x
    # A view is a turned and scaled probe, so a change of turn and scale is the same in both frames.
    cosine, sine = changes[:, best[0]]
    y = 2 * (pivot_y - cosine * pivot_y + sine * pivot_x + best[1] - VOTE_STEPS)
    x = 2 * (pivot_x - sine * pivot_y - cosine * pivot_x + best[2] - VOTE_STEPS)
    refined, to_cells = np.empty((2, 3)), views.to_cells[orientation]
    for j in range(3):
        refined[0, j], refined[1, j] = cosine * pose[0, j] - sine * pose[1, j], sine * pose[0, j] + cosine * pose[1, j]
    determinant = to_cells[0, 0] * to_cells[1, 1] - to_cells[0, 1] * to_cells[1, 0]
    refined[0, 2] += (to_cells[1, 1] * y - to_cells[0, 1] * x) / determinant
    refined[1, 2] += (to_cells[0, 0] * x - to_cells[1, 0] * y) / determinant
    return refined


@kernel
def coarse_maps(blocks: Blocks, views: Views, orientation: int) -> Array:
    """As `block_maps`, but in cells of 8 px, from the cell that is nearest to each block."""
    values, bias, _, _, centres = blocks
    probe, (start, rows, columns) = views.values, views.layout[orientation, 1]
    products = np.empty((len(values), SIDE, TILE), np.float32)
    for k in range(len(values)):
        y, x = int((centres[k, 0] + rows) / 2) - 1 - REACH, int((centres[k, 1] + columns) / 2) - 1 - REACH
        lines = _tile(values, k, bias[k], probe, start + 4 * (8 * y * columns + x), columns, 1)
        for i in range(SIDE):
            store(products, (k * SIDE + i) * TILE, lines[i] * (REFERENCE_STEP * PROBE_STEP))
    return products


@kernel
def block_maps(blocks: Blocks, views: Views, orientation: int) -> Array:
    """Each block's product with the probe, displaced by up to REACH cells, and interpolated between cells.

    Returns (n, SIDE, TILE) float32, whose last column is of no use. The displacements are along the map's axes.
    """
    values, bias, _, _, centres = blocks
    probe, (start, rows, columns) = views.values, views.layout[orientation, 0]
    products = np.empty((len(values), SIDE, TILE), np.float32)
    for k in range(len(values)):
        y, x = centres[k, 0] + (rows - 5) / 2 - REACH, centres[k, 1] + (columns - 5) / 2 - REACH
        lines = _tile(values, k, bias[k], probe, start + 4 * (8 * int(y) * columns + int(x)), columns, 2)
        for i in range(SIDE):
            line = lines[i] + (lines[i + 1] - lines[i]) * (y - int(y))
            line += (shifted(line, 1) - line) * (x - int(x))
            store(products, (k * SIDE + i) * TILE, line * (REFERENCE_STEP * PROBE_STEP))
    return products
