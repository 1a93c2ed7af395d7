"""The systems that PlayCoach's dependencies exist for.

run.py and setup.py read this before anything is installed, so it imports only the standard library.
"""

from __future__ import annotations

import os
import platform
import re
import sys
import sysconfig
from typing import NamedTuple

OVERRIDE = "PLAYCOACH_ANY_PLATFORM"

_NEWEST_PYTHON_ON_WINDOWS = (3, 14)
_NEWEST_PYTHON_ON_MACOS = {"11": (3, 12), "12": (3, 12), "13": (3, 13)}  # onnxruntime has left these behind.


class Platform(NamedTuple):
    system: str  # As in sys.platform.
    processor: str  # The one that this Python was built for.
    python: tuple[int, int]
    macos: str = ""  # Its major version.


def this_platform() -> Platform:
    # On Windows, platform.machine() names the real processor even to an emulated Python.
    processor = sysconfig.get_platform().removeprefix("win-") if sys.platform == "win32" else platform.machine()
    return Platform(sys.platform, processor, sys.version_info[:2], platform.mac_ver()[0].partition(".")[0])


def why_unsupported(here: Platform) -> str | None:
    newest_python = None
    if here.system == "win32":
        name, newest_python = "Windows", _NEWEST_PYTHON_ON_WINDOWS
        if here.processor != "amd64":
            kind = "Python for Arm" if here.processor == "arm64" else "a 32-bit Python"
            return f"its libraries are not made for {kind} on Windows.\nFix: install the 64-bit (x64) Python."
    elif here.system == "darwin":
        name, newest_python = f"macOS {here.macos}", _NEWEST_PYTHON_ON_MACOS.get(here.macos)
        if here.processor != "arm64":
            return (
                "PyTorch is no longer made for Intel Macs, and this Python is one for Intel.\n"
                "Fix: on a Mac with an Apple chip, install a Python for it (arm64). Otherwise use another computer."
            )
    elif here.system != "linux" or here.processor not in ("x86_64", "aarch64"):
        return (
            f"its libraries are not made for {here.system} on {here.processor}.\n"
            "Fix: use 64-bit Windows or Linux, or a Mac with an Apple chip."
        )
    if newest_python and here.python > newest_python:
        found, wanted = (f"{major}.{minor}" for major, minor in (here.python, newest_python))
        return f"its libraries are not made for Python {found} on {name}.\nFix: install Python {wanted}, and use that."
    return None


def require_supported() -> None:
    if (reason := why_unsupported(this_platform())) and not os.environ.get(OVERRIDE):
        sys.exit(
            f"PlayCoach cannot be installed here: {reason}\nTo try all the same, set the variable {OVERRIDE} to 1."
        )


def explain_missing_runtime(error: BaseException) -> str | None:
    """A message if this is how torch or onnxruntime fails on a Windows that lacks Microsoft's C++ libraries."""
    signs = r"Error loading .*\btorch\b.*\.dll|DLL load failed while importing (onnx|_C\b)"
    if not isinstance(error, OSError | ImportError) or not re.search(signs, str(error)):
        return None
    return (
        f"A library could not be loaded, probably for want of the Visual C++ runtime: {error}\n"
        "Fix: install Microsoft's Visual C++ Redistributable for x64, from "
        "https://aka.ms/vs/17/release/vc_redist.x64.exe, and try again."
    )
