"""The last save happens, and a stored run stays tidy, whatever goes wrong."""

import json
import re
import shutil
import signal
from functools import partial

import pytest

from tests.support.brains import network
from tests.support.inline import run_inline
from tests.support.scenes import TINY, Disk, Part, Scene, saved
from trainers.algorithms import PPOTrainer
from trainers.errors import PlayCoachError, WriteError
from trainers.policy import load_policies_from_checkpoint
from trainers.settings import load_options
from trainers.system.interrupts import STOP_SIGNALS

pytestmark = pytest.mark.slow

BOTH = {"A": TINY, "B": TINY}


@pytest.fixture
def disk(tmp_path, monkeypatch):
    return Disk(tmp_path / "results", monkeypatch)


def at(step, action):
    return lambda steps: steps == step and action()


def numbered_steps(run):
    return sorted({int(re.search(r"-(\d+)\.", path.name)[1]) for path in run.glob("A/A-*")})


@pytest.mark.parametrize("number", STOP_SIGNALS)
def test_a_script_gets_its_exception_only_after_the_save_however_many_signals_come(tmp_path, disk, request, number):
    request.addfinalizer(partial(signal.signal, number, signal.getsignal(number)))
    signal.signal(number, signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL)

    def press_now_and_at_every_write():
        disk.kill_before = lambda path: signal.raise_signal(number)
        signal.raise_signal(number)

    with pytest.raises(KeyboardInterrupt if number == signal.SIGINT else SystemExit):
        run_inline(tmp_path, Scene(at(50, press_now_and_at_every_write), A=Part(), B=Part()), BOTH)
    run = tmp_path / "results/ppo"
    assert all(100 <= saved(run, name)["step"] < 400 and (run / f"{name}.onnx").exists() for name in "AB")
    assert (run / "run_logs/timers.json").exists()


def test_what_a_full_disk_cannot_take_is_saved_elsewhere_as_a_run(tmp_path, disk, caplog):
    scene = Scene(at(50, lambda: setattr(disk, "is_full", True)), A=Part(), B=Part())
    with pytest.raises(WriteError, match=r"(?s)checkpoint.pt.*were saved in '(.*)' instead") as raised:
        run_inline(tmp_path, scene, {name: TINY | {"best_episodes": 4} for name in "AB"})
    (rescued,) = disk.spare.glob("*/ppo")
    assert str(rescued) in str(raised.value) and "timers.json" not in str(raised.value)
    assert {path.name for path in rescued.glob("A*.*")} == {"A.onnx", "A-best.onnx", "A-best.pt"}
    assert load_policies_from_checkpoint(rescued).keys() == {"A", "B"} and saved(rescued, "B")["step"] == 400
    longer = {name: TINY | {"max_steps": 420} for name in "AB"}
    run_inline(tmp_path, Scene(A=Part(), B=Part()), longer, resume=True, results_dir=str(rescued.parent))
    assert saved(rescued, "A")["step"] == 420


def test_on_a_disk_that_others_have_filled_the_last_save_fits_in_the_room_that_was_reserved(tmp_path, disk):
    disk.spare.rmdir()
    scene = Scene(at(50, lambda: setattr(disk, "size", disk.used())), A=Part())
    run, _ = run_inline(tmp_path, scene, {"A": TINY | network(hidden_units=64) | {"checkpoint_interval": 300}})
    assert saved(run, "A")["step"] == 400 and (run / "A.onnx").exists() and numbered_steps(run) == [400]
    assert not (run / "run_logs/reserved-space").exists()


def test_with_no_place_left_the_error_says_what_is_lost(tmp_path, disk):
    disk.spare.rmdir()
    with pytest.raises(WriteError, match="no other place to save to"):
        run_inline(tmp_path, Scene(at(50, lambda: setattr(disk, "is_full", True)), A=Part()), {"A": TINY})


