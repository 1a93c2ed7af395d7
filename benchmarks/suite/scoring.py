"""Playing the benchmark's games in this process: at random, by script, or with an exported model."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from mlagents_envs.base_env import ActionSpec, ActionTuple

from envs.brain import BatchedStepResult

from . import ENTRIES, Entry

Actor = Callable[[BatchedStepResult, ActionSpec], ActionTuple]
_LONGEST_EPISODE = 1500  # One with no Max Step counts with what it has earned by then.


def random_player(seed: int) -> Actor:
    rng = np.random.default_rng(seed)

    def act(step: BatchedStepResult, spec: ActionSpec) -> ActionTuple:
        deciding = ~step.done
        draws = [rng.random((len(step), size)) for size in spec.discrete_branches]
        allowed = [
            draw - mask for draw, mask in zip(draws, step.action_mask or [np.zeros(1)] * len(draws), strict=True)
        ]
        discrete = np.stack([each.argmax(axis=1) for each in allowed], axis=1)[deciding] if draws else None
        return ActionTuple(rng.uniform(-1, 1, (deciding.sum(), spec.continuous_size)), discrete)

    return act


def scripted_player(game: Any) -> Actor:
    """For one team of one game, all of whose agents decide at every step."""
    memory = None

    def act(step: BatchedStepResult, spec: ActionSpec) -> ActionTuple:
        nonlocal memory
        deciding = ~step.done
        if memory is None:
            memory = np.zeros((deciding.sum(), 4))
        memory[np.isin(step.agent_id[deciding], step.agent_id[step.done])] = 0
        return game.script([sensor[deciding] for sensor in step.obs], memory)

    return act


def mean_return(game: Any, actor: Actor, skipped_episodes: int = 0) -> float:
    """Over one episode of each agent. Another team is played by the script."""
    steps, spec = game.reset(), game.SPEC.action_spec
    actors = {key: actor if key == game.KEY else scripted_player(game) for key in steps}
    ids = steps[game.KEY].agent_id
    returns, lengths, finished = np.zeros((3, ids.max() + 1))
    playing = np.isin(np.arange(len(returns)), ids)
    while playing.any():
        steps = game.step({key: actors[key](step, spec) for key, step in steps.items()})
        step = steps[game.KEY]
        np.add.at(returns, step.agent_id, step.reward * playing[step.agent_id])
        ended = step.agent_id[step.done]
        finished[ended] += 1
        lengths += 1
        playing &= finished <= skipped_episodes
        returns[ended[playing[ended]]] = lengths[ended] = 0
        playing &= lengths < _LONGEST_EPISODE
    return float(returns[ids].mean())


def model_return(entry: Entry, model: Path, episodes: int | None = None) -> float:
    """As Unity plays an .onnx file: with sampled actions, and with a Decision Period over 1.

    Unity then runs the model on an episode's last record too, with a blank memory, and the next episode starts from
    that output. So a model with memory is scored on its second episode.
    """
    from trainers.export.unity_model import UnityModel

    data = model.read_bytes()
    seed = zlib.crc32(data) % 2**31  # So that no two models share their luck.
    player = UnityModel(data, f"The model '{model}'", seed=seed)
    has_memory = "recurrent_in" in player.inputs

    def act(step: BatchedStepResult, spec: ActionSpec) -> ActionTuple:
        if has_memory and step.done.any():
            last = step.select(step.done)
            for agent in last.agent_id.tolist():
                player.memories.pop(agent, None)
            last.done[:] = False
            player.act(last, spec)
        return player.act(step.select(~step.done), spec)

    return mean_return(game_for_scoring(entry, seed, episodes), act, int(has_memory))


def game_for_scoring(entry: Entry, seed: int, episodes: int | None = None) -> Any:
    """With one agent in each team for each episode."""
    return entry.game(seed, (episodes or entry.episodes) * len(getattr(entry.game, "KEYS", [entry.game.KEY])))


def score(name: str, model: Path, episodes: int | None = None) -> float:
    """0 is random play, and 1 the scripted player or the published result."""
    return ENTRIES[name].scaled(model_return(ENTRIES[name], model, episodes))
