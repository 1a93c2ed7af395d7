"""The best model, stopping early, and the evaluation."""

import logging
import re
from unittest import mock

import numpy as np
import pytest
from regret_games import Contest, Farm

from tests.support.inline import run_inline
from tests.support.playing import mean_return, onnx_player
from tests.support.running import fake_build, learn, scalars, write_config
from tests.support.toys import ECHO, Echo, Lottery
from tests.support.training import changed, shipped
from trainers.algorithms import PPOTrainer, SACTrainer
from trainers.errors import SettingsError
from trainers.policy import load_policies_from_checkpoint
from trainers.policy.checkpoint import read_checkpoint
from trainers.results.best_model.rule import Stage
from trainers.results.best_model.stored import best_model
from trainers.settings import load_options
from trainers.training.lessons import Lessons

pytestmark = pytest.mark.slow

SAC = {
    "trainer_type": "sac",
    "hyperparameters": {"batch_size": 32, "steps_per_update": 16, "learning_rate": 0.01, "init_entcoef": 0.05},
}


def earns(model):
    return mean_return(Echo(9), onnx_player(model), 300)


def best_of(run, name="Echo"):
    return read_checkpoint(run / f"{name}-best.pt")


def last_step(run):
    return read_checkpoint(run / "Echo/checkpoint.pt")["step"]


class Turncoat(Echo):
    def pay(self, right):
        return right if self.frames < 64 else -right


