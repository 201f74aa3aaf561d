"""One residual block, forward and backward by Winograd's products, which are faster than torch's on a CPU."""

from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import as_strided
from torch import Tensor

from outsole.engine import winograd
from outsole.engine.arrays import Array
from outsole.engine.threads import parallel

#: Maps are scaled to this peak for the engine's 16-bit products.
PEAK = 2500
_POINTS = np.array([0, winograd.A, -winograd.A, winograd.B, -winograd.B])


def _evaluation(terms: int) -> Array:
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


#: The transforms of a tile of inputs, of a tile of outputs' gradients, and back to a filter.
INPUT, GRADIENT, TAPS = (
    np.kron(m, m).astype(np.float32) for m in (np.linalg.inv(_evaluation(6)).T, _evaluation(4), _evaluation(3).T)
)


def _maps(batch: Tensor) -> Array:
    return batch.detach().permute(0, 2, 3, 1).numpy()


def _block(maps: Array, margin: int, dilation: int, filters: tuple[Array, float], bias: Array, floor: float) -> Array:
    """The engine's residual convolution of (H, W, C) maps with a blank margin."""
    rows, columns = (side + 2 * (margin - dilation) for side in maps.shape[:2])
    spare, scale = 2 * dilation + winograd.SPARE_CELLS, PEAK / (float(np.abs(maps[::3]).max()) + 1e-30)
    work = np.zeros((rows + spare, columns + spare, maps.shape[2]), np.float32)
    np.multiply(maps, scale, out=work[margin : margin + maps.shape[0], margin : margin + maps.shape[1]])
    winograd.add_convolution(work, np.tile([0, columns], (rows, 1)), 0, dilation, *filters, bias * scale, floor)
    return work[:rows, :columns] * (2 / scale)


def _tiles(maps: Array, transform: Array, counts: tuple[int, ...], dilation: int) -> Array:
    """`transform` times the tiles that start four cells apart: (36, tiles, C)."""
    side = round(transform.shape[1] ** 0.5)
    padded = np.zeros((*((4 * count + side - 4) * dilation for count in counts), maps.shape[2]), np.float32)
    padded[: maps.shape[0], : maps.shape[1]] = maps
    down, across, channel = padded.strides
    strides = (dilation * down, dilation * across, 4 * dilation * down, down, 4 * dilation * across, across, channel)
    tiles = as_strided(padded, (side, side, counts[0], dilation, counts[1], dilation, maps.shape[2]), strides)
    return (transform @ tiles.reshape(side * side, -1)).reshape(36, -1, maps.shape[2])


class Residual(torch.autograd.Function):
    """`cropped x + relu(conv(x) + bias)`, for (N, C, H, W) maps and (C, C, 3, 3) filters."""

    @staticmethod
    def forward(context: Any, x: Tensor, filters: Tensor, bias: Tensor, dilation: int) -> Tensor:
        maps, taps = _maps(x), filters.detach().permute(2, 3, 1, 0).numpy()
        transformed, offsets = winograd.transform_filters(taps), bias.detach().numpy()
        inner = np.s_[dilation:-dilation, dilation:-dilation]
        out = np.empty((len(maps), *maps[0][inner].shape), np.float32)

        def image(n: int) -> Array:
            summed = _block(maps[n], 0, dilation, transformed, offsets, -np.inf)
            np.maximum(summed, maps[n][inner], out=out[n])
            return summed == out[n]

        context.saved = maps, taps, dilation, inner, list(parallel(image, range(len(maps))))
        return torch.from_numpy(out).permute(0, 3, 1, 2)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        maps, taps, dilation, inner, active = context.saved
        upstream, to_maps = _maps(gradients[0]), np.empty(maps.shape, np.float32)
        reversed_filters = winograd.transform_filters(taps[::-1, ::-1].swapaxes(2, 3))
        no_bias, counts = (
            np.zeros(taps.shape[2], np.float32),
            tuple(-(-n // (4 * dilation)) for n in upstream.shape[1:3]),
        )

        def image(n: int) -> tuple[Array, Array]:
            change = upstream[n] * active[n]
            to_maps[n] = _block(change, 2 * dilation, dilation, reversed_filters, no_bias, -np.inf)
            to_maps[n][inner] += upstream[n] - change
            inputs, outputs = _tiles(maps[n], INPUT, counts, dilation), _tiles(change, GRADIENT, counts, dilation)
            return inputs.swapaxes(1, 2) @ outputs, change.sum((0, 1))

        to_filters, to_bias = map(sum, zip(*parallel(image, range(len(maps))), strict=True))
        return (
            torch.from_numpy(to_maps).permute(0, 3, 1, 2),
            torch.from_numpy(np.tensordot(TAPS, to_filters, 1).reshape(taps.shape)).permute(3, 2, 0, 1),
            torch.from_numpy(to_bias),
            None,
        )
