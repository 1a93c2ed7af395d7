import json
import logging

import numpy as np
import pytest

from envs.games.duel import Duel
from tests.support.brains import behavior, network
from tests.support.games import Noise
from tests.support.inline import run_inline
from tests.support.playing import mean_return, onnx_player
from tests.support.training import changed, shipped
from trainers.algorithms import PPOTrainer
from trainers.policy.checkpoint import read_checkpoint
from trainers.testing import simulate_trajectory
from trainers.training.self_play import SelfPlay
from trainers.workers import RolloutWorker

BRAIN = behavior([2], continuous=1)
SHORT = network(normalize=True) | {
    "hyperparameters": {"batch_size": 32, "buffer_size": 64},
    "self_play": {"save_steps": 100, "team_change": 300, "swap_steps": 50, "window": 3},
    "max_steps": 1000,
    "summary_freq": 250,
}


class Against:
    """The duel as team 0 sees it."""

    def __init__(self, rival):
        self._game, self._rival = Duel(9), rival

    def reset(self):
        return self._own(self._game.reset())

    def step(self, actions):
        return self._own(self._game.step(actions | {Duel.KEYS[1]: self._rival(self._other)}))

    def _own(self, steps):
        self._other = steps.pop(Duel.KEYS[1])
        return steps


@pytest.mark.slow
def test_the_agent_beats_its_early_snapshots(tmp_path):
    run, logged = run_inline(tmp_path, Duel(), {"Duel": shipped("ppo/duel.yaml", keep_checkpoints=0)})
    earliest = min(run.glob("Duel/Duel-*.onnx"), key=lambda path: int(path.stem[5:]))
    final = run / "Duel.onnx"
    assert mean_return(Against(onnx_player(earliest)), onnx_player(final), 300) > 0.7
    assert abs(mean_return(Against(onnx_player(final)), onnx_player(final), 300)) < 0.15
    assert logged["Duel", "Self-play/ELO"][-1] > 1250


def self_play(keys, **settings):
    match = SelfPlay()
    for key in keys:
        if (name := key.partition("?")[0]) not in match.pools:
            match.add_behavior(name, PPOTrainer(BRAIN, {"self_play": settings} | network()), None)
        match.add_key(key)
    return match


def ending(key, reward, interrupted=False, goes_on=False):
    trajectory = simulate_trajectory(1, BRAIN, 0, interrupted, group_size=2)
    trajectory.columns |= {"rewards": np.float32([reward - 1]), "group_goes_on": np.array([goes_on])}
    trajectory.behavior_id = key
    return trajectory


def test_ratings_follow_the_last_reward_of_whole_matches():
    match = self_play(["A?team=0", "B?team=1"], play_against_latest_model_ratio=0)
    snapshot = match.pools["B"].pool[0]
    snapshot.elo = 1600.0
    assert (
        match.rate(ending("A?team=0", 1, interrupted=True)) is match.rate(ending("A?team=0", 1, goes_on=True)) is None
    )
    assert match.rate(ending("B?team=1", 1)) is None
    own, other = 1200, 1600
    for reward, result in [(3, 1), (0, 0.5), (-0.1, 0)]:
        change = result - 1 / (1 + 10 ** ((other - own) / 400))
        own, other = own + change, other - change
        assert [match.rate(ending("A?team=0", reward)), snapshot.elo] == pytest.approx([own, other])
    mirror = self_play(["A?team=0", "A?team=1"], play_against_latest_model_ratio=1)
    assert mirror.rate(ending("A?team=0", 1)) == 1200


def test_snapshots_swaps_and_turns_come_once_their_intervals_are_exceeded():
    match = self_play(["A?team=0", "A?team=1"], save_steps=10, team_change=35, swap_steps=5, window=3)
    pool, saves, turns, latest = match.pools["A"], [], [], []
    for step in range(1, 1201):
        opponent = f"A?team={1 - match.learning_team}"
        before = pool.pool[-1], match.learning_team, match.opponent_for(opponent), pool.opponent_steps
        pool.trainer.step = step
        match.count_decisions({"A?team=0": 1, "A?team=1": 1})
        match.advance(["A"])
        saves += [step] * (pool.pool[-1] is not before[0])
        turns += [step] * (match.learning_team != before[1])
        if pool.opponent_steps:
            assert match.opponent_for(opponent) is before[2]
        else:
            assert before[3] == 5 or turns[-1] == step
            latest.append(pool.opponent(1 - match.learning_team) not in pool.pool)
        assert match.opponent_for(f"A?team={match.learning_team}") is None
    assert (saves[:3], turns[:3], len(pool.pool)) == ([11, 22, 33], [36, 72, 108], 3)
    assert np.mean(latest) == pytest.approx(0.5, abs=0.1)


class Watched(Noise):
    """`actions[key]` are all that the key has sent. The second team appears after `late` steps."""

    def __init__(self, keys, late=0):
        super().__init__(dict.fromkeys(keys, BRAIN))
        self.actions, self.resets, self._late = {key: [] for key in keys}, 0, late

    def reset(self):
        self.resets += 1
        return self._shown(super().reset())

    def step(self, actions):
        self._late -= 1
        for key, sent in actions.items():
            self.actions[key] += sent.continuous[:, 0].tolist()
        return self._shown(super().step(actions))

    def _shown(self, steps):
        for step in steps.values():
            step.obs[0][:] = 1
        return {self.KEY: steps[self.KEY]} if self._late > 0 else steps


