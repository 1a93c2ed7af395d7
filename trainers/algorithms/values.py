"""The critic's pass over a whole buffer, just before an update."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from trainers.policy.layers import Memory
from trainers.policy.networks import Body, to_tensor

_CHUNK_NUMBERS = 2**21


def encode_in_chunks(body: Body, sensors: Sequence[np.ndarray], device: torch.device) -> Tensor:
    """`body.encode` of many rows, without holding every image as floats at once."""
    rows = int(np.clip(_CHUNK_NUMBERS // sum(sensor[0].size for sensor in sensors), 16, 2048))
    starts = range(0, len(sensors[0]), rows)
    return torch.cat([body.encode([to_tensor(s[i : i + rows], device) for s in sensors]) for i in starts])


def run_memory(memory: Memory, encoded: Tensor, previous: np.ndarray, first_memory: Tensor) -> tuple[Tensor, Tensor]:
    """Run an LSTM along chains of rows, all chains at once. Gives (features, the memory before each row).

    encoded [N, inputs]. previous [N] is the row that each row follows, always an earlier one, or -1 for
    a row that starts from its own row of first_memory [N, size].
    """
    depths = [0] * len(previous)
    for row, before in enumerate(previous.tolist()):
        depths[row] = depths[before] + 1 if before >= 0 else 0
    order = torch.as_tensor(np.argsort(depths, kind="stable"), device=encoded.device)
    follows = torch.as_tensor(previous, device=encoded.device)
    before_row, after_row = first_memory.clone(), torch.empty_like(first_memory)
    for depth, rows in enumerate(order.split(np.bincount(depths).tolist())):
        if depth:
            before_row[rows] = after_row[follows[rows]]
        after_row[rows] = memory(encoded[rows], before_row[rows])[1]
    return after_row[:, : after_row.shape[1] // 2], before_row
