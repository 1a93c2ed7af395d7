"""What a worker sends up arrives as it was."""

import contextlib
import pickle
from functools import partial

import numpy as np
import pytest

from envs.games.ball import Ball
from envs.games.sacrifice import Sacrifice
from envs.unity import UnityGame
from tests.support.games import Noise
from tests.support.peer_cases import CASES, spec_of
from trainers.algorithms import POCATrainer, PPOTrainer
from trainers.workers import RolloutWorker


@pytest.mark.parametrize(
    "game", [Sacrifice(), Noise({"A": spec_of(CASES["simple"]), "B": spec_of(CASES["vector"])}, {"A": 3})]
)
def test_a_rollout_survives_pickling_in_its_order(game):
    sent = RolloutWorker(game, partial(POCATrainer, config={"time_horizon": 3})).sample(150)
    arrived = pickle.loads(pickle.dumps(sent))
    assert len(sent.trajectories) > 40 and arrived.rows == sent.rows
    np.testing.assert_equal(list(map(vars, arrived.trajectories)), list(map(vars, sent.trajectories)))
    assert arrived.trajectories[0].columns["dones"].dtype == bool


@pytest.mark.slow
def test_a_game_that_gets_its_actions_early_gives_the_same_experience_also_over_a_reset():
    played = []
    with contextlib.closing(UnityGame("builtin:ball", seed=3)) as remote:
        for game in (remote, Ball(3)):
            worker = RolloutWorker(game, PPOTrainer)
            first = worker.sample(100).trajectories
            if game is not remote:  # The other has already taken this step.
                game.step(worker._actions)
            worker.reset()
            played.append([vars(each) for each in first + worker.sample(100).trajectories])
    np.testing.assert_equal(*played)
