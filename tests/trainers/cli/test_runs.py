"""Starting, stopping and resuming, and what a run leaves."""

import json
import os
import re
import shutil
import signal

import numpy as np
import pytest

from tests.support.running import COLD, Launch, fake_build, learn, scalars, write_config
from trainers.policy.checkpoint import read_checkpoint
from trainers.report.runs import read_runs
from trainers.run import train
from trainers.settings import load_options

pytestmark = pytest.mark.xdist_group("runs")

BALL = "--env=builtin:ball"
SHORT = {
    "hyperparameters": {"batch_size": 64, "buffer_size": 500},
    "network_settings": {"normalize": True, "hidden_units": 16},
    "max_steps": 3000,
    "summary_freq": 1000,
    "checkpoint_interval": 1000,
    "keep_checkpoints": 2,
}
posix_only = pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")


def config(folder, **changes):
    return write_config(folder, {"3DBall": SHORT | changes})


def state(folder, run="ppo", behavior="3DBall"):
    return read_checkpoint(folder / "results" / run / behavior / "checkpoint.pt")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first run ü")
    for package in ("envs", "config", "trainers"):  # A user's own folders must not be taken for ours.
        (folder / package).mkdir()
        (folder / package / "__init__.py").write_text("raise SystemExit('wrong package')", encoding="utf-8")
    return folder, learn(folder, config(folder), BALL, "--seed=3", program=COLD)


@pytest.fixture
def folder(first_run, tmp_path):
    """Holds a copy of a finished run."""
    shutil.copytree(first_run[0] / "results", tmp_path / "results")
    return tmp_path


@pytest.mark.slow
def test_what_a_run_leaves(first_run):
    folder, output = first_run
    run, last = folder / "results/ppo", state(folder)["step"]
    n = r"-?\d+\.\d{3}"
    line = rf"^\[INFO\] 3DBall. Step: (\d+)\. Time Elapsed: {n} s\. Mean Reward: {n}\. Std of Reward: {n}\. Training\.$"
    assert re.findall(line, output, re.MULTILINE) == ["1000", "2000", "3000"] and 3000 <= last < 3200
    status = json.loads((run / "run_logs/training_status.json").read_text(encoding="utf-8"))
    kept = status["3DBall"]["checkpoints"]
    assert [entry["steps"] // 1000 for entry in kept] == [2, 3] and status["metadata"][
        "stats_format_version"
    ] == "0.3.0"
    listed = {folder / path for entry in kept for path in [entry["file_path"], *entry["auxillary_file_paths"]]}
    assert listed == set(run.glob("3DBall/3DBall-*"))
    assert (folder / status["3DBall"]["final_checkpoint"]["file_path"]).read_bytes() == (
        run / f"3DBall/3DBall-{last}.onnx"
    ).read_bytes()
    timers = json.loads((run / "run_logs/timers.json").read_text(encoding="utf-8"))
    assert (
        timers["gauges"]["3DBall.Environment.CumulativeReward.mean"]["count"] == 3
        and timers["children"]["update_policy"]["count"] == 6
    )
    assert "seed 3" in (run / "run_logs/Player-0.log").read_text(encoding="utf-8")
    logged = scalars(run / "3DBall")
    tags = logged.pop(None).Tags()
    assert set(logged) == {
        *(f"Policy/{name}" for name in ("Approx KL", "Clip Fraction", "Explained Variance")),
        "Environment/Steps Per Second",
        "Best Model/Score",
        *(f"Agent/Ended {how}" for how in ("By Max Step", "With A Gain", "With A Loss", "With Neither")),
        *(f"Environment/{tag}" for tag in ("Cumulative Reward", "Episode Length")),
        *(f"Losses/{tag} Loss" for tag in ("Policy", "Value")),
        *(
            f"Policy/{tag}"
            for tag in (
                "Entropy",
                "Extrinsic Reward",
                "Extrinsic Value Estimate",
                "Learning Rate",
                "Epsilon",
                "Beta",
                "Lag",
            )
        ),
    }
    assert tags["histograms"] == ["Environment/Cumulative Reward_hist"]
    shown = ["Advice", "Observations", "Actions", "Best Episode", "Typical Episode", "Worst Episode"]
    assert set(tags["tensors"]) == {"Hyperparameters/text_summary", *(f"Agent/{name}/text_summary" for name in shown)}
    # Every episode ends in a fall: 0.1 for each step but the last, which pays -1.
    assert logged["Environment/Cumulative Reward"][0][1] == pytest.approx(
        0.1 * logged["Environment/Episode Length"][0][1] - 1, abs=1e-4
    )


