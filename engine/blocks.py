"""Round 2's leaves: correlate the 24 px blocks of a reference with a probe, and refine its pose.

A pose is a (2, 3) affine map from (row, column) pixel offsets about the reference's centre to those
about the probe's. Within one block, the small turn between a pose and its nearest view is ignored.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic

from outsole.engine.arrays import Array

#: A block is 3 x 3 reference cells of 32 responses, two probe cells (8 px) apart.
BLOCK_PX, BLOCK_VALUES = 24, 288
#: Stored values are `round(response / step) + zero`: 4 bits for a reference, 7 for a probe.
REFERENCE_STEP, REFERENCE_ZERO = 0.05, 8
PROBE_STEP, PROBE_ZERO = 0.01, 64
#: The coarse vote shifts a pose by up to this many steps of two cells.
VOTE_STEPS = 2


class Views(NamedTuple):
    """A probe's response maps, and the orientations in which they can be read."""

    values: Array  #: uint8: all the (rows, columns, 32) maps, one after another
    layout: Array  #: (n, 3) int64: for each orientation, its map's start in `values`, rows and columns
    to_cells: Array  #: (n, 2, 2) float64: from probe pixels to that map's cells, about their centres
    linear: Array  #: (n, 2, 2) float64: the linear part of the pose that the orientation fits best
    order: Array  #: (n, BLOCK_VALUES) uint16: how to reorder a block for that map


def _dot_ir(_: Any, blocks: Any, at: Any, values: Any, start: Any, pitch: Any) -> Any:
    """The product of the int8 block at `at` with the uint8 cells two apart from `start`.

    Portable vector IR, in the form that x86 compiles to one multiply-add of 32 byte pairs. With 4 and
    7 bits, the clamp never acts and the 16-bit sums cannot overflow.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        blocks, values = (context.make_array(signature.args[k])(context, builder, args[k]).data for k in (0, 2))
        at, start, pitch = args[1], args[3], args[4]
        cell, words, wide = (ir.VectorType(ir.IntType(bits), n) for bits, n in ((8, 32), (16, 16), (32, 16)))

        def call(name: str, returns: Any, *operands: Any) -> Any:
            kind = ir.FunctionType(returns, [operand.type for operand in operands])
            return builder.call(get_or_insert_function(builder.module, kind, f"llvm.{name}.v16i32"), operands)

        def halves(data: Any, base: Any, offset: int, widen: Any) -> list[Any]:
            address = builder.gep(data, [builder.add(base, base.type(offset))])
            loaded = builder.load(builder.bitcast(address, cell.as_pointer()), align=1)
            return [widen(builder.shuffle_vector(loaded, loaded, wide(list(range(k, 32, 2)))), wide) for k in (0, 1)]

        total = words(None)
        for row in range(3):
            line = builder.add(start, builder.mul(pitch, pitch.type(2 * row)))
            for column in range(3):
                ours = halves(blocks, at, 32 * (3 * row + column), builder.sext)
                theirs = halves(values, line, 64 * column, builder.zext)
                pairs = builder.add(*map(builder.mul, ours, theirs))
                pairs = call("smin", wide, call("smax", wide, pairs, wide([-32768] * 16)), wide([32767] * 16))
                total = builder.add(total, builder.trunc(pairs, words))
        return call("vector.reduce.add", ir.IntType(32), builder.sext(total, wide))

    return types.int32(blocks, types.int64, values, types.int64, types.int64), generate


_dot: Any = intrinsic(_dot_ir)


@njit(cache=True, nogil=True)
def _unpack(packed: Array, order: Array) -> tuple[Array, Array, Array]:
    """Signed blocks in a view's order, with the sum and the energy of each."""
    count = packed.shape[0] * packed.shape[1]
    nibbles, half = packed.reshape(count, -1), BLOCK_VALUES // 2
    blocks, plain = np.empty((count, BLOCK_VALUES), np.int8), np.empty(BLOCK_VALUES, np.int8)
    sums, energy = np.empty(count, np.int32), np.empty(count, np.float32)
    for k in range(count):
        for i in range(half):
            plain[i] = (nibbles[k, i] & 15) - REFERENCE_ZERO
            plain[half + i] = (nibbles[k, i] >> 4) - REFERENCE_ZERO
        total = squares = np.int32(0)
        for i in range(BLOCK_VALUES):
            total, squares = np.int32(total + plain[i]), np.int32(squares + plain[i] * plain[i])
        sums[k], energy[k] = total, squares * REFERENCE_STEP**2
        for i in range(BLOCK_VALUES if squares else 0):
            blocks[k, i] = plain[order[i]]
    return blocks, sums, energy


