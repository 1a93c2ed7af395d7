"""A run that did not learn does not look like one that did."""

import json

import numpy as np
import pytest

from tests.support.inline import run_inline
from tests.support.running import scalars
from tests.support.scenes import TINY, Part, Scene, saved, wait_briefly
from tests.support.training import changed
from trainers.policy.checkpoint import encode_checkpoint
from trainers.results.diagnostics.journal import read_journal

pytestmark = pytest.mark.slow

SAC = TINY | {"trainer_type": "sac", "hyperparameters": {"batch_size": 20, "steps_per_update": 20}}


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    wait_briefly(monkeypatch)


def states(run):
    status = json.loads((run / "run_logs/training_status.json").read_text(encoding="utf-8"))
    return {name: entry["state"] for name, entry in status.items() if name != "metadata"}


def test_a_resume_waits_for_a_late_behavior_that_has_steps_left(tmp_path, caplog):
    config = {"A": TINY | {"max_steps": 100}, "B": TINY, "Unseen": TINY}
    scene = Scene(A=Part(), B=Part(arrives=5))
    run, _ = run_inline(tmp_path, scene, config, lambda: scene.steps > 100)
    assert states(run) == {"A": "finished", "B": "learning", "Unseen": "expected"} and saved(run, "B")["step"] < 400
    run_inline(tmp_path, Scene(A=Part()), config, resume=True)
    assert states(run)["B"] == "gone" and "B has steps left, but has not appeared" in caplog.text
    run_inline(tmp_path, Scene(A=Part(), B=Part(arrives=5)), config, resume=True)
    assert states(run)["B"] == "finished" and (saved(run, "A")["step"], saved(run, "B")["step"]) == (100, 400)


@pytest.mark.parametrize("is_released", [False, True], ids=["today", "released"])
def test_a_finished_behavior_learns_on_from_its_own_last_step(tmp_path, caplog, is_released):
    caplog.set_level("INFO", "trainers")
    first = changed(SAC, max_steps=100, hyperparameters__save_replay_buffer=True)
    run, logged = run_inline(tmp_path, Scene(A=Part(), B=Part()), {"A": first, "B": TINY})
    before = saved(run, "A")
    assert before["step"] == 100 and logged["A", "Is Training"][:3] == [1, 0, 0]
    if is_released:  # The step counted on, and the schedules with it.
        paces = {name: pace + 300 for name, pace in before["paces"].items()}
        old = {key: value for key, value in before.items() if key not in ("state", "first_version", "longest_absence")}
        (run / "A/checkpoint.pt").write_bytes(encode_checkpoint(old | {"step": 400, "paces": paces}))
    run_inline(tmp_path, Scene(A=Part(), B=Part()), {"A": first | {"max_steps": 300}, "B": TINY}, resume=True)
    after = saved(run, "A")
    assert "Resuming A from step 100" in caplog.text and after["step"] == 300
    assert after["policy"]["version"] - before["policy"]["version"] == 200 / 20


@pytest.mark.parametrize(("settings", "updates"), [(TINY, 1), (SAC, 19)], ids=["ppo", "sac"])
def test_steps_that_all_arrive_at_once_are_learned_from(tmp_path, caplog, settings, updates):
    config = {"A": changed(settings, hyperparameters__learning_rate_schedule="linear")}
    crowd = Part(agents=100, episode=10**9)
    scene = Scene(A=crowd)
    run, _ = run_inline(tmp_path, scene, config, lambda: scene.steps > 0 or (tmp_path / "results/ppo/A").exists())
    untrained = saved(run, "A")["policy"]["weights"]
    assert "A has had no update in 0 steps" in caplog.text
    _, logged = run_inline(tmp_path, Scene(A=crowd), config, resume=True)
    policy = saved(run, "A")["policy"]
    assert policy["version"] == updates and logged["A", "Step"][-1] == 400 and ("A", "Losses/Policy Loss") in logged
    assert max(np.abs(policy["weights"][name] - untrained[name]).max() for name in untrained) > 1e-3
    assert ("A has had only 1 update in 400 steps" in caplog.text) == (updates == 1)


