"""A run remembers what it is, and a launch that is refused changes nothing."""

import json
import re
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import yaml

from tests.support.inline import playing
from tests.support.scenes import TINY, Part, Scene, saved
from tests.support.training import changed
from trainers.algorithms import RewardSignal
from trainers.policy.checkpoint import encode_checkpoint
from trainers.settings.rewards import RewardSignalSettings
from trainers.settings.stored import read_run_settings

SHORT = TINY | {"max_steps": 80}
REPLAYING = changed(
    SHORT, trainer_type="sac", hyperparameters={"batch_size": 8, "steps_per_update": 20, "save_replay_buffer": True}
)


class Calm(RewardSignal):
    class SETTINGS(RewardSignalSettings):
        limit: float = 0.5

    def rewards(self, batch):
        return abs(batch["actions"]).max(axis=1) < self.settings.limit


@pytest.fixture
def learn(learn_here):
    def run(*flags, behaviors=None, game="A", code=0, **file):
        config = yaml.safe_dump({"behaviors": behaviors, **file}, sort_keys=False) if behaviors or file else None
        with playing(game if isinstance(game, Scene) else Scene(**dict.fromkeys(game, Part()))):
            found = learn_here(*["c.yaml"] * bool(config), *flags, config=config, code=code)
        return found.out + found.err

    return run


@pytest.fixture
def run(tmp_path):
    return tmp_path / "results/ppo"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def curriculum(*names):
    """Only the lesson A ever ends."""
    criteria = [{"behavior": "A", "measure": "progress", "threshold": 0.1 if name == "A" else 1} for name in names]
    lessons = [{"name": name, "value": 1, "completion_criteria": c} for name, c in zip(names, criteria, strict=True)]
    return {"wind": {"curriculum": [*lessons, {"name": "Last", "value": 2}]}}


def test_with_no_file_it_goes_on_as_it_was_and_says_what_to_raise_and_what_has_changed(learn, run):
    learn(behaviors={"A": SHORT | {"self_play": {"save_steps": 16}}})
    settings, pool = (run / "configuration.yaml").read_bytes(), saved(run, "A")["self_play"]
    output = learn("--resume")
    assert "has had its max_steps of 80" in output and "--max-steps=160" in output and "Changed" not in output
    assert (run / "configuration.yaml").read_bytes() == settings
    assert saved(run, "A")["self_play"].keys() == pool.keys()
    output = learn("--resume", "--max-steps=160", "--time-scale=5")
    assert "A.max_steps: was 80, is now 160" in output and "time_scale: was 20.0, is now 5.0" in output
    assert saved(run, "A")["step"] >= 160 and read_run_settings(run).behaviors["A"].max_steps == 160


def test_the_settings_of_a_users_own_class_are_kept_and_compared(learn, monkeypatch):
    monkeypatch.setitem(sys.modules, "mine", SimpleNamespace(Calm=Calm))
    learn(behaviors={"A": SHORT | {"reward_signals": {"mine:Calm": {"limit": 0.25}}}})
    assert "Changed" not in learn("--resume")
    assert "limit: was 0.25, is now 2.0" in learn(
        "--resume", behaviors={"A": {"reward_signals": {"mine:Calm": {"limit": 2}}}}
    )


def test_auto_does_not_take_over_a_run(learn, run):
    learn(behaviors={"A": SHORT})
    assert "goes on with ppo" in learn("--resume", "--auto", "--max-steps=160")
    assert "WARNING] A goes on" not in learn("--resume", behaviors={"A": SHORT | {"max_steps": 240}})
    assert saved(run, "A")["policy"]["settings"]["trainer_type"] == "ppo" and saved(run, "A")["step"] >= 240


def test_a_run_of_auto_that_has_lost_its_file_goes_on_by_its_checkpoint(learn, run, monkeypatch):
    learn("--auto", "--max-steps=20")
    before = read_run_settings(run).behaviors["A"]
    (run / "configuration.yaml").unlink()
    monkeypatch.delattr("trainers.auto.resuming.choose")
    learn("--resume", "--auto", "--max-steps=20")
    assert read_run_settings(run).behaviors["A"].model_dump() == before.model_dump()


def test_a_refused_launch_changes_nothing_and_a_late_refusal_leaves_a_run_that_resumes(learn, run):
    learn(behaviors={"A": SHORT, "B": SHORT}, game="AB")
    before, longer = contents(run), SHORT | {"max_steps": 200}
    wider = {"A": longer, "B": changed(longer, network_settings__hidden_units=12)}
    assert "'B' cannot continue" in learn("--resume", behaviors=wider, game="AB", code=1)
    missing = {"A": SHORT, "B": SHORT | {"init_path": "none.pt"}}
    assert "none.pt" in learn("--force", behaviors=missing, game="AB", code=1)
    assert contents(run) == before
    learn("--resume", behaviors=wider, game=Scene(A=Part(), B=Part(arrives=5)), code=1)
    assert "Resuming B" in learn("--resume", game="AB")


