import contextlib
import errno
import json
import os
import re
import socket
import subprocess
import sys

import psutil
import pytest
from mlagents_envs.exception import UnityEnvironmentException, UnityException

from envs.unity import UnityEnvironment
from envs.unity.channels import ENGINE_ID, EngineConfigurationChannel
from envs.unity.game import UnityGame, listen_for_editor
from envs.unity.launcher import find_build
from tests.support.running import ROOT, fake_build, until

PLAY = "from tests.support.games import *\nserve(Ball)\n"


@pytest.mark.parametrize(
    ("platform", "files", "given"),
    [
        ("linux", ["my.apps/G.x86_64", "my.apps/G.x86"], "my.apps/G"),
        ("linux", ["G v1.2.x86"], " G v1.2.exe "),
        ("linux", ["Builds/G.x86_64"], "Builds\\G"),
        ("linux", ["Builds/G.x86_64"], "Builds"),
        ("linux", ["G"], "G"),
        ("darwin", ["G.app/Contents/MacOS/G", "G.app/Contents/MacOS/A"], "G.app/"),
        ("darwin", ["G.app/Contents/MacOS/Other name", "G.app/Contents/MacOS/.DS_Store"], "G"),
        ("darwin", ["G.APP/Contents/MacOS/G"], "G.APP"),
        ("linux", ["G.X86_64"], "G.X86_64"),
        ("linux", ["G.x86_64"], "G.EXE"),
        ("win32", ["G.exe"], "G"),
        ("win32", ["Game.EXE"], "Game.EXE"),
        ("win32", ["[G]/Zoo.exe", "[G]/UnityCrashHandler64.exe"], "[G]"),
    ],
)
def test_the_build_is_found(tmp_path, monkeypatch, platform, files, given):
    monkeypatch.chdir(tmp_path)
    for file in files:
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).touch(0o755)
    assert find_build(given, platform) == tmp_path / files[0]


@pytest.mark.parametrize("own", [["--level", "a b"], ["-LOGFILE", "-"]])
@pytest.mark.slow
def test_a_build_gets_its_arguments_in_order(tmp_path, free_port, own):
    build = fake_build(tmp_path, f"import json\njson.dump(sys.argv[1:], open({str(tmp_path / 'args')!r}, 'w'))\n{PLAY}")
    UnityEnvironment(
        build, 2, free_port - 2, no_graphics_monitor=True, additional_args=own, log_folder=tmp_path
    ).close()
    log = [] if "-LOGFILE" in own else ["-logFile", str(tmp_path / "Player-2.log")]
    expected = ["-nographics", "-batchmode", "--mlagents-port", str(free_port), *log, *own]
    assert json.loads((tmp_path / "args").read_text(encoding="utf-8")) == expected


@pytest.mark.slow
def test_a_game_gets_time_to_quit(tmp_path, monkeypatch):
    monkeypatch.setattr("envs.unity.game.QUIT_GRACE_SECONDS", 600)
    build = fake_build(tmp_path, f"{PLAY}import time\ntime.sleep(1)\nopen({str(tmp_path / 'saved')!r}, 'w')")
    UnityEnvironment(build).close()
    assert (tmp_path / "saved").exists()


def has_ended(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.slow
def test_a_game_that_does_not_quit_is_killed_with_its_helpers(tmp_path, monkeypatch):
    monkeypatch.setattr("envs.unity.game.QUIT_GRACE_SECONDS", 0.1)
    helper = "import subprocess, time\nsubprocess.Popen([sys.executable, '-c', 'import time; time.sleep(300)'])\n"
    before = psutil.Process().children(recursive=True)
    env = UnityEnvironment(fake_build(tmp_path, f"{helper}{PLAY}time.sleep(300)"))
    started = [process for process in psutil.Process().children(recursive=True) if process not in before]
    env.close()
    assert len(started) == 2 or (os.name == "nt" and len(started) > 2)  # There, launchers come between.
    until(lambda: all(map(has_ended, started)), 120)


@pytest.mark.slow
def test_a_restarted_game_is_configured_again(tmp_path):
    listen = (
        "from tests.support.games import *\nimport uuid\n"
        + f"c = RawBytesChannel(uuid.UUID('{ENGINE_ID}'))\nserve(Ball, [c])\n"
    )
    report = f"print(len(c.get_and_clear_received_messages()), file=open({str(tmp_path / 'got')!r}, 'a'))"
    engine = EngineConfigurationChannel()
    with UnityEnvironment(fake_build(tmp_path, listen + report), side_channels=[engine]) as env:
        for scale in (5, 50):
            engine.set_configuration_parameters(time_scale=scale, quality_level=0)
            env.reset()
        env.restart(seed=3)
        env.reset()
    assert (tmp_path / "got").read_text(encoding="utf-8").split() == ["4", "2"]


def test_a_build_for_another_system_is_explained(tmp_path):
    build = tmp_path / ("g.exe" if os.name == "nt" else "g")
    build.write_bytes(b"MZ\x90\x00")
    build.chmod(0o755)
    with pytest.raises(UnityEnvironmentException, match="this operating system") as raised:
        UnityEnvironment(build)
    assert "%1" not in str(raised.value)


@pytest.mark.slow
def test_reserved_ports_are_passed_over_or_named_as_such(monkeypatch):
    bind = socket.socket.bind

    def bind_as_under_hyper_v(self, address):
        if 5000 <= address[1] < 5300:
            raise OSError(errno.EACCES, "Forbidden", None, 10013)  # WSAEACCES
        bind(self, address)

    monkeypatch.setattr(socket.socket, "bind", bind_as_under_hyper_v)
    with pytest.raises(UnityException, match=r"Port 5004 is reserved.*\nFix: .*--editor-port"):
        listen_for_editor(None, None)
    with pytest.raises(UnityException, match=r"Port 5010 is reserved.*\nFix: .*--base-port"):
        UnityEnvironment("builtin:ball", base_port=5010)
    with contextlib.closing(UnityGame("builtin:ball")) as game:
        assert game.port >= 5300


@pytest.mark.slow
def test_a_script_that_forgets_to_close_ends_its_game_and_needs_no_torch():
    script = (
        "import sys, psutil; from envs.unity import UnityEnvironment\n"
        "env = UnityEnvironment('builtin:ball'); env.reset()\n"
        "assert 'torch' not in sys.modules; print(psutil.Process().children()[0].pid)"
    )
    game = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, check=True, timeout=120)
    assert not psutil.pid_exists(int(game.stdout))


@pytest.mark.slow
def test_the_helper_of_a_game_that_crashed_is_ended(tmp_path):
    helper = "import subprocess\nprint(subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(300)']).pid)"
    with pytest.raises(UnityEnvironmentException, match="exited with code 0") as raised:
        UnityEnvironment(fake_build(tmp_path, helper))
    pid = int(re.search(r"output:\n +(\d+)", str(raised.value))[1])
    until(lambda: not any(p.pid == pid and p.info["status"] != "zombie" for p in psutil.process_iter(["status"])), 10)
