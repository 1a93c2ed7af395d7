"""The order of uncompressed image floats, told from their pixels. A demonstration file does not state it."""

from __future__ import annotations

import numpy as np

_SMALLEST_SIDE = 8
_CLEARLY_SMOOTHER = 0.6


def order_in_pixels(floats: np.ndarray, channels: int, height: int, width: int) -> str | None:
    """ "hwc" or "chw" for `floats` [images, values], or None if they do not tell, as for noise or a sparse grid.

    Neighbouring pixels of a picture are alike, and the wrong order tears them apart.
    """
    if min(height, width) < _SMALLEST_SIDE:
        return None
    hwc, chw = floats.reshape(-1, height, width, channels), floats.reshape(-1, channels, height, width)
    rough_hwc, rough_chw = _roughness(hwc, 1, 2), _roughness(chw, 2, 3)
    if rough_hwc < _CLEARLY_SMOOTHER * rough_chw:
        return "hwc"
    # Equal channels, as of gray or stacked frames, also look smooth when they are taken for pixels of one row.
    has_equal_channels = np.abs(np.diff(hwc, axis=3)).mean() <= _roughness(chw, 3) / 2
    return "chw" if rough_chw < _CLEARLY_SMOOTHER * rough_hwc and not has_equal_channels else None


def _roughness(images: np.ndarray, *axes: int) -> float:
    """The edges wrap around, so that a lone dot counts the same wherever an order puts it."""
    return sum(float(np.abs(images - np.roll(images, 1, axis)).mean()) for axis in axes)
