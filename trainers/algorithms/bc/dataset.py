"""Demonstrations as pairs of an observation and the action taken on it."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from gymnasium import spaces as gym_spaces
from mlagents_envs.base_env import BehaviorSpec

from envs.brain import BatchedStepResult, as_float_observation, behavior_name
from envs.mapping.demos import DemoTarget
from envs.spaces import BehaviorSpaces, action_spec_of, is_continuous, leaf_spaces, split_actions
from envs.unity.demos import Demonstration, DemonstrationError, demo_files, read_demonstration
from trainers.buffers import AgentBuffer
from trainers.connectors import ActionConnectorDataType
from trainers.connectors.actions import SIGMAS, UnboundedActionsConnector, bounds_of
from trainers.policy import Policy
from trainers.system.files import user_path
from trainers.trajectory import Trajectory

Paths = str | Path | Sequence[str]
_LARGEST_TANH = 0.995  # A key that is held down writes ±1, which no sample reaches.


class ExperienceDataset:
    """From a .demo file, every one directly inside a folder, or a list of those. `len()` is the number of pairs.

    `pairs` has them in time order, with the columns of AgentBuffer; `lengths` are those of its unbroken runs.
    See `read_demonstration` for `image_order`. Older recordings of `target` are fitted to it.
    """

    def __init__(
        self, path: Paths, *, seed: int | None = None, image_order: str | None = None, target: DemoTarget | None = None
    ) -> None:
        paths = [user_path(str(each)) for each in ([path] if isinstance(path, str | os.PathLike) else path)]
        self.path, self._rng = paths[0], np.random.default_rng(seed)
        self.demonstrations = [read_demonstration(file, image_order) for each in paths for file in _some_files(each)]
        if target:
            self.demonstrations = [target.fitted(demo) for demo in self.demonstrations]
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
        return _shaped(self.steps, spaces)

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
    """The pairs as the network would meet them in play."""
    steps = dataset.steps_for(policy.spaces, "the behavior")
    data = AgentBuffer({name: dataset.pairs[name] for name in dataset.pairs if not name.startswith("obs_")})
    for index, sensor in enumerate(_replay(policy, steps, data[AgentBuffer.ACTIONS], dataset.lengths)[0]):
        data[data.obs_key(index)] = sensor
    return data


def demonstrations_for(policy: Policy, path: Paths) -> tuple[AgentBuffer, np.ndarray]:
    """(pairs for a policy that also plays, the lengths of their unbroken runs).

    Actions are clipped to what that policy can send, and `dones` marks those that ended an episode.
    """
    dataset = _dataset_for(policy, path)
    pairs = through_connectors(policy, dataset)
    pairs[AgentBuffer.ACTIONS] = _clipped(policy, pairs[AgentBuffer.ACTIONS])
    ends = [np.roll(demo.steps.done & ~demo.steps.max_step, -1)[demo.acted] for demo in dataset.demonstrations]
    pairs[AgentBuffer.DONES] = np.concatenate(ends)
    return pairs, dataset.lengths


def demonstrated_trajectories(policy: Policy, path: Paths) -> list[Trajectory]:
    """Each unbroken run as a worker would have collected it, with its rewards, but no memory or log-probabilities.

    One that stops before its episode's end counts as interrupted.
    """
    dataset = _dataset_for(policy, path)
    trajectories: list[Trajectory] = []
    dataset.steps_for(policy.spaces, "the behavior")
    for demo in dataset.demonstrations:
        acted = np.append(demo.acted[:-1], False)  # A step needs the record after it.
        runs = np.flatnonzero(np.diff(acted, prepend=False)).reshape(-1, 2)
        if not len(runs):
            continue
        rows, lengths = np.concatenate([np.arange(first, last + 1) for first, last in runs]), np.diff(runs)[:, 0] + 1
        steps = _shaped(demo.steps.select(rows), policy.spaces)
        actions = _clipped(policy, np.hstack([demo.actions.continuous, demo.actions.discrete], dtype=np.float32)[rows])
        frames, rewards = _replay(policy, steps, actions, lengths)
        taken = {AgentBuffer.ACTIONS: actions, AgentBuffer.ACTIONS_PRE: samples_behind(policy, actions)}
        taken |= {AgentBuffer.ACTION_MASK: np.hstack(steps.action_mask)} if steps.action_mask else {}
        outcomes = {AgentBuffer.REWARDS: rewards, AgentBuffer.GROUP_REWARDS: steps.group_reward}
        outcomes[AgentBuffer.DONES] = steps.done & ~steps.max_step
        for start, end in zip(lengths.cumsum() - lengths, lengths.cumsum(), strict=True):
            columns = {name: column[start : end - 1] for name, column in taken.items()}
            columns |= {name: column[start + 1 : end] for name, column in outcomes.items()}
            columns[AgentBuffer.MAX_STEP] = (np.arange(start + 1, end) == end - 1) & ~columns[AgentBuffer.DONES]
            own_frames, agent = [sensor[start:end] for sensor in frames], f"demonstration-{len(trajectories)}"
            branches = policy.network.spec.branches
            trajectories.append(Trajectory.from_columns(own_frames, columns, agent, demo.behavior_key, branches))
    return trajectories


def samples_behind(policy: Policy, actions: np.ndarray) -> np.ndarray:
    """The samples [N, continuous + branches] that the built-in action connectors turn into these actions."""
    samples, size = actions.copy(), policy.network.spec.continuous
    if size:
        low, high, bounded = _bounds(policy)
        low, high = np.where(bounded, low, -1), np.where(bounded, high, 1)
        values = (2 * before_unbounding(policy, actions[:, :size]) - high - low) / np.maximum(high - low, 1e-12)
        if policy.network.spec.tanh:
            samples[:, :size] = np.arctanh(values.clip(-_LARGEST_TANH, _LARGEST_TANH))
        else:
            samples[:, :size] = values * np.where(bounded, SIGMAS, 1)
    return samples


def before_unbounding(policy: Policy, continuous: np.ndarray) -> np.ndarray:
    for connector in policy.action_connectors.connectors:
        if isinstance(connector, UnboundedActionsConnector):
            return connector.undo(continuous)
    return continuous


def _dataset_for(policy: Policy, path: Paths) -> ExperienceDataset:
    game = policy.config.game
    return ExperienceDataset(path, image_order=game.image_order, target=game.demo_target)


def _replay(
    policy: Policy, steps: BatchedStepResult, actions: np.ndarray, lengths: np.ndarray
) -> tuple[list[np.ndarray], np.ndarray]:
    """(observations, rewards) after the agent connectors. Each run of `lengths` is an agent; all advance together."""
    replay, size = policy.with_network(policy.network), policy.network.spec.continuous
    # With no connector listed, nothing looks back, and every row can go through at once.
    lengths = lengths if policy.config.connectors or policy.feel else np.ones(len(steps), int)
    starts, sensors, rewards = lengths.cumsum() - lengths, list[np.ndarray](), np.empty(len(steps), np.float32)
    for time in range(lengths.max()):
        agents = np.flatnonzero(lengths > time)
        rows = starts[agents] + time
        seen = replay.observe(0, agents, replay.columns_of(steps.select(rows))).for_training
        sensors = sensors or [np.empty((len(steps), *each.shape[1:]), each.dtype) for each in seen[AgentBuffer.OBS]]
        for sensor, values in zip(sensors, seen[AgentBuffer.OBS], strict=True):
            sensor[rows] = values
        rewards[rows] = seen[AgentBuffer.REWARDS]
        taken = split_actions(policy.action_space, actions[rows, :size], actions[rows, size:])
        replay.agent_connectors.on_policy_output(ActionConnectorDataType(0, agents, (taken, [], {})))
    return sensors, rewards


def _shaped(steps: BatchedStepResult, spaces: BehaviorSpaces) -> BatchedStepResult:
    """A file holds the leaves of a Gymnasium space as Unity's sensors."""
    steps = steps.select(np.arange(len(steps)))
    if not spaces.are_sensors:
        for index, leaf in enumerate(leaf_spaces(spaces.observation)):
            sensor = steps.obs[index] if leaf.dtype == np.uint8 else as_float_observation(steps.obs[index])
            steps.obs[index] = sensor.reshape(len(steps), *leaf.shape).astype(leaf.dtype)
    return steps


def _bounds(policy: Policy) -> list[np.ndarray]:
    """`bounds_of` all continuous actions."""
    boxes = [bounds_of(leaf) for leaf in leaf_spaces(policy.action_space) if is_continuous(leaf)]
    return [np.concatenate([part.ravel() for part in parts]) for parts in zip(*boxes, strict=True)]


def _clipped(policy: Policy, actions: np.ndarray) -> np.ndarray:
    actions, size = actions.copy(), policy.network.spec.continuous
    if size:
        actions[:, :size] = actions[:, :size].clip(*_bounds(policy)[:2])
    return actions


def _actions(spec: BehaviorSpec) -> str:
    continuous, branches = spec.action_spec
    return f"{continuous} continuous and the discrete branches {list(branches)}"


def _some_files(path: Path) -> list[Path]:
    if not (files := demo_files(path)):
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
