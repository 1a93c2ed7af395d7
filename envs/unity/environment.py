"""mlagents-envs' BaseEnv, for driving a Unity game from a script."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from mlagents_envs.base_env import ActionTuple, BaseEnv, BehaviorMapping, BehaviorSpec, DecisionSteps, TerminalSteps
from mlagents_envs.exception import UnityActionException

from envs.game import Steps
from envs.spaces import action_space_of, join_actions
from envs.unity.channels import SettingsChannel
from envs.unity.game import UnityGame
from envs.unity.side_channel import SideChannel


class UnityEnvironment(BaseEnv):
    """A build, `builtin:NAME`, or with `file_name=None` the Editor. Works in a `with` block.

    The arguments are those of mlagents-envs, and `listen_host` and `image_order` besides.
    Observations are float32, and images are height x width x channels.
    """

    def __init__(
        self,
        file_name: str | Path | None = None,
        worker_id: int = 0,
        base_port: int | None = None,
        seed: int = 0,
        no_graphics: bool = False,
        no_graphics_monitor: bool = False,
        timeout_wait: float = 60,
        additional_args: Sequence[str] | None = None,
        side_channels: Sequence[SideChannel] | None = None,
        log_folder: str | Path | None = None,
        num_areas: int = 1,
        *,
        listen_host: str | None = None,
        image_order: str | None = None,
    ) -> None:
        self._channels, self._is_editor = list(side_channels or ()), file_name is None
        self._launch = partial(
            UnityGame,
            None if file_name is None else str(file_name),
            worker_id=worker_id,
            base_port=base_port,
            no_graphics=no_graphics or (no_graphics_monitor and worker_id != 0),
            timeout_wait=timeout_wait,
            additional_args=additional_args or (),
            side_channels=self._channels,
            log_folder=log_folder,
            num_areas=num_areas,
            listen_host=listen_host,
            image_order=image_order,
            float_images=True,
        )
        self._game = self._launch(seed=seed)
        self._steps: dict[str, tuple[DecisionSteps, TerminalSteps]] = {}
        self._actions: dict[str, ActionTuple] = {}
        self._started = False

    def __enter__(self) -> UnityEnvironment:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    @property
    def behavior_specs(self) -> Mapping[str, BehaviorSpec]:
        """The behaviors seen so far. A behavior appears with its first agent's first decision."""
        return BehaviorMapping(self._game.behavior_specs)

    def reset(self) -> None:
        self._take(self._game.reset())

    def step(self) -> None:
        """Agents that were given no action get zeros."""
        self._take(self._game.step(self._actions) if self._started else self._game.reset())

    def restart(self, seed: int) -> bool:
        """Start a build again, as only a launch takes a seed. Engine settings and parameters carry over.

        The Editor cannot be started from here, and plays on with the seed that it has. Then this gives False.
        """
        if self._is_editor:
            return False
        self._game.close()
        for channel in self._channels:
            if isinstance(channel, SettingsChannel):
                channel.send_again()
        self._game, self._steps, self._started = self._launch(seed=seed), {}, False
        return True

    def close(self) -> None:
        self._game.close()

    def get_steps(self, behavior_name: str) -> tuple[DecisionSteps, TerminalSteps]:
        spec = self._spec(behavior_name)
        return self._steps.get(behavior_name) or (DecisionSteps.empty(spec), TerminalSteps.empty(spec))

    def set_actions(self, behavior_name: str, action: ActionTuple) -> None:
        """One row for each agent in the behavior's DecisionSteps."""
        self._put(behavior_name, np.arange(len(self.get_steps(behavior_name)[0])), action)

    def set_action_for_agent(self, behavior_name: str, agent_id: int, action: ActionTuple | Any) -> None:
        """`action` is an ActionTuple of one row, or what `local_policy_inference` gives."""
        rows = np.flatnonzero(self.get_steps(behavior_name)[0].agent_id == agent_id)
        if not len(rows):
            raise IndexError(f"Agent {agent_id} of {behavior_name!r} did not ask for a decision in this step.")
        if not isinstance(action, ActionTuple):
            action = join_actions(action_space_of(self._spec(behavior_name).action_spec), action, 1)
        self._put(behavior_name, rows[:1], action)

    def _put(self, behavior_name: str, rows: np.ndarray, action: ActionTuple) -> None:
        spec = self._spec(behavior_name).action_spec
        for kind, width in (("continuous", spec.continuous_size), ("discrete", spec.discrete_size)):
            values = getattr(action, kind)
            if len(rows) and np.shape(values) != (len(rows), width):
                raise UnityActionException(
                    f"Behavior {behavior_name!r} needs {kind} actions of shape {(len(rows), width)} "
                    f"(agents, actions), but got {np.shape(values)}."
                )
        if len(rows):
            self._actions[behavior_name].continuous[rows] = action.continuous
            self._actions[behavior_name].discrete[rows] = action.discrete

    def _spec(self, behavior_name: str) -> BehaviorSpec:
        if behavior_name not in self._game.behavior_specs:
            known = list(self._game.behavior_specs)
            hint = f"Its behaviors so far: {known}." if known else "Call reset() first."
            raise UnityActionException(f"The game has no behavior {behavior_name!r}. {hint}")
        return self._game.behavior_specs[behavior_name]

    def _take(self, steps: Steps) -> None:
        self._started = True
        self._steps = {key: step.to_steps() for key, step in steps.items()}
        self._actions = {
            key: self._spec(key).action_spec.empty_action(len(decisions)) for key, (decisions, _) in self._steps.items()
        }
