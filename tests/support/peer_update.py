"""Run by mlagents-learn's Python: makes its PPO trainer learn from given trajectories, and saves the weights."""

import json
import sys

import numpy as np
from mlagents.plugins.trainer_type import register_trainer_plugins
from mlagents.trainers.behavior_id_utils import BehaviorIdentifiers
from mlagents.trainers.ppo.trainer import PPOTrainer
from mlagents.trainers.settings import RunOptions
from mlagents.trainers.torch_entities.action_log_probs import LogProbsTuple
from mlagents.trainers.trajectory import AgentExperience, Trajectory
from mlagents_envs import base_env as env

with open(sys.argv[1], encoding="utf-8") as file:
    job = json.load(file)
register_trainer_plugins()
settings = RunOptions.from_dict({"behaviors": {"B": job["settings"]}}).behaviors["B"]
plain = (env.DimensionProperty.NONE,), env.ObservationType.DEFAULT, ""
spec = env.BehaviorSpec([env.ObservationSpec((size,), *plain) for size in (3, 4)], env.ActionSpec(2, (3,)))
trainer, key = PPOTrainer("B", 1, settings, True, False, 0, "unused"), BehaviorIdentifiers.from_name_behavior_id("B")
trainer.add_policy(key, trainer.create_policy(key, spec))


def weights():
    networks = {"actor": trainer.policy.actor, "critic": trainer.optimizer.critic}
    return {part: {name: w.tolist() for name, w in net.state_dict().items()} for part, net in networks.items()}


def experience(obs, reward, done, interrupted, sample, log_probs):
    action = env.ActionTuple(np.float32(sample[:2]), np.int32(sample[2:]))
    probs = LogProbsTuple(np.float32(log_probs[:2]), np.float32(log_probs[2:]))
    obs, ended = [np.float32(sensor) for sensor in obs], done or interrupted
    return AgentExperience(obs, reward, ended, action, probs, None, action.discrete, interrupted, None, [], 0.0)


before = weights()
for trajectories in job["updates"]:
    for steps, next_obs, agent in trajectories:
        following = [np.float32(sensor) for sensor in next_obs]
        trainer._process_trajectory(Trajectory([experience(*step) for step in steps], following, [], agent, "B"))
    trainer._update_policy()
with open(sys.argv[1], "w", encoding="utf-8") as file:
    json.dump([before, weights()], file)
