import contextlib
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from mlagents_envs.base_env import ActionTuple
from mlagents_envs.exception import UnityEnvironmentException, UnityObservationException
from pettingzoo.test import parallel_api_test, parallel_seed_test

from envs.adapters import GymnasiumGame, UnityGymEnv, UnityParallelEnv, UnityVectorEnv, open_adapter
from envs.games.ball import Ball
from envs.games.memory import Memory
from envs.spaces import join_actions
from tests.support.running import fake_build


@pytest.mark.filterwarnings("ignore:.*Box observation space m.* value is -?infinity")
@pytest.mark.parametrize("game", ["ball", "grid"])
@pytest.mark.slow
def test_the_gymnasium_env_passes_gymnasiums_checker(game):
    with UnityGymEnv(f"builtin:{game}", additional_args=["--agents=1"]) as env:
        if game == "grid":
            env.action_space.sample = lambda: 0  # The checker knows nothing of masks.
        check_env(env, skip_render_check=True)


@pytest.mark.slow
def test_the_gymnasium_env_plays_whole_episodes_as_the_game_does():
    local = Memory(3, 1)
    with UnityGymEnv("builtin:memory", additional_args=["--agents=1"]) as env:
        obs, _ = env.reset(seed=3)
        np.testing.assert_array_equal(obs, local.reset()[local.KEY].obs[0][0])
        for _ in range(5):
            lamp, total, terminated = obs[:2].argmax(), 0, False
            while not terminated:
                obs, reward, terminated, truncated, _ = env.step(lamp)
                total += reward
            assert (total, truncated) == (1, False)
            obs, _ = env.reset()


@pytest.mark.slow
def test_the_vector_env_works_under_gymnasiums_wrappers_and_keeps_final_observations():
    local, ended = Ball(2), 0
    with contextlib.closing(gymnasium.wrappers.vector.RecordEpisodeStatistics(UnityVectorEnv("builtin:ball"))) as env:
        env.reset(seed=2)
        local.reset()
        env.action_space.seed(0)
        for _ in range(40):
            actions = env.action_space.sample()
            obs, rewards, terminated, truncated, infos = env.step(actions)
            decisions, terminals = local.step({local.KEY: ActionTuple(actions)})[local.KEY].to_steps()
            assert obs in env.observation_space and not truncated.any()
            np.testing.assert_array_equal(obs, decisions.obs[0])
            np.testing.assert_allclose(rewards, np.where(terminated, -1, 0.1), rtol=1e-6)
            assert np.flatnonzero(terminated).tolist() == list(terminals)
            for agent in terminals:
                np.testing.assert_array_equal(infos["final_obs"][agent], terminals[agent].obs[0])
                ended += infos["_episode"][agent]
    assert ended > 12


@pytest.mark.slow
def test_games_that_do_not_fit_a_gymnasium_class_are_pointed_to_one_that_does():
    with pytest.raises(UnityEnvironmentException, match=r"12 agents(.|\n)*UnityVectorEnv"):
        UnityGymEnv("builtin:ball")
    with contextlib.closing(UnityVectorEnv("builtin:archery")) as env:
        with pytest.raises(UnityEnvironmentException, match="UnityParallelEnv"):
            for _ in range(20):
                env.step(env.action_space.sample())


@pytest.mark.parametrize("game", ["ball", "memory", "archery"])
@pytest.mark.slow
def test_the_parallel_env_passes_pettingzoos_checkers(game):
    with contextlib.closing(UnityParallelEnv(f"builtin:{game}")) as env:
        parallel_api_test(env, num_cycles=60)
        assert len(env.possible_agents) >= 12
    if game == "ball":
        parallel_seed_test(lambda: UnityParallelEnv("builtin:ball"), num_cycles=20)


@pytest.mark.slow
def test_in_the_parallel_env_irregular_agents_each_get_their_own_actions_and_rewards(tmp_path):
    returns, finished = {}, []
    with contextlib.closing(
        UnityParallelEnv(fake_build(tmp_path, "from tests.support.games import *\nserve(Archery)"))
    ) as env:
        obs, _ = env.reset()
        while env.agents and len(finished) < 20:
            aims = {agent: (obs[agent][1][:2] - obs[agent][1][2:], obs[agent][0].argmax()) for agent in env.agents}
            obs, rewards, terminated, _, _ = env.step(aims)
            for agent, reward in rewards.items():
                returns[agent] = returns.get(agent, 0) + reward
                finished += [returns[agent]] * terminated[agent]
    assert len(finished) >= 16 and finished == pytest.approx([1] * len(finished))


