"""The examples in the manual run as they stand."""

import re
import shutil
import subprocess
import sys

import pytest

from tests.support.running import ROOT, learn
from trainers.settings import load_options

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    """The modules of extending.md and the files that name them belong together, and have their own tests."""
    return [
        pytest.param(code, id=f"{page.stem}-{index}")
        for page in PAGES
        for index, code in enumerate(re.findall(f"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.S))
        if page.stem != "extending" or "Connector" in code
    ]


@pytest.mark.xdist_group("trained")
@pytest.mark.parametrize("code", blocks("python"))
def test_python_examples(tmp_path, trained, code):
    if "results/first" in code:
        shutil.copytree(trained("ball"), tmp_path / "results/first")
    if "ball.demo" in code:
        learn(tmp_path, "record", trained("ball"), "--env=builtin:ball", "-o", "ball.demo", "--max-steps=500")
    (tmp_path / "example.py").write_text(code, encoding="utf-8")
    command = [sys.executable, *(["-m", "pytest"] if "def test_" in code else []), "example.py"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8", timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("code", blocks("yaml"))
def test_yaml_examples(tmp_path, code):
    (tmp_path / "example.yaml").write_text(code, encoding="utf-8")
    options = load_options(tmp_path / "example.yaml", strict=True)
    assert options.behaviors or options.environment_parameters
