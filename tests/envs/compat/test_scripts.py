"""Scripts for mlagents_envs, each in a Python of its own. They need PlayCoach to be installed, for its hook."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from envs.games.ball import Ball
from tests.support.running import ROOT, fake_build

pytestmark = pytest.mark.slow

PEER = os.environ.get("PLAYCOACH_PEER")
IMPORT = "from mlagents_envs.environment import UnityEnvironment"


def python(folder, code, **variables):
    """Runs a script that lies in `folder`; gives its exit code and its output."""
    (folder / "script.py").write_text(code, encoding="utf-8")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("PLAYCOACH_")}
    command = [sys.executable, "script.py"]
    result = subprocess.run(command, cwd=folder, env=inherited | variables, capture_output=True, encoding="utf-8")
    return result.returncode, result.stdout + result.stderr


def old_script(interpreter, folder, port):
    """(what the script saw, what it printed)"""
    game = fake_build(folder, "from tests.support.script_games import main\nmain()")
    command = [interpreter, ROOT / "tests/support/old_script.py", game, str(port), "seen.json"]
    result = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stdout + result.stderr
    return json.loads((folder / "seen.json").read_text(encoding="utf-8")), result.stdout


def test_a_script_with_channels_and_wrappers_runs_and_sees_what_it_sees_under_the_peer(tmp_path, free_port):
    seen, printed = old_script(sys.executable, tmp_path, free_port)
    assert "[INFO] Connected to a game" in printed
    assert seen["channels"][-3:] == [
        [[["hello", -7, [0.5, 2], True]], ["00ff"]],
        [[[1.5, "SUM"]], []],
        {"level": 3},
    ]
    ball = Ball(5, 1)
    third_start = [ball.reset() for _ in range(3)][-1][ball.KEY].obs[0][0]
    through_gym = seen["one ball"][0]
    np.testing.assert_array_equal(through_gym[0][2]["content"], third_start)
    assert any(entry[1:4] == [-1, True, "TerminalSteps"] for entry in through_gym)
    assert seen["camera"][0][1][0][0] == [3, 64, 84]
    flattened = seen["branches"][0]
    assert [entry[0][0]["content"] for entry in flattened[1:5]] == [[0, 0], [0, 1], [0, 2], [1, 0]]
    if PEER:
        peers = old_script(Path(PEER).with_name("python"), tmp_path, free_port)[0]
        # The peer's PettingZoo wrappers lose the ending of an agent that restarts, so they agree only up to the first.
        for game, use in [("one ball", 1), ("groups", 0), ("groups", 1)]:
            ending = next(row for row, entry in enumerate(seen[game][use]) if '": true' in json.dumps(entry))
            del seen[game][use][ending:], peers[game][use][ending:]
        assert seen == peers


def test_what_is_left_out_says_so_and_nothing_connects_anywhere(tmp_path):
    code = """
import sys
sys.addaudithook(lambda event, args: event.startswith(("socket.connect", "socket.getaddr")) and print("CALLED OUT"))
import mlagents_envs.envs.unity_aec_env
for line in (
    "from mlagents_envs.registry import default_registry",
    "from mlagents_envs.envs import ThreeDBall",
    "from mlagents_envs.envs.pettingzoo_env_factory import PettingZooEnvFactory",
    "import mlagents_envs.rpc_utils",
):
    try:
        exec(line)
    except ImportError as error:
        print(repr(error))
"""
    status, output = python(tmp_path, code)
    lines = output.splitlines()
    assert status == 0 and len(lines) == 4, output
    assert all("which downloads games" in line for line in lines[:3]) and "internal modules" in lines[3]


def test_a_python_that_does_not_use_the_hook_loads_one_module_for_it_and_the_switch_turns_it_off(tmp_path):
    code = "import sys; print([name for name in sys.modules if name.startswith(('_playcoach', 'envs', 'mlagents'))])\n"
    status, output = python(tmp_path, code + IMPORT, PLAYCOACH_NO_MLAGENTS_ENVS="1")
    assert status == 1 and output.startswith("['_playcoach']\n") and "_pb2.py" in output


def test_a_working_mlagents_envs_is_left_alone(tmp_path):
    package = tmp_path / "mlagents_envs"
    (package / "communicator_objects").mkdir(parents=True)
    for name in ("__init__.py", "communicator_objects/unity_message_pb2.py"):
        (package / name).touch()
    (package / "environment.py").write_text("UnityEnvironment = 'theirs'", encoding="utf-8")
    assert python(tmp_path, f"{IMPORT}\nprint(UnityEnvironment)") == (0, "theirs\n")


@pytest.mark.parametrize("own", ["envs.py", "envs/__init__.py"])
def test_a_module_of_the_users_that_hides_ours_is_named(tmp_path, own):
    (tmp_path / own).parent.mkdir(exist_ok=True)
    (tmp_path / own).touch()
    status, output = python(tmp_path, IMPORT)
    assert status == 1 and f"your own '{tmp_path / Path(own).parts[0]}' hides" in output and "rename" in output


def test_a_folder_of_builds_named_envs_hides_nothing(tmp_path):
    (tmp_path / "envs/Huggy").mkdir(parents=True)
    (tmp_path / "trainers.py").write_text("raise SystemExit('imported')", encoding="utf-8")
    assert python(tmp_path, IMPORT) == (0, "")