@pytest.mark.parametrize(("seed", "same"), [([], True), (["--seed=4"], False)])
@pytest.mark.slow
def test_its_configuration_file_repeats_it_exactly_unless_the_seed_changes(folder, seed, same):
    learn(folder, "results/ppo/configuration.yaml", "--run-id=again", *seed)
    first, again = (state(folder, run)["policy"] for run in ("ppo", "again"))
    assert all(np.array_equal(w, again["weights"][name]) for name, w in first["weights"].items()) == same
    assert (first["filters"] == again["filters"]) == same


@pytest.mark.slow
def test_a_used_id_is_refused_and_force_starts_afresh(folder):
    before = contents(folder / "results")
    assert re.search("--resume.*--force", learn(folder, config(folder), BALL, code=1))
    assert "no run" in learn(folder, BALL, "--resume", "--run-id=none", code=1)
    assert "no run" in learn(folder, BALL, "--initialize-from=none", "--run-id=new", code=1)
    assert contents(folder / "results") == before
    learn(folder, config(folder, max_steps=1000), BALL, "--force")
    assert state(folder)["step"] < 1200 and len(scalars(folder / "results/ppo/3DBall")["Policy/Entropy"]) == 1


@pytest.mark.parametrize("damaged", [False, True])
@pytest.mark.slow
def test_resume_goes_on_with_no_doubled_steps(folder, damaged):
    before = state(folder)
    if damaged:
        for path in [
            *folder.glob(f"results/ppo/3DBall/*-{before['step']}.pt"),
            folder / "results/ppo/3DBall/checkpoint.pt",
        ]:
            path.write_bytes(path.read_bytes()[:999])
    output = learn(folder, config(folder, max_steps=5000), BALL, "--resume")
    assert int(re.search(r"Resuming 3DBall from step (\d+)", output)[1]) // 1000 == 3 - damaged
    assert [step for step, _ in scalars(folder / "results/ppo/3DBall")["Policy/Entropy"]] == [
        1000,
        2000,
        3000,
        4000,
        5000,
    ]
    after = state(folder)
    assert (
        after["optimizers"]["actor"]["steps"] > before["optimizers"]["actor"]["steps"]
        and after["policy"]["filters"]["obs_0"]["count"] > 5000
    )
    assert len(list(folder.glob("results/ppo/3DBall/3DBall-*.pt"))) == 2


@pytest.mark.slow
def test_resuming_a_changed_network_says_what_changed_and_loses_nothing(folder):
    before = {path: data for path, data in contents(folder / "results").items() if "Player" not in path.name}
    output = learn(folder, config(folder, network_settings={"hidden_units": 32}), BALL, "--resume", code=1)
    assert "hidden_units: was 16, is now 32" in output
    assert before.items() <= contents(folder / "results").items()


@pytest.mark.parametrize(
    ("changes", "flags", "fresh"),
    [
        ({}, ["--initialize-from=ppo"], None),
        ({"init_path": "results\\ppo\\3DBall\\checkpoint.pt"}, [], None),
        (
            {"network_settings": {"normalize": True, "hidden_units": 16, "num_layers": 3}},
            ["--initialize-from=ppo"],
            "body.dense.2.weight",
        ),
    ],
)
@pytest.mark.slow
def test_initializing_takes_what_fits_and_starts_from_step_zero(folder, changes, flags, fresh):
    output = learn(folder, config(folder, max_steps=1, **changes), BALL, "--run-id=next", *flags)
    old, new = state(folder), state(folder, "next")
    np.testing.assert_equal(
        {name: new["policy"]["weights"][name] for name in old["policy"]["weights"]}, old["policy"]["weights"]
    )
    assert new["step"] < 400 and new["policy"]["filters"]["obs_0"]["count"] > 3000
    assert fresh in output if fresh else "afresh" not in output


