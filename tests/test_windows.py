"""What only Windows does: files held open, console events and job objects. `.ci/wine` runs these under Wine."""

import multiprocessing
import os
import re
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from envs.processes import kill_all
from tests.support.running import Launch, fake_build, learn, write_config
from trainers.errors import WriteError
from trainers.policy.checkpoint import read_checkpoint
from trainers.system import files
from trainers.workers.backends.base import ProcessBackend

pytestmark = [pytest.mark.skipif(os.name != "nt", reason="needs Windows"), pytest.mark.slow]

ENDLESS = {
    "hyperparameters": {"batch_size": 64, "buffer_size": 500},
    "network_settings": {"hidden_units": 16},
    "max_steps": 10**10,
    "summary_freq": 200,
    "checkpoint_interval": 10**9,
}
# As a user starts it: run.py, then the launcher learn.exe, then the trainer.
THROUGH_RUN_PY = (
    "-c",
    "import run, sys; sys.exit(run.hand_over(sys.argv[1:]))",
    str(Path(sys.executable).with_name("learn.exe")),
)


@pytest.fixture(autouse=True)
def no_run_left_by_a_failure():
    before = psutil.Process().children(recursive=True)
    yield
    kill_all(set(psutil.Process().children(recursive=True)).difference(before))


def hold_open(path, seconds):
    """As a virus scanner does."""
    file = path.open("rb")
    threading.Timer(seconds, file.close).start()
    return file


def script(folder, code):
    (folder / "script.py").write_text(code, encoding="utf-8")
    return Launch(folder, program=[str(folder / "script.py")])


def last_step(output):
    return int(re.findall(r"Step: (\d+)", output)[-1])


def test_a_file_that_is_briefly_held_open_is_replaced_and_removed(tmp_path):
    path = tmp_path / "f"
    files.write_atomically(path, "old")
    held = hold_open(path, 0.3)
    files.write_atomically(path, "new")
    assert held.closed and path.read_bytes() == b"new"
    hold_open(path, 0.3)
    files.remove(path)
    assert not list(tmp_path.iterdir())


def test_a_file_that_stays_open_is_intact_and_the_cause_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "LOCKED_FILE_SECONDS", 0.1)
    path = tmp_path / "f"
    files.write_atomically(path, "old")
    with path.open("rb"), pytest.raises(WriteError, match="close the program that has it open") as raised:
        files.write_atomically(path, "new")
    assert "disk space" not in str(raised.value)
    assert [(each.name, each.read_bytes()) for each in tmp_path.iterdir()] == [("f", b"old")]


def test_more_workers_than_one_wait_takes():
    pipes = [multiprocessing.Pipe() for _ in range(70)]
    pipes[-1][1].send("done")
    ProcessBackend().wait([SimpleNamespace(connection=ours) for ours, _ in pipes], 600)
    assert pipes[-1][0].recv() == "done"


@pytest.mark.parametrize("event", ["c", "break"])
def test_a_key_pressed_while_a_worker_starts_reaches_no_worker_and_loses_no_message(tmp_path, event):
    code = """
import os, signal, time
from trainers.workers.backends.process import WorkerProcess

if __name__ != "__main__":  # The worker, still in its imports.
    print("importing", flush=True)
    while not os.path.exists("go"):
        time.sleep(0.05)
else:
    for number in (signal.SIGINT, signal.SIGBREAK):
        signal.signal(number, lambda *_: print("pressed", flush=True))
    worker, data = WorkerProcess(list, "Worker 0"), bytes(10**6)
    worker.submit(lambda _: print("K\\u00e4fer") or len(data), patience=100)  # Too large for the pipe, so it blocks.
    while not worker.poll():
        time.sleep(0.05)
    print("answer", worker.result())
    worker.stop()
"""
    launch = script(tmp_path, code)
    launch.wait_for("importing")
    launch.send_console_event(event)
    launch.wait_for("pressed")
    (tmp_path / "go").touch()
    output = launch.finish()
    assert "answer 1000000" in output and "Käfer" in output


