"""Train the basis: a 32 px window of a scene print must pick out the same window of its reference."""

import time
from pathlib import Path

import click
import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from outsole.engine import symmetry
from training.network import Network
from training.pairs import Pairs

BATCH, FRESH_PAIRS = 12, 5
#: In cells 8 px apart. Neighbouring windows overlap by half.
WINDOW_SIDE = 4
#: Moved copies of the references cost no network pass and serve as further wrong answers.
DECOY_SYMMETRIES = (0, 2, 4, 6)
PEAK_RATE = 0.012


def _windows(responses: Tensor) -> Tensor:
    """(N, C, H, W) to (N, windows, values), from every second cell, as a reference is stored."""
    return functional.unfold(responses[..., ::2, ::2], WINDOW_SIDE, stride=WINDOW_SIDE // 2).transpose(1, 2)


def _moved(windows: Tensor, g: int) -> Tensor:
    index = np.arange(windows.shape[-1]).reshape(-1, WINDOW_SIDE, WINDOW_SIDE).transpose(1, 2, 0)
    return windows[..., torch.from_numpy(symmetry.move_responses(index, g).transpose(2, 0, 1).flatten())]


def window_loss(responses: Tensor, maps: Tensor, log_gain: Tensor) -> Tensor:
    """Cross entropies of picking the right window: among other treads' windows, and among its own tread's too.

    The first rewards recognising a texture. The second rewards what a sum over many parts gains most from:
    whatever differs from place to place.
    """
    references, probes = responses[0::2], responses[1::2]
    places = functional.affine_grid(functional.pad(maps, (0, 1)), list(probes.shape), align_corners=False)
    probes = functional.grid_sample(probes, places, padding_mode="border", align_corners=False)
    references, probes = _windows(references), _windows(probes)
    references = references / (references.square().sum(-1, keepdim=True) + 0.25).sqrt()
    probes = probes * (log_gain.exp() / WINDOW_SIDE)
    decoys = torch.cat([_moved(references, g) for g in DECOY_SYMMETRIES], 1)
    wrong = (probes.flatten(0, 1) @ decoys.flatten(0, 1).T).view(*probes.shape[:2], *decoys.shape[:2])
    wrong = (wrong.logsumexp(3) - 1e4 * torch.eye(len(probes))[:, None]).logsumexp(2)
    own = probes @ references.transpose(1, 2)
    right = own.diagonal(0, 1, 2)
    which_tread, also_where = wrong.logaddexp(right) - right, wrong.logaddexp(own.logsumexp(2)) - right
    return torch.stack([which_tread.mean(), also_where.mean()])


class Muon(torch.optim.Optimizer):
    """Momentum whose step is made orthogonal by Newton-Schulz iterations (Jordan et al., 2024)."""

    def __init__(self, weights: list[Tensor]) -> None:
        super().__init__(weights, {"lr": 0.0})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override, unused-ignore]
        rate = self.param_groups[0]["lr"]
        for weight in self.param_groups[0]["params"]:
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
            x = weight.grad.lerp(momentum.lerp_(weight.grad, 0.08), 0.92).flatten(1)
            x = x / (x.norm() + 1e-12)
            for _ in range(5):
                gram = x @ x.T
                x = 3.4445 * x + (-4.775 * gram + 2.0315 * gram @ gram) @ x
            weight.mul_(1 - 0.02 * rate).sub_(x.view_as(weight), alpha=rate)


def train(checkpoint: Path, steps: int, decay_steps: int) -> Network:
    """Train until `steps`, resuming from `checkpoint`; the rate falls to 0 over the last `decay_steps`."""
    cv2.setNumThreads(1)
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    network, log_gain = Network(), torch.nn.Parameter(torch.tensor(3.2))
    network.register_parameter("log_gain", log_gain)
    filters: list[Tensor] = [p for p in network.parameters() if p.ndim == 4]
    optimisers = [Muon(filters), torch.optim.Adam([p for p in network.parameters() if p.ndim < 4])]
    start = 0
    if checkpoint.exists():
        start, weights = torch.load(checkpoint)
        network.load_state_dict(weights)
    pairs, losses, began = Pairs(seed=start), [], time.perf_counter()
    for step in range(start + 1, steps + 1):
        tiles, maps = pairs.batch(BATCH, FRESH_PAIRS)
        responses = network(torch.from_numpy(tiles).flatten(0, 1)[:, None])
        loss = window_loss(responses, torch.from_numpy(maps), log_gain)
        drift = responses.mean((0, 2, 3)).view(-1, symmetry.SYMMETRIES).mean(1).square().sum()
        (loss.mean() + 10 * drift).backward()
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = PEAK_RATE * min(1, (step - start) / 15, (steps + 1 - step) / decay_steps)
            optimiser.step()
            optimiser.zero_grad()
        losses.append(loss.tolist())
        if step % 50 == 0 or step == steps:
            minutes = (time.perf_counter() - began) / 60
            click.echo(
                f"step {step}: loss {np.mean(losses[-50:], 0).round(3)}, gain {log_gain.exp():.1f}, {minutes:.1f} min",
                err=True,
            )
            torch.save((step, network.state_dict()), checkpoint.with_suffix(".part"))
            checkpoint.with_suffix(".part").replace(checkpoint)
    return network
