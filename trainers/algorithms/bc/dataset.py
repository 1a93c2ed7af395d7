"""Demonstrations as pairs of an observation and the action taken on it."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np
from gymnasium import spaces as gym_spaces
from mlagents_envs.base_env import BehaviorSpec

from envs.brain import BatchedStepResult, as_float_observation, behavior_name
from envs.spaces import BehaviorSpaces, action_spec_of, is_continuous, leaf_spaces, split_actions
from envs.unity.demos import Demonstration, DemonstrationError, read_demonstration
from trainers.buffers import AgentBuffer
from trainers.connectors import ActionConnectorDataType
from trainers.policy import Policy
from trainers.system.files import user_path


class ExperienceDataset:
    """From a .demo file, or every one directly inside a folder. `len()` is the number of pairs.

    `pairs` has them in time order, with the columns of AgentBuffer; `lengths` are those of its unbroken runs.
    See `read_demonstration` for `image_order` and `package_version`.
    """

    def __init__(
        self, path: str | Path, *, seed: int | None = None, image_order: str | None = None, package_version: str = ""
    ) -> None:
        self.path, self._rng = user_path(str(path)), np.random.default_rng(seed)
        self.demonstrations = [
            read_demonstration(file, image_order, package_version) for file in _demo_files(self.path)
        ]
        first = self.demonstrations[0]
        self.spec, self.behavior = first.spec, behavior_name(first.behavior_key)
        self._require(first.spec, f"'{first.path}'", exact=True)
        runs = [run for demo in self.demonstrations for run in _unbroken_runs(demo)]
        if not runs:
            raise DemonstrationError(f"'{self.path}' holds no decision with its action.\nFix: record for longer.")
        self.lengths = np.array(runs)
        self.steps = _join([demo.steps.select(demo.acted) for demo in self.demonstrations])
        columns = {AgentBuffer.obs_key(index): sensor for index, sensor in enumerate(self.steps.obs)}
        columns[AgentBuffer.ACTIONS] = np.concatenate(
            [np.hstack([d.actions.continuous, d.actions.discrete])[d.acted] for d in self.demonstrations],
            dtype=np.float32,
        )
        if self.steps.action_mask:
            columns[AgentBuffer.ACTION_MASK] = np.hstack(self.steps.action_mask)
        self.pairs = AgentBuffer(columns)

    def __len__(self) -> int:
        return len(self.pairs)

    def sample(self, n: int) -> AgentBuffer:
        """`n` pairs, drawn with replacement. OBS is the vector sensors joined or, with none, the first sensor."""
        batch = self.pairs[self._rng.integers(len(self), size=n)]
        vectors = [sensor for sensor in batch.obs if sensor.ndim == 2 and sensor.shape[1]]
        batch[AgentBuffer.OBS] = np.hstack(vectors) if vectors else batch.obs[0]
        return batch

    def widened(self, spaces: BehaviorSpaces) -> BehaviorSpaces:
        """Unity does not hold actions to ±1. Where the recorded ones pass it, the bounds are widened to them."""
        size = self.spec.action_spec.continuous_size
        reach = np.abs(self.pairs[AgentBuffer.ACTIONS][:, :size]).max(axis=0, initial=1)
        if not spaces.are_sensors or (reach < 1.001).all() or action_spec_of(spaces.action).continuous_size != size:
            return spaces
        box = gym_spaces.Box(-reach, reach, dtype=np.float32)
        parts = [box if is_continuous(leaf) else leaf for leaf in leaf_spaces(spaces.action)]
        return spaces._replace(action=gym_spaces.Tuple(parts) if len(parts) > 1 else box)

    def steps_for(self, spaces: BehaviorSpaces, owner: str) -> BatchedStepResult:
        """The pairs' records, shaped for `spaces`. Raises if they do not fit; `owner` names whose spaces they are."""
        self._require(spaces.to_behavior_spec(), owner, exact=spaces.are_sensors)
        steps = self.steps.select(np.arange(len(self)))
        if not spaces.are_sensors:
            for index, leaf in enumerate(leaf_spaces(spaces.observation)):
                sensor = steps.obs[index] if leaf.dtype == np.uint8 else as_float_observation(steps.obs[index])
                steps.obs[index] = sensor.reshape(len(self), *leaf.shape).astype(leaf.dtype)
        return steps

    def _require(self, wanted: BehaviorSpec, owner: str, exact: bool) -> None:
        for demo in self.demonstrations:
            own, other = ([sensor.shape for sensor in spec.observation_specs] for spec in (demo.spec, wanted))
            if (own != other) if exact else (list(map(math.prod, own)) != list(map(math.prod, other))):
                mismatch = f"its observations have the shapes {own}, not {other}"
            elif tuple(demo.spec.action_spec) != tuple(wanted.action_spec):
                mismatch = f"its actions are {_actions(demo.spec)}, not {_actions(wanted)}"
            else:
                continue
            raise DemonstrationError(
                f"The demonstration '{demo.path}' does not fit {owner}: {mismatch}.\n"
                "Fix: record it again with the agent as it is now, or leave it out."
            )


