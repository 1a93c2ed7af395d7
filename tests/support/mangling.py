"""Damage for property tests."""

import contextlib
import tracemalloc

from hypothesis import strategies as st

_TELLING_BYTES = [b"\0", b"\x7f", b"\xff", b"\xff\xff\xff\xff\x07", b"\xff" * 9 + b"\x01", b"\0\0\xc0\x7f"]


def damage(pieces=_TELLING_BYTES):
    """Edits for `mangled`: (where, as a share of the length; how much to cut; what to put there)."""
    junk = st.sampled_from(pieces) | st.binary(max_size=3)
    return st.lists(st.tuples(st.integers(0, 9999), st.none() | st.integers(0, 12), junk), min_size=1, max_size=3)


def mangled(data, edits):
    """A cut of None overwrites, which keeps the lengths that the data states."""
    for place, cut, junk in edits:
        at = place * 7919 % (len(data) + 1)
        data = data[:at] + junk + data[at + (len(junk) if cut is None else cut) :]
    return data


@contextlib.contextmanager
def little_memory(most=64 * 2**20):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < most
    finally:
        tracemalloc.stop()
