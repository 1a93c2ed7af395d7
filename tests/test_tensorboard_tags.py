"""The manual's table of TensorBoard tags lists exactly what runs log."""

import re

import numpy as np
import pytest
from mlagents_envs.base_env import ActionTuple

from tests.support.brains import behavior, network
from tests.support.demos import recorded
from tests.support.games import Noise
from tests.support.inline import run_inline
from tests.support.running import ROOT, scalars, write_config
from trainers.run import train
from trainers.settings import load_options
from trainers.settings.hyperparameters import HYPERPARAMETERS

pytestmark = pytest.mark.slow

BRAIN = behavior([2], continuous=1, branches=(2,))
TABLE = (ROOT / "docs/stuck-agent.md").read_text(encoding="utf-8").partition("| With | Tags |\n|---|---|\n")[2]
ROWS = [
    (re.findall(r"`(.+?)`", when) or [when], re.findall(r"`([\w -]+/.+?)`", tags))
    for when, tags in re.findall(r"^\| (.+?) \| (.+) \|$", TABLE.partition("\n\n")[0], re.M)
]


def listed(features, signals=("Extrinsic",)):
    tags = [tag for when, tags in ROWS if set(when) & set(features) for tag in tags]
    tags = [tag.replace("Ramp/<parameter>", "Ramp/gap").replace("<parameter>", "size") for tag in tags]
    return {tag.replace("<Signal>", signal) for tag in tags for signal in signals}


def logged(run):
    return {tag for tag in scalars(run / "A") if tag and not tag.startswith("Agent/") and tag != "Is Training"}


def short(trainer_type):
    fields = HYPERPARAMETERS[trainer_type].model_fields
    small = {"batch_size": 16, "buffer_size": 32, "buffer_init_steps": 16, "steps_per_update": 16}
    hyperparameters = {key: value for key, value in small.items() if key in fields}
    return network() | {
        "trainer_type": trainer_type,
        "hyperparameters": hyperparameters,
        "max_steps": 200,
        "best_episodes": 2,
    }


@pytest.fixture
def demo(tmp_path):
    def expert(game, obs):
        return ActionTuple(np.zeros((len(obs[0]), 1)), np.zeros((len(obs[0]), 1)))

    return recorded(tmp_path / "a.demo", Noise({"A?team=0": BRAIN}), expert, 20)


@pytest.mark.parametrize("trainer_type", sorted(HYPERPARAMETERS.keys() - {"auto", "bc"}))
def test_each_trainer(tmp_path, trainer_type):
    game = Noise({"A?team=0": BRAIN}, {"A": 2} if "poca" in trainer_type else None)
    run, _ = run_inline(tmp_path, game, {"A": short(trainer_type)})
    assert logged(run) == listed(["Any game", "A score", trainer_type])


def test_a_cost_for_changing_actions(tmp_path):
    run, _ = run_inline(tmp_path, Noise({"A?team=0": BRAIN}), {"A": short("ppo") | {"action_change_cost": 1}})
    assert logged(run) == listed(["Any game", "A score", "ppo", "action_change_cost"])


def test_exploration(tmp_path):
    settings = short("fast_sac")
    settings["hyperparameters"]["exploration"] = 1
    run, _ = run_inline(tmp_path, Noise({"A?team=0": BRAIN}), {"A": settings})
    assert logged(run) == listed(["Any game", "A score", "fast_sac", "exploration"])


def test_cloning(tmp_path, demo):
    settings = {"A": short("bc") | {"behavioral_cloning": {"demo_path": demo}}}
    config = write_config(tmp_path, settings, checkpoint_settings={"results_dir": str(tmp_path)})
    assert logged(train(load_options(config))) == listed(["bc"])


def test_the_features_beside_a_trainer(tmp_path, demo):
    small = {"network_settings": {"hidden_units": 4}}
    signals = {"extrinsic": {}, "curiosity": small, "rnd": small, "gail": small | {"demo_path": demo, "use_vail": True}}
    settings = short("ppo") | {
        "reward_signals": signals,
        "behavioral_cloning": {"demo_path": demo},
        "self_play": {"team_change": 100},
    }
    lessons = [{"name": "a", "value": 1, "completion_criteria": {"behavior": "A"}}, {"name": "b", "value": 2}]
    parameters = {"size": {"curriculum": lessons}, "gap": {"ramp": {"easy": 0, "hard": 1}}}
    config = write_config(tmp_path, {"A": settings}, environment_parameters=parameters)
    run, _ = run_inline(tmp_path, Noise({"A?team=0": BRAIN, "A?team=1": BRAIN}), config)
    features = ["Any game", "ppo", *signals, "use_vail", "behavioral_cloning", "self_play", "curriculum", "ramp"]
    features.append("Teams")
    assert logged(run) == listed(features, [name.capitalize() for name in signals])
