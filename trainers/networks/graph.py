"""A small builder of ONNX graphs in opset 9, which is what Unity reads.

A graph knows a network's weights by name only, so a worker can fill it with new ones without torch.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from trainers import __version__
from trainers.networks.onnx_messages import AttributeProto, ModelProto, TensorProto

FLOAT, INT64 = TensorProto.FLOAT, TensorProto.INT64
_OPSET, _IR_VERSION = 9, 6


@dataclass(frozen=True)
class Value:
    """A tensor in a graph. `shape` leaves out the batch axis. Supports + - * / with other values and arrays."""

    graph: Graph
    name: str
    shape: tuple[int, ...]

    def __add__(self, other: Any) -> Value:
        return self.graph.op("Add", self, other)

    def __sub__(self, other: Any) -> Value:
        return self.graph.op("Sub", self, other)

    def __mul__(self, other: Any) -> Value:
        return self.graph.op("Mul", self, other)

    def __truediv__(self, other: Any) -> Value:
        return self.graph.op("Div", self, other)


class _Weight(NamedTuple):
    """How an array of the graph is made from a network's weights."""

    names: list[str]
    index: Any
    transposed: bool

    def array(self, weights: Mapping[str, np.ndarray]) -> np.ndarray:
        parts = [weights[name][self.index] for name in self.names]
        array = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)
        return np.ascontiguousarray(array.T if self.transposed else array, np.float32)


