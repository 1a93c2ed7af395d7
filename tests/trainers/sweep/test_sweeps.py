"""`learn sweep`, with real processes."""

import csv
import json
import os
import shutil
import signal
import subprocess
import sys

import pytest
from tensorboard.backend.event_processing import data_provider, plugin_event_multiplexer
from tensorboard.context import RequestContext
from tensorboard.plugins import base_plugin
from tensorboard.plugins.hparams import api_pb2, backend_context, list_session_groups

from tests.support.running import ROOT, Launch, learn, mean_rewards, write_config
from tests.support.training import shipped
from trainers.errors import CheckpointError
from trainers.results.best_model.stored import best_model
from trainers.settings import load_options
from trainers.sweep.folder import write_table
from trainers.sweep.state import read_state

ECHO = "--env=gym:tests.support.sweeping:Echo-v0"
TINY = {
    "hyperparameters": {"batch_size": 32, "buffer_size": 64, "learning_rate": 1e-7, "num_epoch": 6},
    "network_settings": {"hidden_units": 32, "num_layers": 1},
    "max_steps": 640,
    "summary_freq": 64,
}
RATES = {"learning_rate": {"min": 1e-7, "max": 0.1, "log": True}}
RATE = "hyperparameters.learning_rate"


def table(folder):
    with (folder / "results/sweep/trials.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def trials(folder):
    path = folder / "results/sweep/sweep.json"
    return json.loads(path.read_text(encoding="utf-8"))["trials"] if path.exists() else []


def hparams_view(folder):
    """{row: (settings, metrics)}, as TensorBoard serves them to its page."""
    runs = plugin_event_multiplexer.EventMultiplexer().AddRunsFromDirectory(str(folder)).Reload()
    context = backend_context.Context(
        base_plugin.TBContext(data_provider=data_provider.MultiplexerDataProvider(runs, ""))
    )
    request = api_pb2.ListSessionGroupsRequest(slice_size=100, allowed_statuses=api_pb2.Status.values())
    groups = list_session_groups.Handler(RequestContext(), context, "", request).run().session_groups
    return {row.name: (row.hparams, {each.name.tag: each.value for each in row.metric_values}) for row in groups}


@pytest.mark.slow
def test_a_sweep_from_a_bad_learning_rate_finds_a_file_that_learns(tmp_path):
    config = write_config(tmp_path, {"Echo-v0": TINY}, sweep=RATES)
    learn(tmp_path, "sweep", config, ECHO, "--trials=4", "--parallel=1", "--num-areas=16", "--seed=6")
    rows = table(tmp_path)
    assert len(rows) == 4 and float(rows[0][RATE]) == 1e-7 and float(rows[0]["score"]) < 0.65
    assert {row["state"] for row in rows} == {"complete", "pruned"}
    view = hparams_view(tmp_path / "results")
    for row in rows:
        settings, metrics = view[f"trial-00{row['trial']}"]
        assert settings[RATE].number_value == float(row[RATE])
        assert metrics["Sweep/Score"] == pytest.approx(float(row["score"]))
    rewards = mean_rewards(learn(tmp_path, "results/sweep/best.yaml", "--strict"))
    assert rewards[-1] > 0.9
    again = best_model(tmp_path / "results/sweep-best/Echo-v0").score
    assert again.mean_return == pytest.approx(max(float(row["score"]) for row in rows), abs=1e-3)
    assert "already exists" in learn(tmp_path, "sweep", config, ECHO, code=1) and table(tmp_path) == rows


@pytest.mark.slow
def test_between_teams_matches_name_the_best_trial(tmp_path):
    settings = shipped(
        "ppo/duel.yaml", max_steps=4800, hyperparameters__buffer_size=512, hyperparameters__batch_size=128
    )
    config = write_config(tmp_path, {"Duel": settings}, sweep={"learning_rate": [1e-9, 0.003]})
    output = learn(tmp_path, "sweep", config, "--env=builtin:duel", "--trials=2", "--parallel=1", "--seed=1")
    best = read_state(tmp_path / "results/sweep/sweep.json").best
    assert best.values[RATE] == 0.003 and f"Trial {best.number} has won the matches" in output


@pytest.mark.slow
def test_trials_run_side_by_side_and_end_with_a_killed_sweep_which_resumes(tmp_path, free_port):
    config = write_config(tmp_path, {"Archery": TINY | {"max_steps": 10**9}}, sweep=RATES)
    arguments = ["sweep", config, "--env=builtin:archery", f"--base-port={free_port}"]
    launch = Launch(tmp_path, *arguments, "--trials=2")
    try:
        launch.wait_until(lambda: len(list(tmp_path.glob("results/sweep/trial-*/Archery/events*"))) == 2)
        assert "Another run is writing" in learn(tmp_path, *arguments, "--force", code=1)
    finally:
        launch.process.kill()
    launch.finish(1 if os.name == "nt" else -signal.SIGKILL)
    before = trials(tmp_path)
    assert [trial["state"] for trial in before] == ["unfinished"] * 2
    assert len(list(tmp_path.glob("results/sweep/trial-*/Archery.onnx"))) == 2
    if os.name == "nt":  # It has no SIGTERM.
        return
    launch = Launch(tmp_path, "sweep", "--resume", "--parallel=1")
    log = tmp_path / "results/sweep/trial-000/run_logs/trial.log"
    try:
        launch.wait_until(lambda: "Resuming Archery from step" in log.read_text(encoding="utf-8"))
    finally:
        launch.process.terminate()
    assert "Go on with --resume" in launch.finish(128 + signal.SIGTERM) and trials(tmp_path) == before


@pytest.mark.parametrize("stored", sorted((ROOT / "tests/data").glob("sweep-*")), ids=lambda path: path.name)
@pytest.mark.slow
def test_a_stored_sweep_resumes_and_outlives_a_trial_that_dies(stored, tmp_path):
    """It has a complete trial, a failed one and an interrupted one. The only choice left kills its trainer."""
    shutil.copytree(stored, tmp_path / "results/sweep")
    before = trials(tmp_path)
    output = learn(tmp_path, "sweep", stored / "config.yaml", "--resume")
    after = trials(tmp_path)
    assert all(old.items() <= new.items() for old, new in zip(before[:2], after, strict=False))
    assert after[2]["values"] == before[2]["values"]
    assert [row["state"] for row in table(tmp_path)] == ["complete", "failed", "complete", "failed"]
    assert "process died" in after[3]["error"] and "No untried settings are left" in output
    best = load_options(tmp_path / "results/sweep/best.yaml", strict=True)
    assert best.behaviors["Echo-v0"].hyperparameters.learning_rate == 0.03


@pytest.mark.slow
def test_a_sweep_whose_trials_all_fail_alike_stops_early(tmp_path):
    config = write_config(tmp_path, sweep=RATES, stats_writers="tests.support.sweeping:broken_writer")
    (tmp_path / "results/sweep/trial-017").mkdir(parents=True)
    (tmp_path / "results/sweep/notes.txt").touch()
    output = learn(tmp_path, "sweep", config, ECHO, "--trials=50", "--parallel=1", "--force", code=1)
    assert "All 3 trials so far failed for the same reason" in output
    assert ["no connection" in row["error"] for row in table(tmp_path)] == [True] * 3
    assert not (tmp_path / "results/sweep/trial-017").exists() and (tmp_path / "results/sweep/notes.txt").exists()
    assert (tmp_path / "results/sweep/run_logs/replaced/1/trial-017").exists()


@pytest.mark.slow
def test_mistakes_are_told_before_anything_starts(tmp_path):
    (tmp_path / "c.yaml").write_text("sweep:\n  gamma: [0.5, 2]\n", encoding="utf-8")
    for command in ("check", "sweep"):
        assert "c.yaml, line 2: sweep:" in learn(tmp_path, command, "c.yaml", ECHO, code=1)
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize(
    ("text", "words"),
    [(None, "no sweep"), ("[", "damaged"), ('{"format_version": 1}', "damaged"), ('{"format_version": 99}', "later")],
)
def test_a_state_that_cannot_be_read_is_explained(tmp_path, text, words):
    if text:
        (tmp_path / "sweep.json").write_text(text, encoding="utf-8")
    with pytest.raises(CheckpointError, match=words):
        read_state(tmp_path / "sweep.json")


def test_text_in_the_table_stays_text(tmp_path):
    state = read_state(ROOT / "tests/data/sweep-1/sweep.json")
    state.trials[1].error, state.trials[1].values[RATE] = '=K\u00e4fer("a", 1)\nb', -1.5
    write_table(tmp_path / "results/sweep", state)
    row = table(tmp_path)[1]
    assert (row["error"], row[RATE]) == ("'" + state.trials[1].error, "-1.5")


@pytest.mark.slow
def test_without_optuna_only_sweeping_is_refused(tmp_path):
    config = write_config(tmp_path, sweep=RATES)
    code = "import sys; sys.modules['optuna'] = None; from trainers.cli import main; "
    code += "print([main([command, sys.argv[1]]) for command in ('check', 'sweep')])"
    result = subprocess.run([sys.executable, "-c", code, config], cwd=ROOT, capture_output=True, encoding="utf-8")
    assert result.stdout.endswith("[0, 1]\n") and 'pip install ".[sweep]"' in result.stderr