def through_connectors(policy: Policy, dataset: ExperienceDataset) -> AgentBuffer:
    """The pairs as the network would meet them in play. Each unbroken run is an agent; all advance together."""
    steps = dataset.steps_for(policy.spaces, "the behavior")
    replay = policy.with_network(policy.network)
    # With no connector listed, nothing looks back, and every pair can go through at once.
    lengths = dataset.lengths if policy.config.connectors else np.ones(len(dataset), int)
    starts, size = lengths.cumsum() - lengths, policy.network.spec.continuous
    data = AgentBuffer({name: dataset.pairs[name] for name in dataset.pairs if not name.startswith("obs_")})
    for time in range(lengths.max()):
        agents = np.flatnonzero(lengths > time)
        rows = starts[agents] + time
        seen = replay.observe(0, agents, replay.columns_of(steps.select(rows)))
        for index, sensor in enumerate(seen.for_training[AgentBuffer.OBS]):
            if not time:
                data[data.obs_key(index)] = np.empty((len(data), *sensor.shape[1:]), sensor.dtype)
            data[data.obs_key(index)][rows] = sensor
        taken = data[AgentBuffer.ACTIONS][rows]
        actions = split_actions(policy.action_space, taken[:, :size], taken[:, size:])
        replay.agent_connectors.on_policy_output(ActionConnectorDataType(0, agents, (actions, [], {})))
    return data


def demonstrations_for(policy: Policy, path: str) -> tuple[AgentBuffer, np.ndarray]:
    """(pairs for a policy that also plays, the lengths of their unbroken runs).

    Actions are clipped to what that policy can send, and `dones` marks those that ended an episode.
    """
    game = policy.config.game
    dataset = ExperienceDataset(path, image_order=game.image_order, package_version=game.package_version)
    pairs = through_connectors(policy, dataset)
    if boxes := [leaf for leaf in leaf_spaces(policy.action_space) if is_continuous(leaf)]:
        low, high = (np.concatenate([getattr(box, bound).ravel() for box in boxes]) for bound in ("low", "high"))
        continuous = pairs[AgentBuffer.ACTIONS][:, : len(low)]
        continuous[:] = continuous.clip(low, high)
    ends = [np.roll(demo.steps.done & ~demo.steps.max_step, -1)[demo.acted] for demo in dataset.demonstrations]
    pairs[AgentBuffer.DONES] = np.concatenate(ends)
    return pairs, dataset.lengths


def _actions(spec: BehaviorSpec) -> str:
    continuous, branches = spec.action_spec
    return f"{continuous} continuous and the discrete branches {list(branches)}"


def _demo_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    # macOS leaves a "._name" companion beside each file on foreign disks and in zip files.
    files = [file for file in sorted(path.iterdir()) if file.suffix.lower() == ".demo" and file.name[:2] != "._"]
    if not files:
        raise DemonstrationError(f"There is no .demo file directly in '{path}'.\nFix: check demo_path.")
    return files


def _unbroken_runs(demo: Demonstration) -> list[int]:
    edges = np.flatnonzero(np.diff(demo.acted, prepend=False, append=False))
    return (edges[1::2] - edges[::2]).tolist()


def _join(parts: list[BatchedStepResult]) -> BatchedStepResult:
    """One file may hold a camera as PNG bytes and another as floats."""
    for index in range(len(parts[0].obs)):
        if len({part.obs[index].dtype for part in parts}) > 1:
            for part in parts:
                part.obs[index] = as_float_observation(part.obs[index])
    return BatchedStepResult.concat(parts)
