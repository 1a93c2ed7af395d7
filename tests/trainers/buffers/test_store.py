from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.running import ROOT
from trainers.buffers import AgentBuffer, PrioritizedReplayBuffer, ReplayBuffer
from trainers.buffers.store import ExperienceStore, Source
from trainers.buffers.store_file import stored_rows, write_store


def piece(frames, agent, ending=None):
    last = np.arange(len(frames) - 1) == len(frames) - 2
    columns = {"dones": last & (ending == "done"), "max_step": last & (ending == "interrupted")}
    buffer = AgentBuffer(obs_0=frames[:-1], next_obs_0=frames[1:], **columns)
    buffer.agent_id = agent
    return buffer


def fill(store, rng, pieces):
    """Every observation is a new number, and a step pays that. Gives {observation: (the next, place, terminated)}."""
    truth, going_on, numbers = {}, {}, iter(range(1, 10**6))
    for _ in range(pieces):
        agent, ending = str(rng.integers(3)), rng.choice(["done", "interrupted", "cut", "cut", "reset"])
        frames = [going_on.pop(agent, None) or next(numbers), *(next(numbers) for _ in range(rng.integers(1, 9)))]
        if ending == "cut":
            going_on[agent] = frames[-1]
        added = piece(np.array(frames)[:, None], agent, ending)
        truth |= {now: (frames[i + 1], i, added["dones"][i]) for i, now in enumerate(frames[:-1])}
        seen = added["obs_0"]
        store.add(added, {"dones": added["dones"], "rewards": np.float32(seen[:, 0]), "action_mask": seen % 2 == 1})
    return truth


def steps_in(store):
    return set(store.ring.columns["obs_0"][store.ring.columns["source"] == Source.PLAY, 0].tolist())


def check(store, truth, length):
    batch, kept = store.sample(900), steps_in(store)
    real = batch.get("masks", np.ones(len(batch), bool))
    seen = batch["obs_0"][real, 0].tolist()
    assert len(store) == len(kept) and batch["next_obs_0"][real, 0].tolist() == [truth[now][0] for now in seen]
    assert set(batch["obs_0"][::length, 0].tolist()) == {now for now in kept if truth[now][1] % length == 0}
    follows = real & (np.arange(len(batch)) % length > 0)
    np.testing.assert_equal(batch["obs_0"][follows], batch["next_obs_0"][np.roll(follows, -1)])


@settings(max_examples=40)
@given(st.integers(0, 99), st.sampled_from([4, 7, 20]), st.sampled_from([1, 3]), st.integers(1, 30), st.booleans())
def test_samples_are_true_transitions_also_after_saving(tmp_path_factory, seed, capacity, length, pieces, prioritized):
    def new(size):
        return ExperienceStore((PrioritizedReplayBuffer if prioritized else ReplayBuffer)(size, seed=0), length, True)

    truth = fill(store := new(capacity), np.random.default_rng(seed), pieces)
    check(store, truth, length)
    assert max(truth) in steps_in(store)
    path = tmp_path_factory.mktemp("store") / "rows.npz"
    with mock.patch("trainers.buffers.store_file._PART_BYTES", 60):
        write_store(store, path)
    for size in (capacity - 1, capacity, 25):
        loaded = new(size)
        for rows in stored_rows(path, length):
            loaded.append(rows)
        if size >= capacity or length == 1:
            check(loaded, truth, length)
        assert steps_in(loaded) == steps_in(store) or size < capacity


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_file_gives_its_transitions(version):
    """In these, a step pays the number that it sees next. Three agents took turns, and each file has several parts."""
    store = ExperienceStore(ReplayBuffer(100, seed=0))
    for rows in stored_rows(ROOT / f"tests/data/replay-{version}.npz", 1):
        store.append(rows)
    batch = store.sample(2000)
    goes_on = batch[~batch["dones"]]
    assert len(store) == len(np.unique(batch["obs_0"])) == 60 and 0 < len(goes_on) < len(batch)
    np.testing.assert_equal(goes_on["next_obs_0"][:, 0], goes_on["rewards"])


@pytest.mark.parametrize("keeps_terminal_obs", [False, True])
def test_each_camera_frame_is_kept_once_as_bytes(keeps_terminal_obs):
    store, rng = ExperienceStore(ReplayBuffer(100), 1, keeps_terminal_obs), np.random.default_rng(0)
    for episode in range(3):
        video = rng.integers(256, size=(21, 64, 84, 3), dtype=np.uint8)
        for start in range(0, 20, 5):
            store.add(piece(video[start : start + 6], f"agent {episode}", "done" if start == 15 else "cut"), {})
    assert (len(store), len(store.ring)) == (60, 60 + 3 * keeps_terminal_obs)
    assert store.nbytes // video[0].nbytes == 100 and store.sample(2)["next_obs_0"].dtype == np.uint8


@settings(max_examples=40)
@given(st.integers(0, 99), st.sampled_from([7, 200]), st.integers(1, 4), st.booleans())
def test_a_window_follows_an_agent_across_cuts_and_stops_where_its_steps_do(seed, capacity, steps, keeps_terminal_obs):
    store = ExperienceStore(ReplayBuffer(capacity, seed=0), 1, keeps_terminal_obs)
    truth = fill(store, np.random.default_rng(seed), 20)
    windows, columns = store.windows(100, steps), store.ring.columns
    sums, discounts = windows.discounted(columns["rewards"][windows.rows[:, :-1]], columns["dones"], 0.5)
    for index, rows in enumerate(windows.rows):
        path = columns["obs_0"][rows[:-1][windows.is_step[index]], 0].tolist()
        after, _, terminated = truth[path[-1]]
        assert path[1:] == [truth[now][0] for now in path[:-1]]
        # A small ring may lose the link between two trajectories.
        assert len(path) == steps or after not in truth or capacity == 7
        assert sums[index] == sum(0.5**k * seen for k, seen in enumerate(path))
        assert discounts[index] == (0 if terminated else 0.5 ** len(path))
        if keeps_terminal_obs or not terminated:
            assert columns["obs_0"][rows[-1], 0] == after
            assert columns["action_mask"][rows[-1], 0] == (after in truth and after % 2) or capacity == 7


@pytest.mark.parametrize(("recency", "share"), [(1, 0.25), (2, 0.5)])
def test_recency_sets_how_many_samples_come_from_the_newest_quarter_of_a_ring_that_has_wrapped(recency, share):
    store = ExperienceStore(ReplayBuffer(100, seed=0))
    for start in range(0, 130, 10):
        store.add(piece(np.arange(start, start + 11)[:, None], "agent", "done"), {})
    (seen,) = store.observations(store.windows(10_000, 1, recency).rows[:, 0])
    assert set(seen[:, 0].tolist()) == set(range(30, 130))
    assert (seen >= 105).mean() == pytest.approx(share, abs=0.02)


def test_short_episodes_and_agents_that_leave_take_no_memory_beyond_the_ring():
    store = ExperienceStore(ReplayBuffer(50))
    for agent in range(500):
        store.add(piece(np.zeros((2, 100), np.float32), agent, "interrupted" if agent % 2 else "cut"), {})
    assert store.nbytes < 50 * 410 and len(store._cuts) <= 25
