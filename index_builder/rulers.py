"""Whether a picture shows a millimetre ruler at the scale that is claimed for it."""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from outsole.engine.arrays import Array

#: Pictures are looked at with this many pixels for each claimed millimetre.
PX_PER_MM = 6
#: A stretch of this many centimetres must keep time, which holds the scale to about 1%.
STRETCH_CM = 6
#: The least standard deviation of a stretch with ticks, in grey levels.
LEAST_CONTRAST = 6


def _along_rows(grey: Array) -> bool:
    """Ticks every millimetre, with longer ones every five or ten beside them. A tread's ribs have no such pair."""
    length = STRETCH_CM * 10 * PX_PER_MM
    if grey.shape[1] < length or len(grey) < 3 * PX_PER_MM:
        return False
    bands = cv2.resize(grey, (grey.shape[1], len(grey) // PX_PER_MM), interpolation=cv2.INTER_AREA)
    stretches = sliding_window_view(bands.astype(np.float32), length, 1)[:, :: length // 2]
    power = np.abs(np.fft.rfft(stretches)) ** 2
    power[..., :3] = 0
    total = np.maximum(power.sum(2), (LEAST_CONTRAST * length) ** 2 / 2)
    millimetres = power[..., :: 10 * STRETCH_CM].sum(2) / total
    centimetres = power[..., ::STRETCH_CM].sum(2) / total
    fives = power[..., 2 * STRETCH_CM : 10 * STRETCH_CM : 2 * STRETCH_CM].min(2) / total
    long = ((centimetres > 0.7) & (fives > 0.02)).astype(np.uint8)
    return bool(((millimetres > 0.5) & (cv2.dilate(long, np.ones((9, 1), np.uint8)) > 0)).any())


def shows_ruler(grey: Array) -> bool:
    """In (H, W) uint8 at PX_PER_MM, along either side within a few degrees."""
    return _along_rows(grey) or _along_rows(np.ascontiguousarray(grey.T))
