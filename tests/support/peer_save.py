"""Run by mlagents-learn's Python: trains each case of a JSON file briefly on noise, and saves it as a run would."""

import json
import sys
from pathlib import Path

import numpy as np
from mlagents.plugins.trainer_type import register_trainer_plugins
from mlagents.trainers.behavior_id_utils import BehaviorIdentifiers
from mlagents.trainers.settings import RunOptions
from mlagents.trainers.torch_entities.action_log_probs import LogProbsTuple
from mlagents.trainers.trajectory import AgentExperience, Trajectory
from mlagents_envs import base_env as env

PLAIN, SPATIAL = env.DimensionProperty.NONE, env.DimensionProperty.TRANSLATIONAL_EQUIVARIANCE
PROPERTIES = {1: (PLAIN,), 2: (env.DimensionProperty.VARIABLE_SIZE, PLAIN), 3: (PLAIN, SPATIAL, SPATIAL)}


def sensor(shape, is_goal):
    shape = (shape[2], *shape[:2]) if len(shape) == 3 else tuple(shape)
    return env.ObservationSpec(shape, PROPERTIES[len(shape)], env.ObservationType(int(is_goal)), "")


def noise(spec, memory_size, rng):
    def obs():
        return [np.float32(3 * rng.random(each.shape) ** 3) for each in spec.observation_specs]

    continuous, branches = spec.action_spec
    mask = [np.zeros(size, bool) for size in branches] or None
    steps = []
    for _ in range(16):
        action = env.ActionTuple(np.float32(rng.uniform(-1, 1, continuous)), np.int32(rng.integers(branches)))
        probs = LogProbsTuple(-np.ones(continuous, np.float32), -np.ones(len(branches), np.float32))
        memory = np.zeros(memory_size, np.float32) if memory_size else None
        steps.append(
            AgentExperience(obs(), rng.normal(), False, action, probs, mask, action.discrete, False, memory, [], 0)
        )
    return Trajectory(steps, obs(), [], "0", "B")


trainer_types, _ = register_trainer_plugins()
for name, case in json.loads(Path(sys.argv[1]).read_text(encoding="utf-8")).items():
    settings = RunOptions.from_dict({"behaviors": {"B": case["settings"]}}).behaviors["B"]
    sensors = [sensor(shape, index in case["goals"]) for index, shape in enumerate(case["sensors"])]
    spec = env.BehaviorSpec(sensors, env.ActionSpec(case["continuous"], tuple(case["branches"])))
    trainer = trainer_types[settings.trainer_type]("B", 1, settings, True, False, 0, f"{name}/B")
    key = BehaviorIdentifiers.from_name_behavior_id("B")
    trainer.add_policy(key, trainer.create_policy(key, spec))
    trainer._process_trajectory(noise(spec, trainer.policy.m_size, np.random.default_rng(0)))
    trainer._update_policy()
    trainer.model_saver.save_checkpoint("B", 16)