@pytest.mark.parametrize("has_names", [True, False])
def test_a_lesson_goes_by_its_name(learn, run, has_names):
    learn(behaviors={"A": SHORT}, environment_parameters=curriculum("A", "B"))
    if not has_names:  # As before 0.2.0.
        state, path = saved(run, "A"), run / "run_logs/training_status.json"
        status = json.loads(path.read_text(encoding="utf-8"))
        del state["lesson_names"], status["wind"]["lesson_names"]
        (run / "A/checkpoint.pt").write_bytes(encode_checkpoint(state))
        path.write_text(json.dumps(status), encoding="utf-8")
    output = learn("--resume", behaviors={"A": SHORT}, environment_parameters=curriculum("New", "A", "B"))
    assert output.count("is in lesson") == output.count("is in lesson 'B'") == 1
    assert "wind.New: was unset, is now set" in output and saved(run, "A")["lessons"] == {"wind": 2}


def test_after_force_no_resume_loads_the_earlier_runs_replay_buffer(learn):
    learn(behaviors={"A": REPLAYING})
    learn("--force", behaviors={"A": changed(REPLAYING, hyperparameters__save_replay_buffer=False)})
    assert "steps of experience from" not in learn("--resume", behaviors={"A": REPLAYING})


@pytest.mark.parametrize("typed", ["frog", "Forg", "Frog ", "Frog?team=0", "Frogs"])
def test_a_mistyped_section_stops_the_run_when_the_behavior_connects(learn, run, typed):
    output = learn(behaviors={typed: SHORT}, default_settings=SHORT, game=["Frog"], code=1)
    assert f"has a behavior 'Frog', but the settings say {typed!r}" in output
    assert [entry.name for entry in run.iterdir()] == ["run_logs"]


def test_so_does_a_mistyped_behavior_in_a_lesson(learn):
    output = learn(default_settings=SHORT, environment_parameters=curriculum("A"), game="a", code=1)
    assert "has a behavior 'a', but the settings say 'A'" in output


def test_also_where_another_lesson_or_ramp_spells_it_right(learn):
    parameters = curriculum("A") | {"gap": {"ramp": {"easy": 1, "hard": 2, "behavior": "a"}}}
    output = learn(behaviors={"A": SHORT}, environment_parameters=parameters, code=1)
    assert "has a behavior 'A', but the settings say 'a'" in output


def test_a_name_that_only_looks_the_same_is_spelled_out(learn):
    output = learn(behaviors={"O\u0308l": SHORT}, default_settings=SHORT, game=["\u00d6l"], code=1)
    assert r"'\xd6l', but the settings say 'O\u0308l'" in output


@pytest.mark.parametrize("game", [["Toad"], ["frog", "Fly"]])
def test_a_renamed_behavior_is_not_initialized_from_nothing(learn, run, game):
    learn(default_settings=SHORT, game=["Frog", "Fly"] if "Fly" in game else ["Frog"])
    flags = "--run-id=new", "--initialize-from=ppo"
    path = re.search(r"init_path: (.*\.pt)", learn(*flags, default_settings=SHORT, game=game, code=1))[1]
    output = learn(*flags, default_settings=SHORT, behaviors={game[0]: {"init_path": path}}, game=game)
    assert f"Initializing {game[0]} from {run / 'Frog/checkpoint.pt'}" in output


def test_other_unmatched_sections_are_named_at_once(learn):
    sections = dict.fromkeys(["Frogs", "Team2", "SideB", "Toad"], SHORT)
    output = learn(behaviors=sections, default_settings=SHORT, game=["Frog", "Frogs", "Team1", "SideA"])
    assert 0 < output.index("match no behavior so far: 'Team2', 'SideB', 'Toad'") < output.index("learns on")


@pytest.mark.parametrize("own", [{}, REPLAYING, {"self_play": {}}])
def test_max_steps_of_0_freezes_a_trained_behavior_while_another_learns(learn, run, own):
    learn(behaviors={"A": SHORT | own})
    frozen = SHORT | own | {"max_steps": 0, "init_path": str(run / "A/checkpoint.pt")}
    for flags in ([], ["--resume"]):
        output = learn("--run-id=new", *flags, behaviors={"A": frozen, "B": SHORT}, game="AB")
        assert "A has had" not in output and "only team" not in output
    before, after = (saved(folder, "A")["policy"] for folder in (run, run.with_name("new")))
    np.testing.assert_equal(after["weights"], before["weights"])
    assert saved(run.with_name("new"), "B")["step"] >= 80


def test_a_frozen_behavior_does_not_play_with_untrained_parts(learn, run):
    learn(behaviors={"A": SHORT})
    wider = changed(SHORT, max_steps=0, network_settings__hidden_units=12)
    assert "untrained parts" in learn("--run-id=new", "--initialize-from=ppo", behaviors={"A": wider}, code=1)
