"""What GPUs do differently. No GPU is needed: its driver, its errors and its rounding are imitated."""

import logging
import subprocess
import sys
import warnings
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from envs.games.ball import Ball
from tests.support.brains import KINDS, LSTM, behavior, network, stirred
from tests.support.games import CountingConnector
from tests.support.inline import run_inline
from tests.support.toys import ECHO, Echo
from tests.support.training import new_trainer
from trainers.algorithms import PPOTrainer
from trainers.errors import PlayCoachError, SettingsError
from trainers.policy import Policy, export_onnx
from trainers.policy.checkpoint import read_checkpoint
from trainers.policy.custom_body import NetworkBody
from trainers.system.devices import choose_device, device_name
from trainers.testing import simulate_trajectory

NO_KERNELS = RuntimeError("CUDA error: no kernel image is available for execution on the device\nCompile with...")


@pytest.fixture
def machine(monkeypatch):
    """`driver` is what nvidia-smi prints, `cuda` whether torch lists a GPU, and `failure` what using that raises."""

    def imitate(driver=None, cuda=False, failure=None, mps=False, build="cpu"):
        answer = {"return_value": SimpleNamespace(stdout=driver)} if driver else {"side_effect": FileNotFoundError}
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(subprocess, "run", mock.Mock(**answer))
        monkeypatch.setattr(torch, "__version__", f"2.13.0+{build}")
        monkeypatch.setattr(torch, "ones", mock.Mock(side_effect=failure))
        monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: int(cuda))
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "RTX 3060")
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)

    return imitate


@pytest.mark.parametrize(
    ("found", "words"),
    [
        ({"driver": "NVIDIA GeForce RTX 3060, 8.6\n"}, "pip install torch==2.13.0+cu126 --index-url"),
        (
            {"driver": "NVIDIA GeForce RTX 5070, 12.0\nNVIDIA T400, 7.5\n"},
            "pip install torch==2.13.0+cu130 --index-url",
        ),
        ({"driver": "GTX 1060, 6.1", "cuda": True, "failure": NO_KERNELS, "build": "cu130"}, "torch==2.13.0+cu126"),
        ({"driver": "RTX 3060, 8.6", "build": "cu126"}, "update the NVIDIA driver"),
    ],
)
@pytest.mark.slow
def test_an_nvidia_gpu_that_torch_cannot_use_comes_with_the_remedy(machine, caplog, found, words):
    machine(**found)
    assert choose_device(None, suits_gpu=False).type == "cpu" and not caplog.text
    assert choose_device(None).type == "cpu" and words in caplog.text
    with pytest.raises(SettingsError) as refusal:
        choose_device("cuda")
    assert words in str(refusal.value)


@pytest.mark.parametrize("driver", [None, "GeForce GT 730, 3.5", "No devices were found"])
@pytest.mark.slow
def test_nothing_is_said_without_a_gpu_that_could_help(machine, caplog, driver):
    machine(driver)
    assert choose_device(None).type == "cpu" and not caplog.text


@pytest.mark.slow
def test_a_gpu_that_is_hidden_on_purpose_is_left_alone(machine, monkeypatch, caplog):
    machine("RTX 3060, 8.6")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert choose_device(None).type == "cpu" and not caplog.text


@pytest.mark.slow
def test_a_working_gpu_is_used_and_named_and_mps_only_by_name(machine):
    machine(cuda=True)
    assert device_name(choose_device(None)) == "the GPU RTX 3060 (cuda)"
    with pytest.raises(SettingsError, match="cpu or cuda or cuda:0,"):
        choose_device("mps")
    machine(mps=True)
    assert [choose_device(name).type for name in (None, "mps")] == ["cpu", "mps"]


@pytest.mark.slow
def test_a_full_gpu_is_explained_and_the_run_is_saved(tmp_path, caplog):
    full = torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")
    with caplog.at_level(logging.INFO, "trainers"), mock.patch.object(PPOTrainer, "learn", side_effect=full):
        with pytest.raises(PlayCoachError, match=r"run out of memory.\nFix: lower batch_size"):
            run_inline(tmp_path, Echo(), {"Echo": ECHO})
    assert "Echo learns on the CPU." in caplog.text
    assert read_checkpoint(tmp_path / "results/ppo/Echo/checkpoint.pt")["step"] > 0


def test_a_gpus_rounding_does_not_refuse_an_export(tmp_path):
    policy = stirred(Policy(*KINDS["simple"], seed=0))
    export_onnx(policy, tmp_path / "exact.onnx")
    for conv in policy.network.body.images["0"].convs:
        conv.register_forward_hook(lambda layer, inputs, output: output * 1.05)
    export_onnx(policy, tmp_path / "rounded.onnx")
    assert (tmp_path / "rounded.onnx").read_bytes() == (tmp_path / "exact.onnx").read_bytes()


