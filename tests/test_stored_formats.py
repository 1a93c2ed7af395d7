"""What earlier releases stored still opens. Never regenerate tests/data: add a folder for each new format."""

import shutil

import numpy as np
import pytest

from envs.games import game_class
from envs.games.archery import Archery
from envs.unity.demos import read_demonstration
from tests.support.inline import playing
from tests.support.playing import onnx_player
from tests.support.running import ROOT, learn
from tests.support.training import new_trainer
from trainers.evaluation.playtest.summary import Summary
from trainers.export.unity_model import UnityModel
from trainers.growth.recent_steps import read_steps
from trainers.policy import load_policies_from_checkpoint
from trainers.policy.checkpoint import read_checkpoint
from trainers.results.best_model.stored import best_model
from trainers.results.diagnostics.advice import advise
from trainers.results.diagnostics.agent_view.format import read_agent_view
from trainers.results.diagnostics.journal import read_journal
from trainers.settings.stored import read_run_settings
from trainers.sweep.state import read_state
from trainers.testing import simulate_trajectory

DATA = ROOT / "tests/data"
each_format = pytest.mark.parametrize("stored", sorted(DATA.glob("format-*")), ids=lambda path: path.name)


@each_format
def test_a_stored_policy_still_acts_like_the_model_that_was_exported_with_it(stored):
    policy, model = (
        load_policies_from_checkpoint(stored)["Archery"],
        onnx_player(stored / "Archery.onnx", "deterministic_"),
    )
    policy.deterministic, game = True, Archery()
    step = game.reset()[game.KEY]
    for _ in range(10):
        found, expected = policy.act(step).actions, model(step)
        np.testing.assert_allclose(found.continuous, expected.continuous, atol=1e-5)
        np.testing.assert_array_equal(found.discrete, expected.discrete)
        step = game.step({game.KEY: found})[game.KEY]
    assert read_demonstration(stored / "archery.demo").acted.sum() == 10


@each_format
@pytest.mark.slow
def test_a_stored_run_resumes_whole(stored, tmp_path):
    shutil.copytree(stored, tmp_path / "results/ppo")
    output = learn(tmp_path, "--resume", "--strict")
    before, after = (read_checkpoint(run / "Archery/checkpoint.pt") for run in (stored, tmp_path / "results/ppo"))
    assert "WARNING" not in output and after["step"] == before["step"]
    np.testing.assert_equal(
        [after[part] for part in ("critic", "optimizers")], [before[part] for part in ("critic", "optimizers")]
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "more"), [("format-1", 300), ("format-2", 300), ("sac-2", 300), ("auto-self-play-2", 1100)]
)
def test_a_stored_run_learns_on_with_no_file(name, more, tmp_path, learn_here):
    run = shutil.copytree(DATA / name, tmp_path / "results/ppo")
    ((behavior, settings),) = read_run_settings(run).behaviors.items()
    before, steps = read_checkpoint(run / behavior / "checkpoint.pt"), settings.max_steps + more
    with playing(game_class(behavior.lower())(1, 4)):
        output = learn_here("--resume", "--strict", f"--max-steps={steps}").out
    after = read_checkpoint(run / behavior / "checkpoint.pt")
    assert "Changed:" in output and output.count(", is now ") == 1
    assert read_run_settings(run).behaviors[behavior].model_dump() == settings.model_dump() | {"max_steps": steps}
    assert after["step"] >= steps and after["policy"]["version"] > before["policy"]["version"]
    assert ("steps of experience from" in output) == (name == "sac-2")
    if settings.self_play:
        np.testing.assert_equal(*(each["self_play"]["players"][0]["weights"] for each in (after, before)))


def test_stored_best_models_and_sweeps_open():
    best = best_model(DATA / "best-2/Echo")
    assert best.step < best.record.newest_step and best.score.beats(best.record.newest_score)
    assert best_model(DATA / "sac-2/Duel").checkpoint.name == "checkpoint.pt"  # That run had gone by its ELO.
    assert read_state(DATA / "teams-sweep-2.json").best.number == 1


def test_stored_recent_steps_metadata_and_playtests_open():
    run = DATA / "best-2"
    steps = read_steps(run / "Echo", load_policies_from_checkpoint(run)["Echo"].network.spec)
    assert steps["obs"].shape == steps["next_obs"].shape == (50, 2) and steps["rewards"].sum() == -13
    metadata = UnityModel((run / "Echo-best.onnx").read_bytes(), "The model").metadata
    assert (metadata.step, metadata.score.mean_return, metadata.discrete_branches) == (1792, 1, (2,))
    assert Summary.read(DATA / "playtest-1.json").samples()["Lava", ""].returns == [-1] * 6


