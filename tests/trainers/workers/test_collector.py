import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from envs.brain import BatchedStepResult
from tests.support.brains import LSTM, behavior, network
from trainers.policy import Policy
from trainers.workers.collector import TrajectoryCollector

CONFIG = network(normalize=True, **LSTM) | {"connectors": [{"ClipRewardAgentConnector": {"limit": 0.5}}]}


def random_step(rng, agents, ending):
    """Any subset decides; some end, in either order with their next decision, or without ever deciding."""
    rows = [
        (agent, done) for agent in range(agents) for done in (True, False) if rng.random() < (ending if done else 0.7)
    ]
    ids, done = rng.permutation(np.array(rows or [(0, False)], int)).T
    count, masks = len(ids), [rng.random((len(ids), 3)) < 0.3]
    interrupted = done & (rng.random(count) < 0.5)
    return BatchedStepResult(
        [rng.normal(5, 1, (count, 2)).astype("f")], rng.normal(size=count), done, interrupted, ids, masks
    )


@settings(max_examples=20)
@given(st.sampled_from([1, 3, 70]), st.sampled_from([0.005, 0.3]), st.integers(0, 5))
def test_trajectories_equal_those_of_a_plain_list_per_agent(horizon, ending, seed):
    rng, policy = np.random.default_rng(seed), Policy(behavior([2], continuous=1, branches=[3]), CONFIG, 0)
    collector, found, expected, open_episodes = TrajectoryCollector("B", 4, horizon, (3,)), [], [], {}
    for time in range(130):
        step = random_step(rng, 1 + time // 15, ending)
        answer = policy.act(step)
        found += collector.add(answer)
        for row in [*np.flatnonzero(step.done), *np.flatnonzero(~step.done)]:
            agent, done = step.agent_id[row], step.done[row]
            episode = open_episodes.get(agent, [])
            if episode:
                episode[-1].update(
                    paid=step.reward[row], done=done and not step.max_step[row], max_step=step.max_step[row]
                )
                if done or len(episode) % horizon == 0:
                    piece = episode[(len(episode) - 1) // horizon * horizon :]
                    expected.append((f"4-{agent}", piece, step.obs[0][row], list(episode) if done else None))
            if done:
                open_episodes.pop(agent, None)
                continue
            index = (~step.done[:row]).sum()
            decision = {
                "obs": [step.obs[0][row]],
                "action": np.float32([*answer.actions.continuous[index], *answer.actions.discrete[index]]),
                "action_pre": answer.decision.sample.values[index],
                "action_probs": answer.decision.sample.log_probs[index],
                "action_mask": [step.action_mask[0][row]],
                "memory": answer.decision.memory[index],
                "prev_action": episode[-1]["action"] if episode else np.zeros(2),
            }
            open_episodes[agent] = [*episode, decision]
        if time == 110:
            collector.clear()
            open_episodes.clear()
    assert len(found) == len(expected)
    for trajectory, (agent, piece, next_obs, episode) in zip(found, expected, strict=True):
        assert (trajectory.agent_id, trajectory.next_obs[0].tolist()) == (agent, next_obs.tolist())
        columns = [np.array(column).tolist() for column in zip(*trajectory.steps, strict=True)]
        rows = [each | {"reward": each["paid"].clip(-0.5, 0.5)} for each in piece]
        assert columns == [np.array([row[field] for row in rows]).tolist() for field in trajectory.steps[0]._fields]
        assert (trajectory.episode is None) == (episode is None)
        if episode:
            paid = np.array([each["paid"] for each in episode])
            np.testing.assert_allclose(
                trajectory.episode[:4], [paid.sum(), paid.clip(-0.5, 0.5).sum(), 0, len(paid)], atol=1e-4
            )
