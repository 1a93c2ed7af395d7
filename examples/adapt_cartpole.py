"""Train CartPole, then let connectors carry the policy over to a CartPole that is encoded differently."""

import tempfile
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from trainers.buffers import SampleBatch
from trainers.connectors import (
    ActionConnector,
    ActionConnectorDataType,
    AgentConnector,
    AgentConnectorDataType,
    ConnectorContext,
)
from trainers.policy import Policy, load_policies_from_checkpoint, local_policy_inference
from trainers.run import train
from trainers.settings import load_options, preset_path


def changed_cartpole() -> gymnasium.Env:
    """Observations come in reverse order and a hundred times larger; 1 pushes left and -1 right."""
    env = gymnasium.wrappers.TransformObservation(
        gymnasium.make("CartPole-v1"), lambda obs: 100 * obs[::-1], spaces.Box(-np.inf, np.inf, (4,))
    )
    return gymnasium.wrappers.TransformAction(env, lambda push: int(push < 0), spaces.Discrete(3, start=-1))


class OldObservations(AgentConnector):
    def transform(self, ac_data: AgentConnectorDataType) -> AgentConnectorDataType:
        restored = ac_data.data[SampleBatch.NEXT_OBS][..., ::-1] / 100
        return ac_data._replace(data={**ac_data.data, SampleBatch.NEXT_OBS: restored})


class NewActions(ActionConnector):
    def transform(self, ac_data: ActionConnectorDataType) -> ActionConnectorDataType:
        actions, states, fetches = ac_data.output
        return ac_data._replace(output=(1 - 2 * actions, states, fetches))


def mean_return(policy: Policy, env: gymnasium.Env, episodes: int = 20) -> float:
    total = 0.0
    for episode in range(episodes):
        obs, over = env.reset(seed=episode)[0], False
        while not over:
            ((action, _, _),) = local_policy_inference(policy, "env", "cart", obs)
            obs, reward, terminated, truncated, _ = env.step(action)
            total, over = total + float(reward), terminated or truncated
        policy.reset("env", "cart")
    return total / episodes


def main() -> None:
    with tempfile.TemporaryDirectory() as results:
        overrides: dict[str, Any] = {"env_settings": {"seed": 1}, "checkpoint_settings": {"results_dir": results}}
        run_folder = train(load_options(preset_path("cartpole"), overrides))
        policy = load_policies_from_checkpoint(run_folder, seed=0)["CartPole-v1"]
    print(f"CartPole-v1: mean return {mean_return(policy, gymnasium.make('CartPole-v1')):.1f}")
    print(f"Changed, without connectors: mean return {mean_return(policy, changed_cartpole()):.1f}")
    ctx = ConnectorContext.from_policy(policy)
    policy.agent_connectors.prepend(OldObservations(ctx))
    policy.action_connectors.append(NewActions(ctx))
    print(f"Changed, with connectors: mean return {mean_return(policy, changed_cartpole()):.1f}")


if __name__ == "__main__":
    main()
