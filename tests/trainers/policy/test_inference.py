import io
import os
import sys

import numpy as np
import pytest
import torch
from gymnasium import spaces
from mlagents_envs.base_env import ActionSpec, BehaviorSpec

from envs.brain import observation_spec
from envs.spaces import BehaviorSpaces
from tests.support.brains import KINDS, LSTM, behavior, network, stirred
from tests.support.games import Mixed
from trainers.errors import CheckpointError, ConnectorError
from trainers.policy import (
    Policy,
    create_connectors_for_policy,
    load_policies_from_checkpoint,
    local_policy_inference,
    restore_connectors_for_policy,
)
from trainers.policy.checkpoint import FORMAT_VERSION, differences, encode_checkpoint, policy_from_state, policy_state


def saved(folder, policy, name="B"):
    (folder / name).mkdir()
    state = {"behavior": name, "step": 0, "policy": policy_state(policy)}
    (folder / name / "checkpoint.pt").write_bytes(encode_checkpoint(state))
    return folder / name / "checkpoint.pt"


GYM = (
    BehaviorSpaces(Mixed.observation_space, Mixed.action_space),
    network(normalize=True) | {"connectors": ["PrevActionAgentConnector", "FrameStackAgentConnector"]},
)


@pytest.mark.parametrize(("brain", "config"), [*KINDS.values(), GYM], ids=[*KINDS, "gym"])
def test_a_loaded_policy_acts_as_the_saved_one_and_its_actions_fit_the_space(tmp_path, brain, config):
    policy = stirred(Policy(brain, config, 0))
    (loaded,) = load_policies_from_checkpoint(saved(tmp_path, policy)).values()
    policy.deterministic = loaded.deterministic = True
    policy.observation_space.seed(0)
    for obs in (policy.observation_space.sample() for _ in range(3)):
        (output,) = local_policy_inference(loaded, "env", "agent", obs)
        np.testing.assert_equal([output], local_policy_inference(policy, "env", "agent", obs))
        assert output[0] in loaded.action_space
    assert all(held.count == 50 for held in loaded.filters.values())


def test_local_inference_keeps_memory_per_agent_and_takes_masks():
    policy = Policy(behavior([2], branches=[3]), network(**LSTM), 0)

    def memory(env, agent):
        ((action, (state,), _),) = local_policy_inference(
            policy, env, agent, [1.0, 2.0], action_mask=[True, True, False]
        )
        assert action == 2
        return state.tolist()

    first, second = memory(0, "a"), memory(0, "a")
    assert first != second and memory(0, "b") == memory(1, "a") == first
    policy.reset(0, "a")
    assert (memory(0, "a"), memory(0, "b")) == (first, second)
    with pytest.raises(ConnectorError, match=r"\(2,\).*\(3,\)"):
        local_policy_inference(policy, 0, "a", np.zeros(3))


def test_connectors_are_created_logged_and_restored(caplog):
    policy = Policy(behavior([2], continuous=1))
    caplog.set_level("INFO")
    create_connectors_for_policy(policy, {"connectors": [{"ClipRewardAgentConnector": {"limit": 2}}]})
    assert "ClipRewardAgentConnector" in caplog.text and "SquashActionsConnector" in caplog.text
    for pipeline in (policy.agent_connectors, policy.action_connectors):
        assert restore_connectors_for_policy(policy, pipeline.to_config()) == pipeline


def test_behaviors_are_picked_from_a_run_folder(tmp_path):
    with pytest.raises(CheckpointError, match=r"no checkpoint\.pt"):
        load_policies_from_checkpoint(tmp_path)
    for name in "AB":
        saved(tmp_path, Policy(behavior([2], continuous=1)), name)
    assert list(load_policies_from_checkpoint(str(tmp_path))) == ["A", "B"]
    assert (
        list(load_policies_from_checkpoint(tmp_path, ["B"]))
        == list(load_policies_from_checkpoint(tmp_path / "B"))
        == ["B"]
    )
    with pytest.raises(CheckpointError, match=r"no behavior 'C'.*'A', 'B'"):
        load_policies_from_checkpoint(tmp_path, ["C"])


def test_loading_imports_nothing_and_runs_nothing(tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("class Planted: pass", encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    path = saved(tmp_path, Policy(behavior([2], continuous=1)))
    state = torch.load(path, weights_only=True)
    state["policy"]["settings"]["connectors"] = [{"planted:Planted": {}}]
    state["policy"]["connectors"]["agent"][1].append(["planted:Planted", {}])
    torch.save(state, path)
    with pytest.raises(ConnectorError, match=r"planted:Planted(.|\n)*register_connector"):
        load_policies_from_checkpoint(path)

    class Runs:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save(state | {"extra": Runs()}, path)
    with pytest.raises(CheckpointError):
        load_policies_from_checkpoint(path)
    assert "planted" not in sys.modules and not (tmp_path / "ran").exists()


def test_a_damaged_or_newer_checkpoint_is_named(tmp_path):
    path = saved(tmp_path, Policy(behavior([2], continuous=1)))
    data, newer = path.read_bytes(), io.BytesIO()
    torch.save(torch.load(path, weights_only=True) | {"format_version": FORMAT_VERSION + 1}, newer)
    middle = len(data) // 2
    flipped = data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]
    for content, words in [(data[:middle], "damaged"), (flipped, "damaged"), (newer.getvalue(), "upgrade")]:
        path.write_bytes(content)
        with pytest.raises(CheckpointError, match=f"checkpoint.pt(.|\n)*{words}"):
            load_policies_from_checkpoint(path)


def test_a_torch_file_of_something_else_is_named(tmp_path):
    torch.save({"weights": torch.zeros(2)}, tmp_path / "other.pt")
    with pytest.raises(CheckpointError, match="neither PlayCoach nor mlagents-learn"):
        load_policies_from_checkpoint(tmp_path / "other.pt")
    torch.save({"Policy": {"layer.weight": torch.zeros(2)}, "global_step": {}}, tmp_path / "old.pt")
    with pytest.raises(CheckpointError, match="whose network is not known here"):
        load_policies_from_checkpoint(tmp_path / "old.pt")


def test_the_mask_in_a_dict_observation_is_obeyed():
    space = spaces.Dict(action_mask=spaces.MultiBinary(4), observation=spaces.Discrete(2))
    policy, obs = (
        Policy(BehaviorSpaces(space, spaces.Discrete(4)), seed=0),
        {"action_mask": [0, 1, 0, 1], "observation": 1},
    )
    assert {local_policy_inference(policy, 0, 0, obs)[0][0] for _ in range(40)} == {1, 3}


def test_other_action_bounds_are_a_difference():
    wide, narrow = (Policy(BehaviorSpaces(spaces.Box(0, 1, (1,)), spaces.Box(-n, n, (1,)))) for n in (5, 1))
    assert differences(narrow, policy_state(wide)) == ["action bounds: was [(-5.0, 5.0)], is now [(-1.0, 1.0)]"]


def test_a_checkpoint_keeps_the_names_of_the_sensors_and_one_without_them_opens(tmp_path):
    sensors = [observation_spec([3], "Rays"), observation_spec([2], "VectorSensor_size2")]
    policy = Policy(BehaviorSpec(sensors, ActionSpec(1, ())))
    (loaded,) = load_policies_from_checkpoint(saved(tmp_path, policy)).values()
    assert loaded.spaces.names == ("Rays", "VectorSensor_size2")
    assert loaded.spaces.to_behavior_spec().observation_specs == sensors
    state = policy_state(policy)
    del state["spaces"]["names"]
    assert policy_from_state(state).spaces.names == ()
