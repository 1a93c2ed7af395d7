"""`learn playtest`, with a scripted model in the roller's game and its planted faults."""

import csv
import json
from types import SimpleNamespace

import numpy as np
import pytest
from mlagents_envs.base_env import ActionTuple

from envs.brain import BatchedStepResult
from envs.finite import require_finite
from envs.games.duel import Duel
from envs.games.maze import Maze
from envs.games.roller import Roller
from envs.unity.demos import read_demonstration
from tests.support.browser import browser_tab
from tests.support.inline import run_inline
from tests.support.playing_here import linear_model, play_here
from tests.support.running import learn
from tests.support.toys import ECHO
from trainers.errors import PlayCoachError
from trainers.evaluation.playtest.chance import is_lower
from trainers.evaluation.playtest.levels import levels_of
from trainers.export.metadata import ModelMetadata, Range

pytestmark = pytest.mark.slow

# Push towards the cube, and against the velocity.
TO_THE_CUBE = 0.4 * np.array([[1, 0, 0, -1, 0, 0, -0.8, 0], [0, 0, 1, 0, 0, -1, 0, -0.8]])
SEEN_IN_TRAINING = Range(low=[-4, 0.5, -4, -5, 0.5, -5, -6, -6], high=[4, 0.5, 4, 5, 0.5, 5, 6, 6])
TRAINED, NORMAL_SPEED = ModelMetadata(behavior="RollerBall", ranges=[SEEN_IN_TRAINING]), "--normal-speed-episodes=20"


@pytest.fixture
def playtest(learn_here, monkeypatch, tmp_path):
    """Gives the findings about the one behavior, and what was printed."""
    linear_model(tmp_path / "good.onnx", TO_THE_CUBE, metadata=TRAINED)

    def run(*flags, game=Roller, model="good.onnx", seed=0, code=0):
        play_here(monkeypatch, lambda seed: game(seed, 20))
        flags = "--json", "--episodes=40", "--normal-speed-episodes=0", f"--seed={seed}", *flags
        printed = learn_here("playtest", *model.split(), *flags, code=code)
        (found,) = json.loads(printed.out)["behaviors"].values()
        return SimpleNamespace(**found, kinds={flag["kind"] for flag in found["flags"]}, **vars(printed))

    return run


def test_a_sound_game_gets_no_flag_and_a_level_that_cannot_be_won_is_named(playtest):
    found = playtest("--parameter=reach=1.42,0", NORMAL_SPEED)
    assert found.stands == {"random": "better than", "idle": "better than"}
    assert [level["verdict"] for level in found.levels] == ["fine", "nobody wins"]
    assert "Nobody wins at reach=0" in found.err and not found.flags and not found.normal_speed["differs"]


def test_a_trap_is_found_and_kept(playtest):
    found = playtest("--parameter=trap=1.2")
    assert found.kinds == {"stuck"} and "trap with no way out" in found.err and "--seed=0, trap=1.2" in found.err
    for flag in found.flags:
        demo = read_demonstration(flag["demo"])
        assert len(demo.steps) == flag["length"] + 1 and np.linalg.norm(demo.steps.obs[0][-1, [3, 5]] + 2.5) < 1.2


def test_a_spot_that_can_be_farmed_is_found_also_if_the_model_always_farms(playtest, tmp_path):
    assert playtest("--parameter=farm=1.5").kinds == {"return"}
    linear_model(tmp_path / "farmer.onnx", TO_THE_CUBE * (np.arange(8) > 2), 1, TRAINED)
    found = playtest("--parameter=farm=1", model="farmer.onnx", seed=2)
    assert "without finishing" in found.err and sum(flag["player"] == "model" for flag in found.flags) > 10


def test_movement_that_depends_on_the_time_scale_is_found(playtest):
    found = playtest("--parameter=update_push=4", NORMAL_SPEED)
    assert found.normal_speed["differs"] and "Update()" in found.err and not found.flags


class Walled(Roller):
    """Sound, though whoever pushes into a corner sees nothing change."""

    def advance(self, actions):
        outcome = super().advance(actions)
        self.velocity[np.abs(self.position) > 2.5] = 0
        self.position = self.position.clip(-2.5, 2.5)
        return outcome


def test_a_model_that_pushes_against_a_wall_is_blamed_and_not_the_game(playtest, tmp_path):
    linear_model(tmp_path / "stubborn.onnx", 0 * TO_THE_CUBE, 2, TRAINED)
    found = playtest(model="stubborn.onnx", game=Walled)
    assert not found.flags and "stands still until the time is up" in found.err
    assert found.stands["random"] == "worse than" and found.levels[0]["verdict"] == "fails"