class PaysForPushing(Watched):
    """The reward is the action, so a policy that learns pushes ever harder."""

    def step(self, actions):
        steps = super().step(actions)
        for key, step in steps.items():
            step.reward[:2] = actions[key].continuous[:, 0]
        return steps


@pytest.mark.slow
def test_an_opponent_plays_with_frozen_weights_and_is_not_learned_from(tmp_path, monkeypatch):
    frozen = {"save_steps": 10**6, "team_change": 1000, "play_against_latest_model_ratio": 0, "swap_steps": 50}
    settings = changed(SHORT, self_play=frozen, hyperparameters__learning_rate=0.01, network_settings__normalize=False)
    game, held, sample = PaysForPushing(["A?team=0", "A?team=1"]), [], RolloutWorker.sample
    monkeypatch.setattr(RolloutWorker, "sample", lambda w, *given: held.append(w.get_weights()) or sample(w, *given))
    run, _ = run_inline(tmp_path, game, {"A": settings})
    learner, opponent = game.actions.values()
    assert np.mean(learner[-200:]) > 0.3 and abs(np.mean(opponent[-200:])) < 0.1
    first, *later = filter(None, held)
    assert len(later) > 10
    for weights in later:
        np.testing.assert_equal(weights["A?team=1"], first["A?team=0"])
    assert read_checkpoint(run / "A/checkpoint.pt")["step"] == len(learner) == 1000


@pytest.mark.parametrize("trainer_type", ["ppo", "sac", "poca"])
@pytest.mark.parametrize("games", [1, 2])
@pytest.mark.slow
def test_asymmetric_teams_take_turns_also_when_one_comes_late(tmp_path, trainer_type, games):
    settings = changed(SHORT, trainer_type=trainer_type)
    if trainer_type == "sac":
        settings["hyperparameters"]["steps_per_update"] = 50
    played = [Watched(["A?team=0", "B?team=1"], late=60) for _ in range(games)]
    run, logged = run_inline(tmp_path, played, {"A": settings, "B": settings | {"max_steps": 500}})
    a, b = (read_checkpoint(run / name / "checkpoint.pt") for name in "AB")
    assert 1000 <= a["step"] < 1030 and 500 <= b["step"] < 530 and b["policy"]["version"] > 3
    assert [game.resets for game in played] == [5] * games and a["self_play"]["changes"] == 4
    assert logged["A", "Self-play/ELO"][-1] != 1200 != logged["B", "Self-play/ELO"][-1]


@pytest.mark.slow
def test_a_resumed_run_has_its_ratings_its_pool_and_the_same_team_learning(tmp_path):
    keys = ["A?team=0", "A?team=1"]
    run, _ = run_inline(tmp_path, Watched(keys), {"A": SHORT})
    before = read_checkpoint(run / "A/checkpoint.pt")["self_play"]
    assert (before["learning_team"], before["pool_size"]) == (1, 3) and before["elo"] != 1200
    assert json.loads((run / "run_logs/training_status.json").read_text(encoding="utf-8"))["A"]["elo"] == before["elo"]
    run_inline(tmp_path, Watched(keys), {"A": SHORT}, resume=True)
    np.testing.assert_equal(read_checkpoint(run / "A/checkpoint.pt")["self_play"], before)


@pytest.mark.parametrize("sac", [None, {"batch_size": 16, "steps_per_update": 8}])
@pytest.mark.slow
def test_the_result_does_not_depend_on_where_the_clock_ends_a_round(tmp_path, monkeypatch, sac):
    settings = SHORT | ({"trainer_type": "sac", "hyperparameters": sac} if sac else {})
    states = []
    for seconds in (0, 60):
        monkeypatch.setattr("trainers.training.controller.ROUND_SECONDS", seconds)
        run, _ = run_inline(tmp_path, Duel(agents=6), {"Duel": settings}, results_dir=str(tmp_path / str(seconds)))
        states.append(read_checkpoint(run / "Duel/checkpoint.pt"))
    np.testing.assert_equal(*states)


@pytest.mark.slow
def test_a_team_that_has_left_gives_its_turn_back(tmp_path, monkeypatch, caplog):
    class Leaving(Watched):
        def step(self, actions):
            self._late = 10**6 if len(self.actions[self.KEY]) > 60 else 0
            return super().step(actions)

    monkeypatch.setattr("trainers.training.self_play._STEPS_TO_WAIT_FOR_A_TEAM", 100)
    game = Leaving(["A?team=0", "A?team=1"])
    run, _ = run_inline(tmp_path, game, {"A": SHORT}, lambda: len(game.actions[game.KEY]) > 3000)
    assert read_checkpoint(run / "A/checkpoint.pt")["step"] >= 1000 and "team 1 to learn, but it has" in caplog.text


@pytest.mark.slow
def test_a_lone_team_is_warned_about(tmp_path, caplog):
    with caplog.at_level(logging.WARNING):
        _, logged = run_inline(tmp_path, Watched(["A?team=0"]), {"A": SHORT})
    assert "only team 0" in caplog.text and ("A", "Self-play/ELO") not in logged
