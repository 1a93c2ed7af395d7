"""What is said and copied when a Play ends, with the loop in this process."""

import contextlib
import logging
import re
import sys
from types import SimpleNamespace

import pytest
from mlagents_envs.exception import UnityCommunicatorStoppedException

from envs.unity.channels import EnvironmentParametersChannel
from tests.support.inline import InlineWorkers, Summaries, run_inline
from tests.support.running import write_config
from tests.support.toys import ECHO, Echo
from trainers.errors import PlayCoachError
from trainers.live.plays import Plays
from trainers.policy.checkpoint import read_checkpoint
from trainers.settings import load_options
from trainers.workers import RolloutWorker


class Play(Echo):
    """Play mode is left after this many frames."""

    def __init__(self, last_frame, prize=1.0):
        super().__init__()
        self.last_frame, self.prize = last_frame, prize

    def pay(self, right):
        if self.frames > self.last_frame:
            raise UnityCommunicatorStoppedException("The Unity Editor stopped playing.")
        return self.prize * right


class ScriptedEditor:
    """A stand-in for the handle on the Editor, in which these games are played in turn."""

    def __init__(self, games):
        self.games, self.is_closed = list(games), False

    def port(self):
        return 5004

    def wait_for_play(self, should_stop):
        self.is_closed = not self.games
        return not self.is_closed

    def start_workers(self, options, logs):
        return InlineWorkers([RolloutWorker(self.games.pop(0), None, 0, None, EnvironmentParametersChannel())])

    def refuse_unanswered_play(self):
        pass


@pytest.fixture(autouse=True)
def _all_messages(caplog):
    caplog.set_level(logging.INFO)


def series(folder, settings=ECHO, **mode):
    config = write_config(folder, {"Echo": settings | {"max_steps": 10**6}})
    flags = {"env_settings": {"seed": 1}, "checkpoint_settings": {"results_dir": str(folder), "run_id": "a", **mode}}
    return contextlib.closing(Plays(load_options(config, flags), lambda: load_options(config, flags), Summaries))


def play(plays, games):
    editor = ScriptedEditor(games)
    plays.run(editor, lambda: editor.is_closed)


def live(folder, games, settings=ECHO, **mode):
    with series(folder, settings, **mode) as plays:
        play(plays, games)


def test_a_series_takes_one_learn_live_at_a_time(tmp_path):
    with series(tmp_path), series(tmp_path, run_id="b"), pytest.raises(PlayCoachError, match="another --run-id"):
        series(tmp_path, run_id="A", results_dir=f"{tmp_path}/../{tmp_path.name}")
    with series(tmp_path):
        pass


@pytest.mark.slow
def test_only_the_latest_plays_keep_a_replay_buffer_and_other_runs_keep_theirs(tmp_path):
    settings = ECHO | {"trainer_type": "sac", "hyperparameters": {"save_replay_buffer": True}, "max_steps": 16}
    run_inline(tmp_path, Echo(), {"Echo": settings}, run_id="a-1", results_dir=str(tmp_path))
    live(tmp_path, [Play(4) for _ in range(3)], settings)
    assert sorted(path.parts[-3] for path in tmp_path.glob("*/Echo/last_replay_buffer.npz")) == ["a-1", "a-3", "a-4"]


def test_a_play_does_not_run_a_module_as_it_was_before_an_edit(tmp_path, monkeypatch, caplog):
    module = tmp_path / "edited_in_play.py"
    module.write_text("PRIZE = 1", encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, module.stem, SimpleNamespace(__file__=str(module)))
    with series(tmp_path) as plays:
        module.write_text("PRIZE = 2", encoding="utf-8")
        plays.run(ScriptedEditor([Play(2)]), lambda: "edited_in_play.py' has changed" in caplog.text)
    assert not (tmp_path / "a-1").exists()


def test_a_short_play_leaves_the_copy_alone_and_says_so(tmp_path, caplog):
    copy = tmp_path / "Models/Echo.onnx"

    def is_from(run):
        return (tmp_path / run / "Echo-best.onnx").read_bytes() == copy.read_bytes()

    live(tmp_path, [Play(2), Play(40)], copy_model_to=str(copy.parent))
    assert is_from("a-2") and "earlier model" not in caplog.text
    live(tmp_path, [Play(12), Play(2)], copy_model_to=str(copy.parent))
    assert is_from("a-2") and "stays as it is" in caplog.text
    assert f"{copy} is still an earlier model" in caplog.text.partition("run a-4")[2]


def test_larger_rewards_are_named_and_an_accidental_play_is_passed_over(tmp_path, caplog):
    live(tmp_path, [Play(150), Play(10), Play(100, prize=10)], carry_on=True)
    answer = re.findall(r"better than last time\? (.*)", caplog.text)[-1]
    assert answer.startswith("About the same.") and "has changed from 1 to 10" in answer and "a-1 ended with" in answer
    assert answer.endswith("a-3 had a head start, from the weights of a-2.") and "use learn live" not in caplog.text


@pytest.mark.slow
def test_plain_training_that_ends_with_play_mode_points_to_learn_live_and_names_the_model_last(tmp_path, caplog):
    run_inline(tmp_path, Play(100, prize=0), {"Echo": ECHO, "Absent": ECHO})
    assert all(words in caplog.text for words in ("use learn live", "never appeared", "Advice: "))
    assert caplog.messages[-1].startswith("The model to ship for Echo")
    caplog.clear()
    run_inline(tmp_path, Echo(), {"Echo": ECHO | {"max_steps": 100}}, run_id="finished")
    assert "learn live" not in caplog.text


@pytest.mark.slow
def test_carrying_on_keeps_the_lesson_and_the_experience_of_a_behavior_that_was_away(tmp_path, caplog):
    class Other(Play):
        KEY = "Other?team=0"

    criteria = {"measure": "reward", "behavior": "Echo", "threshold": 0.1, "min_lesson_length": 10}
    lessons = [{"name": "easy", "value": 1, "completion_criteria": criteria}, {"name": "hard", "value": 2}]
    sac = {"trainer_type": "sac", "max_steps": 10**6, "hyperparameters": {"steps_per_update": 100}}
    file = {"default_settings": sac, "environment_parameters": {"unused": {"curriculum": lessons}}}
    flags = file | {"checkpoint_settings": {"results_dir": str(tmp_path), "run_id": "a", "carry_on": True}}
    with contextlib.closing(Plays(load_options(None, flags), lambda: load_options(None, flags), Summaries)) as plays:
        play(plays, [Play(20), Other(2), Other(2), Play(1)])
    first, last = (read_checkpoint(tmp_path / run / "Echo/checkpoint.pt") for run in ("a-1", "a-4"))
    assert first["lessons"] == last["lessons"] == {"unused": 1} and last["step"] <= 32
    assert last["buffer"]["rows"] == first["step"] + last["step"] and "Echo keeps" in caplog.text
