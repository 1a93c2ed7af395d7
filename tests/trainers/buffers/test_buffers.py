import numpy as np
import pytest

from trainers.buffers import (
    AgentBuffer,
    FifoReplayBuffer,
    MultiAgentBatch,
    PrioritizedReplayBuffer,
    ReplayBuffer,
    SampleBatch,
)


def numbered(start, end, kind=SampleBatch):
    return kind({"obs": np.arange(start, end), "twice": 2 * np.arange(start, end)[:, None]})


def test_sample_batch():
    batch = numbered(0, 3).concat(numbered(3, 5))
    assert batch.count == len(batch) == 5 and "obs" in batch and list(batch.keys()) == ["obs", "twice"]
    assert batch[1:3]["obs"].tolist() == [1, 2]
    assert batch.pop("twice").shape == (5, 1) and "twice" not in batch
    assert len(MultiAgentBatch({"a": batch}, 2)) == MultiAgentBatch({"a": batch}, 2).count == 2
    with pytest.raises(ValueError, match="same number of rows"):
        SampleBatch({"a": [1], "b": [1, 2]})
    with pytest.raises(ValueError, match="5 rows"):
        batch["short"] = [1]
    with pytest.raises(ValueError, match="twice"):
        batch.concat(numbered(0, 1))


def test_shuffling_and_minibatches_move_whole_sequences():
    buffer, rng = numbered(0, 21, AgentBuffer), np.random.default_rng(0)
    minibatches = [batch["obs"] for batch in buffer.minibatches(7, 3, rng)]
    buffer.shuffle(3, rng)
    assert [len(rows) for rows in minibatches] == [6, 6, 6] and len(np.unique(minibatches)) == 18
    for rows in [buffer["obs"], *minibatches]:
        assert (rows.reshape(-1, 3) % 3 == [0, 1, 2]).all() and (np.diff(rows.reshape(-1, 3)) == 1).all()
    assert sorted(buffer["obs"]) == list(range(21)) != buffer["obs"].tolist()
    assert (buffer["twice"][:, 0] == 2 * buffer["obs"]).all() and buffer.num_experiences == 21
    assert [len(batch) for batch in buffer.minibatches(100)] == [21]


def test_each_trajectory_is_padded_at_its_end():
    padded = numbered(1, 9, AgentBuffer).padded_sequences(3, [4, 3, 1])
    assert padded["obs"].tolist() == [1, 2, 3, 4, 0, 0, 5, 6, 7, 8, 0, 0]
    assert (padded["masks"] == (padded["obs"] > 0)).all()


def test_the_fifo_passes_batches_through():
    fifo, first, second = (FifoReplayBuffer(100, alpha=0.6), numbered(0, 3), MultiAgentBatch({"a": numbered(0, 2)}, 2))
    fifo.add(first, weight=2), fifo.add(second)
    fifo.update_priorities({"a": 1}), fifo.set_state({"x": 1})
    assert fifo.sample(1) is first and first["weights"].tolist() == [1, 1, 1]
    assert fifo.sample() is second and second["a"]["weights"].tolist() == [1, 1]
    empty = fifo.sample(5)
    assert isinstance(empty, MultiAgentBatch) and len(empty) == 0
    assert fifo.stats(debug=True) == fifo.get_state() == {}


@pytest.mark.parametrize("kind", [ReplayBuffer, PrioritizedReplayBuffer])
@pytest.mark.parametrize("sizes", [[3], [3, 3], [2, 12], [1] * 11])
def test_a_replay_buffer_keeps_the_newest_rows_and_its_state_carries_on(kind, sizes):
    buffer, restored, total = kind(5, seed=0), kind(5), 0
    assert len(buffer.sample(3)) == 0
    for size in sizes:
        buffer.add(numbered(total, total := total + size))
    sample = buffer.sample(200)
    assert (
        set(sample["obs"]) == set(range(max(total - 5, 0), total))
        and (sample["twice"][:, 0] == 2 * sample["obs"]).all()
    )
    buffer.update_priorities(sample["batch_indexes"], sample["obs"] + 1)
    restored.set_state(buffer.get_state())
    for each in (buffer, restored):
        each.add(numbered(100, 101))
    np.testing.assert_equal(dict(restored.sample(20).items()), dict(buffer.sample(20).items()))
    assert (
        restored.stats()
        == buffer.stats()
        == {"num_entries": min(total + 1, 5), "added_count": total + 1, "sampled_count": 220}
    )


def test_later_fractions_are_not_rounded_to_the_first_batchs_type():
    buffer = ReplayBuffer(1)
    buffer.add(SampleBatch({"rewards": [1]})), buffer.add(SampleBatch({"rewards": [0.5]}))
    assert buffer.sample(1)["rewards"] == [0.5]


def test_priorities_set_frequencies_and_weights_undo_them():
    buffer = PrioritizedReplayBuffer(7, 0.5, beta=1, seed=0)
    buffer.add(numbered(0, 3))
    buffer.update_priorities([0, 1, 2], [1, -4, 16])
    buffer.add(numbered(3, 4))
    sample = buffer.sample(40_000)
    np.testing.assert_allclose(np.bincount(sample["obs"]) / 40_000, np.array([1, 2, 4, 4]) / 11, atol=0.01)
    np.testing.assert_allclose(sample["weights"], np.array([1, 0.5, 0.25, 0.25])[sample["obs"]])
    with pytest.raises(ValueError, match="finite"):
        buffer.update_priorities([0], [np.nan])