@posix_only
@pytest.mark.slow
def test_inference_plays_past_max_steps_and_changes_no_result(folder):
    before = contents(folder / "results")
    launch = Launch(folder, config(folder), BALL, "--resume", "--inference", "--force")
    launch.wait_for("Step: 6000")
    os.killpg(launch.process.pid, signal.SIGINT)
    assert "Not Training" in launch.finish()
    after = contents(folder / "results")
    assert before.items() <= after.items() and all("inference" in path.parts for path in after.keys() - before.keys())


@posix_only
@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 0), (signal.SIGTERM, 143), (9, -9)])
@pytest.mark.slow
def test_a_stopped_run_is_saved_and_leaves_no_process(tmp_path, number, code):
    launch = Launch(tmp_path, config(tmp_path, max_steps=10**10), BALL, "--num-envs=2")
    launch.wait_for("Exported")
    assert "Another run" in learn(tmp_path, BALL, "--force", code=1)
    (os.killpg if number == signal.SIGINT else os.kill)(launch.process.pid, number)
    launch.finish(code)
    assert state(tmp_path)["step"] >= 1000 and (tmp_path / "results/ppo/3DBall.onnx").exists() == (number != 9)


@pytest.mark.parametrize(("crashes", "code"), [(1, 0), (2, 1)])
@pytest.mark.slow
def test_a_crashed_game_is_restarted_within_the_limits_and_the_run_is_saved(tmp_path, crashes, code):
    build = fake_build(tmp_path, "from tests.support.games import *\nserve(CrashingBall)")
    flags = ["--restarts-rate-limit-period-s=600", "--env-args", f"--crashes={crashes}"]
    output = learn(tmp_path, config(tmp_path, max_steps=6000), f"--env={build}", *flags, code=code)
    assert re.search(
        r"exited with code 7 while playing(.|\n)*NullReferenceException(.|\n)*Starting game 0 again", output
    )
    ((kind, step, text),) = read_runs([tmp_path / "results"])[0].events("3DBall")
    assert kind == "restart" and 2000 < step <= 2400 and "exited with code 7" in text
    assert ("--restarts-rate-limit-n=1" in output) == bool(code)
    assert state(tmp_path)["step"] > (4000 if code else 5999) and (tmp_path / "results/ppo/3DBall.onnx").exists()


@pytest.mark.slow
def test_a_killed_worker_is_replaced(tmp_path):
    launch = Launch(tmp_path, config(tmp_path, max_steps=20_000), BALL)
    launch.wait_for("Step: 1000")
    next(p for p in launch.processes() if "--mlagents-port" in p.info["cmdline"]).parent().kill()
    assert "Worker 0 died" in launch.finish() and state(tmp_path)["step"] >= 20_000


@pytest.mark.slow
def test_a_users_connector_works_on_batches_and_its_state_is_resumed(tmp_path):
    listed = [{"tests.support.games:CountingConnector": {"scale": 2}}, {"ClipRewardAgentConnector": {"sign": True}}]
    for steps, flags in [(1000, []), (2000, ["--resume"])]:
        learn(tmp_path, config(tmp_path, max_steps=steps, connectors=listed), BALL, *flags)
    counted = state(tmp_path)["policy"]["connector_states"]["agent"]["CountingConnector.0"]
    assert counted["rows"] > 2000 and counted["rows"] > 6 * counted["calls"]
    logged = {tag: values[0][1] for tag, values in scalars(tmp_path / "results/ppo/3DBall").items() if tag}
    assert logged["Policy/Extrinsic Reward"] == pytest.approx(logged["Environment/Episode Length"] - 1)
    assert logged["Environment/Cumulative Reward"] == pytest.approx(
        0.1 * logged["Environment/Episode Length"] - 1, abs=1e-4
    )
    record = ["record", "results/ppo", BALL, "-o", "a.demo", "--episodes=1"]
    assert "CountingConnector" in learn(tmp_path, *record, code=1)
    learn(tmp_path, *record, "--import=tests.support.games")


