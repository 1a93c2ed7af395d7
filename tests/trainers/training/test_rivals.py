"""Self-play against frozen models, and the idle and random players."""

import numpy as np
import pytest
from gymnasium import spaces
from mlagents_envs.base_env import ActionSpec

from envs.brain import BatchedStepResult
from envs.spaces import BehaviorSpaces
from tests.support.brains import behavior, network
from tests.support.games import Noise
from tests.support.inline import run_inline
from tests.support.training import changed
from trainers.errors import PlayCoachError
from trainers.evaluation.baselines import IdlePlayer, RandomPlayer
from trainers.hub.privacy import shared_checkpoint, shared_yaml
from trainers.policy import Policy, export_onnx
from trainers.policy.checkpoint import read_checkpoint
from trainers.settings import TrainerSettings

KEYS = LEARNER, OPPONENT = "A?team=0", "A?team=1"
BRAIN = behavior([2], continuous=1)
SHORT = network(normalize=True) | {
    "hyperparameters": {"batch_size": 64, "buffer_size": 256},
    "self_play": {"save_steps": 100, "team_change": 400, "swap_steps": 13, "play_against_latest_model_ratio": 0},
    "max_steps": 400,
    "summary_freq": 100,
}


class Scored(Noise):
    """An episode is won by the learner if its opponent gave `weak_action` in any step, and is otherwise a draw."""

    def __init__(self, weak_action):
        super().__init__(dict.fromkeys(KEYS, BRAIN))
        self.actions, self._weak_action, self._is_won = {key: [] for key in KEYS}, weak_action, False

    def reset(self):
        self._is_won = False
        return super().reset()

    def step(self, actions):
        for key in KEYS:
            self.actions[key] += actions[key].continuous[:, 0].tolist()
        self._is_won |= self.actions[OPPONENT][-1] == self._weak_action
        steps = super().step(actions)
        for step in steps.values():
            step.reward[:] = 0
        if (ends := steps[LEARNER].done).any():
            steps[LEARNER].reward[ends], self._is_won = self._is_won, False
        return steps


def with_rivals(rivals, ratio=0.5, **changes):
    return {"A": changed(SHORT, self_play__rivals=rivals, self_play__play_against_rivals_ratio=ratio, **changes)}


def always_one(folder, brain=BRAIN):
    """A model of another size than the learner's, whose action is 1."""
    policy = Policy(brain, {"network_settings": {"hidden_units": 5, "deterministic": True}})
    policy.set_weights({name: np.full_like(each, 9 * ("bias" in name)) for name, each in policy.get_weights().items()})
    export_onnx(policy, path := folder / "Boss.onnx")
    return str(path)


@pytest.mark.parametrize("games", [1, 2])
@pytest.mark.slow
def test_no_game_in_which_the_idle_player_had_a_part_counts_towards_the_elo(tmp_path, games):
    played = [Scored(0) for _ in range(games)]
    _, logged = run_inline(tmp_path, played, with_rivals("Idle"))
    assert 0.3 < np.mean(np.equal(played[0].actions[OPPONENT], 0)) < 0.7 and 0 not in played[0].actions[LEARNER]
    assert np.mean(logged["A", "Environment/Cumulative Reward"]) > 0.4
    assert set(logged["A", "Self-play/ELO"]) == {1200}


@pytest.mark.slow
def test_a_frozen_model_plays_as_it_is_and_has_a_rating_that_a_resume_keeps(tmp_path):
    game, settings = Scored(1), with_rivals([always_one(tmp_path)], ratio=1)
    run, _ = run_inline(tmp_path, game, settings)
    before = read_checkpoint(run / "A/checkpoint.pt")["self_play"]
    boss = before["rivals_in_play"][1]
    assert set(game.actions[OPPONENT]) == {1}
    assert before["elo"] - 1200 == pytest.approx(1200 - before["rivals"][boss]) and before["elo"] > 1220
    shared = shared_yaml(run / "configuration.yaml") + shared_checkpoint(run / "A/checkpoint.pt")
    assert tmp_path.name.encode() not in shared
    run_inline(tmp_path, Scored(1), settings, resume=True)
    np.testing.assert_equal(read_checkpoint(run / "A/checkpoint.pt")["self_play"], before)

    # A run is a model too, and a team for which a rival has played acts for itself again when its turn comes.
    game, settings = Scored(0), with_rivals(["idle", str(run)], 1, self_play__team_change=200)
    run_inline(tmp_path, game, settings, run_id="next")
    for key, learning, resting in [(LEARNER, np.s_[:190], np.s_[230:]), (OPPONENT, np.s_[230:], np.s_[:190])]:
        assert 0 not in game.actions[key][learning] and 0 in game.actions[key][resting]


@pytest.mark.slow
def test_a_rival_that_cannot_play_is_refused_before_any_step(tmp_path):
    other = always_one(tmp_path, behavior([3], continuous=1))
    for rival, message in [("idel", "write idle, random, or the path"), (other, "Boss.onnx' does not fit the game")]:
        with pytest.raises(PlayCoachError, match=message):
            run_inline(tmp_path, game := Scored(0), with_rivals([rival], ratio=0.001), force=True)
        assert not game.actions[LEARNER]
    with pytest.raises(PlayCoachError, match="no ELO"):
        TrainerSettings.of(with_rivals(["idle", "random"], ratio=1)["A"])


def test_the_baselines_keep_to_masks_and_bounds():
    count = 600
    forbidden = np.tile([True, False, True, False], (count, 1))
    step = BatchedStepResult(
        [], np.zeros(count), np.arange(count) < 100, np.zeros(count), np.arange(count), [forbidden]
    )
    box = spaces.Box(np.float32([10, -np.inf]), np.float32([20, np.inf]))
    task, spec = BehaviorSpaces(box, spaces.Tuple([box, spaces.Discrete(4)])), ActionSpec(2, (4,))
    idle, drawn = IdlePlayer(task).act(step, spec), RandomPlayer(task).act(step, spec)
    assert idle.continuous.tolist() == [[10, 0]] * 500 and idle.discrete.tolist() == [[1]] * 500
    np.testing.assert_allclose(
        np.quantile(drawn.continuous, [0, 0.5, 1], axis=0), [[10, -1], [15, 0], [20, 1]], 0.05, 0.1
    )
    np.testing.assert_allclose(np.bincount(drawn.discrete[:, 0]), [0, 250, 0, 250], rtol=0.15)
