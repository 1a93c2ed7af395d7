"""A user's own `trainers.py` or `envs/` beside the installed `learn` command."""

import os
import shutil
import subprocess
import sys
import sysconfig

import pytest

import envs
import trainers
from envs.adapters import open_adapter
from tests.support.running import write_config
from trainers.errors import USER_ERRORS
from trainers.system.imports import import_object, search_working_folder

WRITER = """
from trainers.results.stats import StatsWriter

class Steps(StatsWriter):
    def __init__(self, options):
        pass

    def write_stats(self, category, values, step):
        print("own writer at", step)
"""
GAME = "import gymnasium\ngymnasium.register('Mine-v0', 'gymnasium.envs.classic_control:CartPoleEnv')"


@pytest.mark.slow
def test_they_break_neither_the_command_nor_its_workers_and_a_game_in_envs_can_be_trained(tmp_path):
    (tmp_path / "envs").mkdir()
    for name in ("trainers.py", "envs/__init__.py"):
        (tmp_path / name).write_text("raise SystemExit('imported')", encoding="utf-8")
    (tmp_path / "envs/mine.py").write_text(GAME, encoding="utf-8")
    (tmp_path / "writers.py").write_text(WRITER, encoding="utf-8")
    settings = {"Mine-v0": {"max_steps": 200, "summary_freq": 200}}
    config = write_config(tmp_path, settings, stats_writers=["writers:Steps"])
    command = [shutil.which("learn", path=sysconfig.get_path("scripts")), config, "--env=gym:envs.mine:Mine-v0"]
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PLAYCOACH_")}
    variables["PYTHONPATH"] = str(tmp_path)  # As PyCharm sets it.
    result = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, encoding="utf-8")
    assert result.returncode == 0 and "own writer at 200" in result.stdout, result.stdout + result.stderr


@pytest.mark.parametrize(
    ("own", "use"),
    [
        ("trainers.py", lambda: import_object("trainers:Mine")),
        ("trainers.py", lambda: import_object("trainers.mine:Mine")),
        ("envs.py", lambda: open_adapter("gym:envs:Mine-v0", 0, 1, [])),
        ("envs.py", lambda: open_adapter("pettingzoo:envs", 0, 1, [])),
    ],
)
def test_naming_a_module_that_ours_hides_says_how_to_get_out(tmp_path, monkeypatch, own, use):
    monkeypatch.chdir(tmp_path)
    for holder, name in ((sys, "path"), (envs, "__path__"), (trainers, "__path__")):
        monkeypatch.setattr(holder, name, list(getattr(holder, name)))
    (tmp_path / own).touch()
    search_working_folder()
    with pytest.raises(USER_ERRORS, match=f"rename your '{own}'"):
        use()
