"""A user's own network body."""

from __future__ import annotations

import copy
import io
import re
import warnings
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from trainers.errors import SettingsError, UnsupportedPartError
from trainers.networks.graph import Graph, Value
from trainers.networks.spec import NetworkSpec
from trainers.system.extensions import BODY, load_extension


class NetworkBody(nn.Module):
    """Turns sensors into features [N, any width]. `spec.sensors` has their shapes.

    Every sensor arrives as floats, and an image as [N, height, width, channels] in 0 to 1. A body always
    runs in eval mode, so that it learns with the outputs that it acted with.
    """

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__()
        self.spec = spec

    def forward(self, sensors: list[Tensor]) -> Tensor:
        raise NotImplementedError


def make_body(spec: NetworkSpec) -> tuple[NetworkBody, int]:
    """The body that the spec names, and the width of its features. The settings have imported its module."""
    assert spec.body
    cls = load_extension(BODY, spec.body, may_import=False)
    if not (isinstance(cls, type) and issubclass(cls, NetworkBody)):
        raise SettingsError(
            f"The body {spec.body!r} is not a NetworkBody.\nFix: subclass trainers.policy.custom_body.NetworkBody."
        )
    try:
        body = cls(spec).eval()
        with torch.no_grad():
            _, width = body([torch.zeros(2, *shape) for shape in spec.sensors]).shape
    except Exception as error:  # A user's code can raise anything.
        raise SettingsError(
            f"The body {spec.body!r} cannot turn sensors of shapes {list(spec.sensors)} into features [N, width] "
            f"({type(error).__name__}: {error}).\nFix: correct it; --debug shows where."
        ) from error
    return body, width


def run_body(body: nn.Module, sensors: Sequence[Tensor]) -> Tensor:
    return body([sensor / 255 if sensor.dtype == torch.uint8 else sensor for sensor in sensors])


def body_to_onnx(body: NetworkBody, graph: Graph, sensors: Sequence[Value], width: int) -> Value:
    """Traced by torch's older exporter, with the weights that the body has now."""
    channels_last = [graph.transpose(sensor, 2, 3, 1) if len(sensor.shape) == 3 else sensor for sensor in sensors]
    inputs = {f"sensor_{index}": sensor for index, sensor in enumerate(channels_last)}
    file = io.BytesIO()
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            torch.onnx.export(
                copy.deepcopy(body).cpu(),
                ([torch.zeros(2, *shape) for shape in body.spec.sensors],),
                file,  # type: ignore[arg-type]
                input_names=list(inputs),
                dynamic_axes={name: {0: "batch"} for name in inputs},
                opset_version=9,
                dynamo=False,
            )
    except Exception as error:  # The exporter's errors have no common base.
        cause = re.split(r"\n| +\[Caused by", str(error))[0]
        raise UnsupportedPartError(
            f"The body {body.spec.body} cannot be written as ONNX opset 9 ({cause}), so no .onnx file is written; the "
            "checkpoints run from Python.\nFix: for a model that runs in Unity, use simpler layers."
        ) from error
    return graph.include(file.getvalue(), inputs, [width])