@njit(cache=True, nogil=True)
def _anchors(views: Views, pose: Array, rows: int, columns: int) -> tuple[int, Array]:
    """The orientation nearest to a pose, and where each block's first cell falls in its map."""
    view, nearest = 0, np.inf
    for n in range(len(views.linear)):
        distance = 0.0
        for i in range(4):
            distance += (views.linear[n, i // 2, i % 2] - pose[i // 2, i % 2]) ** 2
        if distance < nearest - 1e-9:
            view, nearest = n, distance
    anchors, to_cells = np.empty((rows * columns, 2)), views.to_cells[view]
    for k in range(len(anchors)):
        u, v = (k // columns - (rows - 1) / 2) * BLOCK_PX, (k % columns - (columns - 1) / 2) * BLOCK_PX
        y, x = pose[0, 0] * u + pose[0, 1] * v + pose[0, 2], pose[1, 0] * u + pose[1, 1] * v + pose[1, 2]
        for axis in range(2):
            centre = (views.layout[view, 1 + axis] - 1) / 2
            anchors[k, axis] = to_cells[axis, 0] * y + to_cells[axis, 1] * x + centre - 2
    return view, anchors


@njit(cache=True, nogil=True, inline="always")
def _correlate(
    blocks: Array,
    k: int,
    bias: int,
    values: Array,
    layout: Array,
    top: int,
    left: int,
    step: int,
    side: int,
    out: Array,
) -> None:
    """Products of block `k` at side x side places `step` cells apart; places off the map stay as they are."""
    start, rows, columns = layout[0], layout[1], layout[2]
    for i in range(max(0, -(top // step)), min(side, (rows - 5 - top) // step + 1)):
        line = start + ((top + i * step) * columns + left) * 32
        for j in range(max(0, -(left // step)), min(side, (columns - 5 - left) // step + 1)):
            product = _dot(blocks, k * BLOCK_VALUES, values, line + j * step * 32, columns * 32)
            out[np.uint64(i), np.uint64(j)] = np.int32(product - bias)


@njit(cache=True, nogil=True, fastmath=True)
def refine_pose(packed: Array, views: Views, pose: Array, changes: Array) -> Array:
    """The pose, among small changes of `pose`, for which the blocks vote most.

    packed : (rows, columns, BLOCK_VALUES / 2) uint8. Value i is the low nibble of byte i, and value
    i + BLOCK_VALUES / 2 its high nibble.
    changes : (n, 2, 2) turns and scalings, applied about the middle of the overlap with the probe.
    """
    rows, columns = packed.shape[:2]
    view, anchors = _anchors(views, pose, rows, columns)
    blocks, sums, energy = _unpack(packed, views.order[view])
    layout, to_cells = views.layout[view], views.to_cells[view]
    inside = (energy > 0) & (np.abs(anchors[:, 0] + 2.5 - layout[1] / 2) < layout[1] / 2)
    inside &= np.abs(anchors[:, 1] + 2.5 - layout[2] / 2) < layout[2] / 2
    if not inside.any():
        return pose
    pivot_y, pivot_x = anchors[inside, 0].mean(), anchors[inside, 1].mean()

    width = 2 * VOTE_STEPS + 1
    votes, moves = np.zeros((len(changes), width, width), np.float32), np.empty((len(changes), 2), np.int64)
    maps = np.empty((width + 2 * (rows + columns) * 3, width + 2 * (rows + columns) * 3), np.float32)
    for k in range(len(blocks)):
        if not inside[k]:
            continue
        dy, dx = anchors[k, 0] - pivot_y, anchors[k, 1] - pivot_x
        y, x, reach = round(anchors[k, 0]), round(anchors[k, 1]), 0
        for n in range(len(changes)):
            moves[n, 0] = round((pivot_y + changes[n, 0, 0] * dy + changes[n, 0, 1] * dx - y) / 2)
            moves[n, 1] = round((pivot_x + changes[n, 1, 0] * dy + changes[n, 1, 1] * dx - x) / 2)
            reach = max(reach, abs(moves[n, 0]), abs(moves[n, 1]))
        side, margin = width + 2 * reach, 2 * (reach + VOTE_STEPS)
        maps[:side, :side] = 0
        _correlate(blocks, k, PROBE_ZERO * sums[k], views.values, layout, y - margin, x - margin, 2, side, maps)
        weight = np.float32(1 / (energy[k] + 1))
        for i in range(side):
            for j in range(side):
                maps[i, j] *= max(maps[i, j], np.float32(0)) * weight
        for n in range(len(changes)):
            top, left = reach + moves[n, 0], reach + moves[n, 1]
            for i in range(width):
                for j in range(width):
                    votes[n, i, j] += maps[np.uint64(top + i), np.uint64(left + j)]

    if votes.max() <= 0:
        return pose
    best = votes.argmax()
    change = changes[best // width**2]
    # A view is a turned and scaled probe, so a change of turn and scale is the same in both frames.
    determinant = to_cells[0, 0] * to_cells[1, 1] - to_cells[0, 1] * to_cells[1, 0]
    pivot_y, pivot_x = pivot_y + 2.5 - layout[1] / 2, pivot_x + 2.5 - layout[2] / 2
    y = pivot_y - change[0, 0] * pivot_y - change[0, 1] * pivot_x + 2 * (best // width % width - VOTE_STEPS)
    x = pivot_x - change[1, 0] * pivot_y - change[1, 1] * pivot_x + 2 * (best % width - VOTE_STEPS)
    refined = change[:, :1] * pose[:1] + change[:, 1:] * pose[1:]
    refined[0, 2] += (to_cells[1, 1] * y - to_cells[0, 1] * x) / determinant
    refined[1, 2] += (to_cells[0, 0] * x - to_cells[1, 0] * y) / determinant
    return refined


@njit(cache=True, nogil=True, fastmath=True)
def block_maps(packed: Array, views: Views, pose: Array, radius: int) -> tuple[int, Array, Array, Array]:
    """Each block's product with the probe, displaced by up to `radius` cells from where `pose` puts it.

    Returns the orientation used, whose map gives the axes of the displacements; the products,
    (rows, columns, 2 * radius + 1, 2 * radius + 1) float32, interpolated between cells and 0 off the map; the
    (rows, columns) float32 energies of the blocks; and whether each one's middle lies on the probe.
    """
    rows, columns = packed.shape[:2]
    view, anchors = _anchors(views, pose, rows, columns)
    blocks, sums, energy = _unpack(packed, views.order[view])
    layout, side = views.layout[view], 2 * radius + 1
    products, seen = np.zeros((len(blocks), side, side), np.float32), np.zeros(len(blocks), np.bool_)
    whole = np.empty((side + 1, side + 1), np.float32)
    for k in range(len(blocks)):
        y, x = int(np.floor(anchors[k, 0])), int(np.floor(anchors[k, 1]))
        if energy[k] == 0 or not (-radius - 1 <= y < layout[1] + radius and -radius - 1 <= x < layout[2] + radius):
            continue
        whole[:] = 0
        _correlate(blocks, k, PROBE_ZERO * sums[k], views.values, layout, y - radius, x - radius, 1, side + 1, whole)
        down, across = np.float32(anchors[k, 0] - y), np.float32(anchors[k, 1] - x)
        for i in range(side):
            for j in range(side):
                upper = whole[i, j] + across * (whole[i, j + 1] - whole[i, j])
                lower = whole[i + 1, j] + across * (whole[i + 1, j + 1] - whole[i + 1, j])
                products[k, i, j] = (upper + down * (lower - upper)) * np.float32(REFERENCE_STEP * PROBE_STEP)
        y, x = round(anchors[k, 0]) + 2, round(anchors[k, 1]) + 2
        if 0 <= y < layout[1] and 0 <= x < layout[2]:
            start = layout[0] + (y * layout[2] + x) * 32
            for i in range(start, start + 32):
                seen[k] |= views.values[i] != PROBE_ZERO
    shape = (rows, columns)
    return view, products.reshape((*shape, side, side)), energy.reshape(shape), seen.reshape(shape)
