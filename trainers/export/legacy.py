"""What differs in a model for the Unity packages 1.x, whose format has the version 2."""

from __future__ import annotations

from collections.abc import Sequence

from trainers.errors import UnsupportedPartError
from trainers.networks.graph import Graph, Value
from trainers.networks.spec import NetworkSpec

_LEAST_PROBABILITY = 1e-20  # Keeps the logarithm of a forbidden action finite.


def add_legacy_inputs(graph: Graph, spec: NetworkSpec, shapes: Sequence[tuple[int, ...]]) -> list[Value]:
    """All vectors come as one, and images are counted apart."""
    if spec.history:
        raise UnsupportedPartError(
            "This agent remembers what it saw, which a model for the packages 1.x cannot, so no .onnx file is written."
            "\nFix: upgrade the game to package 2.0 or later, or train again with --unity-package and its version."
        )
    if spec.state_size:
        raise UnsupportedPartError(
            "A network with memory cannot be written for the packages 1.x, which wire an LSTM up in a way of their "
            "own, so no .onnx file is written.\nFix: remove 'memory' from the settings, or upgrade the game to "
            "package 2.0 or later and export with --unity-package."
        )
    widths = [shape[0] for shape in shapes if len(shape) == 1]
    vector = graph.input("vector_observation", [sum(widths)]) if sum(widths) else None
    sensors = []
    start = images = 0
    for index, shape in enumerate(shapes):
        if len(shape) == 3:
            sensors.append(graph.input(f"visual_observation_{images}", (shape[2], *shape[:2])))
            images += 1
        elif len(shape) != 1:
            sensors.append(graph.input(f"obs_{index}", shape))
        elif vector is None or not shape[0]:
            sensors.append(Value(graph, "", shape))  # An empty sensor is never read.
        else:
            sensors.append(vector if shape == vector.shape else graph.slice(vector, start, start + shape[0]))
            start += shape[0]
    return sensors


def add_legacy_outputs(graph: Graph, spec: NetworkSpec, continuous: Value | None, logits: Value | None) -> None:
    """The player draws discrete actions itself. Packages up to 1.6 know only one kind, under other names."""
    actions = continuous
    if logits is not None:
        branches = [graph.op("Softmax", graph.slice(logits, b.start, b.stop), axis=1) for b in spec.branch_slices]
        actions = graph.op("Log", graph.concat(branches) + _LEAST_PROBABILITY)
        graph.output("discrete_actions", actions)
        graph.constant_output("discrete_action_output_shape", actions.shape)
    if actions is not None and not (spec.continuous and spec.branches):
        graph.output("action", actions)
        graph.constant_output("is_continuous_control", [bool(spec.continuous)])
        graph.constant_output("action_output_shape", actions.shape)
