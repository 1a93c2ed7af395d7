import logging
import os
import socket
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

import trainers  # noqa: F401 - turns off onnxruntime's telemetry before any test imports that
from tests.support.running import learn
from trainers.cli import main

# Tests run side by side, and thread pools that fight over cores are very slow.
os.environ.setdefault("OMP_NUM_THREADS", "1")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)  # Before -m selects by the marks.
def pytest_collection_modifyitems(items):
    for item in items:
        if "trained" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real ML-Agents files in ../shared/data are absent")
    return folder


@pytest.fixture
def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """`trained(game)` is the folder of a run of that built-in game with the settings that it brings."""
    folder, done = tmp_path_factory.mktemp("trained"), set()

    def train(game):
        if game not in done:
            learn(folder, f"--env=builtin:{game}", f"--run-id={game}", "--seed=1")
            done.add(game)
        return folder / "results" / game

    return train


@pytest.fixture(autouse=True)
def loggers_as_they_were():
    """A command that runs in this process sets them up for its console."""
    loggers = {
        each: (each.handlers, each.propagate, each.level) for each in map(logging.getLogger, ("envs", "trainers"))
    }
    yield
    for logger, (logger.handlers, logger.propagate, level) in loggers.items():
        logger.setLevel(level)


@pytest.fixture
def learn_here(tmp_path, monkeypatch, capsys):
    """Runs `learn` in this process, with `config` as c.yaml."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, config=None, code=0):
        if config is not None:
            (tmp_path / "c.yaml").write_text(config, encoding="utf-8")
        capsys.readouterr()
        found, (out, err) = main(list(map(str, arguments))), capsys.readouterr()
        assert found == code, out + err
        return SimpleNamespace(out=out, err=err)

    return run
