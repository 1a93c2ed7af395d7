"""What the games made from Gymnasium and PettingZoo environments share."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from mlagents_envs.exception import UnityEnvironmentException, UnityException, UnityObservationException

from envs.brain import BatchedStepResult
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
        self._branches = action_spec_of(spaces.action).discrete_branches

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
            if self._branches and isinstance(source, Mapping) and source.get("action_mask") is not None:
                allowed = np.hstack(source["action_mask"])
                return allowed == 0 if allowed.shape == (sum(self._branches),) else None
        return None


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
