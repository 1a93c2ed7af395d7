"""Replaces the operator Flatten, which Barracuda 2 takes for a change of layout when it follows a convolution."""

from __future__ import annotations

from typing import Any

import numpy as np

from trainers.networks.onnx_messages import ModelProto, TensorProto
from trainers.policy.runtime import open_session


def flatten_as_reshape(model: bytes) -> bytes:
    """Each Flatten that keeps the batch in front becomes a Reshape to [-1, width], as in the official models."""
    stored = ModelProto.FromString(model)
    flattens = [node for node in stored.graph.node if node.op_type == "Flatten" and _axis(node) != 0]
    if not flattens:
        return model
    widths = _widths(model, [node.output[0] for node in flattens])
    for node, width in zip(flattens, widths, strict=True):
        target = f"{node.output[0]}_shape"
        stored.graph.initializer.add(name=target, dims=[2], data_type=TensorProto.INT64, int64_data=[-1, width])
        node.op_type = "Reshape"
        node.input.append(target)
        del node.attribute[:]
    return bytes(stored.SerializeToString())


def _axis(node: Any) -> int:
    return next((attribute.i for attribute in node.attribute), 1)


def _widths(model: bytes, tensors: list[str]) -> list[int]:
    """Found by running the model, since shape inference gives up after a Reshape whose target is computed."""
    probe = ModelProto.FromString(model)
    for name in tensors:
        probe.graph.output.add(name=name)
    session = open_session(probe.SerializeToString())
    feed = {tensor.name: np.ones((2, *tensor.shape[1:]), np.float32) for tensor in session.get_inputs()}
    return [found.shape[1] for found in session.run(tensors, feed)]