def test_in_a_run_that_collapses_late_the_best_model_is_good_and_is_what_the_folder_stands_for(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    run, _ = run_inline(tmp_path, Turncoat(), {"Echo": ECHO | {"max_steps": 9000}})
    assert earns(run / "Echo-best.onnx") > 0.95 and earns(run / "Echo.onnx") < 0.3
    kept, game = (run / "Echo-best.onnx").read_bytes(), Turncoat()
    game.frames = 100
    run_inline(tmp_path, game, {"Echo": ECHO | {"max_steps": 10_000}}, resume=True)
    assert (run / "Echo-best.onnx").read_bytes() == kept and best_of(run)["step"] <= 2048
    child, _ = run_inline(tmp_path, Echo(), {"Echo": ECHO | {"max_steps": 0}}, initialize_from="ppo", run_id="child")
    for folder in (run, child):
        weights = load_policies_from_checkpoint(folder)["Echo"].get_weights()
        np.testing.assert_equal(weights, best_of(run)["policy"]["weights"])

    (run / "mine.onnx").touch()
    run_inline(tmp_path, game, {"Echo": ECHO | {"max_steps": 20}}, force=True)
    assert {path.name for path in run.glob("*.onnx")} == {"Echo.onnx", "mine.onnx"}
    assert len(list(run.glob("Echo/Echo-*.onnx"))) == 1 and str(replaced := run / "run_logs/replaced/1") in caplog.text
    assert best_model(replaced / "Echo").model.read_bytes() == kept and last_step(replaced) >= 10_000


@pytest.mark.parametrize("at", [1500, 1800, 2100])
@pytest.mark.parametrize(("kind", "changes"), [(PPOTrainer, {}), (SACTrainer, SAC)])
def test_weights_that_have_just_gone_bad_get_no_credit_for_earlier_episodes(tmp_path, monkeypatch, kind, changes, at):
    update = kind.update_in_stages

    def spoiling(trainer):
        stages = update(trainer)
        first = next(stages)
        if trainer.step > at:
            trainer.actor.logits.weight.data.zero_()
        yield from (first, *stages)

    monkeypatch.setattr(kind, "update_in_stages", spoiling)
    run, _ = run_inline(tmp_path, Echo(), {"Echo": ECHO | changes | {"max_steps": 2600}})
    assert earns(run / "Echo-best.onnx") > 0.85 > 0.65 > earns(run / "Echo.onnx")


def test_episodes_that_end_first_do_not_fool_it(tmp_path):
    class QuickWins(Lottery):
        def advance(self, actions):
            over = super().advance(actions)[1]
            return 1.0 * (over & ~self.is_long), over

    settings = changed(
        ECHO, max_steps=60_000, time_horizon=1000, stop_at_reward=0.8, hyperparameters={"batch_size": 4096}
    )
    run, _ = run_inline(tmp_path, QuickWins(agents=100), {"Echo": settings})
    assert last_step(run) >= 60_000 and best_of(run)["best"]["score"][1] < 0.7


def test_learning_stops_at_the_reward_or_when_it_no_longer_improves(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    endless = ECHO | {"max_steps": 25_000}
    run, _ = run_inline(tmp_path, Echo(), {"Echo": endless | {"stop_at_reward": 0.9}})
    assert last_step(run) < 4000 and earns(run / "Echo.onnx") > 0.85 and "reached stop_at_reward (0.9)" in caplog.text
    run, _ = run_inline(tmp_path, Echo(), {"Echo": endless | {"stop_after_no_improvement": 1500}}, force=True)
    since = int(re.search(r"has not improved since step (\d+)", caplog.text)[1])
    assert 1500 <= last_step(run) - since < 3000 and earns(run / "Echo-best.onnx") > 0.97


def test_a_harder_lesson_wins_over_a_higher_return_and_only_the_last_can_end_the_run(tmp_path):
    class Shrinking(Echo):
        def pay(self, right):
            return right * (10 if self.frames < 94 else 1)

    criteria = {"behavior": "Echo", "measure": "progress", "threshold": 0.5}
    lessons = [{"name": "easy", "value": 10, "completion_criteria": criteria}, {"name": "hard", "value": 1}]
    settings = ECHO | {"max_steps": 6000, "stop_at_reward": 1.5}
    config = write_config(tmp_path, {"Echo": settings}, environment_parameters={"prize": {"curriculum": lessons}})
    run, _ = run_inline(tmp_path, Shrinking(), config)
    best = best_of(run)
    assert last_step(run) >= 6000 and best["lessons"] == {"prize": 1} and 0.9 < best["best"]["score"][1] <= 1


def test_between_teams_it_shows_wins_draws_and_losses_and_no_return_names_the_best(tmp_path):
    run, logged = run_inline(tmp_path, Contest(), {"Agent": ECHO | {"max_steps": 2000}})
    wins, draws, losses = (np.array(logged["Agent", f"Matches/{each}"]) for each in ("Wins", "Draws", "Losses"))
    assert np.allclose(wins + draws + losses, 1) and min(wins.mean(), draws.mean(), losses.mean()) > 0.2
    best = best_model(run / "Agent")
    assert best.score is None and best.step == read_checkpoint(run / "Agent/checkpoint.pt")["step"]


def test_a_score_by_that_the_game_never_reports_is_named_with_those_that_it_does(tmp_path, caplog):
    run, _ = run_inline(tmp_path, Farm(), {"Agent": ECHO | {"max_steps": 600, "score_by": "won"}})
    assert re.search("has not reported 'won'.*it has added 'Won'", caplog.text, re.DOTALL)
    assert best_model(run / "Agent").model.exists()


def test_the_evaluation_has_its_own_game_parameters_and_curve_and_decides_what_is_best(tmp_path):
    code = """
import pathlib, time
from tests.support.games import serve
from tests.support.toys import Echo

is_exam, passed = "--exam" in sys.argv, pathlib.Path("passed")

class Game(Echo):
    def reset(self):
        self.answers = []
        return super().reset()

    def pay(self, right):
        if is_exam:
            self.answers.extend(right)
            if len(self.answers) == 80 and sum(self.answers) / 80 > 0.95:
                passed.touch()
            return super().pay(right)
        # The rule turns round only after a good policy has been evaluated, however slow that game is.
        while self.frames == 260 and not passed.exists():
            time.sleep(0.05)
        return right if self.frames < 260 else 5 - right

game = Game(agents=8)
serve(lambda seed: game, [game.parameters])
"""
    evaluation = {"interval": 250, "episodes": 80, "env_args": ["--exam"], "environment_parameters": {"prize": 100}}
    config = write_config(tmp_path, {"Echo": ECHO | {"max_steps": 9000}}, evaluation=evaluation)
    output = learn(tmp_path, config, f"--env={fake_build(tmp_path, code)}", "--seed=1")
    run = tmp_path / "results/ppo"
    logged = scalars(run / "Echo")
    steps, scores = zip(*logged["Evaluation/Cumulative Reward"], strict=True)
    assert steps[0] == 0 and steps[-1] == 9000 and list(steps) == sorted(set(steps)) and last_step(run) < 9100
    assert max(scores) > 95 and scores[-1] < 50 and 4.5 < logged["Environment/Cumulative Reward"][-1][1] <= 5
    assert earns(run / "Echo-best.onnx") > 0.9 and f"Echo at step {best_of(run)['step']}, in the evaluation" in output


def test_an_evaluation_that_never_runs_is_an_error_and_one_that_crashes_later_is_not(tmp_path):
    settings = {"Duel": shipped("ppo/duel.yaml", max_steps=3000)}
    config = write_config(tmp_path, settings, evaluation={"env_path": "gym:NoSuchGame-v0"})
    assert "The game of the evaluation does not run" in learn(tmp_path, config, "--env=builtin:duel", code=1)
    code = """
from envs.games.duel import Duel
from tests.support.games import serve

class Game(Duel):
    def reset(self):
        self.reset = lambda: sys.exit(3)
        return super().reset()

serve(Game)
"""
    config = write_config(tmp_path, settings, evaluation={"env_path": str(fake_build(tmp_path, code))})
    output = learn(tmp_path, config, "--env=builtin:duel", "--force")
    assert "Duel at step 0, in the evaluation" in output and "The evaluation failed" in output and "Copied" in output


def test_a_best_model_of_other_conditions_is_kept_beside_the_new_one(tmp_path):
    for prize, steps in [(2, 600), (1, 1200)]:
        config = write_config(tmp_path, {"Echo": ECHO | {"max_steps": steps}}, environment_parameters={"prize": prize})
        run, _ = run_inline(tmp_path, Echo(), config, resume=prize == 1)
        if prize == 2:
            step, first = best_of(run)["step"], (run / "Echo-best.onnx").read_bytes()
    assert (run / f"Echo-best-{step}-earlier.onnx").read_bytes() == first and best_of(run)["step"] > 600
    assert read_checkpoint(run / f"Echo-best-{step}-earlier.pt")["step"] == step


def test_max_time_ends_a_run_cleanly(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    run, _ = run_inline(tmp_path, Echo(), {"Echo": ECHO | {"max_steps": 10**9}}, max_time=1)
    assert caplog.text.count("--max-time is up") == 1 and (run / "Echo.onnx").exists()


@pytest.mark.parametrize(
    ("text", "seconds"), [("90", 90), ("1h30m", 5400), ("2 Hours", 7200), ("1:02:03", 3723), ("0.5d", 43200)]
)
def test_a_time_is_read_as_people_type_it(text, seconds):
    assert load_options(None, {"checkpoint_settings": {"max_time": text}}).checkpoint_settings.max_time == seconds


def test_what_cannot_work_is_refused():
    for text in ("1:30", "soon", "-5", "0"):
        with pytest.raises(SettingsError, match=r"max.time"):
            load_options(None, {"checkpoint_settings": {"max_time": text}})
    with pytest.raises(SettingsError, match="the Editor is only one"):
        load_options(None, {"evaluation": {"episodes": 5}}).for_evaluation()


def test_when_a_ramp_goes_back_the_weights_that_mastered_a_harder_level_stay_the_best(tmp_path):
    levels = iter([0] * 2 + [4] * 4 + [8] * 2)

    def stage(lessons):
        level = next(levels, 2)
        return Stage({"gap": str(level)}, level)

    with mock.patch.object(Lessons, "stage", property(stage)):
        run, _ = run_inline(tmp_path, Echo(), {"Echo": ECHO | {"max_steps": 3000}})
    best = best_model(run / "Echo")
    assert best.record.progress == 4 and best.step < 2000 and "easier game" in best.reason
