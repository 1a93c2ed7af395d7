"""What the games made from Gymnasium and PettingZoo environments share."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces as gym_spaces
from mlagents_envs.exception import UnityEnvironmentException, UnityException, UnityObservationException

from envs.brain import BatchedStepResult
from envs.nested import leaves
from envs.spaces import BehaviorSpaces, action_spec_of, leaf_spaces, split_by_space


class Record(NamedTuple):
    agent_id: int
    obs: Any
    info: Mapping[str, Any]
    reward: float = 0.0
    terminated: bool = False
    truncated: bool = False


class RecordBatcher:
    """Turns the records of one behavior into a step, whose `obs` are the leaves of the observation space."""

    def __init__(self, key: str, spaces: BehaviorSpaces) -> None:
        self._key, self._space, self._leaves = key, spaces.observation, leaf_spaces(spaces.observation)
        self.spec = spaces.to_behavior_spec()
        self._action_space, self._branches = spaces.action, action_spec_of(spaces.action).discrete_branches

    def freeze(self, record: Record) -> Record:
        """Copies the observation's leaves at once, since an environment may write to the same arrays again."""
        try:
            parts = split_by_space(self._space, record.obs)
            obs = [np.array(v, leaf.dtype).reshape(leaf.shape) for v, leaf in zip(parts, self._leaves, strict=True)]
        except (TypeError, ValueError) as error:
            raise UnityObservationException(
                f"An observation of {self._key!r} does not fit its space {self._space}: {error}\n"
                "Fix: correct the environment's observation_space."
            ) from error
        return record._replace(obs=obs, info={"forbidden": self._forbidden(record)})

    def batch(self, frozen: Sequence[Record]) -> BatchedStepResult:
        ids, obs, infos, reward, terminated, truncated = zip(*frozen, strict=True)
        masks = None
        if any(info["forbidden"] is not None for info in infos):
            open_to_all = np.zeros(sum(self._branches), bool)
            rows = np.array([open_to_all if info["forbidden"] is None else info["forbidden"] for info in infos])
            masks = np.split(rows, np.cumsum(self._branches)[:-1], axis=1)
        ended, cut = np.array(terminated, bool), np.array(truncated, bool)
        sensors = [np.array(leaf) for leaf in zip(*obs, strict=True)]
        return BatchedStepResult(sensors, np.array(reward), ended | cut, cut & ~ended, np.array(ids), masks)

    def _forbidden(self, record: Record) -> np.ndarray | None:
        """Both libraries put an `action_mask`, 1 where allowed, in the info or in a dict observation."""
        for source in (record.info, record.obs):
            if self._branches and isinstance(source, Mapping) and (mask := source.get("action_mask")) is not None:
                try:
                    return ~_allowed(self._action_space, mask)
                except (KeyError, TypeError, ValueError) as error:
                    raise UnityObservationException(
                        f"The action_mask of {self._key!r} does not fit its action space {self._action_space} "
                        f"({type(error).__name__}: {error}).\nFix: give it in the form that the space's "
                        f"sample(mask=...) takes, or as one array of {sum(self._branches)} values, 1 where allowed."
                    ) from error
        return None


def _allowed(space: Any, mask: Any) -> np.ndarray:
    """A flag for each choice of each branch. `mask` is that already, or in the form that `space.sample` takes."""
    size = sum(action_spec_of(space).discrete_branches)
    if mask is None or not size:
        return np.ones(size, bool)
    if isinstance(space, gym_spaces.Dict) and isinstance(mask, Mapping):
        if unknown := mask.keys() - space.spaces.keys():
            raise KeyError(*unknown)
        return np.hstack([_allowed(part, mask.get(key)) for key, part in space.spaces.items()])
    if isinstance(space, gym_spaces.Tuple) and len(mask) == len(space) and not any(map(np.isscalar, mask)):
        return np.hstack([_allowed(part, own) for part, own in zip(space.spaces, mask, strict=True)])
    values = np.hstack([np.ravel(leaf) for leaf in leaves(mask)])
    if isinstance(space, gym_spaces.MultiBinary) and 2 * len(values) == size:  # 0 or 1 forces that value; 2 is free.
        return np.stack([values != 1, values != 0], axis=1).ravel()
    if len(values) != size:
        raise ValueError(f"it has {len(values)} values for the {size} choices of {space}")
    return values != 0


@contextlib.contextmanager
def explained(what: str, advice: str) -> Iterator[None]:
    """Making an environment runs other people's code, which can raise anything."""
    try:
        yield
    except UnityException:
        raise
    except Exception as error:
        raise UnityEnvironmentException(
            f"{what} cannot be made. {type(error).__name__}: {error}\nFix: {advice}."
        ) from error