def test_a_stored_journal_with_endings_and_an_agent_view_with_rays_open():
    curve = read_journal(DATA / "journal-3/journal.json").behaviors["Lava"].curve
    assert [point.endings for point in curve] == [{"loss": 1}] * 5
    assert read_agent_view(DATA / "journal-3/agent.json").behaviors["Lava"].sensors[0].rays.tags == 2


def test_stored_journals_and_agent_views_open():
    assert advise(read_journal(DATA / "format-2/run_logs/journal.json")) == []
    journal = read_journal(DATA / "journal-2/journal.json")
    assert [advice.kind for advice in advise(journal)] == ["huge reward"] == [journal.launches[0].advice[0].kind]
    assert (
        sum(point.episodes for point in journal.behaviors["GridWorld"].curve) == journal.behaviors["GridWorld"].episodes
    )
    view = read_agent_view(DATA / "journal-2/agent.json").behaviors["GridWorld"]
    assert len(view.sensors[0].pictures) == 4 and view.episodes[0].ending == "gain"


@pytest.mark.slow
def test_a_stored_run_of_sac_with_self_play_resumes_with_its_buffer_pool_journal_and_best_model(tmp_path, learn_here):
    stored = DATA / "sac-2"
    run = shutil.copytree(stored, tmp_path / "results/ppo")
    output = learn_here("--resume", "--strict").out
    before, after = (read_checkpoint(folder / "Duel/checkpoint.pt") for folder in (stored, run))
    parts = ["step", "critic", "optimizers", "signals", "buffer", "lessons", "self_play"]
    after["self_play"] = {key: after["self_play"][key] for key in before["self_play"]}  # Rivals are newer.
    np.testing.assert_equal([after[part] for part in parts], [before[part] for part in parts])
    assert "WARNING" not in output and "steps of experience from" in output and "The best model of Duel" in output
    assert [launch.resumed for launch in read_journal(run / "run_logs/journal.json").launches] == [False, True]


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--auto"]])
def test_a_stored_run_of_auto_learns_on_as_it_was_and_auto_is_not_asked(tmp_path, learn_here, monkeypatch, flags):
    stored = DATA / "auto-run-2"
    run = shutil.copytree(stored, tmp_path / "results/auto")
    monkeypatch.delattr("trainers.auto.resuming.choose")
    with playing(Archery()) as started:
        output = learn_here("--run-id=auto", "--resume", "--strict", "--max-steps=1400", *flags).out
    before, after = (read_run_settings(folder).behaviors["Archery"] for folder in (stored, run))
    assert after.model_dump() == before.model_dump() | {"max_steps": 1400} and after.trainer_type == "fast_sac"
    assert started[0].env_settings.env_path == "builtin:archery" and "WARNING" not in output
    assert "Loaded 1100 steps" in output and "lesson 'Breeze'" in output and "'Calm'" not in output
    before, after = (read_checkpoint(folder / "Archery/checkpoint.pt") for folder in (stored, run))
    assert after["step"] >= 1400 and after["policy"]["version"] > before["policy"]["version"]


@pytest.mark.parametrize(("kind", "own"), [("fast_sac", "gradient_steps"), ("fast_ppo", "rate_share")])
def test_a_stored_checkpoint_of_autos_trainers_loads_whole_and_learns_on(kind, own, caplog):
    folder = DATA / f"{kind}-2/Archery"
    stored = read_checkpoint(folder / "checkpoint.pt")
    trainer = new_trainer(Archery.SPEC, stored["policy"]["settings"])
    trainer.load_state_dict(stored)
    trainer.load_beside(folder)
    loaded, parts = trainer.state_dict(), ["step", "critic", "optimizers", "returns", own]
    # These samples lack the optional keys.
    stored["returns"] |= {"terminated": False, "largest_rewards": [0, 0, 0], "risk": 1, "paid_share": 0}
    stored["returns"] |= {"steps": stored["returns"]["count"], "is_beginner": False, "pays_always": False}
    np.testing.assert_equal([loaded[part] for part in parts], [stored[part] for part in parts])
    assert "WARNING" not in caplog.text and len(trainer.buffer) == (200 if kind == "fast_sac" else 0)
    trainer.process_trajectory(simulate_trajectory(64, Archery.SPEC))
    assert np.isfinite(list(trainer.update().values())).all() and trainer.policy.version > stored["policy"]["version"]
