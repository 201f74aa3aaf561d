"""Exact inference in a tree: sum and max maps from the leaves up (3.4.1), then backtracking (5.5.5).

A map holds one node's score at every shift of a window, in steps of STEP_PX, as flat int16 rows.
"""

from typing import Any, NamedTuple

import numpy as np

from outsole.engine.arrays import Array
from outsole.engine.kernels import inner, kernel
from outsole.engine.thesis.runs import GROUP, add_group, group_of
from outsole.engine.thesis.tree import STEP_PX, Tree

LANES, WIDE = 16, 32
#: Blank steps around the evidence: one node's leaves span up to 32, and a run reads LANES more.
PAD = 32 + LANES + 2
#: Evidence lies in [-16, 15], so that this many leaves fit a 16-bit sum. No subtree may have more.
MAX_LEAVES = 2000


class Placed(NamedTuple):
    """A tree laid on the probe at one coarse pose."""

    channel: Array  #: (leaves,) int64: the evidence that each leaf reads
    pixel: Array  #: (leaves, 2) int64: where, before any shift
    reach: Array  #: (nodes,) int64, in steps
    occludable: Array  #: (nodes,) bool


def lay_out(evidence: Array) -> Array:
    """(channels, H, W) int8 as (channels + 1, 2, 2, rows, columns): by phase, padded, and with a blank channel."""
    channels, height, width = evidence.shape
    out = np.zeros(
        (channels + 1, STEP_PX, STEP_PX, *(-(-side // STEP_PX) + 2 * PAD for side in (height, width))), np.int8
    )
    for y, x in np.ndindex(STEP_PX, STEP_PX):
        phase = evidence[:, y::STEP_PX, x::STEP_PX]
        out[:-1, y, x, PAD : PAD + phase.shape[1], PAD : PAD + phase.shape[2]] = phase
    return out


@inner
def _add(target: Array, at: int, source: Array, start: int, count: int) -> None:
    """Offsets in place of slices, whose reference counts would cost more than these short loops."""
    for k in range(count):
        target[np.uint64(at + k)] += source[np.uint64(start + k)]


@kernel
def _widen(source: Array, target: Array, by: int) -> None:
    """target[k] = the best of source[k - by], source[k] and source[k + by]."""
    count = len(source)
    before, here, after, out = source, source[by:], source[2 * by :], target[by:]
    for k in range(len(after)):
        out[k] = max(before[k], here[k], after[k])
    for k in range(min(by, count)):
        target[k] = max(source[k], source[k + by]) if k + by < count else source[k]
        last = count - 1 - k
        if last >= by:
            target[last] = max(source[last], source[last - by])


@kernel
def _subtree(
    evidence: Array, tree: Tree, placed: Placed, first: int, end: int, top: int, left: int, pitch: int, maps: Array
) -> Array:
    """The max map of node `first`, over shifts from (top, left). `maps[n - first]` keeps the sum map of node n.

    `maps` is (end - first + 2, rows * pitch). Values within the total reach of the window's edge are not exact.
    """
    _, _, _, height, width = evidence.shape
    runs, size = evidence.reshape(-1), maps.shape[1]
    origins = np.zeros(tree.first_leaf[end] - tree.first_leaf[first] + GROUP, np.int64)
    maps[: end - first] = 0
    for node in range(end - 1, first - 1, -1):
        sums, count = maps[node - first], tree.first_leaf[node + 1] - tree.first_leaf[node]
        blank, low_y, low_x = 0, 1 << 30, 1 << 30
        high_y = high_x = -(1 << 30)
        for k in range(count):
            leaf = tree.first_leaf[node] + k
            (y, phase_y), (x, phase_x) = divmod(placed.pixel[leaf, 0], STEP_PX), divmod(placed.pixel[leaf, 1], STEP_PX)
            y, x = y + top + PAD, x + left + PAD
            origins[k] = (((placed.channel[leaf] * STEP_PX + phase_y) * STEP_PX + phase_x) * height + y) * width + x
            blank = ((len(evidence) - 1) * STEP_PX**2 * height + y) * width + x
            low_y, high_y, low_x, high_x = min(low_y, y), max(high_y, y), min(low_x, x), max(high_x, x)
        start, stop = max(0, (PAD - high_x) // LANES * LANES), min(pitch, width - PAD - low_x)
        for k in range(0, count, GROUP):
            group = group_of(origins, k, count, blank)
            for row in range(max(0, PAD - high_y), min(size // pitch, height - PAD - low_y)):
                column = start
                while column + LANES < stop:
                    add_group(sums, row * pitch + column, runs, group, row * width + column, WIDE)
                    column += WIDE
                if column < stop:
                    add_group(sums, row * pitch + column, runs, group, row * width + column, LANES)

        best, spare = maps[end - first], maps[end - first + 1]
        floor = np.int16(0 if placed.occludable[node] else -(1 << 15))
        for k in range(size):
            best[k] = max(sums[k], floor)
        for unit in (1, pitch):
            covered = 0
            while covered < placed.reach[node]:
                step = min(2 * covered + 1, placed.reach[node] - covered)
                _widen(best, spare, step * unit)
                best, spare, covered = spare, best, covered + step
        if node > first:
            _add(maps[tree.parent[node] - first], 0, best, 0, size)
    return best


@kernel
def _subtrees(tree: Tree, reach: Array) -> tuple[Array, int]:
    """Where each child of the root starts, with the end; and the farthest that a node may move in all."""
    total = reach.copy()
    for node in range(len(total)):
        if tree.parent[node] >= 0:
            total[node] += total[tree.parent[node]]
    return np.append(np.nonzero(tree.parent < 0)[0], len(total)), total.max()


@kernel
def _split(source: Array, pitch: int, phases: Array) -> None:
    """Deal a flat map out to four flat maps, one after another, by the parity of row and column."""
    half, quarter = pitch // 2, len(source) // 4
    for row in range(len(source) // pitch):
        even, line = row % 2 * 2 * quarter + row // 2 * half, row * pitch
        for k in range(half):
            phases[np.uint64(even + k)] = source[np.uint64(line + 2 * k)]
            phases[np.uint64(even + quarter + k)] = source[np.uint64(line + 2 * k + 1)]


@kernel
def best_shift(
    evidence: Array, tree: Tree, placed: Placed, nudges: Array, window: Array, stride: int
) -> tuple[int, int, int, int]:
    """The best (score, fine pose, shift down, shift across); the first in that order wins a tie.

    evidence : from `lay_out`, in [-16, 15]. Leaves off the probe score 0, as does an occluded node.
    nudges : (children of the root, fine poses, 2) int64: the steps by which each fine pose moves each child.
    window : the lowest shift down and across, and the numbers of rows and columns, `stride` (1 or 2) apart.
    """
    top, left, rows, columns = window
    starts, reach = _subtrees(tree, placed.reach)
    side = reach + np.abs(nudges[:, :, 1]).max()
    pitch = -(-(stride * columns + 2 * side) // LANES) * LANES
    tallest, root_pitch = stride * (rows + 1) + 2 * (reach + np.abs(nudges[:, :, 0]).max()), pitch // stride
    scratch = np.empty(((np.diff(starts).max() + 2) * tallest + 1) * pitch, np.int16)
    split, poses, halved = np.empty((tallest + 1) * pitch, np.int16), nudges.shape[1], stride - 1
    totals = np.zeros(poses * rows * root_pitch, np.int32)
    recent, recent_leaves = np.zeros(totals.shape, np.int16), 0
    for child in range(len(starts) - 1):
        first, end = starts[child], starts[child + 1]
        ys = placed.pixel[tree.first_leaf[first] : tree.first_leaf[end], 0]
        # The rows of shifts that some fine pose reads, and at which some leaf can reach the probe.
        low = max(top + nudges[child, :, 0].min(), -(ys.max() // STEP_PX)) - reach
        high = min(top + stride * rows + nudges[child, :, 0].max(), evidence.shape[3] - 2 * PAD - ys.min() // STEP_PX)
        height = -(-(high + reach - low) // stride) * stride
        if height <= 0:
            continue
        if recent_leaves + len(ys) > MAX_LEAVES:
            _add(totals, 0, recent, 0, len(recent))
            recent[:], recent_leaves = 0, 0
        recent_leaves += len(ys)
        maps = scratch[: (end - first + 2) * height * pitch].reshape(end - first + 2, -1)
        best = _subtree(evidence, tree, placed, first, end, low, left - side, pitch, maps)
        if stride == 2:
            _split(best, pitch, split)
        phases, lines = split if stride == 2 else best, height // stride
        for pose in range(poses):
            y, x = top + nudges[child, pose, 0] - low, side + nudges[child, pose, 1]
            phase, y, x = (y & halved) * stride + (x & halved), y >> halved, x >> halved
            # Whole rows: the last one reads on into the next map, but only for columns past the window.
            start, stop = max(0, -y), min(rows, lines - y)
            source = (phase * lines + start + y) * root_pitch + x
            _add(recent, (pose * rows + start) * root_pitch, phases, source, (stop - start) * root_pitch)
    _add(totals, 0, recent, 0, len(recent))

    found: tuple[Any, ...] = (-(1 << 40), 0, 0, 0)
    for pose in range(poses):
        for row in range(rows):
            line, peak = totals[(pose * rows + row) * root_pitch :][:columns], np.int32(-(1 << 30))
            for k in range(columns):
                peak = max(peak, line[k])
            if peak > found[0]:
                found = (np.int64(peak), pose, top + stride * row, left + stride * line.argmax())
    return found


@kernel
def backtrack(evidence: Array, tree: Tree, placed: Placed, shifts: Array) -> Array:
    """Each node's (shift down, shift across, score, visible), given the shift of each child of the root.

    A node stays where its parent puts it unless a move scores more. Below an occluded node, all are occluded.
    """
    starts, reach = _subtrees(tree, placed.reach)
    rows = 2 * reach + 1
    pitch = -(-rows // LANES) * LANES
    states = np.empty((len(tree.parent), 4), np.int64)
    for child in range(len(starts) - 1):
        first, end, top, left = starts[child], starts[child + 1], shifts[child, 0] - reach, shifts[child, 1] - reach
        maps = np.empty((end - first + 2, rows * pitch), np.int16)
        _subtree(evidence, tree, placed, first, end, top, left, pitch, maps)
        for node in range(first, end):
            above, own = tree.parent[node], placed.reach[node]
            y, x = (reach, reach) if above < 0 else (states[above, 0] - top, states[above, 1] - left)
            sums, best_y, best_x = maps[node - first].reshape(rows, pitch), y, x
            for i in range(y - own, y + own + 1):
                for j in range(x - own, x + own + 1):
                    if sums[i, j] > sums[best_y, best_x]:
                        best_y, best_x = i, j
            score = sums[best_y, best_x]
            visible = (above < 0 or states[above, 3]) and (score > 0 or not placed.occludable[node])
            states[node, 0], states[node, 1] = best_y + top, best_x + left
            states[node, 2], states[node, 3] = score if visible else 0, visible
    return states
