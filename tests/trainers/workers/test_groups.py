import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from envs.brain import BatchedStepResult
from tests.support.brains import behavior, network
from trainers.policy import Policy
from trainers.workers.collector import TrajectoryCollector


def random_step(rng, time, agents):
    """Agents decide at their own pace, die, return, and now and then all end together. Each sees a new number."""
    all_end = rng.random() < 0.1
    rows = [(agent, True) for agent in range(agents) if all_end or rng.random() < 0.1]
    rows += [(agent, False) for agent in range(agents) if rng.random() < 0.7]
    ids, done = rng.permutation(np.array(rows or [(0, False)], int)).T
    seen, count = np.float32(100 * time + 1 + np.arange(len(ids)))[:, None], len(ids)
    return BatchedStepResult(
        [seen], rng.integers(9, size=count), done, done & (rng.random(count) < 0.3), ids, None, ids % 3
    )


class SlowGroups:
    """`expected[observation]` is what the record with it should be stored with."""

    def __init__(self):
        self.live, self.expected = {}, {}

    def add(self, step, actions):
        seen = step.obs[0][:, 0].tolist()
        records = list(zip(step.agent_id.tolist(), step.done, seen, step.reward, step.max_step, strict=True))
        ended = {agent: obs for agent, done, obs, *_ in records if done and agent in self.live}
        for agent, done, _, reward, _ in records:
            if agent in self.live and (done or agent not in ended):
                for mate in self.mates(agent, self.live):
                    self.live[mate]["owed"] += reward
        owed = {agent: held["owed"] for agent, held in self.live.items()}
        survivors = [agent for agent in self.live if agent not in ended]
        self.live = {agent: self.live[agent] for agent in survivors}
        deciding = [(agent, obs) for agent, done, obs, *_ in records if not done]
        for (agent, obs), action in zip(deciding, actions, strict=True):
            self.live[agent] = {"obs": obs, "action": action, "owed": 0}
        for agent, obs in deciding:
            mates = [self.live[mate] for mate in self.mates(agent, self.live)]
            self.expected[obs] = sorted((m["obs"], m["action"]) for m in mates), owed.get(agent), False
        for agent, done, obs, _, interrupted in records:
            if done and agent in ended:
                goes_on = bool(self.mates(agent, survivors))
                others = [ended[mate] for mate in self.mates(agent, ended)]
                if goes_on:
                    itself = [agent] * (agent in self.live and not interrupted)
                    others = [self.live[mate]["obs"] for mate in self.mates(agent, self.live) + itself]
                self.expected[obs] = [(other, None) for other in sorted(others)], owed[agent], goes_on

    @staticmethod
    def mates(agent, among):
        return [other for other in among if other != agent and other % 3 == agent % 3 != 0]


@settings(max_examples=15)
@given(st.sampled_from([1, 3, 70]), st.integers(0, 20))
def test_groupmates_equal_those_of_a_plain_dict(horizon, seed):
    rng, policy = np.random.default_rng(seed), Policy(behavior([1], continuous=1), network(), 0)
    full, light = (TrajectoryCollector("B", 0, horizon, (), with_mates) for with_mates in (True, False))
    slow, checked = SlowGroups(), 0
    for time in range(80):
        answer = policy.act(step := random_step(rng, time, 1 + time // 7))
        slow.add(step, [] if answer.decision is None else answer.decision.sample.values[:, 0].tolist())
        for trajectory, plain in zip(full.add(answer), light.add(answer), strict=True):
            columns, frames = trajectory.columns, trajectory.group_frames
            for row, obs in enumerate(trajectory.frames[0][:, 0].tolist()):
                (mates, owed, goes_on), present = slow.expected[obs], frames["mates_present"][row]
                seen = frames["mates_obs_0"][row, present, 0].tolist()
                assert sorted(seen) == [other for other, _ in mates] and not frames["mates_obs_0"][row, ~present].any()
                if row < len(trajectory):
                    assert (
                        sorted(zip(seen, columns["mates_actions"][row, : len(seen), 0].tolist(), strict=True)) == mates
                    )
                if row:
                    assert columns["mates_rewards"][row - 1] == owed
                checked += len(mates)
            assert columns["group_goes_on"][-1] == plain.columns["group_goes_on"][-1] == goes_on
            assert not plain.group_frames
    assert checked > 100
