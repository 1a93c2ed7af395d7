"""Every kind of network that mlagents-learn saves."""

import json
import subprocess
from pathlib import Path

from mlagents_envs.base_env import ActionSpec, BehaviorSpec

from envs.brain import observation_spec


def _case(sensors, continuous=0, branches=(), goals=(), trainer="ppo", signals=(), extra=None, **network):
    hyperparameters = {"batch_size": 8, "buffer_size": 16, "learning_rate": 0.01, **(extra or {})}
    settings = {
        "trainer_type": trainer,
        "hyperparameters": hyperparameters,
        "network_settings": {"hidden_units": 8, **network},
        "reward_signals": {"extrinsic": {}, **{name: {"network_settings": {"hidden_units": 4}} for name in signals}},
    }
    return {"sensors": sensors, "continuous": continuous, "branches": branches, "goals": goals, "settings": settings}


_LSTM = {"memory": {"memory_size": 6, "sequence_length": 4}}
CASES = {
    "vector": _case([[5], [3]], 2, (3, 2), normalize=True, num_layers=3),
    "simple": _case([[20, 24, 3], [2]], 1, (4,)),
    "nature_cnn": _case([[36, 40, 1]], 1, vis_encode_type="nature_cnn"),
    "resnet": _case([[15, 17, 2]], 1, vis_encode_type="resnet"),
    "match3": _case([[5, 6, 2]], 1, vis_encode_type="match3"),
    "fully_connected": _case([[3, 4, 2]], 1, vis_encode_type="fully_connected"),
    "lstm": _case([[3]], 1, (2,), **_LSTM),
    "attention": _case([[4, 3], [5], [2, 6]], 2, normalize=True),
    "entities_alone": _case([[4, 3]], branches=(3,)),
    "goal": _case([[3], [3]], 2, goals=(1,)),
    "shared_critic": _case([[3]], 2, extra={"shared_critic": True}, normalize=True),
    "signals": _case([[3]], 2, (3,), signals=("curiosity", "rnd")),
    "sac": _case([[3]], 2, (3,), trainer="sac", normalize=True),
    "poca": _case([[3], [20, 20, 1]], 1, (3,), trainer="poca", normalize=True, **_LSTM),
}


def spec_of(case):
    sensors = [observation_spec(shape, goal=index in case["goals"]) for index, shape in enumerate(case["sensors"])]
    return BehaviorSpec(sensors, ActionSpec(case["continuous"], tuple(case["branches"])))


def save_with_peer(command, folder):
    """Leaves a run of the behavior B for each case."""
    (folder / "cases.json").write_text(json.dumps(CASES), encoding="utf-8")
    script = Path(__file__).with_name("peer_save.py")
    subprocess.run([Path(command).with_name("python"), "-I", script, "cases.json"], cwd=folder, check=True)