def test_a_run_whose_folder_was_deleted_ends_whole(tmp_path):
    scene = Scene(at(50, lambda: shutil.rmtree(tmp_path / "results", ignore_errors=True)), A=Part())
    run, _ = run_inline(tmp_path, scene, {"A": TINY})
    assert saved(run, "A")["step"] == 400 and (run / "A.onnx").exists() and (run / "configuration.yaml").exists()


def test_a_checkpoint_pt_that_cannot_be_replaced_loses_nothing(tmp_path, disk, caplog):
    caplog.set_level("INFO", "trainers")
    scene = Scene(at(50, lambda: setattr(disk, "held", "checkpoint.pt")), A=Part())
    run, _ = run_inline(tmp_path, scene, {"A": TINY})
    assert saved(run, "A")["step"] == 0 and (run / "A.onnx").exists()
    run_inline(tmp_path, Scene(A=Part()), {"A": TINY}, resume=True)
    assert "Resuming A from step 400" in caplog.text


class FailsToSave(PPOTrainer):
    is_broken = False

    def state_dict(self):
        if self.is_broken and self.settings.max_steps == 401:
            raise RuntimeError("a user's mistake")
        return super().state_dict()


def test_one_behaviors_failure_hides_neither_the_others_save_nor_why_the_run_ended(tmp_path, monkeypatch, caplog):
    def crash():
        monkeypatch.setattr(FailsToSave, "is_broken", True)
        raise PlayCoachError("The game broke.")

    monkeypatch.setattr("trainers.algorithms.trainer_class", lambda name: FailsToSave)
    with pytest.raises(RuntimeError, match="a user's mistake"):
        run_inline(tmp_path, Scene(at(50, crash), A=Part(), B=Part()), {"A": TINY | {"max_steps": 401}, "B": TINY})
    assert (tmp_path / "results/ppo/B.onnx").exists() and "The game broke." in caplog.text


def test_training_from_a_forced_runs_configuration_does_not_overwrite_it(tmp_path):
    run, _ = run_inline(tmp_path, Scene(A=Part()), {"A": TINY | {"max_steps": 10}}, force=True)
    assert "force: false" in (run / "configuration.yaml").read_text(encoding="utf-8")
    with pytest.raises(PlayCoachError, match="already exists"):
        run_inline(tmp_path, Scene(A=Part()), load_options(run / "configuration.yaml"))


def test_force_removes_the_old_models_and_the_best_checkpoint_even_if_it_is_killed(tmp_path, disk):
    run, _ = run_inline(tmp_path, Scene(A=Part()), {"A": TINY | {"best_episodes": 4}})
    assert {path.name for path in run.glob("A*.*")} == {"A.onnx", "A-best.onnx", "A-best.pt"}
    run_inline(tmp_path, Scene(at(1, disk.kill), A=Part()), {"A": TINY}, lambda: disk.is_killed, force=True)
    disk.restart()
    assert not list(run.glob("A*.*"))


@pytest.mark.parametrize("killed_before", ["A-200.onnx", "training_status.json"])
def test_what_a_kill_leaves_is_pruned_like_the_rest(tmp_path, disk, killed_before):
    run, config = tmp_path / "results/ppo", {"A": TINY | {"checkpoint_interval": 100, "keep_checkpoints": 2}}
    disk.kill_before = lambda path: path.name == killed_before and (run / "A/A-200.pt").exists()
    run_inline(tmp_path, Scene(A=Part()), config, lambda: disk.is_killed)
    disk.restart()
    assert numbered_steps(run) == [100, 200] and list(run.rglob("*.partial"))
    run_inline(tmp_path, Scene(A=Part()), config, resume=True)
    status = json.loads((run / "run_logs/training_status.json").read_text(encoding="utf-8"))
    assert numbered_steps(run) == [entry["steps"] for entry in status["A"]["checkpoints"]] == [300, 400]
    assert not list(run.rglob("*.partial"))
