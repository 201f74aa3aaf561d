"""The classical comparator of the thesis's 6.2.1: phase correlation of log-polar spectra.

The magnitude of an image's spectrum ignores shifts. In log-polar coordinates, turning and scaling the image
become shifts of that spectrum, so the height of the phase correlation's peak ignores all three.
"""

import cv2
import numpy as np
from scipy import fft

from outsole.engine.arrays import Array
from outsole.engine.contrast import normalise
from outsole.engine.geometry import resample

SIDE_PX, ANGLES, RADII = 640, 180, 192
#: In cycles for each pixel.
LOWEST, HIGHEST = 0.01, 0.35


def signature(picture: Array) -> Array:
    """The unit-magnitude spectrum of the log-polar spectrum of (H, W) uint8."""
    taper = np.sqrt(np.outer(*map(np.hanning, picture.shape))).astype(np.float32)
    framed = resample(normalise(picture / 255) * taper, np.eye(2), (SIDE_PX, SIDE_PX))
    magnitude = cv2.GaussianBlur(np.abs(fft.fftshift(fft.fft2(framed))), (0, 0), 1)
    angle, radius = np.arange(ANGLES)[:, None] * np.pi / ANGLES, np.geomspace(LOWEST, HIGHEST, RADII) * SIDE_PX
    x, y = ((SIDE_PX / 2 + radius * axis(angle)).astype(np.float32) for axis in (np.cos, np.sin))
    polar = np.log1p(cv2.remap(magnitude, x, y, cv2.INTER_LINEAR))
    spectrum = fft.rfft2((polar - polar.mean(0)) * np.hanning(RADII).astype(np.float32))
    return spectrum / (np.abs(spectrum) + 1e-9)


def scores(probe: Array, references: Array) -> Array:
    """The peak of the phase correlation of one signature with each of many."""
    return fft.irfft2(references * probe.conj(), (ANGLES, RADII), workers=-1).max((1, 2))
