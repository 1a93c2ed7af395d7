"""Whatever a game sends or a .demo file holds, the result is a step or our own error."""

import contextlib
import struct
import uuid
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mlagents_envs.exception import UnityException, UnitySideChannelException

from envs.unity import channels, game
from envs.unity.demos import DemonstrationError, read_demonstration
from envs.unity.images import decode_png
from envs.unity.side_channel import IncomingMessage, SideChannelRouter
from tests.support.mangling import damage, little_memory, mangled
from tests.support.wire import brain, demo_file, floats, info, message_class, png, step

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

PICTURE = png(np.arange(18, dtype=np.uint8).reshape(2, 3, 3))
SENSORS = [
    floats([1, 2], name="v"),
    floats(np.ones((3, 1, 2)), properties=[1, 2, 2]),
    {"shape": [2, 2, 3], "compression_type": 1, "compressed_data": PICTURE * 2, "mapping": [0, 0, 0, 1, 1, 1]},
]
RECORD = info(1, *SENSORS, action_mask=[False, True, False], reward=1, group_id=1)
RAW_ID = uuid.UUID(int=1)
FRAMES = b"".join(
    channel.bytes_le + struct.pack("<ii1sfi", 13, 1, b"k", 1.5, 2)
    for channel in (channels.STATS_ID, channels.PROPERTIES_ID, RAW_ID)
)

NUMBERS = st.sampled_from([-(2**31), -1, 0, 1, 1, 2, 2, 3, 3, 6, 2**16, 2**31 - 1])
LISTS = st.lists(NUMBERS, max_size=4)
FLOATS = st.lists(st.sampled_from([0, 1, -1, 3e38, np.nan]), max_size=2)
CHANGES = {"shape": LISTS, "mapping": LISTS, "properties": LISTS, "compression_type": NUMBERS}
ODD_SENSORS = st.builds(dict.__or__, st.sampled_from(SENSORS), st.fixed_dictionaries({}, optional=CHANGES))
ODD_RECORDS = st.lists(
    st.lists(ODD_SENSORS, max_size=2).map(lambda each: {"observations": each}), min_size=1, max_size=2
)
ODD_BRAINS = st.just(brain("B", 1, [3])) | st.fixed_dictionaries(
    {"name": st.just("B")},
    optional={
        "sizes": LISTS,
        "space_type": NUMBERS,
        "spec": st.fixed_dictionaries({"continuous": NUMBERS, "branches": LISTS}),
    },
)
ODD_ACTIONS = st.fixed_dictionaries({}, optional={"continuous": FLOATS, "discrete": LISTS, "deprecated": FLOATS})


def listeners():
    return [channels.StatsSideChannel(), channels.FloatPropertiesChannel(), channels.RawBytesChannel(RAW_ID)]


def encoded(output):
    return message_class("Envelope")(header={"status": 200}, unity_output=output).SerializeToString()


class Replay:
    """In place of the server: hands over these requests, after a sound handshake."""

    port = 0

    def __init__(self, request):
        hello = encoded({"init": {"package_version": "4.0.3", "communication_version": "1.5.0"}})
        self._requests = iter([hello, encoded(None), request])

    def receive(self, timeout):
        return next(self._requests)

    def reply(self, message=None):
        pass

    refuse_calls = close = reply


def assert_steps_or_our_error(request):
    with pytest.MonkeyPatch.context() as patch, little_memory():
        patch.setattr(game, "Transport", lambda *address: Replay(request))
        with contextlib.closing(game.UnityGame(side_channels=listeners())) as player:
            try:
                steps = player.reset()
            except UnityException as error:
                assert 0 < len(str(error)) < 1000
                return None
    for key, each in steps.items():
        shapes = [(len(each), *sensor.shape) for sensor in player.behavior_specs[key].observation_specs]
        assert [sensor.shape for sensor in each.obs] == shapes
    return steps


SOUND = encoded(step({"B": [RECORD, RECORD]}, [brain("B", 1, [3])], FRAMES))


def test_the_message_that_is_mangled_here_is_sound():
    assert len(assert_steps_or_our_error(SOUND)["B"]) == 2


@given(damage())
def test_a_mangled_message(edits):
    assert_steps_or_our_error(mangled(SOUND, edits))


@given(ODD_RECORDS, ODD_BRAINS)
def test_a_sound_message_with_odd_numbers(records, declared):
    assert_steps_or_our_error(encoded(step({"B": records}, [declared])))


@pytest.mark.filterwarnings("ignore:Invalid APNG")
@given(
    st.sampled_from(
        [b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"gAMA", b"iCCP", b"zTXt", b"acTL", b"fcTL", b"fdAT", b"sRGB"]
    ),
    st.binary(max_size=26) | st.binary(min_size=5, max_size=5).map(PICTURE[16:24].__add__),
    st.sampled_from([8, 33, len(PICTURE) - 12]),
)
def test_a_png_with_a_strange_chunk_whose_checksum_is_right(kind, content, at):
    chunk = struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))
    try:
        assert decode_png(PICTURE[:at] + chunk + PICTURE[at:], (2, 3, 3), []).shape == (2, 3, 3)
    except ValueError as error:
        assert "PNG" in str(error)


@given(damage())
def test_mangled_side_channel_frames(edits):
    stats, _, raw = listening = listeners()
    data = mangled(FRAMES, edits)
    with little_memory(2**20), contextlib.suppress(UnitySideChannelException):
        SideChannelRouter(listening).deliver(data)
    assert sum(map(len, [*stats.stats, *raw.get_and_clear_received_messages()])) <= len(data)


@given(st.binary(max_size=20), st.lists(st.sampled_from(["bool", "int32", "float32", "float32_list", "string"])))
def test_any_reads_of_any_message(data, kinds):
    message = IncomingMessage(data)
    with little_memory(2**20), contextlib.suppress(UnitySideChannelException):
        for kind in kinds:
            getattr(message, f"read_{kind}")()
    assert 0 <= message.offset <= len(data)


def assert_records_or_our_error(path):
    try:
        with little_memory():
            demo = read_demonstration(path)
    except DemonstrationError as error:
        assert path.name in str(error)
        return
    assert len(demo.steps) == len(demo.acted) == len(demo.actions.continuous) > 0
    assert np.isfinite(demo.actions.continuous).all()
    assert (demo.actions.discrete[demo.acted] < np.array(demo.spec.action_spec.discrete_branches)).all()


@given(edits=damage())
def test_a_mangled_demonstration(tmp_path_factory, edits):
    pairs = [(RECORD, {"continuous": [1], "discrete": [2]})] * 2
    path = demo_file(tmp_path_factory.getbasetemp() / "bytes.demo", pairs, spec=brain("B", 1, [3]))
    path.write_bytes(mangled(path.read_bytes(), edits))
    assert_records_or_our_error(path)


@given(
    records=st.just([RECORD]) | ODD_RECORDS,
    actions=st.lists(ODD_ACTIONS, min_size=1, max_size=3),
    declared=ODD_BRAINS,
    steps=st.none() | NUMBERS,
)
def test_a_sound_demonstration_with_odd_numbers(tmp_path_factory, records, actions, declared, steps):
    pairs = [(record, action) for record in records for action in actions]
    path = tmp_path_factory.getbasetemp() / "numbers.demo"
    assert_records_or_our_error(demo_file(path, pairs, spec=declared, steps=steps))
