"""Actions and action specs on the wire."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from mlagents_envs.base_env import ActionSpec, ActionTuple
from mlagents_envs.exception import UnityActionException

from envs.unity import messages
from envs.unity.limits import MAX_ACTION_VALUES

_LEGACY_TAG, _CONTINUOUS_TAG, _DISCRETE_TAG, _ENTRY_TAG = b"\x0a", b"\x32", b"\x3a", b"\x0a"


def decode_action_spec(brain: Any) -> ActionSpec:
    declared = brain.action_spec
    if declared.continuous_size or declared.branches:
        spec = ActionSpec(declared.continuous_size, tuple(declared.branches))
    elif brain.legacy_type == messages.CONTINUOUS:  # Packages up to 1.6 know only one kind of action per behavior.
        spec = ActionSpec(sum(brain.legacy_sizes[:1]), ())
    else:
        spec = ActionSpec(0, tuple(brain.legacy_sizes))
    return require_sane_actions(brain.name, spec)


def require_sane_actions(key: str, spec: ActionSpec) -> ActionSpec:
    sizes = (spec.continuous_size, *spec.discrete_branches)
    if min(sizes) < 0 or sum(sizes) + spec.discrete_branches.count(0) > MAX_ACTION_VALUES:
        raise UnityActionException(
            f"Behavior {key!r} has impossible actions: {sizes[0]} continuous, and branches of sizes {list(sizes[1:9])}"
            f"{' and more' if len(sizes) > 9 else ''}.\n"
            f"Fix: in its Behavior Parameters, give sizes that are not negative and sum to {MAX_ACTION_VALUES} at most."
        )
    return spec


def encode_brain(key: str, spec: ActionSpec, legacy: bool = False) -> Any:
    brain = messages.Brain(name=key, is_training=True)
    if legacy:
        brain.legacy_type = messages.CONTINUOUS if spec.continuous_size else 0
        brain.legacy_sizes.extend(spec.discrete_branches or [spec.continuous_size])
    else:
        brain.action_spec.continuous_size = spec.continuous_size
        brain.action_spec.branch_count = spec.discrete_size
        brain.action_spec.branches.extend(spec.discrete_branches)
    return brain


def action_messages(actions: ActionTuple) -> list[Any]:
    """One Action message per agent."""
    return [
        messages.Action(continuous=continuous.astype("<f4").tobytes(), discrete=discrete.tolist())
        for continuous, discrete in zip(actions.continuous, actions.discrete, strict=True)
    ]


def encode_actions(actions: ActionTuple) -> bytes:
    """An encoded Actions message, with the field for packages up to 1.6 filled as well.

    Every agent's action takes the same number of bytes, so the message is built as one array.
    """
    continuous, discrete = actions.continuous, actions.discrete
    fields = []
    if continuous.shape[1]:
        floats = _float_bytes(continuous)
        fields += [(_LEGACY_TAG, floats), (_CONTINUOUS_TAG, floats)]
    if discrete.shape[1]:
        if not fields:
            fields.append((_LEGACY_TAG, _float_bytes(discrete)))
        fields.append((_DISCRETE_TAG, _varint_bytes(discrete)))
    blank, places = _blank_action(*[(tag, payload.shape[1]) for tag, payload in fields])
    rows = blank.repeat(len(continuous), axis=0)
    for place, (_, payload) in zip(places, fields, strict=True):
        rows[:, place] = payload
    return rows.tobytes()


@functools.lru_cache
def _blank_action(*fields: tuple[bytes, int]) -> tuple[np.ndarray, list[slice]]:
    """(one agent's entry as a row of bytes, where its payloads go), for fields of these tags and sizes."""
    heads = [tag + messages.varint(size) for tag, size in fields]
    entry = _ENTRY_TAG + messages.varint(sum(map(len, heads)) + sum(size for _, size in fields))
    places = []
    for head, (_, size) in zip(heads, fields, strict=True):
        entry += head + bytes(size)
        places.append(slice(len(entry) - size, len(entry)))
    return np.frombuffer(entry, np.uint8)[None], places


def _float_bytes(values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(values, "<f4").view(np.uint8)


def _varint_bytes(values: np.ndarray) -> np.ndarray:
    """Varints of one width. Smaller values get leading zero groups, which protobuf parsers accept."""
    if not np.count_nonzero(values >> 7):
        return values.astype(np.uint8)
    unsigned = values.astype(np.uint32)
    width = len(messages.varint(int(unsigned.max())))
    groups = (unsigned[:, :, None] >> (7 * np.arange(width, dtype=np.uint32)) & 127).astype(np.uint8)
    groups[:, :, :-1] |= 128
    return groups.reshape(len(values), -1)


def decode_actions(sent: Sequence[Any], spec: ActionSpec, legacy: bool = False) -> ActionTuple:
    """Action messages as arrays. Raises ValueError if one does not fit the spec."""
    if legacy:
        values = _float_rows([action.legacy for action in sent], spec.continuous_size or spec.discrete_size)
        if spec.continuous_size:
            return ActionTuple(continuous=values)
        if not (np.abs(values) <= MAX_ACTION_VALUES).all():
            raise ValueError("a discrete action is not a choice of its branch")
        return ActionTuple(discrete=values)
    continuous = _float_rows([action.continuous for action in sent], spec.continuous_size)
    if not spec.discrete_size:
        return ActionTuple(continuous)
    choices = [list(action.discrete) for action in sent]
    if wrong := set(map(len, choices)) - {spec.discrete_size}:
        raise ValueError(f"an action has {wrong.pop()} discrete choices, not {spec.discrete_size}")
    return ActionTuple(continuous, np.array(choices, np.int32).reshape(len(sent), spec.discrete_size))


def _float_rows(chunks: list[bytes], width: int) -> np.ndarray:
    if wrong := set(map(len, chunks)) - {4 * width}:
        raise ValueError(f"an action has {wrong.pop() // 4} numbers, not {width}")
    return np.frombuffer(bytearray().join(chunks), "<f4").reshape(len(chunks), width)