class Pit(Maze):
    """The game's own timer ends its episodes, and it shows that timer. Its second cell has no way out."""

    KEY, SPEC = Roller.KEY, Roller.SPEC

    def advance(self, actions):
        is_trapped, before = (self.cell == [1, 3]).all(axis=1), self.cell
        super().advance(ActionTuple(discrete=2 + (actions.continuous[:, :1] > 0)))
        self.cell[is_trapped] = before[is_trapped]
        return np.zeros(self.count), self.age >= 50

    def observe(self, agents):
        return [np.c_[self.cell / 4, self.age / 50, np.zeros((self.count, 5))].astype(np.float32)[agents]]


def test_a_trap_is_found_in_a_game_that_shows_a_timer_of_its_own(playtest):
    assert playtest(game=Pit).kinds == {"stuck"}


class Leaky(Roller):
    """A ball that reaches one corner falls through the floor, and nothing ends its episode."""

    STEP_LIMIT = 10**9

    def advance(self, actions):
        is_falling = self.position.min(axis=1) > 2
        self.position[is_falling] += 20
        reward, ended = super().advance(actions)
        return reward * ~is_falling, ended & ~is_falling


def test_an_endless_episode_and_an_observation_out_of_range_are_found(playtest):
    found = playtest("--max-episode-steps=60", game=Leaky)
    assert found.kinds == {"endless", "range"} and "and in training -" in found.err


def test_to_outlast_the_others_is_no_bug_where_an_ending_is_a_failure(playtest):
    class Balancing(Roller):
        def advance(self, actions):
            falls = (self.age == 3) & (self.rng.random(self.count) < 0.5)
            return np.where(falls, -1, 0.1), falls

    found = playtest("--max-episode-steps=20", "--episodes=20", game=Balancing)
    assert not found.flags and "Episodes of model were cut" in found.err


def test_nan_from_the_game_is_a_bug_in_it(playtest):
    class Dividing(Roller):
        def observe(self, agents):
            return [np.where(self.reach[agents, None] > 1, super().observe(agents)[0], np.float32("nan"))]

        def step(self, actions):
            return require_finite(super().step(actions), self.behavior_specs)

    said = playtest("--parameter=reach=2,1", "--episodes=5", game=Dividing).err
    assert "At reach=1: The game sent nan" in said and "No episode points" not in said


def test_normal_speed_cuts_long_episodes_alike_and_says_when_it_cannot_tell(playtest, monkeypatch):
    class Steady(Roller):
        STEP_LIMIT = 15

        def advance(self, actions):
            return np.ones(self.count), np.zeros(self.count, bool)

    monkeypatch.setattr("trainers.evaluation.playtest.playing._STEPS_AT_NORMAL_SPEED", 10)
    speed = playtest("--episodes=1", "--normal-speed-episodes=2", game=Steady).normal_speed
    assert speed["at_1"]["mean_return"] == speed["at_time_scale"]["mean_return"] == 10
    assert speed["differs"] is None and "too little" in speed["summary"]


def test_the_table_has_every_episode_and_keeps_text_as_text(playtest, tmp_path):
    class Named(Roller):
        KEY = "=1+1;@é?team=0"
        STEP_LIMIT = 20

    found = playtest("--csv=a.csv", "--parameter=reach=1..2", "--parameter=length=7", "--parameter=-x=-1", game=Named)
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert len(rows) == 2 * 3 * 40 and {row["player"] for row in rows} == {"model", "random", "idle"}
    assert {(row["behavior"], row["parameter length"], row["'-x"]) for row in rows} == {("'=1+1;'@é", "7", "-1")}
    for level in found.levels:
        for result in level["results"]:
            own = [r for r in rows if (r["player"], r["reach"]) == (result["player"], level["parameters"]["reach"])]
            assert np.mean([float(row["return"]) for row in own]) == pytest.approx(result["mean_return"])
            assert sum(row["ending"] == "gain" for row in own) == result["endings"].get("gain", 0)
    changes = {result["player"]: result["action_changes"] for result in found.levels[0]["results"]}
    assert changes["idle"] == 0 and changes["random"] == pytest.approx(1 - 0.19**2, abs=0.03)