class Graph:
    """An ONNX graph. `parameters` are the `named_parameters()` of the network that is written into it."""

    def __init__(self, parameters: Iterable[tuple[str, Any]] = ()) -> None:
        self._parameter_names = {id(parameter): name for name, parameter in parameters}
        self._arrays: dict[str, np.ndarray | _Weight] = {}
        self._nodes: list[tuple[str, list[str], list[str], dict[str, Any]]] = []
        self._inputs: list[tuple[str, int, Sequence[Any]]] = []
        self._outputs: list[tuple[str, int, Sequence[Any]]] = []

    def input(self, name: str, shape: Sequence[int]) -> Value:
        self._inputs.append((name, FLOAT, ["batch", *shape]))
        return Value(self, name, tuple(shape))

    def output(self, name: str, tensor: Value, dtype: int = FLOAT) -> None:
        self._nodes.append(("Identity", [tensor.name], [name], {}))
        self._outputs.append((name, dtype, ["batch", *tensor.shape]))

    def constant_output(self, name: str, value: Sequence[Any]) -> None:
        self._nodes.append(("Identity", [self._name_of(value)], [name], {}))
        self._outputs.append((name, FLOAT, np.shape(value)))

    def weight(self, *parameters: Any, index: Any = (), transposed: bool = False) -> Any:
        """An operator's input: `parameter[index]`. Several parameters are joined along their last axis."""
        return _Weight([self._parameter_names[id(parameter)] for parameter in parameters], index, transposed)

    def arrays(self, weights: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """All arrays of the graph, by their names in it, for these values of the network's weights."""
        return {name: a.array(weights) if isinstance(a, _Weight) else a for name, a in self._arrays.items()}

    def include(self, model: bytes, inputs: Mapping[str, Value], shape: Sequence[int]) -> Value:
        """The one output, of this shape, of another model that is fed with `inputs`."""
        from onnx import numpy_helper

        other = ModelProto.FromString(model).graph
        prefix = f"included_{len(self._nodes)}_"

        def own(names: Iterable[str]) -> list[str]:
            return [inputs[name].name if name in inputs else name and prefix + name for name in names]

        self._arrays |= {prefix + array.name: numpy_helper.to_array(array) for array in other.initializer}
        for node in other.node:
            self._nodes.append((node.op_type, own(node.input), own(node.output), {a.name: a for a in node.attribute}))
        return Value(self, own([other.output[0].name])[0], tuple(shape))

    @property
    def operators(self) -> set[str]:
        return {kind for kind, *_ in self._nodes}

    def op(self, kind: str, *inputs: Any, shape: Sequence[int] | None = None, **attributes: Any) -> Value:
        """Add an operator on values, weights, arrays or numbers. `shape` is by default the first input's."""
        (name,) = self.node(kind, inputs, 1, **attributes)
        return Value(self, name, tuple(inputs[0].shape if shape is None else shape))

    def node(self, kind: str, inputs: Sequence[Any], outputs: int, **attributes: Any) -> list[str]:
        sources = [self._name_of(value) for value in inputs]
        name = f"{kind}_{len(self._nodes)}"
        results = [f"{name}_{index}" for index in range(outputs)]
        self._nodes.append((kind, sources, results, attributes))
        return results

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        (target,) = self.node("Constant", [], 1, value=np.array([-1, *shape], np.int64))
        return self.op("Reshape", x, target, shape=shape)

    def flatten(self, x: Value) -> Value:
        return self.reshape(x, [math.prod(x.shape)])

    def transpose(self, x: Value, *axes: int) -> Value:
        """`axes` count the batch axis as 0, and it stays first."""
        return self.op("Transpose", x, perm=[0, *axes], shape=[x.shape[axis - 1] for axis in axes])

    def slice(self, x: Value, start: int, end: int) -> Value:
        """Along the last axis."""
        shape = (*x.shape[:-1], end - start)
        return self.op("Slice", x, axes=[len(x.shape)], starts=[start], ends=[end], shape=shape)

    def concat(self, parts: Sequence[Value]) -> Value:
        """Along the axis after the batch."""
        if len(parts) == 1:
            return parts[0]
        return self.op("Concat", *parts, axis=1, shape=(sum(p.shape[0] for p in parts), *parts[0].shape[1:]))

    def clip(self, x: Value, low: Any, high: Any) -> Value:
        """Bounds are numbers or, for a vector, one for each element."""
        lows, highs = np.broadcast_arrays(np.ravel(low), np.ravel(high))
        if (lows != lows[0]).any() or (highs != highs[0]).any():
            return self.concat([self.clip(self.slice(x, i, i + 1), lows[i], highs[i]) for i in range(len(lows))])
        largest = float(np.finfo(np.float32).max)
        return self.op("Clip", x, min=max(float(lows[0]), -largest), max=min(float(highs[0]), largest))

    def is_empty(self, rows: Value, least: float) -> Value:
        """1 for each row of an entity buffer whose squares sum to less than `least`, and 0 for the others."""
        squares = self.op("ReduceSum", rows * rows, axes=[2], keepdims=0, shape=rows.shape[:1])
        return self.op("Cast", self.op("Less", squares, least), to=FLOAT)

    def silu(self, x: Value) -> Value:
        return x * self.op("Sigmoid", x)

    def layer_norm(self, x: Value) -> Value:
        last = [len(x.shape)]
        centred = x - self.op("ReduceMean", x, axes=last, keepdims=1)
        return centred / self.op("Sqrt", self.op("ReduceMean", centred * centred, axes=last, keepdims=1) + 1e-5)

    def to_bytes(self, weights: Mapping[str, np.ndarray], arrays_are_inputs: bool = False) -> bytes:
        model = ModelProto(ir_version=_IR_VERSION, producer_name="playcoach", producer_version=__version__)
        model.opset_import.add(domain="", version=_OPSET)
        graph = model.graph
        graph.name = "policy"
        for kind, sources, results, attributes in self._nodes:
            listed_attributes = [_attribute(name, value) for name, value in sorted(attributes.items())]
            graph.node.add(op_type=kind, name=results[0], input=sources, output=results, attribute=listed_attributes)
        inputs = list(self._inputs)
        for name, array in self.arrays(weights).items():
            if arrays_are_inputs:
                inputs.append((name, FLOAT, array.shape))
            else:
                graph.initializer.add(name=name, **_tensor(array))
        for listed, values in ((graph.input, inputs), (graph.output, self._outputs)):
            for name, dtype, shape in values:
                axes = [{"dim_param" if isinstance(size, str) else "dim_value": size} for size in shape]
                listed.add(name=name, type={"tensor_type": {"elem_type": dtype, "shape": {"dim": axes}}})
        return bytes(model.SerializeToString())

    def _name_of(self, value: Any) -> str:
        if isinstance(value, Value | str):
            return value if isinstance(value, str) else value.name
        if not isinstance(value, _Weight):
            value = np.asarray(value, np.float32, order="C")
            if value.ndim == 0:
                return self.node("Constant", [], 1, value=value)[0]
        name = f"array_{len(self._arrays)}"
        self._arrays[name] = value
        return name


def _tensor(array: np.ndarray) -> dict[str, Any]:
    dtype, layout = (INT64, "<i8") if array.dtype.kind in "iu" else (FLOAT, "<f4")
    return {"dims": array.shape, "data_type": dtype, "raw_data": array.astype(layout, copy=False).tobytes()}


def _attribute(name: str, value: Any) -> Any:
    if isinstance(value, AttributeProto):
        return value
    if isinstance(value, np.ndarray):
        return AttributeProto(name=name, type="TENSOR", t=_tensor(value))
    if isinstance(value, str | bytes):
        return AttributeProto(name=name, type="STRING", s=value.encode() if isinstance(value, str) else value)
    are_floats = np.asarray(value).dtype.kind == "f" and np.size(value)
    if np.ndim(value) and are_floats:
        return AttributeProto(name=name, type="FLOATS", floats=np.asarray(value).tolist())
    if np.ndim(value):
        return AttributeProto(name=name, type="INTS", ints=np.asarray(value).tolist())
    if are_floats:
        return AttributeProto(name=name, type="FLOAT", f=float(value))
    return AttributeProto(name=name, type="INT", i=int(value))
