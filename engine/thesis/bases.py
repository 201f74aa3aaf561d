"""The filter dictionaries: Gabor (3.2), the extended Gabor bank (6.2.4) and Laplacians of Gaussians (4.3.1)."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy import fft

from outsole.engine.arrays import Array

#: Elements turn in steps of a full circle over this.
TURNS = 32
GABOR_SIGMA_PX = 4.0
LOG_VARIANCES_PX2 = (1, 2, 3, 4)


@dataclass(frozen=True)
class Bank:
    """Filters of zero mean and unit norm. Channel `kind * orientations + k` is a kind at turn k."""

    filters: Array  #: (kinds, orientations, side, side); complex for a Gabor pair, real for a LoG
    inverted: Array  #: for each kind, the one that answers it in an inverted image

    @property
    def kinds(self) -> int:
        return len(self.filters)

    @property
    def orientations(self) -> int:
        return self.filters.shape[1]

    @property
    def is_energy(self) -> bool:
        """Whether features come from squared amplitudes, as for Gabor pairs."""
        return np.iscomplexobj(self.filters)

    def amplitudes(self, image: Array) -> Array:
        """(channels, H, W) float32: the modulus of a pair's response, or the positive part of a LoG's."""
        side = self.filters.shape[2]
        shape = [fft.next_fast_len(length + side) for length in image.shape]
        spectrum = fft.fft2(image, shape)
        out = np.empty((self.kinds * self.orientations, *image.shape), np.float32)
        for channel, kernel in enumerate(self.filters.reshape(-1, side, side)):
            response = fft.ifft2(spectrum * fft.fft(fft.fft(kernel, shape[0], 0), shape[1], 1))
            response = response[side // 2 :, side // 2 :][: image.shape[0], : image.shape[1]]
            out[channel] = np.abs(response) if self.is_energy else response.real.clip(0)
        return out

    @cached_property
    def overlap(self) -> Array:
        """(channels, channels, 2 side - 1, 2 side - 1): the squared correlation of two filters at each offset.

        A LoG's magnitude stands in for it: two that overlap heavily can still have a correlation of 0.
        """
        side = self.filters.shape[2]
        kernels = self.filters.reshape(-1, side, side)
        halves = [kernels.real, kernels.imag] if self.is_energy else [np.abs(kernels)]
        spectra = fft.rfft2(np.stack(halves), (2 * side - 1, 2 * side - 1))
        rows = (
            np.square(fft.irfft2(spectra[:, None, None, k] * spectra.conj(), (2 * side - 1,) * 2)).sum((0, 1))
            for k in range(len(kernels))
        )
        return fft.fftshift(np.stack(list(rows)), (2, 3)) / len(halves)


def _standardised(kernels: Array) -> Array:
    kernels = kernels - kernels.mean((-2, -1), keepdims=True)
    return (kernels / np.sqrt(np.square(kernels).sum((-2, -1), keepdims=True))).astype(np.float32)


def _gabors(frequencies: Array) -> Bank:
    y, x = np.mgrid[-10:11, -10:11]
    # The small turn keeps the odd filter of frequency pi from vanishing on the pixel grid.
    angles = 2 * np.pi * np.arange(TURNS // 2)[:, None, None] / TURNS + 1e-3
    phases = frequencies[:, None, None, None] * (y * np.cos(angles) + x * np.sin(angles))
    envelope = np.exp(-(x * x + y * y) / (2 * GABOR_SIGMA_PX**2))
    pairs = _standardised(envelope * np.cos(phases)) + 1j * _standardised(envelope * np.sin(phases))
    return Bank(pairs, np.arange(len(frequencies)))


def _laplacians() -> Bank:
    """Equation 4.5, with the minus sign in its exponent."""
    y, x = np.mgrid[-8:9, -8:9]
    spread = (x * x + y * y) / (2 * np.array(LOG_VARIANCES_PX2)[:, None, None, None])
    dark = _standardised((spread - 1) * np.exp(-spread))
    return Bank(np.concatenate([dark, -dark]), np.roll(np.arange(2 * len(dark)), len(dark)))


@cache
def bank(name: str) -> Bank:
    if name == "log":
        return _laplacians()
    return _gabors(np.pi / 8 * (np.arange(1, 9) if name == "gabor-bank" else np.array([2])))
