"""Scenes that are unusual but sound simply train."""

import logging

import numpy as np
import pytest

from envs.finite import require_finite
from envs.games.duel import Duel
from envs.unity.channels import StatsAggregationMethod
from tests.support.inline import run_inline
from tests.support.running import learn, scalars, write_config
from tests.support.toys import ECHO, Echo
from tests.support.training import shipped
from trainers.errors import CheckpointError
from trainers.evaluation.casting import parts_of
from trainers.evaluation.players import Model
from trainers.policy.checkpoint import read_checkpoint
from trainers.settings import load_options
from trainers.system.files import behavior_file_name, behavior_folder_in
from trainers.workers import RolloutWorker

BRIEF = ECHO | {"max_steps": 300}


class Named:
    """A game of Echo for each name."""

    def __init__(self, *names):
        self._games = {f"{name}?team=0": Echo() for name in names}
        self.behavior_specs = dict.fromkeys(self._games, Echo.SPEC)

    def reset(self):
        return {key: game.reset()[Echo.KEY] for key, game in self._games.items()}

    def step(self, actions):
        return {key: game.step({Echo.KEY: actions[key]})[Echo.KEY] for key, game in self._games.items()}


@pytest.mark.slow
def test_long_and_colliding_names_each_get_their_model(tmp_path):
    names = ["球" * 82, "球" * 83, "X", "X.onnx", "a/b"]
    run, _ = run_inline(tmp_path, Named(*names), dict.fromkeys(names, BRIEF))
    models = [path for path in run.glob("*.onnx") if path.is_file() and not path.stem.endswith("-best")]
    assert sorted(name for path in models for name in parts_of(Model(path), names, None)) == sorted(names)
    assert list(parts_of(Model(next(run.glob("a%2Fb/*.onnx"))), names, None)) == ["a/b"]


def test_a_run_of_the_first_release_keeps_its_folder(tmp_path):
    assert behavior_folder_in(tmp_path, "X.onnx").name == behavior_file_name("X.onnx") != "X.onnx"
    (tmp_path / "X.onnx").mkdir()
    assert behavior_folder_in(tmp_path, "X.onnx").name == "X.onnx"


@pytest.mark.slow
def test_a_behavior_that_the_source_run_lacks_starts_afresh(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    run_inline(tmp_path, Named("A"), {"A": BRIEF}, run_id="one")
    run, _ = run_inline(tmp_path, Named("A", "B"), {"A": BRIEF, "B": BRIEF}, initialize_from="one")
    assert "Initializing A from" in caplog.text and "has no behavior 'B', only 'A'" in caplog.text
    assert read_checkpoint(run / "B/checkpoint.pt")["step"] >= 300
    (tmp_path / "results/empty").mkdir()
    with pytest.raises(CheckpointError):
        run_inline(tmp_path, Named("A"), {"A": BRIEF}, run_id="two", initialize_from="empty")


@pytest.mark.slow
def test_a_statistic_of_the_game_may_be_named_step(tmp_path, monkeypatch):
    sample = RolloutWorker.sample

    def sample_with_statistic(*arguments):
        rollout = sample(*arguments)
        rollout.game_stats = {"Step": [(7.0, StatsAggregationMethod.AVERAGE)]}
        return rollout

    monkeypatch.setattr(RolloutWorker, "sample", sample_with_statistic)
    run, logged = run_inline(tmp_path, Echo(), {"Echo": BRIEF})
    assert scalars(run / "Echo")["Game/Step"][0][1] == 7 and logged["Echo", "Step"][0] >= 300


def lesson_on(behavior, measure, threshold):
    criteria = {"behavior": behavior, "measure": measure, "threshold": threshold, "min_lesson_length": 30}
    lessons = [{"name": "Easy", "value": 1, "completion_criteria": criteria}, {"name": "Hard", "value": 2}]
    return {"level": {"curriculum": lessons}}


class PaysTheGroup(Echo):
    def step(self, actions):
        steps = super().step(actions)
        step = steps[self.KEY]
        step.group_reward, step.reward = step.reward, np.full_like(step.reward, -0.01)
        return steps


@pytest.mark.parametrize(
    ("game", "measure", "advice"),
    [(PaysTheGroup, "group_reward", None), (PaysTheGroup, "reward", "group_reward"), (Echo, "group_reward", "reward")],
)
@pytest.mark.slow
def test_a_lesson_follows_the_group_reward_or_says_why_it_never_ends(tmp_path, caplog, game, measure, advice):
    settings = {"Echo": ECHO | {"max_steps": 1500}}
    config = write_config(tmp_path, settings, environment_parameters=lesson_on("Echo", measure, 0.7))
    run, _ = run_inline(tmp_path, game(), config)
    assert read_checkpoint(run / "Echo/checkpoint.pt")["lessons"] == {"level": 0 if advice else 1}
    assert caplog.text.count("may never end") == caplog.text.count(f"write measure: {advice} in") == bool(advice)


@pytest.mark.parametrize(("threshold", "lesson"), [(1000, 1), (2000, 0)])
@pytest.mark.slow
def test_a_lesson_follows_the_elo(tmp_path, threshold, lesson):
    settings = {"Duel": shipped("ppo/duel.yaml", max_steps=1000, self_play__team_change=1000)}
    config = write_config(tmp_path, settings, environment_parameters=lesson_on("Duel", "Elo", threshold))
    run, _ = run_inline(tmp_path, Duel(), config)
    assert read_checkpoint(run / "Duel/checkpoint.pt")["lessons"] == {"level": lesson}


def test_an_elo_lesson_without_self_play_is_warned_of(tmp_path, caplog):
    load_options(write_config(tmp_path, {"A": {}}, environment_parameters=lesson_on("A", "elo", 1250)))
    assert "which has no self_play" in caplog.text


@pytest.mark.slow
def test_an_opponents_nan_is_warned_of_once(tmp_path, caplog):
    class Glitching(Duel):
        frames = 0

        def step(self, actions):
            steps, self.frames = super().step(actions), self.frames + 1
            if 3 < self.frames < 7:
                for step in steps.values():
                    step.obs[0][0, 0] = np.nan
            return require_finite(steps, self.behavior_specs)

    run_inline(tmp_path, Glitching(), {"Duel": shipped("ppo/duel.yaml", max_steps=500, self_play__team_change=500)})
    assert caplog.text.count("is an opponent in self-play") == 1


@pytest.mark.slow
def test_a_sweep_trains_a_custom_body_and_copies_the_best_trials_model(tmp_path):
    code = """
from torch import nn
from trainers.policy.custom_body import NetworkBody

class Thin(NetworkBody):
    def __init__(self, spec):
        super().__init__(spec)
        self.layer = nn.Linear(spec.sensors[0][0], 4)

    def forward(self, sensors):
        return self.layer(sensors[0])
"""
    (tmp_path / "thin.py").write_text(code, encoding="utf-8")
    settings = ECHO | {"max_steps": 600, "network_settings": {"body": "thin:Thin"}}
    config = write_config(tmp_path, {"Echo-v0": settings}, sweep={"learning_rate": [0.01, 0.02]})
    flags = ["--env=gym:tests.support.sweeping:Echo-v0", "--trials=1", "--parallel=1", "--copy-model-to=Models"]
    assert "The model to ship for Echo-v0" in learn(tmp_path, "sweep", config, *flags)
    trial = tmp_path / "results/sweep/trial-000"
    assert (tmp_path / "Models/Echo-v0.onnx").read_bytes() == (trial / "Echo-v0-best.onnx").read_bytes()
    assert "copy_model_to" not in (trial / "configuration.yaml").read_text(encoding="utf-8")