@pytest.mark.slow
def test_a_refused_export_neither_ends_a_run_nor_blocks_its_resume(tmp_path, caplog):
    connectors = [{"tests.support.games:CountingConnector": {"scale": 50}}]
    settings = {"connectors": connectors, "checkpoint_interval": 100, "best_episodes": 2, **network()}
    settings |= {"hyperparameters": {"batch_size": 32, "buffer_size": 64}, "time_horizon": 8}
    run, _ = run_inline(tmp_path, Ball(), {"3DBall": settings | {"max_steps": 200}})
    earlier = (run / "3DBall.onnx").read_bytes()
    with mock.patch.object(CountingConnector, "to_onnx", lambda self, graph, tensors: tensors):
        run_inline(tmp_path, Ball(), {"3DBall": settings | {"max_steps": 1500}}, resume=True)
    assert read_checkpoint(run / "3DBall/checkpoint.pt")["step"] >= 1500 and (run / "3DBall-best.pt").exists()
    assert "differ from the policy's" in caplog.text and not (run / "3DBall.onnx").exists()
    assert (run / "3DBall/3DBall-earlier.onnx").read_bytes() == earlier
    run_inline(tmp_path, Ball(), {"3DBall": settings | {"max_steps": 1500}}, resume=True)
    assert (run / "3DBall.onnx").read_bytes() != earlier


class Recurrent(NetworkBody):
    def __init__(self, spec):
        super().__init__(spec)
        self.lstm = torch.nn.LSTM(2, 4, num_layers=2, dropout=0.5, batch_first=True)

    def forward(self, sensors):
        self.lstm.flatten_parameters()
        return self.lstm(sensors[0].reshape(-1, 2, 2))[0][:, -1]


def test_recurrent_layers_learn_under_cudnns_rules(monkeypatch):
    forward = torch.nn.LSTM.forward

    def like_cudnn(lstm, *arguments):
        if torch.is_grad_enabled() and not lstm.training:
            raise RuntimeError("cudnn RNN backward can only be called in training mode")
        if lstm.weight_ih_l0.storage_offset():
            warnings.warn("RNN module weights are not part of single contiguous chunk of memory.", stacklevel=1)
        return forward(lstm, *arguments)

    def move_to_new_storage(lstm):
        for parameter in lstm.parameters():
            parameter.data = parameter.data.clone()

    monkeypatch.setitem(sys.modules, "mine", sys.modules[__name__])
    monkeypatch.setattr(torch.nn.LSTM, "forward", like_cudnn)
    monkeypatch.setattr(torch.nn.LSTM, "flatten_parameters", move_to_new_storage)
    brain = behavior([4], continuous=1)
    with warnings.catch_warnings(action="error"):
        trainer = new_trainer(brain, {"hyperparameters": {"batch_size": 8}, **network(body="mine:Recurrent", **LSTM)})
        before = trainer.policy.get_weights()
        trainer.process_trajectory(simulate_trajectory(16, brain))
        trainer.update()
        body, sensors = trainer.actor.body.custom, [torch.rand(5, 4)]
        assert torch.equal(body(sensors), body(sensors))  # No dropout.
    after = trainer.policy.get_weights()
    assert [name for name in before if "lstm" in name and np.array_equal(before[name], after[name])] == []


class WithoutFloat64(TorchDispatchMode):
    """As on Apple's GPUs."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        for tensor in (*args, result):
            assert getattr(tensor, "dtype", None) != torch.float64, function
        return result


@pytest.mark.parametrize("trainer_type", ["ppo", "sac", "poca", "fast_ppo", "fast_sac", "fast_poca"])
def test_learning_needs_no_float64(trainer_type):
    brain, own = behavior([4], continuous=1, branches=[2]), network(normalize=True)
    config = {"trainer_type": trainer_type, "hyperparameters": {"batch_size": 8}, **own}
    if trainer_type != "fast_sac":
        config["reward_signals"] = {"extrinsic": {}, "curiosity": own, "rnd": own}
    if "sac" in trainer_type:
        config["hyperparameters"]["buffer_init_steps"] = 0
    with WithoutFloat64():
        trainer = new_trainer(brain, config)
        before = trainer.policy.get_weights()
        trainer.process_trajectory(simulate_trajectory(32, brain, group_size=2))
        trainer.update()
    assert not np.array_equal(before["mean.weight"], trainer.policy.get_weights()["mean.weight"])
