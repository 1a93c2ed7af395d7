"""Scoring a player on a built-in game, in this process."""

import numpy as np
import onnxruntime
from mlagents_envs.base_env import ActionTuple


def mean_return(game, act, episodes):
    """Of the first `episodes` that start. `act(step)` gives the actions for a step's decisions."""
    steps, running, returns, started = game.reset(), {}, [], 0
    while len(returns) < episodes:
        ((key, step),) = steps.items()
        for agent, reward, done in zip(step.agent_id.tolist(), step.reward.tolist(), step.done, strict=True):
            if agent not in running:
                running[agent], started = 0.0 if started < episodes else np.nan, started + 1
            running[agent] += reward
            if done and not np.isnan(total := running.pop(agent)):
                returns.append(total)
        steps = game.step({key: act(step)})
    return np.mean(returns)


def onnx_player(path, prefix=""):
    """What Unity does with a model, using nothing of ours."""
    onnxruntime.set_seed(0)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, memories = onnxruntime.InferenceSession(str(path), options), {}
    shapes = {given.name: given.shape[1:] for given in session.get_inputs()}

    def act(step):
        for agent in step.agent_id[step.done]:
            memories.pop(agent, None)
        live, ids = ~step.done, step.agent_id[~step.done]
        if not len(ids):
            return None
        feed = {
            f"obs_{i}": o[live].transpose(0, 3, 1, 2) / (255 if o.dtype == np.uint8 else 1) if o.ndim == 4 else o[live]
            for i, o in enumerate(step.obs)
        }
        if "action_masks" in shapes:
            feed["action_masks"] = (
                ~np.hstack(step.action_mask)[live] if step.action_mask else np.ones((len(ids), *shapes["action_masks"]))
            )
        if "recurrent_in" in shapes:
            feed["recurrent_in"] = np.array([memories.get(agent, np.zeros(shapes["recurrent_in"])) for agent in ids])
        values = session.run(None, {name: value.astype(np.float32) for name, value in feed.items()})
        found = {output.name: value for output, value in zip(session.get_outputs(), values, strict=True)}
        memories.update(zip(ids, found.get("recurrent_out", ()), strict=False))
        return ActionTuple(found.get(f"{prefix}continuous_actions"), found.get(f"{prefix}discrete_actions"))

    return act
