"""What the axes of each kind of layer's weights stand for.

Every row or column that belongs to a sensor's element or an action gets a label, which is the same in the old and the
new network. A layer that touches neither needs no entry here.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial, singledispatch
from typing import Any, NamedTuple

import numpy as np
from torch import nn

from envs.mapping import GONE, BehaviorMapping
from trainers.algorithms.poca import GroupCritic
from trainers.algorithms.sac import QNetwork, SoftCritic
from trainers.algorithms.signals.curiosity import Curiosity
from trainers.algorithms.signals.encoder import Encoder
from trainers.networks.actor import Actor
from trainers.networks.bodies import Body
from trainers.networks.critics import QEnsemble
from trainers.networks.history import History
from trainers.networks.layers import ResNetEncoder
from trainers.networks.pooling import HEADS
from trainers.networks.spec import NetworkSpec

Axis = Sequence[Hashable]
Start = Callable[[np.ndarray, np.ndarray], None]

_RARE_LOGIT = -4.0
_SMALL_LOG_STD = {False: math.log(0.15), True: math.log(0.05)}  # By `tanh`. Without it, samples are divided by 3.


class Layout(NamedTuple):
    """The meaning of one array of weights, seen by `view` as [outputs, inputs, ...].

    New inputs get zeros. New outputs keep their first weights, unless `start(array, is_new)` sets them.
    `key` pairs the array with its old self where its name does not.
    """

    outputs: Axis | None = None
    inputs: Axis | None = None
    start: Start | None = None
    view: Callable[[np.ndarray], np.ndarray] = np.asarray
    key: Hashable = None


class Labels:
    """The labels of one network. With `mapping` it is the old one, and they tell where each thing stands now."""

    def __init__(self, spec: NetworkSpec, mapping: BehaviorMapping | None = None) -> None:
        self.spec, self._mapping = spec, mapping
        places = mapping.branches if mapping else range(len(spec.branches))
        self.continuous = numbered("continuous", spec.continuous)
        self.branches = [("branch", place) for place in places]
        self.choices = [each for pair in zip(self.branches, spec.branches, strict=True) for each in numbered(*pair)]
        self.actions = self.continuous + self.choices

    def sensor(self, index: int) -> Hashable:
        return "sensor", self._mapping.sensors[index].sensor if self._mapping else index

    def elements(self, index: int) -> list[Hashable]:
        places = (
            self._mapping.sensors[index].elements.tolist() if self._mapping else range(self.spec.sensors[index][-1])
        )
        return [(self.sensor(index), place) if place != GONE else None for place in places]


def numbered(what: Hashable, count: int) -> list[Any]:
    return [(what, index) for index in range(count)]


def layouts_in(network: nn.Module, labels: Labels) -> dict[str, Layout]:
    """For every array of the network's state."""
    found: dict[str, Layout] = {}
    for prefix, module in network.named_modules():
        prefix += "." if prefix else ""
        for name, layout in layouts(module, labels):
            found.setdefault(prefix + name, layout._replace(key=(prefix, layout.key or name)))
    return {name: found.get(name, Layout(key=name)) for name in network.state_dict()}


@singledispatch
def layouts(module: nn.Module, labels: Labels) -> Iterator[tuple[str, Layout]]:
    """(name within the module, layout) of its arrays that touch sensors or actions."""
    yield from ()


