"""Whole runs in this process."""

import gc
import json
import re
import sys
import types
from unittest import mock

import numpy as np
import pytest

from envs.games.archery import Archery
from envs.games.ball import Ball
from tests.support.brains import LSTM, behavior, network
from tests.support.games import Noise
from tests.support.inline import run_inline
from tests.support.running import scalars, write_config
from tests.support.training import changed
from trainers.algorithms import PPOTrainer
from trainers.errors import CheckpointError
from trainers.policy.checkpoint import encode_checkpoint, read_checkpoint
from trainers.training.controller import Controller

pytestmark = pytest.mark.slow

SHORT = network(normalize=True) | {
    "hyperparameters": {"batch_size": 64, "buffer_size": 200},
    "max_steps": 1000,
    "summary_freq": 250,
}
SAC = changed(SHORT, trainer_type="sac", hyperparameters__steps_per_update=50)


def test_step_counts_pass_two_to_the_31(tmp_path):
    run, _ = run_inline(tmp_path, Ball(), {"3DBall": SHORT})
    path, start = run / "3DBall/checkpoint.pt", 2**31 - 500
    path.write_bytes(encode_checkpoint(read_checkpoint(path) | {"step": start}))
    run_inline(tmp_path, Ball(), {"3DBall": SHORT | {"max_steps": 2**31 + 500}}, resume=True)
    step = read_checkpoint(path)["step"]
    assert 500 <= step - 2**31 < 700 and (run / f"3DBall/3DBall-{step}.onnx").exists()
    assert scalars(run / "3DBall")["Losses/Value Loss"][-1][0] > 2**31


def test_the_checkpoint_knows_the_lessons_without_the_status_file(tmp_path):
    criteria = {"behavior": "3DBall", "measure": "reward", "threshold": -5, "min_lesson_length": 3}
    lessons = [{"name": "A", "value": 1, "completion_criteria": criteria}, {"name": "B", "value": 2}]
    config = write_config(tmp_path, {"3DBall": SHORT}, environment_parameters={"size": {"curriculum": lessons}})
    run, _ = run_inline(tmp_path, Ball(), config)
    (run / "run_logs/training_status.json").unlink()
    run_inline(tmp_path, Ball(), config, resume=True)
    assert json.loads((run / "run_logs/training_status.json").read_text(encoding="utf-8"))["size"]["lesson_num"] == 1


def test_a_forced_run_is_never_resumed_from_the_run_that_it_replaced(tmp_path, monkeypatch):
    brain, settings = behavior([1], continuous=1), changed(SAC, hyperparameters__save_replay_buffer=True)
    config = write_config(tmp_path, default_settings=settings)
    run, _ = run_inline(tmp_path, Noise({"A": brain, "B": brain}), config)
    with monkeypatch.context() as killed:
        killed.setattr("trainers.training.shutdown.save_all", lambda *_: None)
        run_inline(tmp_path, Noise({"A": brain}), config, force=True)
    assert not (run / "A/last_replay_buffer.npz").exists()
    config = write_config(tmp_path, default_settings=settings | {"max_steps": 10})
    run_inline(tmp_path, Noise({"A": brain, "B": brain}), config, resume=True)
    assert [read_checkpoint(run / name / "checkpoint.pt")["step"] for name in "AB"] == [10, 10]


def test_a_damaged_checkpoint_never_takes_the_place_of_the_sound_one_before_it(tmp_path, monkeypatch):
    monkeypatch.setattr("trainers.training.shutdown.save_all", lambda *_: None)
    settings = SHORT | {"checkpoint_minutes": 1e-9}
    folder = run_inline(tmp_path, Ball(), {"3DBall": settings})[0] / "3DBall"
    (folder / "checkpoint.pt").write_bytes(b"damaged")
    sound = read_checkpoint(folder / "checkpoint-previous.pt")["step"]
    run_inline(tmp_path, Ball(), {"3DBall": settings | {"max_steps": sound + 1}}, resume=True)
    assert (
        read_checkpoint(folder / "checkpoint-previous.pt")["step"]
        == sound
        < read_checkpoint(folder / "checkpoint.pt")["step"]
    )


def test_a_replay_buffer_that_is_slow_to_write_lags_behind_the_checkpoint_and_still_loads(tmp_path, caplog):
    caplog.set_level("INFO", "trainers")
    settings = changed(SAC, hyperparameters__save_replay_buffer=True, checkpoint_minutes=1e-9)
    run, _ = run_inline(tmp_path, Ball(), {"3DBall": settings | {"max_steps": 100}})
    latest = run / "3DBall/checkpoint.pt"
    with (
        mock.patch("trainers.training.shutdown.save_all"),
        mock.patch("trainers.training.behavior_record.BehaviorRecord.close"),
        mock.patch("trainers.results.checkpoints._SHARE_OF_TIME_FOR_BUFFERS", 1e-15),
        mock.patch("trainers.algorithms.off_policy.write_store") as write,
    ):
        endless = {"3DBall": settings | {"max_steps": 10_000}}
        run_inline(tmp_path, Ball(), endless, lambda: read_checkpoint(latest)["step"] > 200, resume=True)
    killed = read_checkpoint(latest)
    run_inline(tmp_path, Ball(), {"3DBall": settings | {"max_steps": killed["step"] + 100}}, resume=True)
    first, second = re.findall(r"Loaded (\d+) steps of experience", caplog.text)
    assert write.call_count == 1 and killed["step"] > 200 and first == second
    assert read_checkpoint(run / "3DBall/checkpoint.pt")["policy"]["version"] > killed["policy"]["version"]


