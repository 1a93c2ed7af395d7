"""Whole launches, each going on from the last in a game that has been changed."""

import logging
import shutil

import numpy as np
import pytest
from mlagents_envs.base_env import ActionSpec, BehaviorSpec

from envs.brain import observation_spec
from envs.games.archery import Archery
from envs.games.arena import Arena
from tests.support.demos import ChangedArchery, archer, recorded
from tests.support.games import Noise
from tests.support.inline import run_inline
from trainers.buffers import AgentBuffer
from trainers.buffers.store_file import stored_rows
from trainers.growth.recent_steps import FILE_NAME
from trainers.growth.review import Review
from trainers.policy.checkpoint import encode_checkpoint, read_checkpoint

pytestmark = pytest.mark.slow

SMALL = {"network_settings": {"hidden_units": 16, "num_layers": 1, "normalize": True}, "summary_freq": 320}
PPO = SMALL | {"hyperparameters": {"batch_size": 80, "buffer_size": 160, "learning_rate": 0.02, "num_epoch": 2}}
PPO["hyperparameters"]["learning_rate_schedule"] = "constant"
PPO["reward_signals"] = {"extrinsic": {"gamma": 0.1, "strength": 10}}
AUTO = {"trainer_type": "auto", "hyperparameters": {"updates_per_step": 0.1}, "summary_freq": 320}


class Lamps(Arena):
    """Earns 0.1 a step for naming the sign of its first number. The others are a walk that it steers, and noise."""

    KEY, AGENTS, STEP_LIMIT = "Lamps?team=0", 16, 10

    def __init__(self, compass=False, extra_at=None, choices=2, prizes=(0.1, 0.0), push=0.1, seed=0):
        self.compass, self.extra_at, self.prizes, self.push = compass, extra_at, prizes, push
        size = 3 + (extra_at is not None)
        sensors = [observation_spec([3], "Compass")] * compass + [observation_spec([size], f"VectorSensor_size{size}")]
        self.SPEC = BehaviorSpec(sensors, ActionSpec(0, (choices,)))
        super().__init__(seed)

    def allocate(self):
        self.lamp, self.place = np.zeros((2, self.count))

    def restart(self, agents):
        self.lamp[agents], self.place[agents] = self.rng.choice([-1, 1], len(agents)), 0

    def advance(self, actions):
        chosen = actions.discrete[:, 0]
        reward = np.where(chosen > 1, self.prizes[-1], np.where(chosen == (self.lamp > 0), *self.prizes[:2]))
        self.lamp, self.place = (
            self.rng.choice([-1.0, 1.0], self.count),
            self.place + self.push * (2 * (chosen > 0) - 1),
        )
        return reward, np.zeros(self.count, bool)

    def observe(self, agents):
        vector = np.stack([self.lamp[agents], self.place[agents], self.rng.normal(3, 1, len(agents))], 1)
        if self.extra_at is not None:
            vector = np.insert(vector, self.extra_at, self.rng.normal(50, 10, len(agents)), axis=1)
        return [np.float32(each) for each in [self.rng.normal(size=(len(agents), 3))] * self.compass + [vector]]