@pytest.mark.slow
def test_a_behaviors_name_stays_text(tmp_path):
    code = "from tests.support.games import *\nBall.KEY = '../[red]\\x1b[2J?team=0'\nserve(Ball)"
    output = learn(tmp_path, write_config(tmp_path, default_settings=SHORT), f"--env={fake_build(tmp_path, code)}")
    assert "../[red]\\x1b[2J. Step: 1000" in output and [path.name for path in (tmp_path / "results").iterdir()] == [
        "ppo"
    ]
    assert state(tmp_path, behavior="%2E.%2F[red]%1B[2J")["behavior"] == "../[red]\x1b[2J"


@posix_only
@pytest.mark.slow
def test_ctrl_c_while_waiting_for_a_game_ends_promptly(tmp_path):
    launch = Launch(tmp_path, f"--env={fake_build(tmp_path, 'import time; time.sleep(600)')}", "--timeout-wait=600")
    launch.wait_until(lambda: any("--mlagents-port" in p.info["cmdline"] for p in launch.processes()))
    os.killpg(launch.process.pid, signal.SIGINT)
    assert "Stopping" in launch.finish()


@pytest.mark.slow
def test_lessons_reach_the_game_are_shown_and_are_resumed(tmp_path):
    def curriculum(behavior, first, second):
        criteria = {"behavior": behavior, "measure": "progress", "threshold": 0.5, "require_reset": True}
        return {
            "curriculum": [
                {"name": "A", "value": first, "completion_criteria": criteria},
                {"name": "B", "value": second},
            ]
        }

    # With no gravity the ball never falls; on a plate of no size it falls at once.
    given = {"plate_radius": curriculum("3DBall", 0, 3), "gravity": 0, "unread": curriculum("Typo", 1, 2)}
    output = learn(
        tmp_path, write_config(tmp_path, {"3DBall": SHORT | {"max_steps": 4000}}, environment_parameters=given), BALL
    )
    assert "Parameter 'plate_radius' is in lesson 'B' and has value 'Float: value=3.0'." in output
    assert re.search(r"Step: 2000.*Mean Reward: -1.000(.|\n)*Step: 4000.*No episode", output)
    assert "waits on the behavior 'Typo'" in output
    assert [n for _, n in scalars(tmp_path / "results/ppo/3DBall")["Environment/Lesson Number/plate_radius"]] == [
        0,
        0,
        1,
        1,
    ]
    resumed = learn(tmp_path, "results/ppo/configuration.yaml", "--resume")
    assert "'plate_radius' is in lesson 'B'" in resumed and "'plate_radius' is in lesson 'A'" not in resumed


@pytest.mark.parametrize("memory", [None, {"memory_size": 8, "sequence_length": 8}])
@pytest.mark.slow
def test_the_weights_do_not_depend_on_where_the_clock_ends_a_round(tmp_path, monkeypatch, memory):
    criteria = {"behavior": "3DBall", "threshold": 0, "min_lesson_length": 30}
    lessons = [{"name": "A", "value": 9, "completion_criteria": criteria}, {"name": "B", "value": 5}]
    settings = {"3DBall": SHORT | {"network_settings": SHORT["network_settings"] | {"memory": memory}}}
    path = write_config(tmp_path, settings, environment_parameters={"gravity": {"curriculum": lessons}})
    for seconds in (0.001, 60):
        monkeypatch.setattr("trainers.training.controller.ROUND_SECONDS", seconds)
        where = {"results_dir": str(tmp_path / str(seconds) / "results")}
        train(
            load_options(path, {"env_settings": {"env_path": "builtin:ball", "seed": 1}, "checkpoint_settings": where})
        )
    np.testing.assert_equal(state(tmp_path / "0.001"), state(tmp_path / "60"))
