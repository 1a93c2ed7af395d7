"""Unity's image encodings, to and from height x width x channels."""

from __future__ import annotations

import io
import re
import struct
from collections.abc import Sequence

import numpy as np
from PIL import Image

from envs.unity.limits import MAX_PNG_PLANES, MAX_SENSOR_VALUES

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
CHANNELS_FIRST, CHANNELS_LAST = (1, 2, 2), (2, 2, 1)


def version_numbers(version: str) -> tuple[int, ...]:
    """`3.0.0-exp.1` gives (3, 0, 0). Text that is no version gives ()."""
    match = re.match(r"\s*(\d{1,9}(?:\.\d{1,9})*)", version)
    return tuple(map(int, match[1].split("."))) if match else ()


def shape_is_channels_first(properties: Sequence[int], package_version: str) -> bool:
    if tuple(properties) in (CHANNELS_FIRST, CHANNELS_LAST):
        return tuple(properties) == CHANNELS_FIRST
    return version_numbers(package_version) >= (3,)


def float_order(package_version: str) -> str:
    """The order of uncompressed floats under a channel-first shape. 3.0 to 4.0.0 contradict the shape."""
    return "hwc" if (3,) <= version_numbers(package_version) < (4, 0, 1) else "chw"


def _split_pngs(data: bytes) -> list[bytes]:
    """Files lie back to back with no lengths, and pixel data may look like a signature: walk the chunks."""
    files, start = [], 0
    while start < len(data):
        if not data.startswith(_PNG_SIGNATURE, start):
            raise ValueError("the data is not PNG")
        end, kind = start + len(_PNG_SIGNATURE), b""
        while kind != b"IEND":
            kind = data[end + 4 : end + 8]
            end += 12 + int.from_bytes(data[end : end + 4], "big")
            if end > len(data):
                raise ValueError("a PNG file is cut short")
        files.append(data[start:end])
        if 3 * len(files) > MAX_PNG_PLANES:
            break
        start = end
    return files


def _require_few_planes(count: int, height: int, width: int) -> None:
    # A gray channel travels as three planes.
    if count > (most := min(MAX_PNG_PLANES, 3 * MAX_SENSOR_VALUES // max(height * width, 1))):
        raise ValueError(f"the PNG data has more planes than the limit for its size, {most}")


def _decode_file(file: bytes, height: int, width: int) -> np.ndarray:
    # Read here, as Pillow would warn of a huge size before we could refuse it.
    kind, wide, high = struct.unpack_from(">4sII", file.ljust(24), len(_PNG_SIGNATURE) + 4)
    if kind == b"IHDR" and (high, wide) != (height, width):
        raise ValueError(f"a PNG is {high} high and {wide} wide, not {height} and {width}")
    try:
        image = Image.open(io.BytesIO(file), formats=["PNG"])
        if image.size != (width, height):
            raise ValueError("its header is misplaced")
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    except Exception as error:  # Pillow lets through whatever its parsers of damaged chunks raise.
        raise ValueError(f"a PNG file is damaged ({error})") from error


def _decode_planes(data: bytes, height: int, width: int) -> np.ndarray:
    files = _split_pngs(data)
    _require_few_planes(3 * len(files), height, width)
    planes = [_decode_file(file, height, width) for file in files]
    if not planes:
        raise ValueError("the PNG data is empty")
    return planes[0] if len(planes) == 1 else np.concatenate(planes, axis=2)


def decode_png(data: bytes, shape: Sequence[int], mapping: Sequence[int], exact: bool = False) -> np.ndarray:
    """One image of `shape` (H, W, C) from one or more PNG files. Raises ValueError on bad data.

    `mapping` names the channel of each plane; -1 drops it, and planes that share one are averaged.
    The result is uint8, with such averages rounded, or with `exact` float32 in [0, 1].
    """
    height, width, channels = shape
    _require_few_planes(max(len(mapping), channels), height, width)
    planes = _decode_planes(data, height, width)
    found = planes.shape[2]
    if not mapping and channels == 1:
        mapping = [0, 0, 0]
    if mapping:
        if found > len(mapping) or set(mapping) - {-1} != set(range(channels)):
            raise ValueError(f"the mapping {list(mapping[:48])} does not turn {found} PNG planes into {channels}")
        # Before package 4.1, one black PNG stands in for a whole frame from before the episode.
        planes = np.pad(planes, ((0, 0), (0, 0), (len(mapping) - found, 0)))
        targets = np.asarray(mapping)
        image = np.stack([planes[:, :, targets == c].mean(2, np.float32) for c in range(channels)], axis=2)
    elif found < channels:
        raise ValueError(f"the PNG data holds {found} planes, not {channels}")
    else:
        image = planes[:, :, :channels]
    if exact:
        return image / np.float32(255)
    return image if image.dtype == np.uint8 else np.rint(image).astype(np.uint8)


def encode_png(image: np.ndarray) -> bytes:
    """A uint8 image [H, W, C] as Unity sends it: RGB files back to back, gray as three equal planes."""
    channels = image.shape[2]
    if channels == 1:
        image = image.repeat(3, axis=2)
    elif channels % 3:
        image = np.pad(image, ((0, 0), (0, 0), (0, -channels % 3)))
    files = io.BytesIO()
    for first in range(0, image.shape[2], 3):
        Image.fromarray(image[:, :, first : first + 3]).save(files, "PNG", compress_level=1)
    return files.getvalue()
