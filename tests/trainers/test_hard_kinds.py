"""Small games of the kinds that need exploration or memory. Auto learns each, and fails with that switched off."""

import numpy as np
import pytest

from envs.brain import behavior_name
from envs.game import survey
from envs.games.arena import Arena
from envs.games.memory import Memory
from tests.support.brains import behavior
from tests.support.inline import run_inline
from tests.support.playing import mean_return, onnx_player
from tests.support.training import changed, recent, train
from trainers.auto.choice import choose
from trainers.policy import export_onnx
from trainers.settings import TrainerSettings, load_options
from trainers.settings.fields import WITH_ADDITIONS

pytestmark = pytest.mark.slow
AUTO = {"trainer_type": "auto", "hyperparameters": {"updates_per_step": 0.15}}


class Toy(Arena):
    KEY, AGENTS = "Toy?team=0", 20

    def allocate(self):
        self.state = np.zeros((self.count, 2))

    def restart(self, agents):
        self.state[agents] = 0


class KeyThenDoor(Toy):
    """One branch walks, and the other takes the key at the left end. The only reward is at the right end."""

    SPEC, STEP_LIMIT = behavior([2], branches=[3, 2]), 70

    def advance(self, actions):
        (place, key), (walk, take) = self.state.T, actions.discrete.T
        place[:] = (place + walk - 1).clip(-8, 8)
        key += (key == 0) & (place == -8) & (take == 1)
        return 1.0 * (won := (place == 8) & (key == 1)), won

    def observe(self, agents):
        return [self.state[agents].astype(np.float32)]


class GridMaze(Toy):
    """A winding corridor, of which a grid sensor shows the walls and the agent."""

    SPEC, STEP_LIMIT = behavior([5, 6, 2], branches=[4]), 60
    WALLS = np.array([[cell == "#" for cell in row] for row in ("......", "#####.", "......", ".#####", "......")])

    def advance(self, actions):
        wanted = (self.state + np.array([[0, 1], [1, 0], [0, -1], [-1, 0]])[actions.discrete[:, 0]]).clip(0, [4, 5])
        self.state = np.where(self.WALLS[*wanted.astype(int).T, None], self.state, wanted)
        return 1.0 * (won := (self.state == [4, 5]).all(axis=1)), won

    def observe(self, agents):
        grid = np.zeros((len(agents), 5, 6, 2), np.float32)
        grid[..., 0], grid[np.arange(len(agents)), *self.state[agents].astype(int).T, 1] = self.WALLS, 1
        return [grid]


class Tightrope(Toy):
    """Standing is safe. A step with the foot that the sign shows leads on, and one with the other costs 1."""

    SPEC, STEP_LIMIT = behavior([2], branches=[4]), 40

    def advance(self, actions):
        (place, sign), choice = self.state.T, actions.discrete[:, 0]
        fell = choice == 1 - sign
        place[:] = (place + (choice == sign) - (choice == 3)).clip(0)
        sign[:] = self.rng.integers(2, size=self.count)
        return 1.0 * (place == 14) - fell, (place == 14) | fell

    def observe(self, agents):
        return [self.state[agents].astype(np.float32)]


class HiddenSpeed(Toy):
    """It sees where a dot is, and is paid for saying which way it moves."""

    SPEC, STEP_LIMIT = behavior([1], branches=[2]), 20

    def restart(self, agents):
        self.state[agents, 0] = self.rng.uniform(-9, 9, len(agents))

    def advance(self, actions):
        place, speed = self.state.T
        right = (actions.discrete[:, 0] == (speed > 0)) | (self.age == 0)
        speed[:] = self.rng.choice([-0.3, 0.3], self.count)
        place += speed
        return (2 * right - 1) / self.STEP_LIMIT, np.zeros(self.count, bool)

    def observe(self, agents):
        return [self.state[agents, :1].astype(np.float32)]


def learned(kind, steps, folder, **changes):
    """(the exported model's return, the steps that it took)"""
    (seen,) = survey(kind(0)).values()
    settings = choose(seen, TrainerSettings.of(AUTO | {"max_steps": steps})).settings.model_dump(context=WITH_ADDITIONS)
    settings = changed(settings, hyperparameters__batch_size=128, **changes)
    trainer, _, _ = train(kind(0), settings, lambda episodes: recent(episodes, 60) > 0.9)
    export_onnx(trainer.policy, model := folder / f"{behavior_name(kind.KEY)}.onnx")
    return mean_return(kind(1, 100), onnx_player(model), 100), trainer.step


@pytest.mark.parametrize("kind", [KeyThenDoor, GridMaze, Tightrope])
def test_a_rare_reward_is_found_only_by_exploring(kind, tmp_path, caplog):
    caplog.set_level("INFO", "trainers")
    earned, steps = learned(kind, 12_000, tmp_path)
    assert earned > 0.85 and "needs to remember" not in caplog.text
    assert learned(kind, steps, tmp_path, hyperparameters__exploration=0)[0] < 0.3


@pytest.mark.parametrize("kind", [HiddenSpeed, Memory])
def test_it_finds_out_that_it_must_remember(kind, tmp_path, caplog):
    caplog.set_level("INFO", "trainers")
    earned, steps = learned(kind, 10_000, tmp_path)
    assert earned > 0.85 and caplog.text.count("needs to remember") == 1
    assert learned(kind, steps, tmp_path, network_settings__history=0)[0] < 0.3


def test_for_a_package_of_version_1_it_says_so_and_goes_without(tmp_path, caplog):
    settings = {"default_settings": AUTO | {"max_steps": 3500}, "env_settings": {"unity_package": "1.9.1"}}
    run, _ = run_inline(tmp_path, HiddenSpeed(0), load_options(None, settings))
    assert (run / "Toy.onnx").exists() and b"recurrent_in" not in (run / "Toy.onnx").read_bytes()
    assert "a model for an ML-Agents package 1.x cannot" in caplog.text