def test_returns_from_an_earlier_lesson_do_not_end_a_later_one(tmp_path):
    """Three games report at once, and the first report alone ends the lesson."""
    criteria = {"behavior": "A", "threshold": -99, "min_lesson_length": 2}
    lessons = [{"name": str(n), "value": n, "completion_criteria": criteria} for n in range(9)]
    parameters = {"size": {"curriculum": [*lessons, {"name": "Last", "value": 9}]}}
    config = write_config(tmp_path, {"A": {"max_steps": 200}}, environment_parameters=parameters)
    run, _ = run_inline(tmp_path, [Noise({"A": behavior([1], continuous=1)}) for _ in range(3)], config)
    assert read_checkpoint(run / "A/checkpoint.pt")["lessons"] == {"size": 1}


class Diverging(PPOTrainer):
    def update_in_stages(self):
        if self.step > 600:
            self.optimizers["actor"].vector.fill_(np.nan)
            raise FloatingPointError
        return super().update_in_stages()


def test_weights_that_a_users_trainer_has_spoiled_are_never_saved(tmp_path, monkeypatch):
    monkeypatch.setattr("trainers.algorithms.trainer_class", lambda name: Diverging)
    with pytest.raises(CheckpointError, match="NaN or infinity, so they are not saved"):
        run_inline(tmp_path, Ball(), {"3DBall": SHORT | {"checkpoint_interval": 300}})
    saved = read_checkpoint(tmp_path / "results/ppo/3DBall/checkpoint.pt")
    assert saved["step"] >= 300 and all(np.isfinite(weights).all() for weights in saved["policy"]["weights"].values())


def test_sac_resumes_with_its_buffer_and_plays_in_inference(tmp_path, caplog):
    caplog.set_level("INFO", "trainers")
    settings = changed(SAC, hyperparameters__save_replay_buffer=True)
    run, logged = run_inline(tmp_path, Ball(), {"3DBall": settings})
    assert {"Losses/Q1 Loss", "Losses/Q2 Loss", "Policy/Continuous Entropy Coeff"} <= {tag for _, tag in logged}
    run_inline(tmp_path, Ball(), {"3DBall": settings | {"max_steps": 1300}}, resume=True)
    saved = read_checkpoint(run / "3DBall/checkpoint.pt")
    assert "Loaded 200 steps of experience" in caplog.text and saved["policy"]["version"] >= 24
    rounds = iter(range(5, -1, -1))
    _, logged = run_inline(
        tmp_path, Ball(), {"3DBall": settings}, lambda: not next(rounds), resume=True, inference=True
    )
    assert set(logged["3DBall", "Is Training"]) == {0}


def held_bytes(root):
    seen, waiting, total = set(), [root], 0
    while waiting:
        item = waiting.pop()
        if id(item) not in seen and not isinstance(item, type | types.ModuleType | types.FunctionType):
            seen.add(id(item))
            total += sys.getsizeof(item) if type(item) in (dict, set, list) else 0
            waiting += gc.get_referents(item)
    return total


@pytest.mark.parametrize("settings", [SAC, SHORT | {"trainer_type": "poca"}], ids=["sac", "poca"])
def test_nothing_is_kept_of_agents_that_have_left(tmp_path, monkeypatch, settings):
    """Archers return under new ids. Whatever were kept for each would make a dict, a set or a list grow."""
    sizes, run = [], Controller.run

    def measured(self):
        run(self)
        for record in self._behaviors.records.values():
            record.trainer.update()
            record.stats.summarise()
        sizes.append(held_bytes([self._behaviors.records["Archery"].trainer, self._weight_sync]))

    monkeypatch.setattr(Controller, "run", measured)
    settings = changed(
        settings, time_horizon=2, network_settings__memory=LSTM["memory"], reward_signals={"rnd": network()}
    )
    for steps in (600, 6000):
        run_inline(tmp_path, Archery(), {"Archery": settings | {"max_steps": steps}}, run_id=str(steps))
    assert sizes[1] < sizes[0] + 10_000  # The longer run meets 540 more ids.


@pytest.mark.parametrize(("deterministic", "inference"), [(True, False), (False, False), (True, True)])
@pytest.mark.slow
def test_only_training_with_deterministic_actions_is_warned_of(tmp_path, caplog, deterministic, inference):
    settings, stops = changed(SHORT, network_settings__deterministic=deterministic), iter([False] * 3)
    if inference:
        run_inline(tmp_path, Archery(), {"Archery": SHORT | {"max_steps": 10}})
    run_inline(tmp_path, Archery(), {"Archery": settings}, lambda: next(stops, True), inference=inference)
    assert caplog.text.count("Archery trains with deterministic actions") == (deterministic and not inference)
