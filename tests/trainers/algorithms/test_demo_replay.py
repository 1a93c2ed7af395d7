"""Demonstrations as trainers get them: fitted to a changed game, and as trajectories with their rewards."""

import logging

import numpy as np
import pytest
from gymnasium import spaces

from envs.game import first_sight
from envs.games.archery import Archery
from envs.games.maze import Maze
from envs.mapping.demos import DemoTarget
from envs.spaces import BehaviorSpaces
from envs.unity.demos import read_demonstration
from tests.support.demos import ChangedArchery, archer, maze_demo, recorded
from trainers.algorithms.bc.dataset import demonstrated_trajectories, samples_behind
from trainers.connectors import ActionConnectorDataType
from trainers.policy import Policy


def target_of(game):
    return DemoTarget.of(["Archery"], first_sight(game, "Archery", game.reset()))


def test_a_recording_from_before_the_game_changed_is_fitted_to_it(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    old = read_demonstration(recorded(tmp_path / "a.demo", Archery(), archer, 10))
    new = target_of(ChangedArchery(1)).fitted(old)
    added, colour, vector = new.steps.obs
    assert new.spec == ChangedArchery.SPEC and added.all() and (vector[:, 1] >= 5).all()
    np.testing.assert_array_equal(np.hstack([colour, np.delete(vector, 1, axis=1)]), np.hstack(old.steps.obs))
    np.testing.assert_array_equal(new.actions.discrete, np.pad(old.actions.discrete, [(0, 0), (0, 1)]))
    assert "'Altimeter' is new" in caplog.text and "at index 1" in caplog.text


def test_a_recording_of_more_than_the_game_now_has_loses_only_that(tmp_path):
    def fourth_arrow_for_the_first(game, obs):
        actions = archer(game, [obs[1], np.delete(obs[2], 1, axis=1)])
        actions.add_discrete(np.hstack([np.where(actions.discrete, actions.discrete, 3), 0 * actions.discrete]))
        return actions

    old = read_demonstration(recorded(tmp_path / "a.demo", ChangedArchery(), fourth_arrow_for_the_first, 10))
    new = target_of(Archery(1)).fitted(old)
    np.testing.assert_array_equal(new.steps.obs[1], np.delete(old.steps.obs[2], 1, axis=1))
    np.testing.assert_array_equal(new.acted, old.acted & (old.actions.discrete[:, 0] != 3))


def test_trajectories_have_each_actions_reward_and_ending(tmp_path):
    trajectories = demonstrated_trajectories(Policy(Maze.SPEC), maze_demo(tmp_path))
    assert [(len(each), each.done_reached, each.max_step_reached) for each in trajectories] == [(34, True, False)] * 5
    assert all(each.columns["rewards"].argmax() == 33 for each in trajectories)


@pytest.mark.parametrize("tanh", [False, True])
def test_the_samples_behind_actions_give_those_actions(tanh):
    box = spaces.Box(np.float32([-1, 2, 0, -np.inf]), np.float32([1, 6, np.inf, np.inf]))
    policy = Policy(BehaviorSpaces(spaces.Box(-1, 1, (2,)), box), tanh=tanh)
    actions = np.float32([[0.5, 5, 4, -3], [-0.9, 2.5, 0.2, 0]])
    samples = samples_behind(policy, actions)
    sent = policy.action_connectors(ActionConnectorDataType(0, np.arange(2), (samples, [], {})))
    np.testing.assert_allclose(sent.output[0], actions, atol=1e-4)
