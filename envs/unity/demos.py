"""Unity's .demo files: one agent's records in time order, each with the action that led to it."""

from __future__ import annotations

import io
import logging
import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from google.protobuf.message import DecodeError
from mlagents_envs.base_env import ActionSpec, ActionTuple, BehaviorSpec
from mlagents_envs.exception import UnityActionException, UnityException, UnityObservationException

from envs.brain import BatchedStepResult
from envs.finite import zero_non_finite
from envs.git_lfs import LFS_POINTER, is_lfs_pointer
from envs.unity import images, messages
from envs.unity.actions import action_messages, decode_action_spec, decode_actions, encode_brain, require_sane_actions
from envs.unity.image_order import order_in_pixels
from envs.unity.limits import MAX_DEMO_BYTES, MAX_DEMO_RECORD_BYTES, MAX_DEMO_RECORDS, in_units
from envs.unity.records import RecordDecoder, encode_records

__all__ = ["Demonstration", "DemonstrationError", "encode_demonstration", "read_demonstration"]

logger = logging.getLogger(__name__)

_HEADER_BYTES = 33
_NAME_LETTERS = 16
_RECORDS_TO_LOOK_AT = 64  # For the order of images.
_WRITTEN_AS_PACKAGE = "4.0.3"  # Channels first in shape and in data, which is how mlagents-learn 1.1 reads.


class DemonstrationError(UnityException):
    pass


@dataclass
class Demonstration:
    """`steps` has a row for each record. Row i of `actions` was taken on row i of `steps`, where `acted`.

    `acted` is False for terminal records, and for decisions whose action is missing or cannot be learned from.
    `recorded_steps`, `recorded_episodes` and `mean_reward` are as the file's header gives them.
    """

    path: Path
    name: str
    behavior_key: str
    recorded_steps: int
    recorded_episodes: int
    mean_reward: float
    spec: BehaviorSpec
    steps: BatchedStepResult
    actions: ActionTuple
    acted: np.ndarray


def read_demonstration(path: str | Path, image_order: str | None = None) -> Demonstration:
    """A file does not state the order of uncompressed image floats. Without `image_order`, which takes the values of
    --image-order, their pixels must tell it."""
    path = Path(path)
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            meta, brain = _read_header(path, file, size)
            pairs = _read_records(path, file, size, meta.steps)
    except OSError as error:
        raise DemonstrationError(
            f"The demonstration '{path}' cannot be read: {error.strerror}.\nFix: check demo_path."
        ) from error
    try:
        action_spec, stored, present = _stored_actions(brain.name, pairs, decode_action_spec(brain))
        records = [pair.record for pair in pairs]
        # Unity never sets `is_training` in a file. We do, and always write the order that the shape states.
        order = None if brain.is_training else _image_order(records, image_order)
        decoder = RecordDecoder(brain.name, records[0], action_spec, image_order=order)
        steps = decoder.decode(records, MAX_DEMO_BYTES)
    except (ValueError, UnityActionException, UnityObservationException) as error:
        raise DemonstrationError(f"The demonstration '{path}' cannot be used. {error}") from error
    legacy = bool(pairs[0].action.legacy)
    # Very old files hold the action that follows each record. Later ones name a team.
    if legacy and "?team=" not in brain.name and (len(pairs) < meta.steps or not present[-1]):
        actions, acted = stored, present & ~steps.done
    else:
        actions, acted = _following_actions(steps, stored, present, legacy)
    acted = _usable_steps(path, steps, actions, acted, action_spec)
    return Demonstration(
        path, meta.name, brain.name, meta.steps, meta.episodes, meta.mean_reward, decoder.spec, steps, actions, acted
    )


def demo_files(path: Path) -> list[Path]:
    """The .demo files directly in a folder, or else the path itself."""
    if not path.is_dir():
        return [path]
    # macOS leaves a "._name" companion beside each file on foreign disks and in zip files.
    return [file for file in sorted(path.iterdir()) if file.suffix.lower() == ".demo" and file.name[:2] != "._"]


