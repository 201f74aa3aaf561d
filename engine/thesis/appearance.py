"""From filter responses to evidence: the sigmoid, the background and the likelihood ratio (3.3, 4.1.1, 4.2)."""

from collections.abc import Iterable

import cv2
import numpy as np

from outsole.engine.arrays import Array
from outsole.engine.contrast import normalise
from outsole.engine.thesis.bases import TURNS, bank
from outsole.engine.thesis.presets import TreeParams

BACKGROUND_BINS = 64


def responses(params: TreeParams, image: Array, area: Array | None = None) -> Array:
    """(channels, H, W) amplitudes of (H, W) uint8, scaled to a root mean square of 1 within `area`."""
    filters = bank(params.basis)
    amplitudes = filters.amplitudes(normalise(image / np.float32(255), area))
    inside = amplitudes.reshape(len(amplitudes), -1) if area is None else amplitudes[:, area]
    # A LoG's response is split between two channels, of which one is 0.
    power = float(np.einsum("ij,ij->i", inside, inside).mean()) / inside.shape[1] * (1 if filters.is_energy else 2)
    amplitudes /= np.sqrt(power) + 1e-9
    return amplitudes


def features(params: TreeParams, amplitudes: Array) -> Array:
    """The sigmoid of 3.3, which is a scaled tanh: of the energy of a Gabor pair, or of a LoG's coefficient."""
    scaled = amplitudes * params.response_rms
    if bank(params.basis).is_energy:
        scaled *= scaled
    return params.saturation * np.tanh(scaled / params.saturation)


def amplitudes_of(params: TreeParams, values: Array) -> Array:
    """The inverse of `features`."""
    scaled = params.saturation * np.arctanh(values / params.saturation)
    return (np.sqrt(scaled) if bank(params.basis).is_energy else scaled) / params.response_rms


def perturbed(params: TreeParams, maps: Array, reach_px: int, reach_deg: float = 0) -> Array:
    """The best of (channels, H, W) maps within a leaf's reach in place and orientation (3.4.1)."""
    window = np.ones((2 * reach_px + 1, 2 * reach_px + 1), np.uint8)
    maps = np.stack([cv2.dilate(channel, window) for channel in maps])
    orientations = bank(params.basis).orientations
    by_kind = maps.reshape(-1, orientations, *maps.shape[1:])
    for _ in range(min(round(reach_deg * TURNS / 360), orientations // 2)):
        by_kind = np.maximum(by_kind, np.maximum(np.roll(by_kind, 1, 1), np.roll(by_kind, -1, 1)))
    return by_kind.reshape(maps.shape)


def feature_levels(params: TreeParams) -> Array:
    """The middle of each bin of the background."""
    return (np.arange(BACKGROUND_BINS) + 0.5) * params.saturation / BACKGROUND_BINS


def learn_background(params: TreeParams, pictures: Iterable[Array]) -> Array:
    """q: the share of the pictures' features in each bin."""
    counts = np.ones(BACKGROUND_BINS)
    for picture in pictures:
        values = features(params, responses(params, picture)[:, ::3, ::3])
        counts += np.histogram(values, BACKGROUND_BINS, (0, params.saturation))[0]
    return counts / counts.sum()


def log_normaliser(params: TreeParams, background: Array) -> float:
    """log Z(lambda) of equation 3.4."""
    return float(np.log(background @ np.exp(params.weight * feature_levels(params))))