@layouts.register
def _of_body(body: Body, labels: Labels) -> Iterator[tuple[str, Layout]]:
    spec = body.spec
    if not spec.body:
        for index in spec.of_rank(3):
            yield from _of_image_encoder(body.images[str(index)], index, labels)
        if body.entities is not None:
            start = _filled(0) if spec.entity_encode_type == "pooling" else None  # It is added to each row.
            yield "entities.own.weight", Layout(inputs=_encodings(spec, spec.of_rank(1, 3), labels), start=start)
            for place, index in enumerate(spec.of_rank(2)):
                own = numbered("own", body.entities.embed[place].in_features - spec.sensors[index][1])
                yield from _of_linear(f"entities.embed.{place}", labels.sensor(index), own + labels.elements(index))
                if spec.entity_encode_type == "pooling":
                    yield from _of_selection(f"entities.select.{place}", index, labels)
    # A goal turns the last dense layer into one whose weights are computed, starting from their bias.
    depth = len(body.dense) + (body.hyper is not None)
    for place, layer in enumerate(body.dense):
        inputs = None if place else _first_inputs(body, layer.in_features, labels)
        yield from _of_linear(f"dense.{place}", ("layer", place), inputs)
    if body.hyper is not None:
        width, key = spec.hidden_units, ("layer", depth - 1)
        inputs = None if body.dense else _first_inputs(body, body.hyper.weights.out_features // width, labels)

        def as_matrix(array: np.ndarray) -> np.ndarray:
            return array.reshape(-1, width, *array.shape[1:]).swapaxes(0, 1)

        yield "hyper.first.weight", Layout(inputs=_encodings(spec, spec.goals, labels))
        yield "hyper.weights.weight", Layout(inputs=inputs, start=_filled(0), view=as_matrix)
        yield "hyper.weights.bias", Layout(inputs=inputs, view=as_matrix, key=(key, "weight"))
        yield "hyper.bias", Layout(key=(key, "bias"))


def _of_selection(name: str, index: int, labels: Labels) -> Iterator[tuple[str, Layout]]:
    sensor, elements = labels.sensor(index), labels.elements(index)
    of_heads: Axis = [each and (head, each) for head in range(HEADS) for each in elements]
    for layer, inputs in (("linear", elements), ("square", elements), ("out", of_heads)):
        yield from _of_linear(f"{name}.{layer}", (sensor, layer), inputs)
    own = _encodings(labels.spec, labels.spec.of_rank(1, 3), labels)
    yield f"{name}.query.weight", Layout(of_heads, own, key=(sensor, "query", "weight"))
    yield f"{name}.query.bias", Layout(of_heads, key=(sensor, "query", "bias"))


def _of_image_encoder(encoder: Any, index: int, labels: Labels) -> Iterator[tuple[str, Layout]]:
    channels, names = labels.elements(index), list(encoder.state_dict())
    has_convolutions = isinstance(encoder, ResNetEncoder) or len(encoder.convs) > 0
    for name in names:
        layout = Layout(key=(labels.sensor(index), name))
        if name == names[0] and has_convolutions:
            layout = layout._replace(inputs=channels)
        elif name == names[0]:
            layout = layout._replace(inputs=channels, view=lambda array: array.reshape(len(array), len(channels), -1))
        yield f"images.{index}.{name}", layout


def _of_linear(name: str, key: Hashable, inputs: Axis | None) -> Iterator[tuple[str, Layout]]:
    yield f"{name}.weight", Layout(inputs=inputs, key=(key, "weight"))
    yield f"{name}.bias", Layout(key=(key, "bias"))


def _encodings(spec: NetworkSpec, sensors: Sequence[int], labels: Labels) -> list[Hashable]:
    """A vector is its own encoding."""
    each = [
        labels.elements(i) if len(spec.sensors[i]) == 1 else numbered(labels.sensor(i), spec.hidden_units)
        for i in sensors
    ]
    return [label for part in each for label in part]


def _perceived(spec: NetworkSpec, count: int, labels: Labels) -> list[Hashable]:
    """What a body makes of the sensors, before its dense layers."""
    seen = [] if spec.body else _encodings(spec, spec.of_rank(1, 3), labels)
    if spec.entity_encode_type == "pooling" and not spec.body and (buffers := spec.of_rank(2)):
        return seen + [
            each for i in buffers for each in numbered(labels.sensor(i), (count - len(seen)) // len(buffers))
        ]
    return seen + numbered("feature", count - len(seen))  # Of the entities, or of a user's body.


def _first_inputs(body: Body, count: int, labels: Labels) -> list[Hashable]:
    """That, then what else makes up `count`: the continuous actions, all actions, or those and a flag."""
    seen = _perceived(body.spec, body.perceived_size, labels)
    extras = [[], labels.continuous, labels.actions, [*labels.actions, "done"], numbered("extra", count - len(seen))]
    return seen + next(extra for extra in extras if len(seen) + len(extra) == count)


def _recalled(labels: Labels) -> list[Hashable]:
    elements = _encodings(labels.spec, labels.spec.of_rank(1), labels)
    return [each and (slot, each) for slot in [*range(labels.spec.history), "average"] for each in elements]


@layouts.register
def _of_history(history: History, labels: Labels) -> Iterator[tuple[str, Layout]]:
    """A new element is recalled if the others are."""
    yield "gain", Layout(_recalled(labels), start=_typical)
    yield "project.weight", Layout(inputs=_recalled(labels))


@layouts.register
def _of_actor(actor: Actor, labels: Labels) -> Iterator[tuple[str, Layout]]:
    """New actions start rare: a continuous one near 0, and a new branch at its first choice."""
    small = _filled(_SMALL_LOG_STD[actor.spec.tanh])
    for name in ("mean.weight", "mean.bias", "log_std_head.weight"):
        yield name, Layout(labels.continuous, start=_filled(0))
    yield "log_std_head.bias", Layout(labels.continuous, start=small)
    yield "log_std", Layout(labels.continuous, start=small, view=np.transpose)
    yield "logits.weight", Layout(labels.choices, start=partial(_like_siblings, actor.spec.branch_slices))
    yield "logits.bias", Layout(labels.choices, start=partial(_rare, actor.spec.branch_slices))


@layouts.register
def _of_q_network(network: QNetwork, labels: Labels) -> Iterator[tuple[str, Layout]]:
    """Each branch has a whole Q for each of its choices."""
    branches = labels.spec.branch_slices

    def start(array: np.ndarray, is_new: np.ndarray) -> None:
        typical = array[~is_new].mean(axis=0) if not is_new.all() else None
        _like_siblings(branches, array, is_new, typical)

    # Without branches there is one output, which is what the first choice of a new branch must give.
    outputs = labels.choices or [(("branch", 0), 0)]
    for name in network.values.state_dict():
        yield f"values.{name}", Layout(outputs, start=start)


@layouts.register
def _of_soft_critic(critic: SoftCritic, labels: Labels) -> Iterator[tuple[str, Layout]]:
    def start(array: np.ndarray, is_new: np.ndarray) -> None:
        array[is_new] = array[~is_new].min()

    yield "log_alpha", Layout(["continuous", *labels.branches], start=start)


@layouts.register
def _of_q_ensemble(q: QEnsemble, labels: Labels) -> Iterator[tuple[str, Layout]]:
    """Q is the first output, plus that of the choice in each branch."""
    spec = labels.spec
    seen = _perceived(spec, q.weights[0].shape[1] - spec.continuous, labels)
    yield "weights.0", Layout(inputs=seen + labels.continuous, view=lambda array: array.transpose(2, 1, 0))
    yield "recall_weight", Layout(inputs=_recalled(labels), view=lambda array: array.transpose(2, 1, 0))
    branches = [slice(each.start + 1, each.stop + 1) for each in spec.branch_slices]
    for name in ("head_weight", "head_bias"):
        start = partial(_like_siblings, branches)
        yield name, Layout(["value", *labels.choices], start=start, view=lambda array: array.swapaxes(0, 1))


@layouts.register
def _of_group_critic(critic: GroupCritic, labels: Labels) -> Iterator[tuple[str, Layout]]:
    seen = _perceived(labels.spec, critic.senses.size, labels)
    yield "watching.weight", Layout(inputs=seen)
    yield "acting.weight", Layout(inputs=seen + labels.actions)


@layouts.register
def _of_curiosity(signal: Curiosity, labels: Labels) -> Iterator[tuple[str, Layout]]:
    yield "forward_model.0.weight", Layout(inputs=numbered("feature", signal.encoder.size) + labels.actions)
    for name in ("weight", "bias"):
        yield f"inverse_model.2.{name}", Layout(labels.actions)


@layouts.register
def _of_signal_encoder(encoder: Encoder, labels: Labels) -> Iterator[tuple[str, Layout]]:
    for place, index in enumerate(encoder.body.spec.of_rank(1)[: len(encoder.normalizers)]):
        sensor, elements = labels.sensor(index), labels.elements(index)
        yield f"normalizers.{place}.count", Layout(key=(sensor, "count"))
        yield f"normalizers.{place}.mean", Layout(elements, key=(sensor, "mean"))
        yield f"normalizers.{place}.squares", Layout(elements, start=_typical, key=(sensor, "squares"))


def _typical(array: np.ndarray, is_new: np.ndarray) -> None:
    if not is_new.all():
        array[is_new] = array[~is_new].mean()


def _filled(value: float) -> Start:
    def start(array: np.ndarray, is_new: np.ndarray) -> None:
        array[is_new] = value

    return start


def _like_siblings(branches: Sequence[slice], array: np.ndarray, is_new: np.ndarray, default: Any = 0) -> None:
    """A new choice gets the mean of its branch's old ones, which is never more than the largest of them."""
    for branch in branches:
        rows, new = array[branch], is_new[branch]
        if not new.all():
            rows[new] = rows[~new].mean(axis=0)
        elif default is not None:
            rows[:] = default


def _rare(branches: Sequence[slice], bias: np.ndarray, is_new: np.ndarray) -> None:
    _like_siblings(branches, bias, is_new)
    for branch in branches:
        rare = is_new[branch].copy()
        rare[0] = False
        bias[branch][rare] += _RARE_LOGIT - math.log(max(rare.sum(), 1))
