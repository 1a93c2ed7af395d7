"""Which device learns."""

from __future__ import annotations

import logging

import torch

from trainers.errors import SettingsError
from trainers.system.gpus import failure_of, install_advice

logger = logging.getLogger(__name__)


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