@pytest.mark.parametrize("trainer_type", ["fast_ppo", "fast_poca", "auto"])
def test_the_fast_trainers_too_learn_from_steps_that_all_arrive_at_once(tmp_path, trainer_type):
    settings = {"trainer_type": trainer_type, "threaded": True, "time_horizon": 8, "max_steps": 1600}
    if trainer_type != "auto":
        settings["hyperparameters"] = {"buffer_size": 4000, "batch_size": 400}
    run, logged = run_inline(tmp_path, Scene(A=Part(agents=250, episode=10**9)), {"A": settings})
    assert states(run) == {"A": "finished"} and saved(run, "A")["policy"]["version"] > 0
    assert logged["A", "Policy/Learning Rate"][-1] > 0


def test_updates_that_were_still_due_at_an_interruption_are_made_after_it(tmp_path):
    config = {"A": changed(SAC, hyperparameters__steps_per_update=1, hyperparameters__save_replay_buffer=True)}
    crowd = Part(agents=100, episode=10**9)
    scene = Scene(A=crowd)
    run, _ = run_inline(tmp_path, scene, config, lambda: scene.steps >= TINY["time_horizon"])
    assert states(run) == {"A": "learning"} and saved(run, "A")["policy"]["version"] == 200
    run_inline(tmp_path, Scene(A=crowd), config, resume=True)
    assert states(run) == {"A": "finished"} and saved(run, "A")["policy"]["version"] == 399


def test_a_run_with_enough_updates_ends_without_a_warning(tmp_path, caplog):
    run_inline(tmp_path, Scene(A=Part()), {"A": TINY})
    assert not caplog.text


def test_a_behavior_that_leaves_for_good_ends_the_run_and_is_named(tmp_path, caplog):
    late = changed(TINY, hyperparameters__buffer_size=300)
    run, _ = run_inline(tmp_path, Scene(A=Part(), B=Part(leaves=51)), {"A": TINY, "B": late})
    assert states(run) == {"A": "finished", "B": "gone"} and saved(run, "B")["policy"]["version"] == 1
    assert "B has had no agents for" in caplog.text and "B ends at step 100 of 400" in caplog.text


def test_a_behavior_that_was_gone_learns_on_when_it_comes_back(tmp_path, caplog):
    def come_back(steps):
        if "B has had no agents" in caplog.text:
            scene._parts["B"] = Part()

    scene = Scene(come_back, A=Part(agents=1), B=Part(leaves=51))
    run, _ = run_inline(tmp_path, scene, {"A": TINY, "B": TINY})
    assert "B has had no agents" in caplog.text and states(run) == {"A": "finished", "B": "finished"}


@pytest.mark.parametrize("trainer_type", ["ppo", "poca"])
def test_agents_that_move_on_with_no_end_are_learned_from_and_reported(tmp_path, caplog, trainer_type):
    run, _ = run_inline(tmp_path, Scene(A=Part(ends=False)), {"A": TINY | {"trainer_type": trainer_type}})
    assert states(run) == {"A": "finished"} and saved(run, "A")["policy"]["version"] >= 2
    assert caplog.text.count("stopped deciding with no end to their episode") == 1


def test_agents_that_decide_only_once_do_not_keep_the_run_going_for_ever(tmp_path, caplog):
    run, _ = run_inline(tmp_path, Scene(A=Part(ends=False, episode=1)), {"A": TINY})
    assert states(run) == {"A": "gone"} and "lost each agent after one decision" in caplog.text


@pytest.mark.parametrize("is_stopped", [False, True])
def test_a_run_that_is_shorter_than_summary_freq_has_a_curve(tmp_path, is_stopped):
    scene = Scene(A=Part())
    run, _ = run_inline(tmp_path, scene, {"A": TINY | {"summary_freq": 10**6}}, lambda: is_stopped and scene.steps > 60)
    ((step, _),) = scalars(run / "A")["Environment/Cumulative Reward"]
    assert step == saved(run, "A")["step"] == read_journal(run / "run_logs/journal.json").behaviors["A"].step > 0
