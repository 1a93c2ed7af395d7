"""UnityEnvironment over real sockets, against a player that shares no code with it."""

import socket
import struct
import uuid

import numpy as np
import psutil
import pytest
from mlagents_envs import exception
from mlagents_envs.base_env import ActionSpec, ActionTuple, BaseEnv

from envs.unity import UnityEnvironment
from envs.unity.channels import RawBytesChannel
from tests.support.wire import ScriptedPlayer, brain, floats, info, step

ONE_AGENT = step({"A?team=0": [info(0)]}, [brain("A?team=0", 1)])


def test_handshake_steps_and_shutdown(free_port):
    a, b = "A?team=0", "B?team=1"
    player = ScriptedPlayer(
        free_port,
        [
            step({a: [info(3), info(1)], b: []}, [brain(a, 2, [3])]),
            step({a: [info(3, done=True, reward=1), info(3), info(1, done=True, max_step_reached=True)], b: []}),
            step({a: [], b: [info(5, done=True)]}, [brain(b, 0, [2])]),
            ONE_AGENT,
        ],
    )
    with UnityEnvironment(base_port=free_port, seed=11, num_areas=4) as env:
        assert isinstance(env, BaseEnv)
        env.reset()
        assert list(env.behavior_specs) == [a] and env.behavior_specs[a].action_spec == ActionSpec(2, (3,))
        env.set_action_for_agent(a, 1, ActionTuple(np.array([[0.5, -1]]), np.array([[2]])))
        env.step()
        decisions, terminals = env.get_steps(a)
        assert (list(decisions), list(terminals), terminals.interrupted.tolist()) == ([3], [3, 1], [False, True])
        env.step()
        assert (len(env.get_steps(a)[0]), len(env.get_steps(b)[0]), list(env.get_steps(b)[1])) == (0, 0, [5])
        env.step()
    player.join(30)
    hello = player.replies[0].unity_input.init
    assert (hello.seed, hello.num_areas, hello.communication_version) == (11, 4, "1.5.0")
    assert not hello.package_version[0].isdigit()  # Package 1.0.8 refuses most version numbers.
    assert all(getattr(hello.capabilities, name) for name in ("base", "png", "mapping", "hybrid", "entities", "groups"))
    assert [reply.unity_input.rl_input.command for reply in player.replies[1:5]] == [1, 0, 0, 0]
    assert [(list(x.continuous), list(x.discrete)) for x in player.actions(2)[a]] == [([0, 0], [0]), ([0.5, -1], [2])]
    assert len(player.actions(3)[a]) == 1
    assert player.replies[4].unity_input.HasField("rl_input")
    assert [reply.header.status for reply in player.replies] == [200] * 5 + [400]


@pytest.mark.parametrize(
    ("old_brain", "spec", "action"),
    [
        ({"sizes": [2], "space_type": 1}, ActionSpec(2, ()), ActionTuple(np.array([[0.25, 1]]))),
        ({"sizes": [3, 2]}, ActionSpec(0, (3, 2)), ActionTuple(discrete=np.array([[2, 1]]))),
    ],
)
def test_old_players_get_their_actions_in_the_old_field(free_port, old_brain, spec, action):
    player = ScriptedPlayer(free_port, [step({"A": [info(0)]}, [{"name": "A", **old_brain}])] * 2, "1.0.8", "1.0.0")
    with UnityEnvironment(base_port=free_port) as env:
        env.reset()
        assert env.behavior_specs["A"].action_spec == spec
        env.set_actions("A", action)
        env.step()
    assert list(player.actions(2)["A"][0].deprecated) == np.hstack([action.continuous, action.discrete])[0].tolist()


def test_a_message_over_4_mib(free_port):
    image = np.random.default_rng(0).random((84, 84, 3), np.float32)
    ScriptedPlayer(free_port, [step({"A": [info(i, floats(image)) for i in range(60)]}, [brain("A", 1)])], "2.0.1")
    with UnityEnvironment(base_port=free_port) as env:
        env.reset()
        images = env.get_steps("A")[0].obs[0]
    assert images.nbytes > 4 * 2**20 and (images == image).all()