def test_a_hung_game_and_its_helper_end_when_trainer_and_worker_are_killed(tmp_path):
    hang = "import subprocess, time\nsubprocess.Popen([sys.executable, '-c', 'import time; time.sleep(600)'])\n"
    build = fake_build(tmp_path, f"{hang}open('hanging', 'w').close()\ntime.sleep(600)")
    code = f"""
import os, time
from envs.unity.launcher import GameProcess
from trainers.workers.backends.process import WorkerProcess

if __name__ == "__main__":
    worker = WorkerProcess(lambda: GameProcess([{str(build)!r}], 5005, True, None, []), "Worker 0")
    worker.submit(lambda _: os.getpid())
    while not worker.poll():
        time.sleep(0.05)
    print("pids", os.getpid(), worker.result(), flush=True)
    time.sleep(600)
"""
    launch = script(tmp_path, code)
    launch.wait_for("pids")
    launch.wait_until((tmp_path / "hanging").exists)
    assert any("time.sleep(600)" in " ".join(process.info["cmdline"]) for process in launch.processes())
    trainer, worker = (psutil.Process(int(pid)) for pid in re.search(r"pids (\d+) (\d+)", launch.output).groups())
    worker.kill()
    trainer.kill()
    launch.finish(15)  # It fails if any process is left.


def test_ctrl_c_saves_a_resumed_run_although_its_checkpoint_is_held_open(tmp_path):
    folder = tmp_path / "Café runs"
    folder.mkdir()
    # No Western code page has this name, which reaches the console, the files and the settings.
    build = fake_build(tmp_path, "from tests.support.games import *\nBall.KEY = '\\u7403?team=0'\nserve(Ball)")
    arguments = [write_config(folder, {"球": ENDLESS | {"max_steps": 200}}), f"--env={build.parent}/GAME.EXE"]
    learn(folder, *arguments)
    write_config(folder, {"球": ENDLESS})
    (folder / "results/ppo/球.onnx").unlink()
    launch, checkpoint = Launch(folder, *arguments, "--resume", "--num-envs=2"), folder / "results/ppo/球/checkpoint.pt"
    launch.wait_for("Step: 800")
    with checkpoint.open("rb"):
        launch.press_ctrl_c()
        launch.wait_until(checkpoint.with_name("checkpoint.pt.partial").exists)
        time.sleep(0.5)
    output = launch.finish()
    assert read_checkpoint(checkpoint)["step"] >= last_step(output) and "Could not write" not in output
    assert (folder / "results/ppo/球.onnx").exists()


@pytest.mark.parametrize(("event", "code"), [("break", 0), ("close", None)])
def test_ctrl_break_and_a_closed_window_save_the_run_and_leave_no_game(tmp_path, event, code):
    config = write_config(tmp_path, {"3DBall": ENDLESS})
    launch = Launch(tmp_path, config, "--env=builtin:ball", program=THROUGH_RUN_PY)
    launch.wait_for("Step: 600")
    launch.send_console_event(event)
    output = launch.finish(launch.process.wait(600) if code is None else code)
    assert read_checkpoint(tmp_path / "results/ppo/3DBall/checkpoint.pt")["step"] >= last_step(output)
    assert (tmp_path / "results/ppo/3DBall.onnx").exists() and "Starting game" not in output


def test_a_closed_window_saves_the_trial_of_a_sweep(tmp_path):
    rates = {"learning_rate": {"min": 1e-4, "max": 1e-3}}
    config = write_config(tmp_path, {"3DBall": ENDLESS}, sweep=rates)
    launch = Launch(tmp_path, "sweep", config, "--env=builtin:ball", "--trials=1")
    trial = tmp_path / "results/sweep/trial-000"
    launch.wait_until(lambda: any(trial.glob("3DBall/events*")))
    launch.send_console_event("close")
    launch.finish(launch.process.wait(600))
    assert (trial / "3DBall/checkpoint.pt").exists() and (trial / "3DBall.onnx").exists()
    assert "failed" not in (tmp_path / "results/sweep/sweep.json").read_text(encoding="utf-8")
