import struct
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mlagents_envs.exception import UnitySideChannelException

from envs.unity import channels
from envs.unity.side_channel import IncomingMessage, OutgoingMessage, SideChannelRouter

KEY = struct.pack("<i", 1) + b"k"


def test_engine_frames():
    channel = channels.EngineConfigurationChannel()
    channel.set_configuration(channels.EngineConfig(80, 60, 5, 20, -1, 30))
    layouts = [("<iii", 0, 80, 60), ("<ii", 1, 5), ("<if", 2, 20), ("<ii", 3, -1), ("<ii", 4, 30)]
    assert channel.message_queue == [struct.pack(*layout) for layout in layouts]
    router = SideChannelRouter([channel])
    assert router.outgoing()[:20].hex() == "2c3451e97e4fea11b238784f4387d1f7" + "0c000000"
    assert router.outgoing() == b""


def test_parameter_frames():
    channel = channels.EnvironmentParametersChannel()
    channel.set_float_parameter("k", 2)
    channel.set_uniform_sampler_parameters("k", 1, 2, seed=9)
    channel.set_gaussian_sampler_parameters("k", 1, 2, seed=9)
    channel.set_multirangeuniform_sampler_parameters("k", [(1, 2), (3, 4)], seed=9)
    layouts = [("<if", 0, 2), ("<iiiff", 1, 9, 0, 1, 2), ("<iiiff", 1, 9, 1, 1, 2), ("<iiii4f", 1, 9, 2, 4, 1, 2, 3, 4)]
    assert channel.message_queue == [KEY + struct.pack(*layout) for layout in layouts]


def test_stats_and_properties_from_the_game():
    stats, properties = channels.StatsSideChannel(), channels.FloatPropertiesChannel()
    stats.on_message_received(IncomingMessage(KEY + struct.pack("<fi", 1.5, 2)))
    properties.on_message_received(IncomingMessage(KEY + struct.pack("<f", 4)))
    properties.set_property("j", 1)
    assert stats.get_and_reset_stats() == {"k": [(1.5, channels.StatsAggregationMethod.SUM)]}
    assert stats.get_and_reset_stats() == {}
    assert properties.get_property_dict_copy() == {"k": 4, "j": 1} and len(properties.message_queue) == 1


def test_a_message_reads_back_and_then_gives_defaults():
    out = OutgoingMessage()
    out.write_bool(True), out.write_int32(-5), out.write_float32_list([1, 2]), out.write_string("hi")
    back = IncomingMessage(out.buffer)
    assert [back.read_bool(), back.read_int32(), back.read_float32_list(), back.read_string()] == [
        True,
        -5,
        [1, 2],
        "hi",
    ]
    assert [back.read_int32(7), back.read_string("none")] == [7, "none"]


def test_mistakes_are_explained():
    with pytest.raises(UnitySideChannelException, match="ASCII"):
        OutgoingMessage().write_string("größe")
    with pytest.raises(UnitySideChannelException, match="Two side channels"):
        SideChannelRouter([channels.RawBytesChannel(uuid.UUID(int=1)) for _ in range(2)])


@given(st.binary(max_size=24), st.integers(-3, 30))
def test_mangled_frames_give_a_statistic_or_our_error(payload, claimed):
    stats = channels.StatsSideChannel()
    try:
        SideChannelRouter([stats]).deliver(channels.STATS_ID.bytes_le + struct.pack("<i", claimed) + payload)
    except UnitySideChannelException:
        return
    assert len(stats.stats) == 1
