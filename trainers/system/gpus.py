"""Why torch cannot use a GPU, and what to do about it."""

from __future__ import annotations

import os
import subprocess
import sys

import torch

# This release has a build for CUDA 12.6, for compute capabilities 5 to 9, and one for CUDA 13.0, for newer GPUs.
_TORCH_TO_INSTALL = "2.13.0"
_OLDEST_CAPABILITY, _FIRST_FOR_CUDA_13 = 5, 10
_SECONDS_TO_ASK = 10


def failure_of(device: torch.device) -> str | None:
    """What stops a first small computation. torch also lists a GPU that its build has no kernels for."""
    try:
        torch.ones(2, device=device).sum().item()
    except RuntimeError as error:
        return str(error).partition("\n")[0]
    return None


def nvidia_gpu() -> tuple[str, float] | None:
    """(name, compute capability) of the machine's first one, as its driver tells. It needs no CUDA build of torch."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):  # Hidden on purpose.
        return None
    command = ["nvidia-smi", "--query-gpu=name,compute_cap", "--format=csv,noheader"]
    try:
        answer = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=_SECONDS_TO_ASK, check=True)
        name, capability = answer.stdout.partition("\n")[0].rsplit(",", 1)
        return name, float(capability)
    except (OSError, subprocess.SubprocessError, ValueError):
        return None


def install_advice() -> str | None:
    """How to make torch use the machine's NVIDIA GPU. None if there is none that a build of torch supports."""
    name, capability = nvidia_gpu() or ("", 0)
    if capability < _OLDEST_CAPABILITY:
        return None
    build = "cu130" if capability >= _FIRST_FOR_CUDA_13 else "cu126"
    if torch.__version__.endswith(build):
        return f"update the NVIDIA driver of the {name}."
    return (
        f"to use the {name}, update its driver if that is old, end this run, and install torch's build for it:\n"
        f"    {_python()} -m pip install torch=={_TORCH_TO_INSTALL}+{build} "
        f"--index-url https://download.pytorch.org/whl/{build}"
    )


def _python() -> str:
    """That of this environment, which need not be the one on the PATH."""
    return f'"{sys.executable}"' if " " in sys.executable else sys.executable