def test_only_its_own_files_are_replaced(playtest, learn_here, tmp_path):
    playtest("--csv=a.csv", "--parameter=trap=1.2")
    (mine := tmp_path / "playtest-episodes/mine.demo").write_text("mine", encoding="utf-8")
    playtest("--csv=a.csv", "--episodes=1")
    assert list(mine.parent.iterdir()) == [mine]
    for flag in ("--csv", "-o"):
        assert "--force" in learn_here("playtest", "good.onnx", flag, mine, code=1).err


def test_a_pipeline_fails_on_a_worse_build_and_not_on_noise(playtest, tmp_path, learn_here):
    class Harder(Roller):
        STEP_LIMIT = 4

    (tmp_path / "earlier.json").write_text(playtest().out, encoding="utf-16")  # As PowerShell writes it.
    assert "no worse" in playtest("--against=earlier.json", seed=1).err
    assert "its mean return fell from 1 to 0." in playtest("--against=earlier.json", game=Harder, code=1).err
    said = playtest("--against=earlier.json", "--require=0.5", "--parameter=reach=0", game=Harder, code=1).err
    assert "Fix: give the --parameter values of" in said
    assert "played earlier, but not now" in said and "at reach=0 is below --require=0.5" in said
    assert "is no playtest" in learn_here("playtest", "good.onnx", "--against=good.onnx", code=1).err


def test_the_levels_before_one_that_crashes_the_game_are_kept(playtest):
    class Crashing(Roller):
        STEP_LIMIT = 20

        def advance(self, actions):
            if not self.reach.all():
                raise PlayCoachError("The game exited.")
            return super().advance(actions)

    found = playtest("--parameter=reach=1,0", game=Crashing, code=1)
    assert len(found.levels) == 1 and "While playing model at reach=0: The game exited." in found.err


def test_two_teams_give_wins_draws_and_losses_and_a_drawing_model_is_no_better_than_idle(playtest, tmp_path):
    linear_model(tmp_path / "eager.onnx", 3 * np.eye(8)[2:4], 0, ModelMetadata(behavior="Duel"))
    linear_model(tmp_path / "shy.onnx", -3 * np.eye(8)[2:4], 0, ModelMetadata(behavior="Duel"))
    found = playtest(model="eager.onnx shy.onnx", game=Duel)
    assert set(found.stands.values()) == {"better than"} and not found.flags
    assert "against shy.onnx it wins 40, draws 0 and loses 0" in found.summary
    found = playtest(model="shy.onnx", game=Duel)
    assert found.stands["idle"] == "no better than"
    assert "against idle it wins 0, draws 40 and loses 0" in found.summary and not found.flags
    assert "No earlier model" in found.err


class Bidding:
    """Each behavior key has one agent, and the highest first action wins at once."""

    def __init__(self, *keys):
        self.behavior_specs = dict.fromkeys(keys, Roller.SPEC)

    def reset(self):
        return dict.fromkeys(self.behavior_specs, self._record(0, False))

    def step(self, actions):
        winner = max(actions, key=lambda key: actions[key].continuous[0, 0])
        ends = {key: self._record(1 if key == winner else -1, True) for key in actions}
        return {key: BatchedStepResult.concat([end, self._record(0, False)]) for key, end in ends.items()}

    def _record(self, reward, done):
        return BatchedStepResult([np.zeros((1, 8), np.float32)], *np.array([[reward], [done], [0], [0]]), None)


@pytest.mark.parametrize("keys", [("A?team=0", "B?team=0"), ("A?team=0", "A?team=1", "A?team=2")])
def test_the_baselines_meet_the_same_opponents_as_the_model(learn_here, monkeypatch, tmp_path, keys):
    models = sorted({tmp_path / f"{key[0]}.onnx" for key in keys})
    for model in models:
        linear_model(model, 0 * TO_THE_CUBE, 0.8)
    play_here(monkeypatch, lambda seed: Bidding(*keys))
    printed = learn_here("playtest", *models, "--json", "--seed=0", "--episodes=50", "--normal-speed-episodes=0")
    for found in json.loads(printed.out)["behaviors"].values():
        assert set(found["stands"].values()) == {"better than"}


