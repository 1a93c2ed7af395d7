"""The Editor is driven by a person, who may take any time."""

import contextlib
import logging
import math
import threading

import psutil
import pytest
from mlagents_envs.exception import UnityCommunicatorStoppedException, UnityTimeOutException

from envs.game import idle_actions
from envs.unity.editor import EditorGoneError, wait_for_play
from envs.unity.game import UnityGame, listen_for_editor
from tests.support.editor import playing
from tests.support.running import until
from tests.support.wire import ScriptedPlayer, brain, info, step
from trainers.settings import load_options

SCENE = [step({"A?team=0": [info(0)]}, [brain("A?team=0", 1)]), *[step({"A?team=0": [info(0)]})] * 5]


@pytest.fixture
def transport(free_port):
    with contextlib.closing(listen_for_editor(free_port, None)) as transport:
        yield transport


def play_on(game):
    steps = game.reset()
    while True:
        steps = game.step(idle_actions(game, steps))


@pytest.mark.slow
def test_a_pause_is_waited_out_and_said_to_be(transport, monkeypatch, caplog):
    def resume_once_it_is_said():
        until(lambda: "paused or at a breakpoint" in caplog.text)
        paused.resume()

    caplog.set_level(logging.INFO, "envs")
    with playing(transport.port, "ball", "--stop-at=6") as editor:
        game = UnityGame(transport=transport, timeout_wait=math.inf)
        game.reset()
        monkeypatch.setattr("envs.unity.editor.SILENT_SECONDS", 1)
        started = psutil.Process(editor.pid)
        paused = [started, *started.children(recursive=True)][-1]  # On Windows, a launcher comes first.
        paused.suspend()
        threading.Thread(target=resume_once_it_is_said, daemon=True).start()
        with pytest.raises(UnityCommunicatorStoppedException):
            play_on(game)
        assert editor.wait(120) == 0  # It blocks until its goodbye is answered.
    assert "paused or at a breakpoint" in caplog.text and "plays on" in caplog.text
    assert game.seconds_paused >= 1


@pytest.mark.slow
def test_a_crash_is_noticed_and_the_next_play_works(transport):
    with playing(transport.port, "ball") as editor:
        game = UnityGame(transport=transport, timeout_wait=120)
        steps = game.reset()
        editor.kill()
        with pytest.raises(EditorGoneError, match="crashed"):
            game.step(idle_actions(game, steps))
        game.close()
    ScriptedPlayer(transport.port, SCENE)
    until(lambda: wait_for_play(transport, 0.1))
    assert list(UnityGame(transport=transport).reset()) == ["A?team=0"]


@pytest.mark.slow
def test_a_second_editor_is_refused_and_the_first_plays_on_undisturbed(transport, caplog):
    with playing(transport.port, "ball", "--pause-at=1", "--pause-seconds=600"):
        game = UnityGame(transport=transport, timeout_wait=120)
        game.send(idle_actions(game, game.reset()))
        second = ScriptedPlayer(transport.port, SCENE)
        until(lambda: not second.is_alive() or transport.receive(0))
        assert [reply.header.status for reply in second.replies] == [400]
        assert transport.receive(0) is None and transport.is_connected() and "A second game" in caplog.text


@pytest.mark.slow
def test_a_limit_that_is_given_counts(transport):
    with playing(transport.port, "ball", "--pause-at=1", "--pause-seconds=600"):
        until(lambda: wait_for_play(transport, 0.1))
        with pytest.raises(UnityTimeOutException):
            play_on(UnityGame(transport=transport, timeout_wait=1))


def test_a_play_that_is_refused_gets_past_the_handshake_first(transport):
    """Only then does the Editor leave Play mode, rather than play on alone."""
    editor = ScriptedPlayer(transport.port, SCENE)
    UnityGame(transport=transport).close()
    until(lambda: wait_for_play(transport, 0.1) or not editor.is_alive())
    assert [reply.header.status for reply in editor.replies] == [200, 200, 400]
    assert editor.replies[1].unity_input.HasField("rl_input")


@pytest.mark.parametrize(
    ("env", "seconds"),
    [({}, math.inf), ({"timeout_wait": 90}, 90), ({"env_path": "game"}, 60), ({"timeout_wait": 5}, 5)],
)
def test_only_the_editor_has_no_limit_also_in_stored_settings(tmp_path, env, seconds):
    options = load_options(None, {"env_settings": env}).model_copy(deep=True)
    (tmp_path / "configuration.yaml").write_text(options.to_yaml(), encoding="utf-8")
    assert options.env_settings.seconds_to_wait == seconds
    assert load_options(tmp_path / "configuration.yaml").env_settings.seconds_to_wait == seconds
