"""Which systems are told that they cannot have PlayCoach, and what run.py installs where."""

import runpy
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
from packaging.requirements import Requirement

import run
from tests.support.running import ROOT
from trainers.system import platforms
from trainers.system.platforms import Platform, why_unsupported


@pytest.mark.parametrize(
    ("here", "remedy"),
    [
        (Platform("win32", "amd64", (3, 14)), None),
        (Platform("win32", "amd64", (3, 15)), "install Python 3.14"),
        (Platform("win32", "arm64", (3, 12)), "Python for Arm"),
        (Platform("win32", "win32", (3, 12)), "32-bit"),
        (Platform("darwin", "arm64", (3, 14), "14"), None),
        (Platform("darwin", "arm64", (3, 13), "13"), None),
        (Platform("darwin", "arm64", (3, 14), "13"), "install Python 3.13"),
        (Platform("darwin", "x86_64", (3, 12), "15"), "Intel"),
        (Platform("linux", "aarch64", (3, 11)), None),
        (Platform("linux", "armv7l", (3, 11)), "armv7l"),
    ],
)
def test_which_platforms_are_supported(here, remedy):
    reason = why_unsupported(here)
    assert reason is None if remedy is None else remedy in reason


def test_this_platform_is_recognised():
    assert why_unsupported(platforms.this_platform()) is None


def test_an_unsupported_platform_is_told_before_anything_is_made(tmp_path, monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: "sparc")
    monkeypatch.setattr("sysconfig.get_platform", lambda: "win32")
    with pytest.raises(SystemExit, match="cannot be installed here"):
        run.set_up(tmp_path / "venv")
    with pytest.raises(SystemExit, match="cannot be installed here"):
        runpy.run_path(str(ROOT / "setup.py"))
    assert not list(tmp_path.iterdir())
    monkeypatch.setenv(platforms.OVERRIDE, "1")
    platforms.require_supported()


@pytest.mark.skipif(sys.version_info >= (3, 15), reason="that torch does not exist for this Python")
def test_torch_is_the_tested_release_or_an_older_one_and_one_that_is_there_stays(tmp_path):
    assert run.TORCH in run.install_command(tmp_path)
    offered = ["2.11.0", "2.13.0+cpu", "2.14.1"]
    assert list(Requirement(run.TORCH).specifier.filter(offered)) == offered[:2]
    (tmp_path / "Lib/site-packages/torch-2.9.1.dist-info").mkdir(parents=True)
    assert run.TORCH in run.install_command(tmp_path)
    # Before 2.10, loading a crafted checkpoint could run its code.
    assert '"torch>=2.10"' in (run.ROOT / "pyproject.toml").read_text(encoding="utf-8")
    (tmp_path / "Lib/site-packages/torch-2.14.1+cu130.dist-info").mkdir(parents=True)
    assert run.TORCH not in run.install_command(tmp_path)


def test_a_deep_clone_on_windows_gets_its_environment_in_the_home_folder():
    fits, deep, other = Path("a" * 66), Path("a" * 68), Path("b" * 68)
    assert run.environment_folder(fits, "win32") == fits / ".venv"
    assert run.environment_folder(deep, "linux") == deep / ".venv"
    moved = run.environment_folder(deep, "win32")
    assert moved.parent == Path.home() / ".playcoach" and moved != run.environment_folder(other, "win32")


@pytest.mark.parametrize(
    "error",
    [
        OSError(r'[WinError 126] Module not found. Error loading "C:\v\torch\lib\c10.dll" or one of its dependencies.'),
        ImportError("DLL load failed while importing onnxruntime_pybind11_state: Module not found."),
    ],
)
def test_a_missing_visual_cpp_runtime_is_explained(learn_here, monkeypatch, error):
    monkeypatch.setattr("trainers.run.train", Mock(side_effect=error))
    assert "Visual C++ Redistributable" in learn_here(code=1).err
    assert platforms.explain_missing_runtime(ImportError("No module named 'torch'")) is None