def _image_order(records: Sequence[Any], stated: str | None) -> str | None:
    """Under a channel-first shape, packages 3.0 to 4.0.0 wrote hwc and later ones chw. None leaves it to the shape."""
    if stated in ("hwc", "chw"):
        return stated
    shapes = {index: sent.shape for index, sent in enumerate(records[0].observations) if _order_is_unknown(sent)}
    if not shapes:
        return None
    if stated:
        return stated.removeprefix("demo-")
    sample, found = records[:: math.ceil(len(records) / _RECORDS_TO_LOOK_AT)], set()
    for index, shape in shapes.items():
        chunks = [sent.floats.data for record in sample for sent in record.observations[index : index + 1]]
        if set(map(len, chunks)) != {4 * math.prod(shape)}:
            return None  # The decoder names this fault.
        found.add(order_in_pixels(np.frombuffer(b"".join(chunks), "<f4"), *shape))
    if len(found := found - {None}) != 1:
        raise ValueError(
            "It has uncompressed images, and neither the file nor their pixels tell the order of their numbers.\n"
            "Fix: add --image-order=demo-hwc if it was recorded with ML-Agents package 3.0 to 4.0.0, or "
            "--image-order=demo-chw if with a later one."
        )
    return found.pop()


def _order_is_unknown(sent: Any) -> bool:
    """With one channel or one pixel, both orders are the same."""
    is_image = len(sent.shape) == 3 and tuple(sent.dimension_properties) == images.CHANNELS_FIRST
    return is_image and not sent.compression and sent.shape[0] > 1 and sent.shape[1] * sent.shape[2] > 1


def _usable_steps(
    path: Path, steps: BatchedStepResult, actions: ActionTuple, acted: np.ndarray, spec: ActionSpec
) -> np.ndarray:
    """`acted`, less the steps that cannot be learned from. Their faulty values become zeros."""
    spoiled = zero_non_finite(steps)
    spoiled[:-1] |= spoiled[1:]  # The next record has a step's reward and outcome.
    spoiled |= ~np.isfinite(actions.continuous).all(axis=1)
    outside = ((actions.discrete < 0) | (actions.discrete >= np.array(spec.discrete_branches))).any(axis=1)
    faults = {
        f"a discrete action outside the branches {list(spec.discrete_branches)}, such as -1 for no key": outside,
        "NaN or infinity": spoiled,
    }
    for fault, rows in faults.items():
        if count := np.count_nonzero(rows & acted):
            logger.warning("%d of the %d steps of %s are left out, as they hold %s.", count, acted.sum(), path, fault)
    if (outside & acted).any():
        logger.info("To teach pressing no key, give it a choice of its own, and write that in Heuristic.")
    actions.continuous[spoiled], actions.discrete[outside] = 0, 0
    return acted & ~outside & ~spoiled


def _delimited(file: BinaryIO, file_size: int, message: Any) -> Any:
    """The next message. Raises EOFError, DecodeError, or OverflowError if it is beyond the limit."""
    size = 0
    for shift in range(0, 70, 7):
        if not (byte := file.read(1)):
            break
        size |= (byte[0] & 127) << shift
        if byte[0] < 128:
            if size > MAX_DEMO_RECORD_BYTES:
                raise OverflowError(size)
            if size > file_size - file.tell():
                break
            return message.FromString(file.read(size))
    raise EOFError


def _read_header(path: Path, file: BinaryIO, size: int) -> tuple[Any, Any]:
    start = file.read(_HEADER_BYTES)
    try:
        meta = _delimited(io.BytesIO(start), len(start), messages.DemoMeta)
        if meta.api_version in (0, 1) and meta.steps >= 0 and (brain := _delimited(file, size, messages.Brain)).name:
            return meta, brain
    except (EOFError, DecodeError, OverflowError):
        pass
    if is_lfs_pointer(start):
        raise DemonstrationError(f"'{path}' {LFS_POINTER}")
    raise DemonstrationError(
        f"'{path}' is not a demonstration: it has no demonstration header.\n"
        "Fix: give a .demo file from Unity's Demonstration Recorder or from learn record."
    )


def _too_large(path: Path, excess: str, limit: object) -> DemonstrationError:
    return DemonstrationError(
        f"The demonstration '{path}' is damaged or too large: {excess}, and the limit is {limit}.\n"
        "Fix: record it again, in several shorter files or with smaller observations."
    )


def _read_records(path: Path, file: BinaryIO, size: int, expected: int) -> list[Any]:
    """After a crash the count is 0. Otherwise it matters, as a copy of the header follows the records."""
    if size > MAX_DEMO_BYTES:
        raise _too_large(path, f"it has {in_units(size)}", in_units(MAX_DEMO_BYTES))
    pairs: list[Any] = []
    has_body, cut_short = file.tell() < size, False
    while not expected or len(pairs) < expected:
        try:
            pair = _delimited(file, size, messages.DemoRecord)
        except OverflowError as error:
            if not pairs or error.args[0] <= size - file.tell():
                excess = f"record {len(pairs) + 1} has {in_units(error.args[0])}"
                raise _too_large(path, excess, in_units(MAX_DEMO_RECORD_BYTES)) from None
            break
        except EOFError:
            cut_short = True
            break
        except DecodeError:
            break
        if not pair.record.observations:
            break
        pairs.append(pair)
        if len(pairs) > MAX_DEMO_RECORDS:
            raise _too_large(path, "it has too many records", MAX_DEMO_RECORDS)
    if not pairs and expected and not cut_short and has_body:
        raise DemonstrationError(
            f"The demonstration '{path}' is in a format too old to read, or is damaged.\n"
            "Fix: record it again with a current package."
        )
    if not pairs:
        raise DemonstrationError(f"The demonstration '{path}' holds no whole record.\nFix: record it again.")
    if len(pairs) != expected:
        missing = f"of {expected}" if expected else "(the recorder never closed it)"
        logger.warning("%s is truncated or damaged; using its %d whole records %s.", path, len(pairs), missing)
    return pairs