def test_a_side_channel_goes_both_ways_and_unknown_ones_are_passed_over(free_port):
    def frame(channel_id, payload):
        return channel_id.bytes_le + struct.pack("<i", len(payload)) + payload

    channel = RawBytesChannel(uuid.uuid4())
    channel.send_raw_data(b"down")
    player = ScriptedPlayer(
        free_port, [step({}, side_channel=frame(uuid.uuid4(), b"?") + frame(channel.channel_id, b"up"))]
    )
    with UnityEnvironment(base_port=free_port, side_channels=[channel]) as env:
        env.reset()
    assert channel.get_and_clear_received_messages() == [b"up"]
    assert player.replies[1].unity_input.rl_input.side_channel == frame(channel.channel_id, b"down")


@pytest.mark.parametrize(("dialled", "listen_host"), [("127.0.0.1", None), ("[::1]", None), ("127.0.0.1", "127.0.0.1")])
def test_only_loopback_is_listened_on(free_port, dialled, listen_host):
    if dialled == "[::1]" and "::1" not in {a.address for each in psutil.net_if_addrs().values() for a in each}:
        pytest.skip("this machine has no IPv6 loopback")
    ScriptedPlayer(free_port, [], host=dialled)
    with UnityEnvironment(base_port=free_port, listen_host=listen_host):
        ours = [c.laddr for c in psutil.Process().net_connections() if c.status == "LISTEN"]
    addresses = {address.ip.removeprefix("::ffff:") for address in ours if address.port == free_port}
    assert dialled.strip("[]") in addresses and addresses <= ({listen_host} if listen_host else {"127.0.0.1", "::1"})


@pytest.mark.slow
def test_a_taken_port_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(exception.UnityWorkerInUseException, match=f"Port {port}(.|\n)*--base-port"):
            UnityEnvironment("builtin:ball", base_port=port)


@pytest.mark.slow
def test_without_a_base_port_two_games_share_a_machine():
    with UnityEnvironment("builtin:ball") as first, UnityEnvironment("builtin:memory") as second:
        first.reset()
        second.reset()
        assert [*first.behavior_specs, *second.behavior_specs] == ["3DBall?team=0", "Memory?team=0"]


def test_another_major_protocol_version_is_refused(free_port):
    ScriptedPlayer(free_port, [], protocol="2.0.0")
    with pytest.raises(exception.UnityEnvironmentException, match=r"2\.0\.0"):
        UnityEnvironment(base_port=free_port)


def test_a_player_that_is_closing_gets_its_answer(free_port):
    player = ScriptedPlayer(free_port, [], then_quit=True)
    with UnityEnvironment(base_port=free_port) as env, pytest.raises(exception.UnityCommunicatorStoppedException):
        env.reset()
    player.join(30)
    assert len(player.replies) == 3


def test_a_timeout_says_how_far_the_game_got(free_port, monkeypatch):
    monkeypatch.setattr("envs.unity.transport.Transport.is_connected", lambda self: True)  # As a silent Editor is.
    with pytest.raises(exception.UnityTimeOutException, match="press Play"):
        UnityEnvironment(base_port=free_port, timeout_wait=0.2)
    ScriptedPlayer(free_port, [])
    with UnityEnvironment(base_port=free_port) as env:
        env._game._timeout = 0.2  # Only now, so that the handshake may take any time.
        with pytest.raises(exception.UnityTimeOutException, match="Decision Requester"):
            env.reset()


def test_misuse_is_explained(free_port):
    ScriptedPlayer(free_port, [ONE_AGENT])
    with UnityEnvironment(base_port=free_port) as env:
        env.reset()
        with pytest.raises(exception.UnityActionException, match=r"A\?team=0"):
            env.get_steps("A")
        with pytest.raises(exception.UnityActionException, match=r"\(1, 1\).*\(2, 1\)"):
            env.set_actions("A?team=0", ActionTuple(np.zeros((2, 1))))
        with pytest.raises(IndexError, match="Agent 4"):
            env.set_action_for_agent("A?team=0", 4, ActionTuple(np.zeros((1, 1))))
    with pytest.raises(exception.UnityEnvironmentException, match="closed"):
        env.step()
