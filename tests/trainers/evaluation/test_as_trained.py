"""Whatever plays a model plays it as it was trained, and only in a game that it fits."""

import json
import shutil

import numpy as np
import onnx
import pytest
from mlagents_envs.base_env import ActionSpec, BehaviorSpec

from envs.brain import observation_spec
from envs.unity.demos import read_demonstration
from tests.support.games import Noise
from tests.support.inline import run_inline
from tests.support.playing_here import play_here
from tests.support.running import write_config
from tests.support.toys import ECHO, Echo
from trainers.policy import Policy, export_onnx

pytestmark = pytest.mark.slow


def lesson(name, value, threshold):
    ends = {"behavior": "Echo", "measure": "progress", "threshold": threshold}
    return {"name": name, "value": value} | ({"completion_criteria": ends} if threshold else {})


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """It has ended in the second of three lessons."""
    folder = tmp_path_factory.mktemp("lessons")
    lessons = [lesson("easy", 2, 0.8), lesson("middle", 3, 1), lesson("hard", 4, None)]
    settings = {"Echo": ECHO | {"max_steps": 1500, "checkpoint_interval": 500}}
    config = write_config(folder, settings, environment_parameters={"prize": {"curriculum": lessons}})
    return run_inline(folder, Echo(), config)[0]


@pytest.fixture
def score(learn_here, monkeypatch):
    play_here(monkeypatch, Echo)
    return lambda *flags: json.loads(learn_here("eval", *flags, "--deterministic", "--json").out)["Echo"]["mean_return"]


def test_a_run_and_each_of_its_files_is_played_in_its_current_lesson(run, score, learn_here, tmp_path):
    files = [run, run / "Echo", run / "Echo.onnx", run / "Echo/checkpoint.pt", shutil.copy(run / "Echo.onnx", tmp_path)]
    assert list(map(score, files)) == [3] * 5
    assert "as it was trained, with prize=3 (lesson 'middle')" in learn_here("eval", run).out
    assert "as it was trained" in learn_here("record", run, "-o", "a.demo", "--deterministic").out
    assert read_demonstration(tmp_path / "a.demo").steps.reward.max() == 3


def test_a_model_from_an_earlier_lesson_plays_that_unless_it_is_compared(run, learn_here, monkeypatch):
    play_here(monkeypatch, Echo)
    early = min(run.glob("Echo/*.onnx"), key=lambda path: int(path.stem.rpartition("-")[2]))
    assert "with prize=2." in learn_here("eval", early).out
    assert "with prize=3 " in learn_here("eval", early, run / "Echo.onnx").out


def test_flags_and_a_file_win_over_the_run(run, score):
    assert score(run, "--parameter=prize=7") == 7 and score(run, "--game-defaults") == 1
    assert score(run, "--config", run / "configuration.yaml") == 4


def test_two_values_for_one_parameter_are_refused(run, learn_here):
    said = learn_here("eval", run, "--parameter=a=1", "--parameter=a=2", code=1).err
    assert "'a' two values" in said and "learn playtest --parameter a=1,2" in said


def test_models_of_different_games_are_compared_only_in_one_that_is_chosen(run, score, learn_here, tmp_path):
    other, _ = run_inline(tmp_path, Echo(), {"Echo": ECHO | {"max_steps": 32}})
    assert "different values of 'prize'" in learn_here("eval", run, other, code=1).err
    assert f"1. {run}" in learn_here("eval", run, other, "--parameter=prize=1").out


def sensing(*names, branches=(2,)):
    return BehaviorSpec([observation_spec([2], name) for name in names], ActionSpec(0, branches))


@pytest.mark.parametrize("file", ["A.onnx", "A/checkpoint.pt"])
def test_renamed_or_swapped_sensors_are_refused(learn_here, monkeypatch, tmp_path, file):
    model = run_inline(tmp_path, Noise({"A": sensing("Back", "Front")}), {"A": ECHO | {"max_steps": 10}})[0] / file
    for names, words in [(["Front", "Back"], "in another order"), (["Back", "Nose"], "now has ['Back', 'Nose']")]:
        play_here(monkeypatch, lambda seed, names=names: Noise({"A": sensing(*names)}))
        assert words in learn_here("eval", model, "--require=-9", code=1).err
        assert words in learn_here("record", model, "-o", "a.demo", code=1).err
    learn_here("eval", model, "--episodes=2", "--ignore-sensor-names")
    teams = {"A?team=0": sensing("Blue1", "Blue2"), "A?team=1": sensing("Back", "Front")}
    play_here(monkeypatch, lambda seed: Noise(teams))
    learn_here("eval", model, "--episodes=2")


def test_swapped_branches_are_refused(learn_here, monkeypatch, tmp_path):
    export_onnx(Policy(sensing("Eyes", branches=(2, 3))), tmp_path / "A.onnx")
    play_here(monkeypatch, lambda seed: Noise({"A": sensing("Eyes", branches=(3, 2))}))
    assert "sizes [2, 3], and the game's [3, 2]" in learn_here("eval", "A.onnx", code=1).err


def test_the_first_look_at_a_game_obeys_its_masks(run, learn_here, monkeypatch):
    class Strict(Echo):
        def forbidden(self, agents):
            return [np.tile([True, False], (len(agents), 1))]

        def advance(self, actions):
            assert actions.discrete.all()
            return super().advance(actions)

    play_here(monkeypatch, Strict)
    assert "over 100 episodes" in learn_here("eval", run).out


class LateTwin(Noise):
    def __init__(self, late):
        super().__init__(dict.fromkeys(["Player", "Player-2"], sensing("Eyes")))
        self._wait = late

    def reset(self):
        return self._shown(super().reset())

    def step(self, actions):
        self._wait -= 1
        return self._shown(super().step(actions))

    def _shown(self, steps):
        return {key: step for key, step in steps.items() if key == "Player" or self._wait <= 0}


def test_a_model_is_not_taken_for_that_of_a_behavior_with_a_like_name(learn_here, monkeypatch, tmp_path):
    run, _ = run_inline(tmp_path, LateTwin(0), dict.fromkeys(["Player", "Player-2"], ECHO | {"max_steps": 10}))
    bare = onnx.load(run / "Player-2.onnx")
    del bare.metadata_props[:]
    onnx.save(bare, tmp_path / "Player-2.onnx")

    def played(model):
        return list(json.loads(learn_here("eval", model, "--episodes=2", "--json", "--seed=0").out))

    play_here(monkeypatch, lambda seed: LateTwin(150))
    assert played(run / "Player-2.onnx") == played("Player-2.onnx") == ["Player-2"]
    assert played(run / "Player/Player-10.onnx") == played(run / "Player.onnx") == ["Player"]
    play_here(monkeypatch, lambda seed: LateTwin(np.inf))
    assert "--behavior" in learn_here("eval", run / "Player-2.onnx", code=1).err