def _stored_actions(key: str, pairs: Sequence[Any], declared: ActionSpec) -> tuple[ActionSpec, ActionTuple, np.ndarray]:
    """(the actions' real spec, each record's own action, which records have one)."""
    present = np.array([bool(p.action.continuous or p.action.discrete or p.action.legacy) for p in pairs])
    sent = [pair.action for pair, has_action in zip(pairs, present, strict=True) if has_action]
    if not sent:
        raise ValueError("Its records hold no actions.")
    legacy = not (sent[0].continuous or sent[0].discrete)
    spec = declared
    if not legacy:
        # The header leaves out the actions of actuator components, so the records can be wider.
        unlisted = max(len(sent[0].discrete) - declared.discrete_size, 0)
        spec = ActionSpec(len(sent[0].continuous) // 4, declared.discrete_branches + (0,) * unlisted)
    found = decode_actions(sent, spec, legacy)
    most = found.discrete.max(axis=0, initial=0).astype(np.int64) + 1
    spec = spec._replace(
        discrete_branches=tuple(size or int(seen) for size, seen in zip(spec.discrete_branches, most, strict=True))
    )
    require_sane_actions(key, spec)
    if (size := 4 * len(pairs) * (spec.continuous_size + spec.discrete_size)) > MAX_DEMO_BYTES:
        raise ValueError(f"Its actions would take {in_units(size)}, and the limit is {in_units(MAX_DEMO_BYTES)}.")
    actions = spec.empty_action(len(pairs))
    actions.continuous[present], actions.discrete[present] = found.continuous, found.discrete
    return spec, actions, present


def _following_actions(
    steps: BatchedStepResult, stored: ActionTuple, present: np.ndarray, legacy: bool
) -> tuple[ActionTuple, np.ndarray]:
    """The action taken on record i is in record i + 1, unless an episode ended or another agent took over."""
    actions = ActionTuple(np.roll(stored.continuous, -1, axis=0), np.roll(stored.discrete, -1, axis=0))
    acted = ~steps.done & np.append(present[1:] & (steps.agent_id[1:] == steps.agent_id[:-1]), False)
    last = acted & np.roll(steps.done, -1)
    repeated = all(
        (getattr(actions, kind)[last] == getattr(stored, kind)[last]).all() for kind in ("continuous", "discrete")
    )
    # Packages 1.0 to 1.3 repeat the action before in a terminal record, and the real one is lost.
    return actions, acted & ~last if legacy and repeated else acted


def encode_demonstration(
    name: str, behavior_key: str, spec: BehaviorSpec, steps: BatchedStepResult, previous_actions: ActionTuple
) -> bytes:
    """A .demo file of these records. Row i of `previous_actions` led to row i of `steps`."""
    episodes = int(steps.done.sum()) + 1  # As Unity counts them.
    meta = messages.DemoMeta(api_version=1, steps=len(steps), episodes=episodes)
    meta.mean_reward = float(steps.reward.sum(dtype=np.float64)) / episodes
    letters = min(_NAME_LETTERS, _HEADER_BYTES - 3 - meta.ByteSize())
    meta.name = re.sub(r"[^A-Za-z0-9 -]", "", name)[:letters]
    holder = messages.Message().output.step.behaviors.add().value
    encode_records(steps, spec.observation_specs, _WRITTEN_AS_PACKAGE, holder.records)
    pairs = [
        messages.DemoRecord(record=record, action=action)
        for record, action in zip(holder.records, action_messages(previous_actions), strict=True)
    ]
    key = behavior_key if "?team=" in behavior_key else f"{behavior_key}?team=0"
    header, *body = (
        messages.varint(message.ByteSize()) + message.SerializeToString()
        for message in (meta, encode_brain(key, spec.action_spec), *pairs)
    )
    return b"".join([header.ljust(_HEADER_BYTES, b"\0"), *body, meta.SerializeToString()])
