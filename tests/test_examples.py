"""The files in examples/ that need other people's tools: the notebook, and Stable-Baselines3."""

import json
import os
import re
import subprocess
import sys
import sysconfig
import urllib.request

import pytest
from jupyter_client.manager import start_new_kernel

from envs.processes import descendants, kill_all
from tests.support.running import ROOT
from trainers.cli.progress import SummaryLines, console_writer
from trainers.policy.checkpoint import read_checkpoint
from trainers.settings import preset_path


@pytest.fixture
def kernel(tmp_path):
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    folders = {name: str(tmp_path) for name in ("IPYTHONDIR", "TMPDIR")}
    manager, client = start_new_kernel(
        cwd=str(tmp_path), env=os.environ | folders | {"PATH": path}, startup_timeout=300
    )
    yield manager, client
    started = descendants(manager.provisioner.pid)
    client.stop_channels()
    manager.shutdown_kernel(now=True)
    kill_all(started)


def run_cell(kernel, source, interrupt_at=None):
    """Gives the cell's outputs as (kind, text). It is interrupted at the first that matches `interrupt_at`."""
    manager, client = kernel
    outputs = []

    def collect(message):
        nonlocal interrupt_at
        content = message["content"]
        text = content.get("text") or content.get("ename") or content.get("data", {}).get("text/html")
        if text:
            outputs.append((message["msg_type"], text))
            if interrupt_at and re.search(interrupt_at, text):
                interrupt_at = None
                manager.interrupt_kernel()

    client.execute_interactive(source, output_hook=collect, stop_on_error=False, timeout=600)
    return outputs


def text_of(outputs, kind):
    return "".join(text for own, text in outputs if own == kind)


@pytest.mark.slow
def test_the_notebook_runs_and_an_interrupted_cell_saves(tmp_path, kernel):
    notebook = json.loads((ROOT / "examples/train.ipynb").read_text(encoding="utf-8"))
    cells = {cell["id"]: "".join(cell["source"]) for cell in notebook["cells"] if cell["cell_type"] == "code"}
    assert list(cells) == ["install", "settings", "train", "tensorboard", "report", "score"]
    assert run_cell(kernel, cells["install"]) == run_cell(kernel, cells["settings"]) == []
    assert text_of(run_cell(kernel, "import os; print('JPY_PARENT_PID' in os.environ)"), "stream") == "True\n"

    def set_max_steps(steps):
        text = re.sub(r"max_steps: \d+", f"max_steps: {steps}", preset_path("ball").read_text(encoding="utf-8"))
        (tmp_path / "ball.yaml").write_text(text, encoding="utf-8")
        run_cell(kernel, "SETTINGS = 'ball.yaml'")

    run = tmp_path / "results/notebook"
    set_max_steps(10**9)
    first = run_cell(kernel, cells["train"], interrupt_at=r"3DBall: [1-9].* mean reward")
    step = read_checkpoint(run / "3DBall/checkpoint.pt")["step"]
    assert text_of(first, "error") == "KeyboardInterrupt" and step > 0 and (run / "3DBall.onnx").exists()

    set_max_steps(last_step := step + 1500)
    second = run_cell(kernel, cells["train"])
    assert f"Resuming 3DBall from step {step}" in text_of(second, "stream") and not text_of(second, "error")
    assert text_of(second, "display_data").count("<progress") == 1
    assert int(re.findall(r'value="(\d+)"', text_of(second, "update_display_data"))[-1]) >= last_step

    port = re.search(r"port = (\d+)", text_of(run_cell(kernel, cells["tensorboard"]), "update_display_data"))[1]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://localhost:{port}/data/logdir") as answer:
        assert json.load(answer)["logdir"] == "results"
    report = text_of(run_cell(kernel, cells["report"]), "display_data")
    assert report.startswith("<iframe") and "3DBall" in report
    assert re.search(r"3DBall: mean return .* over 12 episodes", text_of(run_cell(kernel, cells["score"]), "stream"))


def test_a_command_in_a_cell_prints_lines_and_no_moving_bar(monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("JPY_PARENT_PID", "1")  # Jupyter sets it for its kernels.
    assert type(console_writer()) is SummaryLines


@pytest.mark.slow
def test_stable_baselines3_learns_the_ball_game():
    command = [sys.executable, ROOT / "examples/stable_baselines3_ball.py", "--steps=2000", "--episodes=1"]
    result = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
    before, after = map(float, re.findall(r"mean return is (-?\d+\.\d)", result.stdout))
    assert before < 5 and after > 20
