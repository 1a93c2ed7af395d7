"""What Unity's packages cannot load, or load and then run wrongly. No model is written with a fault in its package."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

from trainers.export.packages import BARRACUDA, LEGACY, Packages
from trainers.export.unity_model import UnityModel

# Barracuda 2.0 was seen to fail, and 3.0, of package 2.3, to work. Those between are taken to fail.
_BARRACUDA_2 = Packages("packages before 2.3 (Barracuda 2)", before=(2, 3))
_SENTIS = Packages("packages 3.0 and later", first=(3,))
_SENTIS_2_1 = Packages("package 3.0.0 (Sentis 2.1.0)", first=(3,), before=(4,))

# By operator: where it does not import, and what does.
_MISSING_OPERATORS = {
    "Erf": (_BARRACUDA_2, "use SiLU or ReLU in place of GELU"),
    "ReduceL2": (BARRACUDA, "write a norm as ((x * x).sum(-1, keepdim=True) + 1e-12).sqrt()"),
    "GRU": (Packages("every package"), "use nn.GRUCell, or the setting 'memory'"),
}


class Fault(NamedTuple):
    """Something in a model that fails in some packages."""

    cause: str
    packages: Packages
    remedy: str

    def __str__(self) -> str:
        return f"{self.cause} in {self.packages.name}"


def faults_in(model: UnityModel, package: str) -> list[Fault]:
    """Why this version of the package cannot use the model. A version that is not known has no faults."""
    faults = [*_interface_faults(model), *operator_faults(model), *output_faults(model)]
    return [fault for fault in faults if fault.packages.include(package)]


def _interface_faults(model: UnityModel) -> Iterator[Fault]:
    export_again = "export the checkpoint with --unity-package set to the game's version"
    upgrade = "upgrade the game's package, and export for that"
    if model.format_version == 3:
        yield Fault("model format 3 does not load", LEGACY, export_again)
    if model.format_version == 2 and "recurrent_in" in model.inputs:
        yield Fault("memory in model format 2 does not load", Packages("packages 2.0 and later", (2,)), export_again)
    if {"continuous_actions", "discrete_actions"} <= set(model.outputs):
        yield Fault("both kinds of action at once do not run", Packages("packages before 1.7", before=(1, 7)), upgrade)
    if model.buffer_inputs:
        yield Fault("a Buffer Sensor does not exist", Packages("packages before 1.9", before=(1, 9)), upgrade)
        wrong_in = _SENTIS if model.takes_scrambled_buffers else BARRACUDA
        yield Fault("its Buffer Sensor is read in the wrong order", wrong_in, export_again)


def operator_faults(model: UnityModel) -> Iterator[Fault]:
    for operator in sorted(model.operators & _MISSING_OPERATORS.keys()):
        yield Fault(f"the operator {operator} fails to import", *_MISSING_OPERATORS[operator])
    if _flattens_a_convolution(model.stored.graph):
        yield Fault("the operator Flatten gives wrong actions after Conv", _BARRACUDA_2, "use x.reshape(-1, size)")


def output_faults(model: UnityModel) -> Iterator[Fault]:
    if twins := _equal_outputs(model.stored.graph):
        cause = f"the equal outputs {' and '.join(twins)} do not import"
        yield Fault(cause, _SENTIS_2_1, "export the checkpoint again, or upgrade Sentis to 2.1.3")


def _flattens_a_convolution(graph: Any) -> bool:
    convolved: set[str] = set()
    for node in graph.node:
        if node.op_type == "Conv" or convolved.intersection(node.input):
            if node.op_type == "Flatten":
                return True
            convolved.update(node.output)
    return False


def _equal_outputs(graph: Any) -> list[str]:
    """Two outputs that are computed alike, which an importer may merge. Constant outputs are stored, not computed."""
    numbers: dict[Any, int] = {}  # One for each different computation.

    def number_of(computation: Any) -> int:
        return numbers.setdefault(computation, len(numbers))

    tensors: dict[str, Any] = {array.name: number_of(_contents(array)) for array in graph.initializer}
    computed = {graph_input.name for graph_input in graph.input} - tensors.keys()
    for node in graph.node:
        sources = tuple(tensors.get(name, name) for name in node.input)
        attributes = tuple(attribute.SerializeToString() for attribute in node.attribute)
        for index, name in enumerate(node.output):
            is_copy = node.op_type == "Identity"
            tensors[name] = sources[0] if is_copy else number_of((node.op_type, attributes, sources, index))
        if computed.intersection(node.input):
            computed.update(node.output)
    names = [output.name for output in graph.output if output.name in computed]
    pairs = itertools.combinations(names, 2)
    return next(([one, other] for one, other in pairs if tensors.get(one, one) == tensors.get(other, other)), [])


def _contents(array: Any) -> tuple[Any, ...]:
    return tuple(array.dims), array.raw_data, tuple(array.float_data), tuple(array.int64_data)
