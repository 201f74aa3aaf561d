"""Train the network that describes the locator's local features."""

from collections.abc import Sequence
from typing import NamedTuple

import click
import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from outsole.engine import symmetry
from outsole.engine.arrays import Array
from outsole.engine.masks import features
from outsole.engine.masks.cues import CUE_PX, CUES, LEVELS, moved
from outsole.engine.masks.features import AXIS, CENTRE, CLASSES, DILATIONS, FEATURE_PX, OUTPUTS, REACH_PX, SIDES, WIDTH
from outsole.engine.synth.photographs import Photograph, Step

BATCH = 8


class Example(NamedTuple):
    cues: Array
    targets: Array  #: (n, m, 9) float16, as the network's outputs, with the share of each class in place of its odds
    steps: list[Step]  #: in pixels from the picture's centre


def box_of(step: Step) -> tuple[complex, Array]:
    """The centre of a print, and its length and width."""
    own = step.outline @ [1, 1j] / step.toe
    low, high = (np.array([end(own.real), end(own.imag)]) for end in (np.min, np.max))
    return complex(*(low + high) / 2) * step.toe, high - low


def example(photograph: Photograph, cues: Array) -> Example:
    full, shape = np.array(cues.shape[:2]) * CUE_PX, photograph.image.shape
    spare = np.c_[(full - shape) // 2, (full - shape + 1) // 2]

    def shares(area: Array) -> Array:
        return cv2.resize(
            np.pad(area.astype(np.float32), spare), full[::-1] // FEATURE_PX, interpolation=cv2.INTER_AREA
        )

    steps = [step._replace(outline=step.outline + spare[::-1, 0] - (full[::-1] - 1) / 2) for step in photograph.steps]
    targets = np.zeros((*full // FEATURE_PX, 9), np.float32)
    y, x = np.indices(targets.shape[:2]) * FEATURE_PX + (FEATURE_PX - full[:, None, None]) / 2
    for seen, step in zip(photograph.steps, steps, strict=True):
        share = shares(
            cv2.fillConvexPoly(np.zeros(shape, np.uint8), seen.outline.astype(np.int32), (1,)) & photograph.ground
        )
        centre, sides = box_of(step)
        way, axis, own = (centre - x - 1j * y) / REACH_PX, step.toe**2, share > targets[..., 0]
        facts = np.broadcast_arrays(share, 0, 0, axis.real, axis.imag, way.real, way.imag, *sides / REACH_PX)
        targets[own] = np.dstack(facts)[own]
    targets[..., 1], targets[..., 2] = shares(photograph.ground) - targets[..., 0], shares(~photograph.ground)
    return Example(cues, targets.astype(np.float16), steps)


class Network(nn.Module):
    """As `features.Describer`."""

    def __init__(self) -> None:
        super().__init__()
        blocks = [nn.Conv2d(WIDTH, WIDTH, 3, padding=d, dilation=d) for stage in DILATIONS for d in stage]
        self.layers = nn.ModuleList([nn.Conv2d(4 * CUES, WIDTH, 1), *blocks, nn.Conv2d(WIDTH, OUTPUTS, 1)])

    def forward(self, cues: Tensor) -> Tensor:
        """The last cue is 0 where a smaller picture has been padded, and so is what each block sees there."""
        layers, shown = iter(self.layers), functional.max_pool2d(cues[:, CUES - 1 :: CUES].sum(1, True).sign(), 2)

        def blocks(values: Tensor, dilations: tuple[int, ...], mask: Tensor) -> Tensor:
            for _ in dilations:
                values = values + next(layers)(values.relu() * mask)
            return values

        doubled = functional.interpolate(shown, scale_factor=2)
        fine = blocks(next(layers)(cues), DILATIONS[0], doubled)
        coarse = blocks(functional.avg_pool2d(fine, 2), DILATIONS[1], shown)
        fine = blocks(fine + functional.interpolate(coarse, scale_factor=2), DILATIONS[2], doubled)
        return next(layers)(fine.relu())

    def export(self) -> dict[str, Array]:
        arrays = {}
        for k in range(len(self.layers)):
            weight, bias = (values.detach().numpy() for values in self.layers[k].parameters())
            arrays[f"layer{k}"] = weight.transpose(2, 3, 1, 0).reshape(-1, len(bias)).astype(np.float16)
            arrays[f"bias{k}"] = bias
        return arrays


def _batch(examples: Sequence[Example], by: int) -> list[Tensor]:
    """Cues and targets under a symmetry, padded to one shape."""
    cues = [features.tiled(moved(own.cues, by)) for own in examples]
    targets = [symmetry.move(own.targets, by).astype(np.float32) for own in examples]
    for own in targets:
        vectors = features.moved_vectors(own, by)
        own[..., AXIS], own[..., CENTRE] = (np.dstack([vector.real, vector.imag]) for vector in vectors)
    shape, stacks = np.max([own.shape[:2] for own in cues], 0), []
    for maps in (cues, targets):
        stack = np.zeros((len(maps), *shape, maps[0].shape[2]), np.float32)
        for to, own in zip(stack, maps, strict=True):
            to[: len(own), : own.shape[1]] = own
        stacks.append(torch.from_numpy(stack).permute(0, 3, 1, 2))
    return [stacks[0] / LEVELS, stacks[1]]


def _losses(out: Tensor, targets: Tensor) -> Tensor:
    classes = -(out[:, CLASSES].log_softmax(1) * targets[:, CLASSES]).sum() / targets[:, CLASSES].sum()
    printed, place = targets[:, :1], slice(AXIS.start, SIDES.stop)
    errors = functional.smooth_l1_loss(out[:, place], targets[:, place], reduction="none", beta=0.3)
    return torch.stack([classes, 0.2 * (errors * printed).sum() / (printed.sum() + 100)])


def train(examples: Sequence[Example], steps: int) -> dict[str, Array]:
    torch.manual_seed(0)
    rng, network = np.random.default_rng(0), Network().to(memory_format=torch.channels_last)  # type: ignore[call-overload, unused-ignore]
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, total_steps=steps, pct_start=0.08)
    examples, losses = sorted(examples, key=lambda own: own.cues.size), []
    for step in range(1, steps + 1):
        # Pictures of about one size waste little on padding.
        near = (rng.integers(len(examples)) + rng.integers(-200, 200, BATCH)) % (2 * len(examples))
        chosen = [examples[min(k, 2 * len(examples) - 1 - k)] for k in near]
        cues, targets = _batch(chosen, int(rng.integers(symmetry.SYMMETRIES)))
        loss = _losses(network(cues), targets)
        optimiser.zero_grad()
        loss.sum().backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        losses.append(loss.detach().numpy())
        if step % 250 == 0:
            click.echo(f"Step {step}: losses {np.mean(losses[-250:], 0).round(3)}", err=True)
    return network.export()