def launch(folder, game, settings, steps, **mode):
    """Gives the mean return of each 320 steps. `steps` are those of the whole run."""
    _, logged = run_inline(folder, game, {"Lamps": settings | {"max_steps": steps}}, **mode)
    return logged["Lamps", "Environment/Cumulative Reward"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    assert launch(folder, Lamps(), PPO, 1600, run_id="ppo")[-1] > 0.95
    assert launch(folder, Lamps(), AUTO, 3200, run_id="auto")[-1] > 0.75
    return folder


@pytest.fixture
def folder(trained, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    return shutil.copytree(trained, tmp_path, dirs_exist_ok=True)


def stored(folder, run):
    rows = AgentBuffer.concat_samples(list(stored_rows(folder / "results" / run / "Lamps/last_replay_buffer.npz", 1)))
    return rows[rows["source"] > 0]


def test_a_resumed_run_grows_keeps_its_experience_and_ships_a_model_that_fits(folder, caplog):
    before = stored(folder, "auto")
    returns = launch(folder, Lamps(compass=True, extra_at=3, seed=1), AUTO, 4200, run_id="auto", resume=True)
    assert min(returns) > 0.75 and "has changed" not in caplog.text and "wrong" not in caplog.text
    assert "'Compass' is new" in caplog.text and "the 1 new is at its end" in caplog.text
    after, run = stored(folder, "auto")[: len(before)], folder / "results/auto"
    assert np.array_equal(after["obs_1"][:, :3], before["obs_0"]) and abs(after["obs_1"][:, 3] - 50).max() < 2
    assert np.array_equal(after["recalled"].reshape(-1, 4, 7)[:, :, 3:6], before["recalled"].reshape(-1, 4, 3))
    for path in (run / "Lamps/checkpoint.pt", *run.glob("Lamps-best.pt")):
        assert read_checkpoint(path)["policy"]["network"]["sensors"] == [[3], [4]]
    (earlier,) = run.glob("Lamps/*-earlier.pt")
    assert read_checkpoint(earlier)["policy"]["network"]["sensors"] == [[3]]


def test_a_run_without_names_is_matched_by_its_journal(folder):
    """By shape, the compass would do as well."""
    path = folder / "results/ppo/Lamps/checkpoint.pt"
    state = read_checkpoint(path)
    del state["policy"]["spaces"]["names"]
    path.write_bytes(encode_checkpoint(state))
    assert launch(folder, Lamps(compass=True), PPO, 320, run_id="b", initialize_from="ppo")[0] > 0.95


@pytest.mark.parametrize("has_steps", [True, False])
def test_an_element_in_front_is_found_from_the_observations(folder, caplog, has_steps):
    if not has_steps:  # As in a run of 0.1.0, which has only the normalizer to go by.
        (folder / "results/ppo/Lamps" / FILE_NAME).unlink()
    still = PPO | {"hyperparameters": PPO["hyperparameters"] | {"learning_rate": 1e-9}}
    returns = launch(folder, Lamps(extra_at=0), still, 1280, run_id="b", initialize_from="ppo")
    assert returns[0] < 0.6 < 0.95 < returns[-1] and "the 1 new is at index 0" in caplog.text
    assert "far less" not in caplog.text


def test_a_wrong_guess_that_only_the_return_shows_ends_in_a_fresh_start(folder, caplog):
    class Renamed(Lamps):
        def observe(self, agents):
            return [9 - 7 * super().observe(agents)[0]]

    game = Renamed()
    game.behavior_specs[game.KEY] = BehaviorSpec([observation_spec([3], "Other")], game.SPEC.action_spec)
    assert launch(folder, game, PPO, 2240, run_id="b", initialize_from="ppo")[-1] > 0.95
    assert "It starts afresh" in caplog.text


@pytest.mark.parametrize(("run", "settings"), [("ppo", PPO), ("auto", AUTO)])
def test_a_new_choice_starts_rare_and_is_found_to_be_better(folder, run, settings):
    returns = launch(folder, Lamps(choices=3, prizes=(0.1, 0, 0.2)), settings, 4800, run_id="b", initialize_from=run)
    assert 0.75 < returns[0] < 1.1 and returns[-1] > 1.9  # 1.5 if it is found under only one of the lamps.


@pytest.mark.parametrize("has_steps", [True, False])
def test_a_reversed_reward_drops_the_stored_steps_and_is_learned(folder, caplog, has_steps):
    if not has_steps:  # The replay buffer stands in.
        (folder / "results/auto/Lamps" / FILE_NAME).unlink()
    returns = launch(folder, Lamps(prizes=(0, 0.1), seed=1), AUTO, 5400, run_id="auto", resume=True)
    assert "the reward has changed" in caplog.text and returns[-1] > 0.7 and len(stored(folder, "auto")) < 2500


def test_a_change_that_a_short_launch_could_not_judge_is_found_by_the_next(folder, caplog):
    changed = {"compass": True, "push": -0.1}
    launch(folder, Lamps(**changed), AUTO, 320, run_id="b", initialize_from="auto")
    assert len(stored(folder, "b")) > 3200
    assert min(launch(folder, Lamps(**changed, seed=1), AUTO, 960, run_id="c", initialize_from="b")) > 0.7
    assert "the world has changed" in caplog.text and len(stored(folder, "c")) < 1200


def test_an_unchanged_game_raises_no_alarm_and_learning_goes_on_at_once(folder, caplog):
    launch(folder, Lamps(seed=1), AUTO, 2100, run_id="b", initialize_from="auto")
    assert [each.message for each in caplog.records if each.name == "trainers.growth.review"] == []
    old, new = (read_checkpoint(folder / "results" / run / "Lamps/checkpoint.pt") for run in ("auto", "b"))
    assert new["policy"]["version"] - old["policy"]["version"] >= 200 and len(stored(folder, "b")) >= 3200 + 2100


def test_a_smaller_reward_for_the_same_task_leaves_the_play_as_it_is(folder, caplog):
    returns = launch(folder, Lamps(prizes=(0.01, 0), seed=1), PPO, 1280, run_id="b", initialize_from="ppo")
    assert "the reward has changed" in caplog.text and "explores again" not in caplog.text and min(returns) > 0.09


def test_feel_can_be_turned_on_changed_and_turned_off_and_only_stale_steps_go(folder, caplog):
    def resume(steps, **feel):
        returns = launch(folder, Lamps(seed=steps), AUTO | feel, steps, run_id="auto", resume=True)
        return returns[-1], len(stored(folder, "auto"))

    score, kept = resume(3520, action_change_cost=0.1)
    assert score > 0.75 and kept == 320
    assert resume(3840, action_change_cost=0.2)[1] == 640
    assert resume(4160, action_change_cost=0.2, reaction_time=1)[1] == 320  # The network's shape is as it was.
    score, kept = resume(4480)
    assert score > 0.75 and kept == 320 and "reaction_time is 0, not 1" in caplog.text


def test_gail_grows_too(tmp_path):
    signals = {"extrinsic": {}, "gail": {"demo_path": recorded(tmp_path / "a.demo", Archery(0), archer, 10)}}
    for game, steps in ((Archery(0), 50), (ChangedArchery(0), 100)):
        settings = PPO | {"reward_signals": signals, "max_steps": steps}
        run, _ = run_inline(tmp_path, game, {"Archery": settings}, resume=steps > 50)
    assert len(read_checkpoint(run / "Archery/checkpoint.pt")["policy"]["network"]["sensors"]) == 3


def test_what_trying_a_new_choice_costs_is_not_taken_for_a_change(folder, caplog):
    class Long(Lamps):
        STEP_LIMIT = 100

    still = PPO | {"hyperparameters": {"learning_rate": 1e-9, "buffer_size": 100_000}, "time_horizon": 25}
    launch(folder, Long(), still, 3200, run_id="b", initialize_from="ppo")
    game = Long(choices=3, prizes=(0.1, 0, -0.5), seed=1)
    returns = launch(folder, game, still, 6400, run_id="c", initialize_from="b")
    assert returns[-1] < 0.6 * returns[0] and "far less" not in caplog.text and "explores again" not in caplog.text


def test_a_changed_reward_is_noticed_although_a_ramp_moves_before_the_first_check(folder, caplog, monkeypatch):
    follow = Review.follow
    monkeypatch.setattr(Review, "follow", lambda self, lessons: follow(self, {"size": int(self._count > 300)}))
    launch(folder, Lamps(prizes=(0, 0.1), compass=True, seed=1), AUTO, 3900, run_id="auto", resume=True)
    assert "the reward has changed" in caplog.text and len(stored(folder, "auto")) < 1000


def test_auto_keeps_the_network_that_it_starts_from(folder, caplog):
    assert launch(folder, Lamps(compass=True), AUTO, 320, run_id="b", initialize_from="ppo")[0] > 0.95
    assert "auto picks fast_ppo: it starts from weights of ppo" in caplog.text


@pytest.mark.parametrize("trainer_type", ["sac", "poca", "auto"])
def test_self_plays_opponents_grow_too_and_all_learn_on_with_a_new_camera_and_entities(tmp_path, trainer_type):
    def run(sensors, actions, steps, **mode):
        specs = dict.fromkeys(["B?team=0", "B?team=1"], BehaviorSpec(sensors, actions))
        game = Noise(specs, {"B": 4} if trainer_type == "poca" else {})
        folder, _ = run_inline(tmp_path, game, {"B": settings | {"max_steps": steps}}, **mode)
        return read_checkpoint(folder / "B/checkpoint.pt")

    own = {
        "sac": {"batch_size": 16, "steps_per_update": 20, "save_replay_buffer": True},
        "poca": {"batch_size": 64, "buffer_size": 128, "num_epoch": 1},
        "auto": {"updates_per_step": 0.05},
    }
    network = {"hidden_units": 8, "vis_encode_type": "simple" if trainer_type == "auto" else "fully_connected"}
    settings = {"trainer_type": trainer_type, "hyperparameters": own[trainer_type], "network_settings": network}
    settings["self_play"] = {"save_steps": 60, "swap_steps": 60, "team_change": 200, "window": 50}
    vector = observation_spec([3], "Vector")
    old = run([vector], ActionSpec(1, ()), 200)
    added = [observation_spec([2, 3], "Buffer"), observation_spec([5, 5, 2], "Grid"), observation_spec([1], "Time")]
    new = run([*added, vector], ActionSpec(2, (2,)), 800, resume=True)
    assert new["policy"]["version"] > old["policy"]["version"]
    was, now = (each["self_play"]["players"][1]["weights"]["body.dense.0.weight"] for each in (old, new))
    assert np.array_equal(now[:, now.any(axis=0)], was) and now.shape[1] > was.shape[1]
