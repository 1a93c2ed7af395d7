"""`--ramp` in whole runs: what the game is sent, what is stored, and what the user is told."""

import logging

import numpy as np
import pytest
import yaml

from envs.unity.channels import EnvironmentParametersChannel
from envs.unity.side_channel import SideChannelRouter
from tests.support.inline import playing, run_inline
from tests.support.running import write_config
from tests.support.toys import ECHO, Echo
from trainers.errors import SettingsError
from trainers.policy.checkpoint import read_checkpoint
from trainers.report.page import content
from trainers.report.runs import read_runs
from trainers.report.verdict import is_better, is_learning
from trainers.settings import load_options
from trainers.settings.parameters import last_lessons
from trainers.settings.stored import read_run_settings
from trainers.settings.yaml.writing import concise_yaml
from trainers.training.lessons import Lessons

FROZEN = ECHO | {"hyperparameters": {"batch_size": 128, "buffer_size": 100_000}, "time_horizon": 8}
RAMP = {"gap": {"ramp": {"easy": 1, "hard": 21}}}


class Gap(Echo):
    """Won after a few steps if the gap is within `skill`. As in Unity, parameters arrive with the actions."""

    AGENTS, STEP_LIMIT = 10, 30

    def __init__(self, skill=0):
        self.skill, self.begun = skill, []
        super().__init__()

    def allocate(self):
        super().allocate()
        self.gap, self.channel = np.zeros(self.count), EnvironmentParametersChannel()

    def restart(self, agents):
        super().restart(agents)
        self.gap[agents] = self.parameters.draw("gap", 21, len(agents))
        self.begun += zip(self.gap[agents], self.parameters.draw("help", 0, len(agents)), strict=True)

    def advance(self, actions):
        over = self.age >= 1 + np.arange(self.count) % 5
        return 1.0 * (over & (self.gap <= self.skill)), over

    def reset(self):
        self._hear()
        return super().reset()

    def send(self, actions):
        self._hear()
        self._next = super().step(actions)

    def step(self, actions):
        return self._next

    def _hear(self):
        SideChannelRouter([self.parameters]).deliver(SideChannelRouter([self.channel]).outgoing())


class Tightrope(Gap):
    """As many right choices in a row as the gap is wide."""

    def advance(self, actions):
        is_right = actions.discrete[:, 0] == (self.shown[:, 0] > 0)
        Echo.restart(self, np.arange(self.count))
        has_won = is_right & (self.age + 1 >= self.gap)
        return 1.0 * has_won, has_won | ~is_right


class NoMaxStep(Gap):
    AGENTS, STEP_LIMIT = 2, 10**9

    def advance(self, actions):
        reward, _ = super().advance(actions)
        return reward, reward > 0


@pytest.fixture
def train(tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.INFO)

    def run(game, steps, parameters=RAMP, settings=FROZEN, **mode):
        monkeypatch.setattr("tests.support.inline.EnvironmentParametersChannel", lambda: game.channel)
        config = write_config(tmp_path, {"Echo": settings | {"max_steps": steps}}, environment_parameters=parameters)
        return run_inline(tmp_path, game, config, **mode)

    return run


def gaps(game, last):
    return np.array(game.begun)[-last:, 0]


@pytest.mark.slow
def test_it_solves_a_task_that_is_not_solved_without(train):
    assert max(train(Tightrope(), 3000, {}, ECHO, run_id="plain")[1]["Echo", "Environment/Cumulative Reward"]) == 0
    _, logged = train(game := Tightrope(), 14_000, RAMP, ECHO)
    assert (gaps(game, 50) == 21).all() and logged["Echo", "Environment/Cumulative Reward"][-1] > 0.8
    assert logged["Echo", "Environment/Ramp/gap"][-1] == 21


