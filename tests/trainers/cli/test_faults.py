"""Faults, injected into real processes."""

import os
import re
import signal
import time

import numpy as np
import psutil
import pytest

from tests.support.running import Launch, fake_build, learn, scalars, write_config
from tests.support.training import changed
from trainers.policy.checkpoint import read_checkpoint

pytestmark = pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")

SHORT = {
    "hyperparameters": {"batch_size": 64, "buffer_size": 500},
    "network_settings": {"normalize": True, "hidden_units": 64},
    "max_steps": 10**10,
    "summary_freq": 100,
    "checkpoint_interval": 1000,
}


def steps_in(output):
    return [int(step) for step in re.findall(r"Step: (\d+)", output)]


def wait_for_step(launch, step):
    launch.wait_until(lambda: max(steps_in(launch.output), default=0) >= step)


def stop(launch, code=0):
    os.killpg(launch.process.pid, signal.SIGINT)
    return launch.finish(code)


@pytest.mark.slow
def test_after_each_kill_at_a_random_moment_a_resume_loses_at_most_one_interval(tmp_path):
    settings = changed(
        SHORT,
        checkpoint_interval=300,
        time_horizon=8,
        self_play={"save_steps": 200, "team_change": 700},
        reward_signals={"extrinsic": {}, "rnd": {}},
    )
    arguments = [write_config(tmp_path, {"Duel": settings}), "--env=builtin:duel"]
    rng, reached, folder = np.random.default_rng(0), 0, tmp_path / "results/ppo/Duel"
    for attempt in range(5):
        launch = Launch(tmp_path, *arguments, *["--resume"] * (attempt > 0), "--env-args", "--agents=8")
        launch.wait_for("Step: ")
        if attempt % 2:  # Chance alone would seldom hit a write.
            launch.wait_until(lambda: any(folder.glob("*.partial")), pause=0)
        else:
            wait_for_step(launch, reached + rng.integers(400, 700))  # Past a checkpoint, however slow the machine.
            time.sleep(rng.uniform(0, 0.2))
        launch.process.kill()
        output = launch.finish(-9)
        if attempt:
            # A checkpoint comes with the first trajectories past its step: up to 8 steps of 4 agents.
            assert reached - int(re.search(r"Resuming Duel from step (\d+)", output)[1]) < 300 + 32
        assert "damaged" not in output
        reached = steps_in(output)[-1]
    logged = [step for step, _ in scalars(folder)["Policy/Entropy"]]
    # The last kill may fall between a summary's line and its events.
    assert logged == list(range(100, logged[-1] + 1, 100)) and logged[-1] >= reached - 100 > 600


