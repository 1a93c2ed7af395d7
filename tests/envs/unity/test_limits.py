"""What is beyond a limit is refused before it takes memory."""

import struct
import uuid
import zlib

import grpc
import numpy as np
import pytest
from mlagents_envs.base_env import ActionSpec
from mlagents_envs.exception import (
    UnityActionException,
    UnityCommunicationException,
    UnityObservationException,
    UnitySideChannelException,
)

from envs.unity import demos, limits, messages, transport
from envs.unity.actions import decode_action_spec
from envs.unity.demos import DemonstrationError, read_demonstration
from envs.unity.records import RecordDecoder
from envs.unity.side_channel import OutgoingMessage, SideChannelRouter
from tests.support.mangling import little_memory
from tests.support.wire import brain, demo_file, floats, info, message_class, png

BLACK = png(np.zeros((1000, 1000, 3), np.uint8))
DOT = png(np.zeros((1, 1, 3), np.uint8))
PAIR = (info(0), {"continuous": [1]})


def camera(shape, data, **fields):
    return {"shape": shape, "properties": [2, 2, 1], "compression_type": 1, "compressed_data": data, **fields}


def claiming(side):
    header = b"IHDR" + struct.pack(">II", side, side) + DOT[24:29]
    return DOT[:12] + header + struct.pack(">I", zlib.crc32(header)) + DOT[33:]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("sensor", "agents", "branches", "words"),
    [
        (camera([12000, 12000, 3], claiming(12000)), 1, (), r"too large: its shape is \[12000, 12000, 3\]"),
        (floats([], [2**31 - 1, 2**31 - 1, 2**31 - 1, 0]), 1, (), "too large"),
        (floats([0], [1] * 70), 1, (), "70 dimensions"),
        (camera([1, 1, 3], claiming(12000)), 1, (), "12000 high"),
        (camera([1, 1, 0], DOT), 1, (), "its shape is"),
        (camera([1000, 1000, 3], BLACK * 100), 1, (), "more planes than the limit"),
        (camera([1000, 1000, 1], BLACK, mapping=[0] * 4000), 1, (), "more planes than the limit"),
        (camera([1, 1, 2**25], DOT, mapping=[0, 1, 2]), 1, (), "more planes than the limit"),
        (camera([1000, 1000, 3], BLACK), 1500, (), "would take 4.191 GiB once decoded, and the limit is 4 GiB"),
        (floats([0]), 5000, (2**20,), "once decoded"),
    ],
)
def test_an_observation_beyond_a_limit(sensor, agents, branches, words):
    record = messages.Record.FromString(message_class("Info")(**info(0, sensor)).SerializeToString())
    with little_memory(), pytest.raises(UnityObservationException, match=words) as raised:
        RecordDecoder("Seer", record, ActionSpec(0, branches)).decode([record] * agents)
    assert "'Seer'" in str(raised.value) and "Fix:" in str(raised.value)


@pytest.mark.parametrize(
    "declared", [brain("B", -1), brain("B", 2**30), brain("B", 0, [2, -2]), {"name": "B", "sizes": [2**31 - 1]}]
)
def test_impossible_actions(declared):
    with pytest.raises(UnityActionException, match="'B' has impossible actions"):
        decode_action_spec(messages.Brain.FromString(message_class("Brain")(**declared).SerializeToString()))


def test_a_message_beyond_the_limit_is_named_instead_of_waited_for(monkeypatch, free_port, caplog):
    monkeypatch.setattr(transport, "MAX_MESSAGE_BYTES", 1024)
    monkeypatch.setattr(transport, "_LOST_CALL_SECONDS", 0)
    server = transport.Transport(free_port)
    try:
        with grpc.insecure_channel(f"127.0.0.1:{free_port}", [("grpc.enable_http_proxy", 0)]) as channel:
            call = channel.unary_unary(f"/{messages.SERVICE}/{messages.METHOD}")
            server.reply(b"answer")
            assert call(bytes(1024), timeout=60) == b"answer" and server.receive(60) == bytes(1024)
            assert server.receive(0.05) is None and not caplog.text
            with pytest.raises(grpc.RpcError):
                call(bytes(1025), timeout=60)
            with pytest.raises(UnityCommunicationException, match=r"larger than 1 KiB.*\nFix:"):
                for _ in range(1200):
                    server.receive(0.05)
    finally:
        server.close()
    assert "larger than 1 KiB" in caplog.text


def test_endless_unknown_channels_are_not_remembered(caplog):
    SideChannelRouter([]).deliver(b"".join(uuid.UUID(int=index).bytes_le + bytes(4) for index in range(500)))
    assert len(caplog.records) == limits.MAX_UNKNOWN_CHANNELS


@pytest.mark.parametrize(("kind", "value"), [("int32", 2**31), ("float32", 1e39), ("float32_list", [0, 1e39])])
def test_a_number_too_large_for_a_side_channel(kind, value):
    with pytest.raises(UnitySideChannelException, match="fits in 32 bits"):
        getattr(OutgoingMessage(), f"write_{kind}")(value)


@pytest.mark.parametrize(
    ("limit", "value", "words"),
    [
        ("MAX_DEMO_BYTES", 99, "it has 1.. bytes"),
        ("MAX_DEMO_RECORDS", 4, "too many"),
        ("MAX_DEMO_RECORD_BYTES", 18, "record 1"),
    ],
)
def test_a_demonstration_beyond_a_limit(tmp_path, monkeypatch, limit, value, words):
    monkeypatch.setattr(demos, limit, value)
    with pytest.raises(DemonstrationError, match=f"a.demo' is damaged or too large: .*{words}.*limit is {value}"):
        read_demonstration(demo_file(tmp_path / "a.demo", [PAIR] * 5))


def test_a_length_that_is_only_claimed_takes_no_memory(tmp_path, caplog):
    for records in (0, 2):
        path = demo_file(tmp_path / f"{records}.demo", [PAIR] * records, steps=3, trailer=False)
        path.write_bytes(path.read_bytes() + messages.varint(2**40) + bytes(9))
    with little_memory():
        assert len(read_demonstration(tmp_path / "2.demo").steps) == 2 and "damaged" in caplog.text
        with pytest.raises(DemonstrationError, match="record 1 has 1 TiB, and the limit is 512 MiB"):
            read_demonstration(tmp_path / "0.demo")


@pytest.mark.parametrize(
    "pair",
    [(info(0), {"continuous": [1], "discrete": [2**31 - 1]}), (info(0, camera([1000, 1000, 60], BLACK)), PAIR[1])],
)
def test_a_small_demonstration_cannot_ask_for_much(tmp_path, pair):
    with little_memory(), pytest.raises(DemonstrationError, match=r"impossible actions|once decoded"):
        read_demonstration(demo_file(tmp_path / "a.demo", [pair] * 200))
