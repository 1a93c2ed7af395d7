"""The settings of ML-Agents' examples, for the baselines. Only what differs from its defaults is written."""

from __future__ import annotations

from typing import Any

from . import Entry

_CURIOSITY = {"strength": 0.02}
_SELF_PLAY = {"save_steps": 50_000, "team_change": 200_000, "swap_steps": 2000, "window": 10}
_NORMALIZE = {"normalize": True}

# Batch, buffer, time horizon, other hyperparameters, the network, and the rest.
_EXAMPLES: dict[str, tuple[int, int, int, dict[str, Any], dict[str, Any], dict[str, Any]]] = {
    "3DBall": (64, 12000, 1000, {"beta": 0.001, "lambd": 0.99}, _NORMALIZE, {}),
    "3DBallHard": (120, 12000, 1000, {"beta": 0.001}, _NORMALIZE, {}),
    "FoodCollector": (1024, 10240, 64, {}, {"hidden_units": 256, "num_layers": 1}, {}),
    "GridWorld": (32, 256, 5, {}, {"num_layers": 1}, {"reward_signals": {"extrinsic": {"gamma": 0.9}}}),
    "Hallway": (128, 1024, 64, {"beta": 0.03}, {"memory": {"sequence_length": 64, "memory_size": 128}}, {}),
    "PushBlock": (128, 2048, 64, {"beta": 0.01}, {"hidden_units": 256}, {}),
    "Pyramids": (128, 2048, 128, {"beta": 0.01}, {"hidden_units": 512}, {"reward_signals": {"curiosity": _CURIOSITY}}),
    "SoccerTwos": (
        2048,
        20480,
        1000,
        {"learning_rate_schedule": "constant"},
        {"hidden_units": 512},
        {"self_play": _SELF_PLAY},
    ),
    "Sorter": (512, 40960, 256, {"learning_rate_schedule": "constant"}, {}, {}),
    "WallJump": (128, 2048, 128, {}, {"hidden_units": 256}, {}),
}


def example_settings(entry: Entry) -> dict[str, Any]:
    batch, buffer, horizon, hyperparameters, network, rest = _EXAMPLES[entry.example]
    # Our grids are too small for the default convolutions, so they get those that ML-Agents has for boards.
    has_grid = any(len(sensor.shape) == 3 for sensor in entry.game.SPEC.observation_specs)
    encoder = {"vis_encode_type": "match3"} if has_grid else {}
    signals = {"extrinsic": {}} | rest.get("reward_signals", {})
    if "curiosity" in signals:
        signals["curiosity"] = _CURIOSITY | {"network_settings": {"hidden_units": 256} | encoder}
    return rest | {
        "trainer_type": "ppo",
        "hyperparameters": {"batch_size": batch, "buffer_size": buffer} | hyperparameters,
        "network_settings": network | encoder,
        "time_horizon": horizon,
        "reward_signals": signals,
    }