@pytest.mark.slow
def test_it_stays_near_the_skill_resumes_there_and_is_shown(train, caplog, monkeypatch):
    counted, add = [], Lessons._add_episode

    def note(lessons, trajectory):
        counted.append((lessons.curriculum.values["gap"].sampler_parameters.value <= 8) == trajectory.episode.reward)
        add(lessons, trajectory)

    monkeypatch.setattr(Lessons, "_add_episode", note)
    both = RAMP | {"help": {"ramp": {"easy": 20, "hard": 0}}}
    weak, _ = train(game := Gap(skill=8), 6000, both, run_id="weak")
    assert 7 <= np.median(gaps(game, 500)) <= 12 and 0.1 < np.mean(gaps(game, 1000) < 7) < 0.3
    assert all(gap + help == 21 for gap, help in game.begun)
    assert len(counted) > 500 and all(counted), "only episodes of the ramp's own level count"
    assert "The ramp steps back" in caplog.text and "The ramp is not at its hard end" in caplog.text
    strong, _ = train(Gap(skill=21), 3000, both, run_id="strong")
    runs = read_runs([weak]) + read_runs([strong])
    assert is_better(runs[1], runs[0], runs, "Echo").headline == "Yes"
    assert "at its hard end, with gap 21, help 0" in is_learning(runs[1], runs, "Echo").detail
    assert "Ramp: gap" in content(runs)

    stood = read_runs([weak])[0].recorded("Echo").ramps["gap"][-1].value
    train(game := Gap(skill=8), 6100, {"gap": {"ramp": {"easy": 0, "hard": 10}}}, run_id="weak", resume=True)
    assert game.begun[0][0] == min(stood, 10)


@pytest.mark.slow
def test_episodes_that_would_never_end_do_not_trap_the_agents(train):
    train(game := NoMaxStep(skill=21 - 1e-3), 4000)
    assert 10 < np.median(gaps(game, 30)) < 21


def test_the_flag_replaces_what_the_file_says_and_is_stored(learn_here, tmp_path):
    config = {"behaviors": {"Echo": ECHO | {"max_steps": 50}}, "environment_parameters": {"gap": {"curriculum": []}}}
    with playing(Echo()):
        learn_here("c.yaml", "--ramp", "gap=-1:2e1", "--ramp=ramp=3:1", config=yaml.safe_dump(config))
    stored = read_run_settings(tmp_path / "results/ppo")
    assert yaml.safe_load(concise_yaml(stored))["environment_parameters"]["gap"]["ramp"]["easy"] == -1
    hardest = last_lessons(stored.environment_parameters, 0)
    assert {name: each.sampler_parameters.value for name, each in hardest.items()} == {"gap": 20, "ramp": 1}


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ({"ramp": "4:30"}, "as in ramp: {easy: 4, hard: 30}"),
        ({"ramp": None}, "either a curriculum, or a ramp"),
        ({"ramp": {"easy": 1}}, "hard is missing"),
        ({"ramp": {"easy": 1, "hard": 1}}, "nothing to ramp"),
        ({"ramp": {"easy": 1, "hard": "nan"}}, "gap.ramp.hard"),
        (RAMP["gap"] | {"curriculum": [{"name": "a", "value": 1}]}, "either a curriculum, or a ramp"),
    ],
)
def test_mistakes_are_named(written, words):
    with pytest.raises(SettingsError, match=words):
        load_options(None, {"environment_parameters": {"gap": written}})


def test_two_ramps_for_one_parameter_are_refused(learn_here):
    assert (
        "'gap' two ramps" in learn_here("check", "--env=builtin:ball", "--ramp=gap=1:2", "--ramp=gap=3:4", code=1).err
    )


@pytest.mark.parametrize(("skill", "is_beginner"), [(0, True), (30, False)])
def test_an_agent_that_is_past_the_first_level_is_no_beginner(tmp_path, skill, is_beginner):
    settings = {"trainer_type": "auto", "max_steps": 1500, "hyperparameters": {"updates_per_step": 0.01}}
    options = load_options(None, {"behaviors": {"Echo": settings}, "environment_parameters": RAMP})
    run, _ = run_inline(tmp_path, Gap(skill), options)
    assert read_checkpoint(run / "Echo/checkpoint.pt")["returns"]["is_beginner"] == is_beginner
