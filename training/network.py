"""The learned basis in torch. `outsole.engine.basis` runs the same network without it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from outsole.engine import symmetry
from outsole.engine.arrays import Array
from outsole.engine.basis import CHANNELS, DILATIONS, GATE_OFFSET, SATURATION
from training.residual import Residual


class TiedConv(nn.Module):
    """A valid convolution whose filters are turned and mirrored copies of one another."""

    orbit: Tensor

    def __init__(self, inputs: int, outputs: int, side: int, gain: float = 1) -> None:
        super().__init__()
        index = np.arange(outputs * inputs * side * side).reshape(side, side, outputs, inputs)
        moved = []
        for g in range(symmetry.SYMMETRIES):
            copy = symmetry.move(index, g)[:, :, symmetry.channel_order(outputs, g)]
            moved.append(copy[..., symmetry.channel_order(inputs, g)] if inputs > 1 else copy)
        position = np.argsort(index.transpose(2, 3, 0, 1).ravel())
        self.register_buffer("orbit", torch.from_numpy(position[np.stack(moved).transpose(0, 3, 4, 1, 2)]), False)
        self.weight = nn.Parameter(torch.randn(outputs, inputs, side, side) * gain * (8 / inputs) ** 0.5 / side)
        self.bias = nn.Parameter(torch.zeros(outputs // symmetry.SYMMETRIES))
        self.weight.data = self.filters().detach()

    def filters(self) -> Tensor:
        return self.weight.flatten()[self.orbit].mean(0)

    def offsets(self) -> Tensor:
        return self.bias.repeat_interleave(symmetry.SYMMETRIES)

    def forward(self, x: Tensor) -> Tensor:
        return functional.conv2d(x, self.filters(), self.offsets())


class Network(nn.Module):
    """(N, 1, H, W) normalised images to (N, C, H / 4 - 17, W / 4 - 17) responses."""

    def __init__(self, width: int = 96) -> None:
        super().__init__()
        self.fine = TiedConv(1, width // 2, 10)
        self.coarse = TiedConv(1, width // 2, 10)
        self.blocks: Any = nn.ModuleList(TiedConv(width, width, 3, 0.8) for _ in DILATIONS)
        self.head = TiedConv(width, CHANNELS, 1, 0.5)
        self.gate = TiedConv(width, symmetry.SYMMETRIES, 1, 0.01)

    @staticmethod
    def _rectified(x: Tensor, layer: TiedConv) -> Tensor:
        """A stride-2 convolution with no bias, then the absolute value: polarity drops out."""
        x = functional.pixel_unshuffle(x, 2).contiguous(memory_format=torch.channels_last)
        # The gradient of this spelling of `abs` takes one pass, not two.
        return functional.leaky_relu(functional.conv2d(x, functional.pixel_unshuffle(layer.filters(), 2)), -1)

    def forward(self, image: Tensor) -> Tensor:
        fine = functional.avg_pool2d(self._rectified(image[..., 4:-4, 4:-4], self.fine), 2)
        coarse = self._rectified(functional.avg_pool2d(image, 2), self.coarse)
        x = torch.cat([fine, coarse], 1) - 0.5
        for dilation, block in zip(DILATIONS, self.blocks, strict=True):
            x = Residual.apply(x, block.filters(), block.offsets(), dilation)
        confidence = (self.gate(x).permute(0, 2, 3, 1).mean(-1, keepdim=True) + GATE_OFFSET).sigmoid()
        x = self.head(x).permute(0, 2, 3, 1)
        x = x * (confidence * (x.square().sum(-1, keepdim=True) + SATURATION).rsqrt())
        return functional.avg_pool2d(x.permute(0, 3, 1, 2), 2, 1)

    def export(self) -> dict[str, Array]:
        """The weights as `outsole.engine.basis.Basis` takes them: (rows, columns, inputs, outputs)."""
        layers = {"fine": self.fine, "coarse": self.coarse, "head": self.head, "gate": self.gate}
        layers |= {f"block{k}": block for k, block in enumerate(self.blocks)}
        arrays = {name: layer.filters().permute(2, 3, 1, 0) for name, layer in layers.items()}
        arrays |= {f"{name}_bias": layers[name].offsets() for name in layers.keys() - {"fine", "coarse"}}
        return {name: array.detach().contiguous().numpy() for name, array in arrays.items()}
