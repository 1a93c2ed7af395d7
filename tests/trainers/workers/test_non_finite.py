import numpy as np
import pytest

from envs.finite import require_finite
from tests.support.brains import behavior, network
from tests.support.games import Noise
from trainers.algorithms import PPOTrainer
from trainers.errors import PlayCoachError
from trainers.workers import RolloutWorker


class Counting(Noise):
    """Its records see 0, 1, 2, ... in the order sent. `corrupt(step, row, that number)` may change one."""

    def __init__(self, corrupt):
        super().__init__({"B": behavior([1], continuous=1)})
        self._corrupt, self._sent = corrupt, 0

    def _records(self, key, done):
        step = super()._records(key, done)
        step.obs[0][:, 0] = self._sent + np.arange(2)
        for row in range(2):
            self._corrupt(step, row, self._sent + row)
        self._sent += 2
        return step

    def step(self, actions):
        return require_finite(super().step(actions), self.behavior_specs)


def worker_of(corrupt, horizon=64):
    return RolloutWorker(
        Counting(corrupt), lambda spaces: PPOTrainer(spaces, network(normalize=True) | {"time_horizon": horizon})
    )


# Agent 0 sees 0, 2, ..., 10 in its first episode, and 12 to 22 in its second; agent 1 the odd numbers.
@pytest.mark.parametrize("field", ["obs", "reward", "group_reward"])
@pytest.mark.parametrize(
    ("number", "horizon", "lost"), [(4, 64, [0]), (10, 64, [0]), (12, 64, [12]), (13, 64, [13]), (6, 2, [4, 8])]
)
def test_only_what_follows_in_that_agents_episode_is_lost(field, number, horizon, lost):
    def corrupt(step, row, sent):
        if sent == number:
            (step.obs[0] if field == "obs" else getattr(step, field))[row] = np.inf

    def starts(rollout):
        return {t.frames[0][0, 0] for t in rollout.trajectories if t.frames[0][0, 0] < 36}

    worker = worker_of(corrupt, horizon)
    rollout = worker.sample(60)
    assert starts(worker_of(lambda *_: None, horizon).sample(60)) - starts(rollout) == set(lost)
    assert rollout.dropped_episodes == {"B": 1} and np.isfinite(worker.filters["B/obs_0"].std).all()
    columns = [column for each in rollout.trajectories for column in each.to_agentbuffer().values()]
    assert all(np.isfinite(column).all() for column in columns)


def test_a_step_in_which_an_agent_ends_one_episode_and_starts_the_next_can_spoil_both():
    def corrupt(step, row, sent):
        if sent in (10, 12):
            step.obs[0][row] = np.nan

    assert worker_of(corrupt).sample(60).dropped_episodes == {"B": 2}


@pytest.mark.parametrize(("every", "stops"), [(60, False), (6, True)])
def test_it_is_an_error_only_if_it_keeps_happening(every, stops):
    def corrupt(step, row, sent):
        step.reward[row] = np.nan if sent % every == 2 else 0

    worker = worker_of(corrupt)
    if stops:
        with pytest.raises(PlayCoachError, match=r"nan as a reward(.|\n)*agent 0(.|\n)*keeps happening"):
            worker.sample(2000)
    else:
        assert worker.sample(2000).dropped_episodes["B"] > 40


def test_a_few_among_many_episodes_that_end_together_are_no_reason_to_stop():
    class Crowd(Noise):
        def step(self, actions):
            steps = super().step(actions)
            steps["B"].reward[0] = np.nan if self._age % 5 == 2 else 0
            return require_finite(steps, self.behavior_specs)

    rollout = RolloutWorker(Crowd({"B": behavior([1], continuous=1)}, {"B": 20}), PPOTrainer).sample(30 * 95)
    assert (rollout.dropped_episodes["B"], len(rollout.trajectories)) == (30, 30 * 19)