def test_a_gymnasium_time_limit_is_an_interruption_and_arguments_reach_the_environment():
    game = open_adapter("gym:Pendulum-v1", 0, 2, ["max_episode_steps=3", "g=5.5"])
    game.reset()
    steps = [game.step({"Pendulum-v1": ActionTuple(np.zeros((2, 1)))})["Pendulum-v1"] for _ in range(3)]
    assert steps[2].agent_id.tolist() == [0, 0, 1, 1]
    assert steps[2].done.tolist() == steps[2].max_step.tolist() == [True, False, True, False]
    assert not np.array_equal(*steps[0].obs[0])


def test_pettingzoo_agents_are_grouped_into_behaviors_with_masks_and_their_own_endings():
    game = open_adapter("pettingzoo:tests.support.games", 0, 1, ["steps=3"])
    steps, seen = game.reset(), []
    assert steps["guesser"].action_mask[0].tolist() == [[False, False, False, True]] * 2
    for _ in range(3):
        steps = game.step(
            {key: game.behavior_specs[key].action_spec.empty_action((~s.done).sum()) for key, s in steps.items()}
        )
        seen.append(list(zip(steps["guesser"].agent_id, steps["guesser"].done, steps["guesser"].max_step, strict=True)))
    assert list(game.behavior_specs) == ["guesser", "aimer"]
    assert seen[1:] == [[(0, 0, 0), (1, 1, 0)], [(0, 1, 1), (0, 0, 0), (1, 0, 0)]]


@pytest.mark.parametrize(
    ("path", "args", "words"),
    [
        ("gym:CartPol-v1", [], "CartPol"),
        ("gym:nowhere:A-v0", [], "nowhere"),
        ("gym:CartPole-v1", ["fast"], "name=value"),
        ("pettingzoo:nowhere", [], "nowhere"),
        ("pettingzoo:json", [], "parallel_env"),
    ],
)
def test_an_environment_that_cannot_be_made_is_explained(path, args, words):
    with pytest.raises(UnityEnvironmentException, match=words):
        open_adapter(path, 0, 1, args)


AIM, KEY, KEYS = spaces.Box(-1, 1, (2,)), spaces.Discrete(3), spaces.MultiDiscrete([2, 2])
KEY_MASK, KEYS_MASK = np.int8([1, 0, 1]), (np.int8([0, 1]), np.int8([1, 1]))


def masked_game(action_space, mask):
    env = SimpleNamespace(observation_space=AIM, action_space=action_space)
    env.reset = lambda seed: (np.zeros(2), {"action_mask": mask})
    return GymnasiumGame([env], "B")


@pytest.mark.parametrize(
    ("space", "mask"),
    [
        (KEY, KEY_MASK),
        (KEYS, KEYS_MASK),
        (spaces.Tuple([AIM, KEY]), (None, KEY_MASK)),
        (spaces.Tuple([KEYS, KEY]), (KEYS_MASK, KEY_MASK)),
        (spaces.Dict(z=KEY, aim=AIM, more=spaces.Tuple([KEYS])), {"more": (KEYS_MASK,), "aim": None, "z": KEY_MASK}),
        (spaces.MultiBinary(3), np.int8([0, 1, 2])),
    ],
)
def test_a_mask_forbids_just_the_choices_that_gymnasium_never_samples_under_it(space, mask):
    space.seed(0)
    chosen = np.vstack([join_actions(space, space.sample(mask), 1).discrete for _ in range(50)])
    forbidden = masked_game(space, mask).reset()["B"].action_mask
    assert [np.flatnonzero(~branch[0]).tolist() for branch in forbidden] == [sorted(set(each)) for each in chosen.T]


def test_a_mask_may_be_flat_and_one_that_does_not_fit_is_refused():
    space = spaces.Tuple([AIM, KEY, KEY])
    forbidden = masked_game(space, [1, 0, 1, 0, 1, 1]).reset()["B"].action_mask
    assert np.hstack(forbidden).tolist() == [[False, True, False, True, False, False]]
    with pytest.raises(UnityObservationException, match=r"action_mask of 'B'.*3 values for the 6"):
        masked_game(space, KEY_MASK).reset()
