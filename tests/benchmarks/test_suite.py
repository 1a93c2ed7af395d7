"""The benchmark's games, their scales, and the scoring of a model."""

import importlib.util

import numpy as np
import pytest
from suite import ENTRIES, FOR_TUNING, SET_ASIDE
from suite.examples import example_settings
from suite.scoring import game_for_scoring, mean_return, random_player, scripted_player

from envs.games.rays import CAST_RADIUS, Rays, to_boxes, to_circles, to_walls
from trainers.settings import TrainerSettings

PACKAGES = {"breakout": "minatar", "doorkey": "minigrid", "blindpole": "popgym"}
OWN = [name for name in ENTRIES if name not in PACKAGES]


@pytest.mark.slow
@pytest.mark.parametrize("name", OWN)
def test_random_play_scores_0_and_the_script_1(name):
    entry = ENTRIES[name]
    players = random_player(1), scripted_player(entry.game)
    scores = [entry.scaled(mean_return(game_for_scoring(entry, 1, entry.episodes // 5), each)) for each in players]
    assert scores == pytest.approx([0, 1], abs=0.15)


@pytest.mark.parametrize("name", ENTRIES)
def test_ten_agents_send_what_the_game_declares(name):
    if name in PACKAGES and not importlib.util.find_spec(PACKAGES[name]):
        pytest.skip("needs the benchmarks extra")
    game, act = ENTRIES[name].game(0), random_player(0)
    steps = game.reset()
    for _ in range(40):
        assert sum((~step.done).sum() for step in steps.values()) == 10
        for step in steps.values():
            assert [sensor.shape[1:] for sensor in step.obs] == [spec.shape for spec in game.SPEC.observation_specs]
            assert all(sensor.dtype in (np.float32, np.uint8) and np.isfinite(sensor).all() for sensor in step.obs)
        steps = game.step({key: act(step, game.SPEC.action_spec) for key, step in steps.items()})
    assert TrainerSettings.of(example_settings(ENTRIES[name])).trainer_type == "ppo"


def test_the_games_set_aside_stay_the_same():
    assert SET_ASIDE == ["asteroids", "blindpole", "lander", "shooter", "signpost", "soccer"]
    assert len(FOR_TUNING) == 2 * len(SET_ASIDE)


def test_rays_have_the_layout_of_unity():
    rays, origin = Rays(1, 90, 8, tags=3), np.array([1 + 1j])
    directions = rays.directions(np.array([np.pi / 2]))  # Facing up: the right ray goes along x.
    seen = rays.encode(
        to_walls(origin, directions, 20 + 7j),
        to_circles(origin, directions, np.array([[6 + 1j, np.nan, 1 - 3j]]), 1 - CAST_RADIUS),
        to_boxes(origin, directions, np.array([[7 + 0j]]), np.array([[8 + 2j]])),
    )
    np.testing.assert_allclose(seen.reshape(3, 5), [[1, 0, 0, 0, 6 / 8], [0, 1, 0, 0, 4 / 8], [0, 0, 0, 1, 1]])
