"""Slow, plain versions of the kernels. Nothing here imports the product."""

import itertools
import math

import numpy as np


def correlate(maps, filters, dilation=1, stride=1):
    side = len(filters)
    rows, columns = ((n - (side - 1) * dilation - 1) // stride + 1 for n in maps.shape[:2])
    out = np.zeros((rows, columns, filters.shape[3]))
    for y, x, i, j in itertools.product(range(rows), range(columns), range(side), range(side)):
        out[y, x] += maps[y * stride + i * dilation, x * stride + j * dilation].astype(float) @ filters[i, j]
    return out


def basis(canvas, weights):
    def average(maps, stride):
        return correlate(maps, np.ones((2, 2, 1, 1)) * np.eye(maps.shape[2]) / 4, stride=stride)

    image = canvas[..., None]
    fine = average(abs(correlate(image[4:-4, 4:-4], weights["fine"], stride=2)), 2)
    maps = np.dstack([fine, abs(correlate(average(image, 2), weights["coarse"], stride=2))]) - 0.5
    for k, d in enumerate((1, 2, 1, 2)):
        maps = maps[d:-d, d:-d] + np.maximum(correlate(maps, weights[f"block{k}"], d) + weights[f"block{k}_bias"], 0)
    head = correlate(maps, weights["head"]) + weights["head_bias"]
    gate = (correlate(maps, weights["gate"]) + weights["gate_bias"]).mean(2, keepdims=True) + 1
    return average(head / np.sqrt((head**2).sum(2, keepdims=True) + 64) / (1 + np.exp(-gate)), 1)


def table(responses, atoms, prior, sharpness, visible):
    out = np.zeros((responses.shape[0] // 2, responses.shape[1] // 2, len(atoms)))
    for y, x in np.ndindex(out.shape[:2]):
        ratios = []
        for i, j in itertools.product((2 * y, 2 * y + 1), (2 * x, 2 * x + 1)):
            likelihood = np.exp(sharpness * atoms.astype(float) @ responses[i : i + 2, j : j + 2].ravel())
            ratios.append(likelihood / (prior @ likelihood))
        llr = np.log(visible * np.max(ratios, 0) + 1 - visible)
        out[y, x] = llr - prior @ llr
    return out


def scan(table, grid, overhang, peaks):
    """The best few [score, row shift, column shift] of one grid of codes, none next to a better one."""
    _, rows, columns = table.shape
    spare = (rows - grid.shape[0], columns - grid.shape[1])
    shifts = [range(min(0, n) - over, max(0, n) + over + 1) for n, over in zip(spare, overhang, strict=True)]
    scores = {}
    for down, across in itertools.product(*shifts):
        scores[down, across] = sum(
            int(table[grid[y, x], y + down, x + across])
            for y, x in np.argwhere(grid >= 0)
            if 0 <= y + down < rows and 0 <= x + across < columns
        )
    found = []
    for down, across in sorted(scores, key=lambda shift: -scores[shift]):
        if all(max(abs(down - y), abs(across - x)) > 1 for _, y, x in found):
            found.append([scores[down, across], down, across])
    return found[:peaks]


def block_product(block, probe, y, x):
    """A (3, 3, C) block against every second cell from the fractional place (y, x); 0 where it leaves the map."""
    total = 0.0
    for i, j in itertools.product((math.floor(y), math.floor(y) + 1), (math.floor(x), math.floor(x) + 1)):
        if 0 <= i <= probe.shape[0] - 5 and 0 <= j <= probe.shape[1] - 5:
            total += (1 - abs(y - i)) * (1 - abs(x - j)) * (block * probe[i : i + 5 : 2, j : j + 5 : 2]).sum()
    return total


def part_score(z, slope, offset, convexity, blocks):
    """The exact form, which the kernel follows within 0.05."""
    log_odds = slope * z + offset
    return np.log1p(np.exp(log_odds)) + convexity * np.maximum(log_odds, 0) ** 2 - math.log(2) * blocks / 4


def deviation(part, lags):
    """The root mean square product of a (6, 6, C) part with prints whose cells have these second moments."""
    cells = list(np.ndindex(6, 6))
    return math.sqrt(sum(part[a] @ lags[b[0] - a[0] + 5, b[1] - a[1] + 5] @ part[b] for a in cells for b in cells))


def sole_score(scores, region_of, part, region):
    """The best sum over every place of the sole, each region and each part.

    scores: (parts, side, side). `part` and `region` are (reach, cost).
    """
    places = list(np.ndindex(scores.shape[1:]))

    def best(score_at, anchor, reach, cost):
        moves = [(p, p[0] - anchor[0], p[1] - anchor[1]) for p in places]
        return max(score_at(p) - cost * (a * a + b * b) for p, a, b in moves if max(abs(a), abs(b)) <= reach)

    parts = [{p: best(own.__getitem__, p, *part) for p in places} for own in scores]
    regions = [
        {p: sum(own[p] for own, r in zip(parts, region_of, strict=True) if r == name) for p in places}
        for name in set(region_of)
    ]
    return max(sum(best(own.get, p, *region) for own in regions) for p in places)


def enumerate_tree(evidence, nodes, anchors, step_px):
    """The best score over every joint choice of each node's move and occlusion state.

    nodes: dicts of `parent` (-1 below the root), `reach`, `occludable` and `leaves`, rows of (channel, y, x).
    anchors: for each child of the root, by node number, its shift in steps.
    """

    def read(channel, y, x):
        return int(evidence[channel, y, x]) if 0 <= y < evidence.shape[1] and 0 <= x < evidence.shape[2] else 0

    choices = [
        list(itertools.product(range(-n["reach"], n["reach"] + 1), repeat=2)) + [None] * n["occludable"] for n in nodes
    ]
    best = -math.inf
    for moves in itertools.product(*choices):
        shifts, total = [], 0
        for number, (node, move) in enumerate(zip(nodes, moves, strict=True)):
            base = anchors[number] if node["parent"] < 0 else shifts[node["parent"]]
            shifts.append(None if base is None or move is None else (base[0] + move[0], base[1] + move[1]))
            if shifts[-1] is not None:
                down, across = shifts[-1]
                total += sum(read(c, y + step_px * down, x + step_px * across) for c, y, x in node["leaves"])
        best = max(best, total)
    return best


def matching_pursuit(strength, excludes, threshold):
    strength, reach, taken = strength.astype(float), excludes.shape[2] // 2, []
    while strength.max() > threshold:
        taken.append(channel_y_x := np.unravel_index(strength.argmax(), strength.shape))
        channel, y, x = channel_y_x
        for other, i, j in np.ndindex(strength.shape):
            if max(abs(i - y), abs(j - x)) <= reach and excludes[channel, other, i - y + reach, j - x + reach]:
                strength[other, i, j] = -math.inf
    return taken
