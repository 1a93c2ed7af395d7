"""Where the stand-ins for mlagents_envs go beyond it, or correct it."""

import contextlib

import numpy as np
import pytest
from mlagents_envs.base_env import ActionTuple

from envs.compat.environment import UnityEnvironment
from envs.compat.gym_library import gym
from envs.compat.gym_wrapper import UnityGymException, UnityToGymWrapper
from envs.compat.pettingzoo_wrappers import UnityAECEnv, UnityParallelEnv
from envs.games.ball import Ball
from envs.games.grid import Grid


@pytest.mark.parametrize(
    ("package", "variable", "argument", "axes"),
    [("2.0.1", "", None, (0, 1, 2)), ("4.0.3", "HWC", None, (0, 1, 2)), ("2.0.1", "hwc", "chw", (2, 0, 1))],
)
@pytest.mark.slow
def test_images_follow_the_games_package_unless_a_layout_is_chosen(monkeypatch, package, variable, argument, axes):
    monkeypatch.setenv("PLAYCOACH_IMAGE_LAYOUT", variable)
    arguments = ["--agents=1", f"--package-version={package}"]
    with UnityEnvironment("builtin:grid", additional_args=arguments, image_layout=argument) as env:
        env.reset()
        ((name, spec),) = env.behavior_specs.items()
        decisions, terminals = env.get_steps(name)
    drawn = Grid(0, 1).reset()[name].to_steps()[0].obs[0][0].transpose(axes)
    np.testing.assert_array_equal(decisions.obs[0][0], drawn)
    assert spec.observation_specs[0].shape == terminals.obs[0].shape[1:] == drawn.shape


def test_an_unknown_layout_is_refused(monkeypatch):
    monkeypatch.setenv("PLAYCOACH_IMAGE_LAYOUT", "first")
    with pytest.raises(ValueError, match="PLAYCOACH_IMAGE_LAYOUT is 'first'"):
        UnityEnvironment("nowhere")


@pytest.mark.slow
def test_every_value_of_a_continuous_action_reaches_the_game_and_misuse_is_explained():
    local = Ball(0, 2)
    with contextlib.closing(UnityEnvironment("builtin:ball", additional_args=["--agents=2"])) as game:
        env = UnityParallelEnv(game)
        local.reset()
        actions = np.array([[0.5, -0.25], [-0.75, 0.125]], np.float32)
        obs, *_ = env.step(dict(zip(env.agents, actions, strict=True)))
        expected = local.step({local.KEY: ActionTuple(actions)})[local.KEY].obs[0]
        np.testing.assert_array_equal(list(obs.values()), expected)
        for wrong in ([2, 0], [0], None):
            with pytest.raises(gym.error.Error, match="not in its space"):
                env.step({env.agents[0]: wrong})
        with pytest.raises(UnityGymException, match="this game has 2"):
            UnityToGymWrapper(game)


@pytest.mark.slow
def test_the_pettingzoo_wrappers_show_every_ending_and_reward_and_a_seed_repeats_the_game():
    local, push, expected = Ball(7, 1), np.float32([1, 1]), []
    local.reset()
    for _ in range(60):
        decisions, terminals = local.step({local.KEY: ActionTuple(push[None])})[local.KEY].to_steps()
        last = terminals if len(terminals) else decisions
        expected.append((last.obs[0][0].tolist(), last.reward[0], last is terminals))
    assert sum(done for *_, done in expected) >= 2
    with contextlib.closing(UnityEnvironment("builtin:ball", additional_args=["--agents=1"])) as game:
        env, seen = UnityParallelEnv(game), []
        env.reset(seed=7)
        for _ in expected:
            (agent,) = env.agents
            obs, reward, done, info = (each[agent] for each in env.step({agent: push}))
            seen.append((info.get("terminal_observation", obs).tolist(), reward, done))
        assert seen == expected

        env, seen, is_first = UnityAECEnv(game), [], True
        env.reset(seed=7)
        for _ in env.agent_iter(70):
            obs, reward, done, _ = env.last()
            seen += [] if is_first else [(obs.tolist(), reward, done)]
            env.step(None if done else push)
            is_first = done
        assert seen[:60] == expected

        np.testing.assert_array_equal(UnityToGymWrapper(game).reset(seed=7), Ball(7, 1).reset()[local.KEY].obs[0][0])
