"""Gymnasium spaces beside ML-Agents specs.

A game sends the leaves of its observation space as a list of sensors, and takes the leaves of its
action space as one continuous and one discrete array. The functions here go between the two forms,
for one agent or for a batch.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from mlagents_envs.base_env import ActionSpec, ActionTuple, BehaviorSpec, DimensionProperty, ObservationType
from mlagents_envs.exception import UnityActionException, UnityEnvironmentException

from envs.brain import BrainParameters, as_behavior_spec, observation_spec

__all__ = ["BehaviorSpaces"]

_MOST_CHOICES = 10_000
_LEAF_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


class BehaviorSpaces(NamedTuple):
    """The spaces of one agent.

    With `are_sensors`, the leaves of the observation are Unity's sensors and reach the network as they
    are; `goals` and `entities` say which are goal signals and entity buffers. `names` has each sensor's name, or is
    empty where none is known: in a Gymnasium task, an old player or an old checkpoint.
    """

    observation: spaces.Space
    action: spaces.Space
    are_sensors: bool = False
    goals: tuple[int, ...] = ()
    entities: tuple[int, ...] = ()
    names: tuple[str, ...] = ()

    @classmethod
    def of(cls, brain: BehaviorSpaces | BehaviorSpec | BrainParameters) -> BehaviorSpaces:
        """One sensor gives a Box and several a Tuple. One branch gives a Discrete and several a
        MultiDiscrete. Hybrid actions give a Tuple of a Box and one of those."""
        if isinstance(brain, BehaviorSpaces):
            return brain
        sensors, actions = as_behavior_spec(brain)
        boxes = [spaces.Box(-np.inf, np.inf, sensor.shape, np.float32) for sensor in sensors]
        return cls(
            boxes[0] if len(boxes) == 1 else spaces.Tuple(boxes),
            action_space_of(actions),
            True,
            tuple(i for i, s in enumerate(sensors) if s.observation_type == ObservationType.GOAL_SIGNAL),
            tuple(i for i, s in enumerate(sensors) if DimensionProperty.VARIABLE_SIZE in s.dimension_property),
            tuple(s.name for s in sensors) if any(s.name for s in sensors) else (),
        )

    def to_behavior_spec(self) -> BehaviorSpec:
        sensors = [
            observation_spec(leaf.shape, self.names[i] if self.names else f"obs_{i}", i in self.goals)
            for i, leaf in enumerate(leaf_spaces(self.observation))
        ]
        return BehaviorSpec(sensors, action_spec_of(self.action))

    def to_config(self) -> dict[str, Any]:
        """Plain data, as a checkpoint stores it."""
        plain = {"observation": space_to_config(self.observation), "action": space_to_config(self.action)}
        return self._asdict() | plain

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> BehaviorSpaces:
        return cls(
            space_from_config(config["observation"]),
            space_from_config(config["action"]),
            config["are_sensors"],
            tuple(config["goals"]),
            tuple(config["entities"]),
            tuple(config.get("names", ())),
        )


def require_choices(spec: ActionSpec, whose: str = "The behavior") -> None:
    if 0 in (sizes := list(spec.discrete_branches)):
        raise UnityActionException(
            f"{whose} has a discrete branch of size 0: Branch {sizes.index(0)}, among the sizes {sizes[:20]}.\n"
            "Fix: in its Behavior Parameters, give that branch a size of at least 1, or lower Discrete Branches."
        )


def action_space_of(spec: ActionSpec) -> spaces.Space:
    require_choices(spec)
    continuous = spaces.Box(-1, 1, (spec.continuous_size,), np.float32)
    if not spec.discrete_branches:
        return continuous
    sizes = list(spec.discrete_branches)
    discrete: spaces.Space = spaces.Discrete(sizes[0]) if len(sizes) == 1 else spaces.MultiDiscrete(sizes)
    return spaces.Tuple([continuous, discrete]) if spec.continuous_size else discrete


def action_spec_of(space: spaces.Space) -> ActionSpec:
    parts = leaf_spaces(space)
    return ActionSpec(
        sum(math.prod(leaf.shape) for leaf in parts if is_continuous(leaf)),
        tuple(size for leaf in parts if not is_continuous(leaf) for size in choice_counts(leaf)),
    )


def is_continuous(leaf: Any) -> bool:
    """As an action, a Box of whole numbers is a set of choices."""
    return isinstance(leaf, spaces.Box) and leaf.dtype.kind == "f"


def _first_choice(leaf: Any) -> Any:
    return leaf.low.astype(int) if isinstance(leaf, spaces.Box) else getattr(leaf, "start", 0)


def choice_counts(leaf: Any) -> list[int]:
    """The number of choices of each element of a discrete space."""
    if isinstance(leaf, spaces.Box):
        counts = leaf.high.astype(float) - leaf.low + 1
        if counts.max(initial=0) > _MOST_CHOICES:
            raise UnityEnvironmentException(
                f"The action space {leaf} has more than {_MOST_CHOICES} choices.\n"
                "Fix: wrap the environment so that it takes floats."
            )
        return counts.astype(int).ravel().tolist()
    if isinstance(leaf, spaces.MultiBinary):
        return [2] * math.prod(leaf.shape)
    return np.ravel(leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec).tolist()


def leaf_spaces(space: spaces.Space) -> list[Any]:
    if isinstance(space, _LEAF_SPACES):
        return [space]
    if isinstance(space, spaces.Tuple | spaces.Dict):
        parts = space.spaces.values() if isinstance(space, spaces.Dict) else space.spaces
        return [leaf for part in parts for leaf in leaf_spaces(part)]
    raise UnityEnvironmentException(
        f"The space {space} has no fixed shape.\n"
        "Fix: wrap the environment so that it uses Box, Discrete, MultiDiscrete, MultiBinary, Tuple or Dict."
    )


def split_by_space(space: spaces.Space, value: Any) -> list[Any]:
    """The parts of a value, in the order of `leaf_spaces`."""
    if isinstance(space, _LEAF_SPACES):
        return [value]
    if isinstance(space, spaces.Dict) and isinstance(value, Mapping) and set(space.spaces) <= set(value):
        return [leaf for key, part in space.spaces.items() for leaf in split_by_space(part, value[key])]
    if isinstance(space, spaces.Tuple) and isinstance(value, Sequence | np.ndarray) and len(value) == len(space):
        return [leaf for part, v in zip(space.spaces, value, strict=True) for leaf in split_by_space(part, v)]
    raise ValueError(f"This {type(value).__name__} does not have the parts of the space {space}.")


def join_by_space(space: spaces.Space, parts: Sequence[Any]) -> Any:
    """The inverse of `split_by_space`."""
    return _join(space, iter(parts))


def _join(space: spaces.Space, parts: Iterator[Any]) -> Any:
    if isinstance(space, _LEAF_SPACES):
        return next(parts)
    if isinstance(space, spaces.Dict):
        return {key: _join(part, parts) for key, part in space.spaces.items()}
    assert isinstance(space, spaces.Tuple)
    return tuple([_join(part, parts) for part in space.spaces])


def split_actions(space: spaces.Space, continuous: np.ndarray, discrete: np.ndarray) -> Any:
    """Continuous values [..., n] and choice indices [..., branches] in the structure of `space`."""
    parts, floats, choices = [], 0, 0
    for leaf in leaf_spaces(space):
        size, shape = math.prod(leaf.shape), (*continuous.shape[:-1], *leaf.shape)
        if is_continuous(leaf):
            parts.append(continuous[..., floats : floats + size].reshape(shape))
            floats += size
        else:
            chosen = discrete[..., choices : choices + size].reshape(shape) + _first_choice(leaf)
            # One agent's Discrete action is a number, not an array: environments use it as a dict key.
            parts.append(chosen.astype(leaf.dtype)[()])
            choices += size
    return join_by_space(space, parts)


def action_of(space: spaces.Space, actions: ActionTuple, row: int) -> Any:
    """One agent's action, for an environment's `step`."""
    return split_actions(space, actions.continuous[row], actions.discrete[row])


def join_actions(space: spaces.Space, actions: Any, agents: int) -> ActionTuple:
    """The inverse of `split_actions`, with one row for each agent."""
    continuous, discrete = [], []
    for leaf, value in zip(leaf_spaces(space), split_by_space(space, actions), strict=True):
        if is_continuous(leaf):
            continuous.append(np.asarray(value).reshape(agents, math.prod(leaf.shape)))
        else:
            discrete.append((np.asarray(value) - _first_choice(leaf)).reshape(agents, -1))
    return ActionTuple(_side_by_side(continuous, agents), _side_by_side(discrete, agents))


def _side_by_side(parts: list[np.ndarray], rows: int) -> np.ndarray:
    if len(parts) > 1:
        return np.concatenate(parts, axis=1)
    return parts[0].copy() if parts else np.empty((rows, 0))


def space_to_config(space: Any) -> dict[str, Any]:
    """Plain data from which `space_from_config` rebuilds the space."""
    if isinstance(space, spaces.Dict):
        return {"type": "Dict", "parts": [[key, space_to_config(part)] for key, part in space.spaces.items()]}
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "parts": [space_to_config(part) for part in space.spaces]}
    if isinstance(space, spaces.Box):
        low, high = (b.flat[0] if b.size and (b == b.flat[0]).all() else b for b in (space.low, space.high))
        bounds = {"low": low.tolist(), "high": high.tolist()}
        return {"type": "Box", "shape": list(space.shape), "dtype": np.dtype(space.dtype).name, **bounds}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", "n": np.asarray(space.n).tolist()}
    if isinstance(space, spaces.MultiDiscrete):
        return {"type": "MultiDiscrete", "n": space.nvec.tolist(), "start": space.start.tolist()}
    return {"type": "Discrete", "n": int(space.n), "start": int(space.start)}


def space_from_config(config: Mapping[str, Any]) -> spaces.Space:
    match config["type"]:
        case "Dict":
            return spaces.Dict([(key, space_from_config(part)) for key, part in config["parts"]])
        case "Tuple":
            return spaces.Tuple([space_from_config(part) for part in config["parts"]])
        case "Box":
            shape, dtype = tuple(config["shape"]), np.dtype(config["dtype"]).type
            low, high = (np.full(shape, config[bound], dtype) for bound in ("low", "high"))
            return spaces.Box(low, high, shape, dtype)
        case "MultiBinary":
            return spaces.MultiBinary(config["n"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(config["n"], start=config["start"])
    return spaces.Discrete(config["n"], start=config["start"])
