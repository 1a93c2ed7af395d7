from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trainers.buffers import AgentBuffer, PrioritizedReplayBuffer, ReplayBuffer
from trainers.buffers.trajectory_replay import TrajectoryReplay


def piece(frames, agent, ending=None):
    last = np.arange(len(frames) - 1) == len(frames) - 2
    columns = {"dones": last & (ending == "done"), "max_step": last & (ending == "interrupted")}
    buffer = AgentBuffer(obs_0=frames[:-1], next_obs_0=frames[1:], **columns)
    buffer.agent_id = agent
    return buffer


def fill(replay, rng, pieces):
    """Every observation is a new number. Gives {observation: (the next, its place in its trajectory)}, oldest first."""
    truth, going_on, numbers = {}, {}, iter(range(10**6))
    for _ in range(pieces):
        agent, ending = str(rng.integers(3)), rng.choice(["done", "interrupted", "cut", "cut", "reset"])
        frames = [going_on.pop(agent, None) or next(numbers), *(next(numbers) for _ in range(rng.integers(1, 9)))]
        if ending == "cut":
            going_on[agent] = frames[-1]
        truth |= {now: (frames[i + 1], i) for i, now in enumerate(frames[:-1])}
        added = piece(np.array(frames)[:, None], agent, ending)
        replay.add(added, {"dones": added["dones"]})
    return truth


def check(replay, truth, length):
    batch, newest = replay.sample(600), list(truth)[-replay.ring.capacity :]
    real = batch.get("masks", np.ones(len(batch), bool))
    seen = batch["obs_0"][real, 0].tolist()
    assert batch["next_obs_0"][real, 0].tolist() == [truth[now][0] for now in seen]
    assert [truth[now][1] % length for now in seen] == (np.flatnonzero(real) % length).tolist()
    # Only the rest of a sequence whose start has been overwritten is out of reach.
    assert set(newest[length - 1 :]) <= set(seen) <= set(newest)


@settings(max_examples=40)
@given(st.integers(0, 99), st.sampled_from([4, 7, 20]), st.sampled_from([1, 3]), st.integers(1, 30), st.booleans())
def test_samples_are_true_transitions_also_after_saving(seed, capacity, length, pieces, prioritized):
    def new(size):
        return TrajectoryReplay((PrioritizedReplayBuffer if prioritized else ReplayBuffer)(size, seed=0), length, True)

    truth = fill(replay := new(capacity), np.random.default_rng(seed), pieces)
    check(replay, truth, length)
    held = dict(list(truth.items())[-capacity:])
    for size in (3, capacity, 25):
        with mock.patch("trainers.buffers.trajectory_replay._PART_BYTES", 10 * size):
            (loaded := new(size)).load_arrays(replay.to_arrays())
        check(loaded, held, length)


@pytest.mark.parametrize(("keeps_terminal_obs", "frames"), [(False, 100), (True, 105)])
def test_each_camera_frame_is_held_once_as_bytes(keeps_terminal_obs, frames):
    replay, rng = TrajectoryReplay(ReplayBuffer(100), 1, keeps_terminal_obs), np.random.default_rng(0)
    for episode in range(30):
        video = rng.integers(256, size=(21, 64, 84, 3), dtype=np.uint8)
        for start in range(0, 20, 5):
            replay.add(piece(video[start : start + 6], f"agent {episode}", "done" if start == 15 else "cut"), {})
    assert replay.nbytes // video[0].nbytes == frames and replay.sample(2)["next_obs_0"].dtype == np.uint8


@settings(max_examples=40)
@given(st.integers(0, 99), st.sampled_from([7, 200]), st.integers(1, 4))
def test_n_step_samples_follow_an_agent_across_cuts_and_stop_where_its_steps_do(seed, capacity, steps):
    replay, rng = TrajectoryReplay(ReplayBuffer(capacity, seed=0), 1, True), np.random.default_rng(seed)
    add, terminal = replay.add, set()

    def add_with_rewards(added, columns):
        """A step pays the number that it sees, and forbids an action if that is odd."""
        terminal.update(added["obs_0"][added["dones"], 0].tolist())
        add(added, columns | {"rewards": np.float32(added["obs_0"][:, 0]), "action_mask": added["obs_0"] % 2 == 1})

    with mock.patch.object(replay, "add", add_with_rewards):
        truth = fill(replay, rng, 20)
    batch = replay.sample_n_step(100, steps, 0.5)
    for row, start in enumerate(batch["obs_0"][:, 0].tolist()):
        path = [start]
        while len(path) < steps and truth[path[-1]][0] in truth:
            path.append(truth[path[-1]][0])
        after = truth[path[-1]][0]
        assert batch["rewards"][row] == sum(0.5**k * seen for k, seen in enumerate(path))
        assert batch["discounts"][row] == (0 if path[-1] in terminal else 0.5 ** len(path))
        assert batch["next_obs_0"][row, 0] == after
        assert batch["next_action_mask"][row, 0] == (after in truth and after % 2)


@pytest.mark.parametrize(("recency", "share"), [(1, 0.25), (2, 0.5)])
def test_recency_sets_how_many_samples_come_from_the_newest_quarter_of_a_ring_that_has_wrapped(recency, share):
    replay = TrajectoryReplay(ReplayBuffer(100, seed=0))
    for start in range(0, 130, 10):
        added = piece(np.arange(start, start + 11)[:, None], "agent", "done")
        replay.add(added, {"dones": added["dones"], "rewards": np.zeros(10, np.float32)})
    seen = replay.sample_n_step(10_000, 1, 0.9, recency)["obs_0"][:, 0]
    assert set(seen.tolist()) == set(range(30, 130))
    assert (seen >= 105).mean() == pytest.approx(share, abs=0.02)
