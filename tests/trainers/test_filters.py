import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trainers.filters import MeanStdFilter


def test_values_and_batches_are_standardised():
    data, held = np.random.default_rng(0).normal(1e6, 3, (50, 2)), MeanStdFilter((2,))
    assert held(data[0]).tolist() == [0, 0]
    held(data[1:])
    np.testing.assert_allclose(held(data, update=False), (data - data.mean(0)) / data.std(0), atol=1e-6)
    assert held.count == 50
    with pytest.raises(ValueError, match=r"\(2,\), not \(3,\)"):
        held(np.zeros(3))


def test_a_copy_is_independent_and_sync_takes_over():
    first, other = MeanStdFilter(()), MeanStdFilter(())
    first([1, 3])
    copy = first.copy()
    other.sync(first)
    first(100)
    assert [(f.count, f.mean, f.std, f.buffer.n) for f in (copy, other)] == [(2, 2, 1, 2)] * 2


@given(
    st.lists(
        st.tuples(st.integers(0, 2), st.integers(0, 20), st.sampled_from(["call", "record", "merge"])), max_size=90
    )
)
def test_filters_merged_from_workers_equal_numpy_on_all_the_data(events):
    rng, seen = np.random.default_rng(0), []
    merged, workers = MeanStdFilter(3), [MeanStdFilter(3) for _ in range(3)]
    for index, rows, kind in [(0, 2, "call"), *events, *((i, 0, "merge") for i in range(3))]:
        if kind == "merge":
            merged.apply_changes(workers[index])
            workers[index].sync(merged)
        else:
            seen.append(rng.normal(10 * index, 1 + index, (rows, 3)))
            (workers[index] if kind == "call" else workers[index].record)(seen[-1])
    data = np.concatenate(seen)
    assert merged.count == len(data)
    np.testing.assert_allclose([merged.mean, merged.std], [data.mean(0), data.std(0)], rtol=1e-9)