def test_the_slowest_behavior_limits_the_episodes_at_normal_speed(learn_here, monkeypatch, tmp_path):
    class Waiting(Roller):
        STEP_LIMIT = 10

        def advance(self, actions):
            return np.zeros(self.count), np.zeros(self.count, bool)

    def game(seed):
        quick, slow = Bidding("A?team=0"), Waiting(seed, 1)
        return SimpleNamespace(
            behavior_specs=quick.behavior_specs | slow.behavior_specs,
            reset=lambda: quick.reset() | slow.reset(),
            step=lambda actions: quick.step({"A?team=0": actions["A?team=0"]}) | slow.step(actions),
        )

    for name in ("A", "RollerBall"):
        linear_model(tmp_path / f"{name}.onnx", TO_THE_CUBE)
    play_here(monkeypatch, game)
    monkeypatch.setattr("trainers.evaluation.playtest.playing._STEPS_AT_NORMAL_SPEED", 50)
    printed = learn_here("playtest", "A.onnx", "RollerBall.onnx", "--episodes=8")
    assert "Playing 5 episodes at normal speed" in printed.out + printed.err


def test_a_last_reward_that_is_high_by_chance_is_no_win(playtest):
    class Noisy(Roller):
        def advance(self, actions):
            rewards = self.rng.normal(0, 1, self.count) + 100 * (self.age == 0) * (actions.continuous != 0).any(axis=1)
            return rewards, self.age == 9

    found = playtest("--parameter=reach=1..6", "--episodes=10", game=Noisy)
    assert not any("it wins" in level["reason"] for level in found.levels)


def test_a_run_of_two_teams_also_plays_against_its_earlier_models(playtest, tmp_path):
    settings = ECHO | {
        "self_play": {"team_change": 1000, "save_steps": 200, "swap_steps": 200},
        "max_steps": 1200,
        "checkpoint_interval": 400,
    }
    run, _ = run_inline(tmp_path, Duel(), {"Duel": settings})
    (level,) = playtest("--episodes=10", model=str(run / "Duel.onnx"), game=Duel).levels
    earlier = {each["opponent"] for each in level["results"]} - {"random", "idle"}
    assert len(earlier) == 2 and earlier < {path.name for path in run.glob("Duel/*.onnx")}


@pytest.mark.parametrize(
    ("text", "values"), [("1, 2,2", [1, 2]), ("-1..1,7", [-1, 0, 1, 7]), ("0..0.3:0.1", [0, 0.1, 0.2, 0.3])]
)
def test_levels_are_lists_and_ranges(text, values):
    assert levels_of({"a": text, "b": "5"}) == [{"a": value, "b": 5} for value in values]


@pytest.mark.parametrize("text", ["", "1,,2", "easy", "3..1", "1..2:0", "nan", "1e99", "0..1e30", "0..0.5", "1..101"])
def test_bad_levels_and_too_many_are_refused(text):
    with pytest.raises(PlayCoachError, match="Fix: "):
        levels_of({"a": text, "b": "1,2"})


def test_one_rare_loss_in_a_few_episodes_is_noise_and_a_steady_gap_is_not():
    assert not is_lower(np.array([0.0, *[1] * 7]), np.ones(100), 0.01)
    assert is_lower(np.full(8, 0.99), np.ones(100), 0.01)
    draws = np.random.default_rng(0).exponential(size=(1000, 2, 60))
    assert 25 < sum(is_lower(*pair, 0.05) for pair in draws) < 75


def test_the_page_of_a_real_game_in_a_browser(tmp_path):
    linear_model(tmp_path / "good.onnx", TO_THE_CUBE, 0, TRAINED)
    flags = ["--parameter=reach=1.42,0", "--parameter=<i>=1,2", "--parameter=trap=1.2", "--parameter=update_push=4"]
    game = ["--env=builtin:roller", "--seed=0", "--episodes=30", "--env-args", "--agents=30"]
    said = learn(tmp_path, "playtest", "good.onnx", *flags, *game)
    assert "Nobody wins at reach=0, <i>=1" in said and "Update()" in said
    with browser_tab() as tab:
        requests = []
        tab.on("request", lambda request: requests.append(request.url))
        tab.goto((tmp_path / "playtest.html").as_uri())
        answers = tab.locator(".answer strong").all_inner_texts()
        assert answers == ["Yes", "On 2 of 4 levels", "It seems so", "No"]
        assert tab.locator(".heat td").count() == 4 and "<i> = 2" in tab.inner_text(".heat")
        tab.locator("[data-key=stuck] .chart").first.scroll_into_view_if_needed()
        tab.wait_for_selector("[data-key=stuck] .chart .scatterlayer path", state="attached")
        tab.set_viewport_size({"width": 375, "height": 700})
        tab.wait_for_function("() => document.documentElement.scrollWidth <= 375")
        assert not tab.problems and len(requests) == 1