@pytest.mark.slow
def test_a_checkpoint_by_time_saves_a_run_whose_interval_is_far_off_and_falls_back_too(tmp_path):
    config = write_config(tmp_path, {"3DBall": SHORT | {"checkpoint_interval": 10**9, "checkpoint_minutes": 0.005}})
    launch, folder = Launch(tmp_path, config, "--env=builtin:ball"), tmp_path / "results/ppo/3DBall"
    launch.wait_for("Step: 1000.")
    launch.wait_until(
        lambda: (
            (folder / "checkpoint-previous.pt").exists() and read_checkpoint(folder / "checkpoint-previous.pt")["step"]
        )
    )
    launch.process.kill()
    launch.finish(-9)
    assert not list(folder.glob("3DBall-*"))
    previous = read_checkpoint(folder / "checkpoint-previous.pt")["step"]
    (folder / "checkpoint.pt").write_bytes(bytes(1000))
    launch = Launch(tmp_path, config, "--env=builtin:ball", "--resume")
    launch.wait_for("Step: ")
    assert re.search(f"checkpoint.pt is damaged.*\n.*Resuming 3DBall from step {previous}", stop(launch))


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="limits the file size of a running process")
@pytest.mark.slow
def test_on_a_full_disk_training_goes_on_and_the_earlier_checkpoint_is_intact(tmp_path):
    launch = Launch(tmp_path, write_config(tmp_path, {"3DBall": SHORT | {"summary_freq": 500}}), "--env=builtin:ball")
    trainer, path = psutil.Process(launch.process.pid), tmp_path / "results/ppo/3DBall/checkpoint.pt"
    launch.wait_for("Exported")
    trainer.rlimit(psutil.RLIMIT_FSIZE, (path.stat().st_size // 2, psutil.RLIM_INFINITY))
    launch.wait_until(lambda: launch.output.count("Training goes on, and tries again") >= 2)
    saved = read_checkpoint(path)["step"]
    output = stop(launch, code=1)
    assert re.search(r"ERROR.*Could not write '.*checkpoint.pt'.*Files written earlier are intact", output)
    assert 1000 <= read_checkpoint(path)["step"] == saved < steps_in(output)[-1] and not list(
        path.parent.glob("*.partial")
    )


@pytest.mark.slow
def test_a_frozen_game_and_a_frozen_worker_are_replaced_while_the_other_game_plays_on_unreset(tmp_path):
    build = fake_build(tmp_path, "from tests.support.games import *\nserve(LoggedBall)")
    flags = ["--num-envs=2", "--seed=0", "--timeout-wait=600", "--restarts-rate-limit-n=-1"]
    config = write_config(tmp_path, {"3DBall": SHORT | {"summary_freq": 1000}})
    launch = Launch(tmp_path, config, f"--env={build}", *flags, program=("-m", "tests.support.late_clock"))

    def resets(seed):
        path = tmp_path / f"resets-{seed}"
        return [
            psutil.Process(int(pid)) if psutil.pid_exists(int(pid)) else None for pid in path.read_text("utf-8").split()
        ]

    launch.wait_for("Step: ")
    launch.wait_until(lambda: (tmp_path / "resets-0").exists() and resets(0))
    (game := resets(0)[0]).suspend()
    wait_for_step(launch, steps_in(launch.output)[-1] + 2000)
    (tmp_path / f"late-game-{game.ppid()}").touch()
    launch.wait_for("stopped answering (waited 600 s)")
    launch.wait_until(lambda: len(resets(0)) == 2)
    wait_for_step(launch, steps_in(launch.output)[-1] + 2000)
    (worker := resets(0)[1].parent()).suspend()
    (tmp_path / f"late-worker-{worker.pid}").touch()
    launch.wait_for("Worker 0 froze")
    launch.wait_until(lambda: len(resets(0)) == 3)
    assert len(resets(1)) == 1 and stop(launch).count("Starting game 0 again") == 2


@pytest.mark.parametrize(("frames", "code"), [((1, 100, 200, 300), 0), (range(10**6), 1)], ids=["seldom", "always"])
@pytest.mark.slow
def test_nan_drops_that_episode_and_stops_the_run_only_if_it_keeps_happening(tmp_path, frames, code):
    code_of_game = f"from tests.support.games import *\nserve(lambda seed: SpoiledBall(seed, {frames}))"
    config = write_config(tmp_path, {"3DBall": SHORT | {"max_steps": 20_000 if code else 4500, "summary_freq": 4000}})
    output = learn(tmp_path, config, f"--env={fake_build(tmp_path, code_of_game)}", code=code)
    assert "behavior '3DBall?team=0', sensor 'VectorSensor_size8', element [2], agent 3" in output
    assert ("keeps happening" in output) == bool(code) and output.count("That episode is dropped") == 3
    policy = read_checkpoint(tmp_path / "results/ppo/3DBall/checkpoint.pt")["policy"]
    assert np.isfinite(policy["filters"]["obs_0"]["squares"]).all()
    assert (tmp_path / "results/ppo/3DBall.onnx").exists()
    if not code:
        assert scalars(tmp_path / "results/ppo/3DBall")["Environment/Dropped Episodes"] == [(4000, 4)]
