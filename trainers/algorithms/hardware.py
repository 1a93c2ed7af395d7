"""Which device learns, and on how many threads."""

from __future__ import annotations

import logging
import math

import torch

from envs.spaces import BehaviorSpaces, leaf_spaces
from trainers.algorithms.base import Learner
from trainers.errors import SettingsError
from trainers.networks.actor import Actor
from trainers.settings import TrainerSettings
from trainers.system.gpus import failure_of, install_advice

logger = logging.getLogger(__name__)

_AVAILABLE_THREADS = torch.get_num_threads()
# Below this many multiplications in a minibatch, a further thread costs more than it saves.
_WORK_PER_THREAD = 6_000_000
# Below this many, a CPU is done in about the time that launching a GPU's kernels takes. An estimate.
_WORK_FOR_A_GPU = 30_000_000


def choose_device(name: str | None, suits_gpu: bool = True) -> torch.device:
    """The named one, or else CUDA if the network suits it and it works. Apple's `mps` is used only by name."""
    if name is not None:
        return _named_device(name)
    if not suits_gpu:
        return torch.device("cpu")
    failure = failure_of(torch.device("cuda")) if torch.cuda.is_available() else "it finds no CUDA device"
    if failure is None:
        return torch.device("cuda")
    if (advice := install_advice()) or torch.cuda.is_available():
        logger.warning(
            "A GPU would probably learn this network faster, but torch %s cannot use this machine's (%s), so the CPU "
            "learns.\nFix: %s",
            *(torch.__version__, failure, advice or "--torch-device=cpu turns this warning off."),
        )
    return torch.device("cpu")


def _named_device(name: str) -> torch.device:
    gpus = range(torch.cuda.device_count())
    usable = ["cpu", *(["cuda"] if gpus else []), *(f"cuda:{index}" for index in gpus)]
    usable += ["mps"] if torch.backends.mps.is_available() else []
    if name not in usable:
        cause = f"The device {name!r} is not available to torch {torch.__version__}."
        remedy = f"set --torch-device to {' or '.join(usable)}, or leave it out."
    elif failure := failure_of(torch.device(name)):
        cause = f"The device {name!r} fails with torch {torch.__version__} ({failure})."
        remedy = "set --torch-device to cpu."
    else:
        return torch.device(name)
    may_be_the_build = name.startswith("cuda") and (name in usable or not gpus)
    if may_be_the_build and (advice := install_advice()):
        remedy += f" Or {advice}"
    raise SettingsError(f"{cause}\nFix: {remedy}")


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return f"the GPU {torch.cuda.get_device_name(device)} ({device})"
    return "the CPU" if device.type == "cpu" else f"the GPU ({device})"


def suits_gpu(spaces: BehaviorSpaces, settings: TrainerSettings) -> bool:
    """Images, entity buffers and a user's own body are taken to."""
    shapes, network = [leaf.shape for leaf in leaf_spaces(spaces.observation)], settings.network_settings
    if network.body or any(len(shape) > 1 for shape in shapes):
        return True
    width = network.hidden_units
    per_row = width * (sum(map(math.prod, shapes)) + width * (network.num_layers - 1 + width * bool(spaces.goals)))
    per_row += 2 * memory.memory_size * (width + memory.memory_size // 2) if (memory := network.memory) else 0
    return per_row * settings.hyperparameters.batch_size >= _WORK_FOR_A_GPU


def use_threads_for(trainer: Learner, busy_cores: int = 0) -> None:
    wanted = _work_per_row(trainer.actor) * trainer.settings.hyperparameters.batch_size // _WORK_PER_THREAD
    wanted = max(wanted, trainer.FEWEST_THREADS)
    if (threads := max(1, min(wanted, _AVAILABLE_THREADS - busy_cores))) != torch.get_num_threads():
        torch.set_num_threads(threads)


def _work_per_row(actor: Actor) -> int:
    pixels = sum(math.prod(actor.spec.sensors[index][:2]) for index in actor.spec.of_rank(3))
    return sum(parameter.numel() for parameter in actor.parameters()) + 200 * pixels
