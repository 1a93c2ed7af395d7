"""Impatient users, closed terminals and closed pipes, with real processes."""

import contextlib
import os
import signal
import subprocess
import sys
import time

import pytest

from tests.support.running import ROOT, Launch, fake_build, write_config
from tests.support.scenes import TINY, saved

pytestmark = pytest.mark.slow

posix_only = pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")
ENDLESS = {"3DBall": TINY | {"max_steps": 10**9, "checkpoint_interval": 10**9}}


@posix_only
@pytest.mark.parametrize(("name", "code"), [("SIGINT", 0), ("SIGHUP", 129)])
def test_no_number_of_signals_stops_the_save(tmp_path, name, code):
    launch = Launch(tmp_path, write_config(tmp_path, ENDLESS), "--env=builtin:ball")
    launch.wait_for("Step: 100.")
    while launch.process.poll() is None and "Copied" not in launch.output:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(launch.process.pid, getattr(signal, name))
        time.sleep(0.05)
    launch.finish(code)
    assert saved(tmp_path / "results/ppo", "3DBall")["step"] >= 100 and (tmp_path / "results/ppo/3DBall.onnx").exists()


@posix_only
@pytest.mark.parametrize(("name", "code"), [("SIGHUP", 129), ("SIGTERM", 143)])
def test_a_signal_to_the_whole_job_while_the_game_loads_leaves_no_game(tmp_path, name, code):
    launch = Launch(tmp_path, f"--env={fake_build(tmp_path, 'import time; time.sleep(600)')}", "--timeout-wait=600")
    launch.wait_until(lambda: any("--mlagents-port" in process.info["cmdline"] for process in launch.processes()))
    os.killpg(launch.process.pid, getattr(signal, name))
    launch.finish(code)


def test_with_nobody_reading_its_output_a_run_restarts_its_game_and_ends_well(tmp_path):
    build = fake_build(tmp_path, "from tests.support.games import *\nserve(CrashingBall)")
    settings = TINY | {"max_steps": 3000, "hyperparameters": {"batch_size": 500, "buffer_size": 500}}
    command = [sys.executable, "-P", "-m", "trainers.cli", write_config(tmp_path, {"3DBall": settings})]
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    with subprocess.Popen(
        [*command, f"--env={build}", "--env-args", "--crashes=1"],
        cwd=tmp_path,
        env=environment | {"PYTHONPATH": str(ROOT)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
    assert list(tmp_path.glob("crash-*")) and saved(tmp_path / "results/ppo", "3DBall")["step"] >= 3000
