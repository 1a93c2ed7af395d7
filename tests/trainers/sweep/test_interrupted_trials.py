"""A trial is ranked on the same stages as the rest, whatever interrupted it. Its process is an object here."""

import json
import shutil

import pytest

from envs.unity.channels import EnvironmentParametersChannel
from tests.support.inline import InlineWorkers
from tests.support.running import ROOT, write_config
from tests.support.scenes import TINY, Part, Scene, wait_briefly
from trainers.sweep.samples import FILE_NAME, Sample, read_samples
from trainers.workers import RolloutWorker


class InlineProcess:
    def __init__(self, make_worker, label):
        self._worker = make_worker()
        self.poll, self.ask_to_stop, self.stop = (lambda: True), (lambda: None), self._worker.close

    def submit(self, call):
        self.result = lambda: call(self._worker)


@pytest.fixture
def sweep(tmp_path, monkeypatch, learn_here):
    """Runs a sweep of one trial, and gives that."""
    wait_briefly(monkeypatch)
    monkeypatch.setattr("trainers.sweep.loop.WorkerProcess", InlineProcess)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    config = write_config(tmp_path, {"A": TINY}, sweep={"learning_rate": [0.001]})

    def run(*flags, part=Part(), code=0):  # noqa: B008
        def start_workers(*_):
            return InlineWorkers([RolloutWorker(Scene(A=part), None, 0, None, EnvironmentParametersChannel())])

        monkeypatch.setattr("trainers.run.start_workers", start_workers)
        learn_here("sweep", config, "--env=builtin:ball", "--trials=1", "--seed=1", *flags, code=code)
        return json.loads((tmp_path / "results/sweep/sweep.json").read_text(encoding="utf-8"))["trials"][0]

    return run


@pytest.mark.parametrize("has_its_scores", [True, False])
@pytest.mark.slow
def test_a_trial_that_got_further_than_the_killed_sweep_heard_has_all_its_stages(tmp_path, sweep, has_its_scores):
    whole, path = sweep(), tmp_path / "results/sweep/sweep.json"
    heard = whole | {"state": "unfinished", "curve": {stage: whole["curve"][stage] for stage in "1234"}}
    path.write_text(json.dumps(json.loads(path.read_text(encoding="utf-8")) | {"trials": [heard]}), encoding="utf-8")
    if not has_its_scores:
        (path.parent / "trial-000" / FILE_NAME).unlink()
    assert len(whole["curve"]) == 10 and sweep("--resume") == whole
    log = (path.parent / "trial-000/run_logs/trial.log").read_text(encoding="utf-8")
    assert ("Resuming A from step 400" in log) == has_its_scores  # Otherwise it has started over.


@pytest.mark.slow
def test_a_trial_whose_behavior_has_left_is_not_complete(sweep):
    trial = sweep(part=Part(leaves=100), code=1)
    assert trial["state"] == "failed" and "no more steps of A" in trial["error"]


def test_stored_scores_are_read_only_for_their_own_metric(tmp_path):
    (tmp_path / "run_logs").mkdir()
    shutil.copy(ROOT / "tests/data/scores-1.json", tmp_path / FILE_NAME)
    assert read_samples(tmp_path, None) == [Sample("A", 40, 0.5, 8), Sample("A", 80, -1.25, 7)]
    assert read_samples(tmp_path, "Goals") == []
