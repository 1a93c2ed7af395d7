"""Pushing and pulling, against a hub on loopback."""

import importlib.metadata
import json
import os
import re
import shutil
import sys
from pathlib import Path
from unittest import mock
from xml.etree import ElementTree

import pytest
import yaml

from tests.support.hub import Hub
from tests.support.inline import run_inline
from tests.support.running import scalars
from tests.support.toys import ECHO, Echo
from trainers.errors import ExportError
from trainers.hub.card import BehaviorSummary, model_card
from trainers.policy.checkpoint import read_checkpoint
from trainers.results.training_status import TrainingStatus
from trainers.run import train
from trainers.settings import load_options

REPO, GAME = "student/ppo-cart", "--env=gym:CartPole-v1"
SETTINGS = {
    "hyperparameters": {"batch_size": 256, "buffer_size": 1024},
    "network_settings": {"hidden_units": 8, "num_layers": 1},
    "max_steps": 4000,
    "summary_freq": 1000,
}
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("hub")]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """huggingface_hub reads its variables once, when it is imported."""
    hub = Hub()
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("HF_", "HUGGING"))]:
            patch.delenv(name)
        for name, value in hub.variables(tmp_path_factory.mktemp("hf")).items():
            patch.setenv(name, value)
        from huggingface_hub import constants

        assert hub.url == constants.ENDPOINT
        yield hub
    hub.shutdown()
    hub.server_close()


@pytest.fixture
def hub(server):
    server.repos.clear()
    server.private.clear()
    server.unavailable.clear()
    return server


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory):
    overrides = {
        "default_settings": SETTINGS,
        "env_settings": {"env_path": "gym:CartPole-v1", "num_areas": 16, "seed": 1},
        "checkpoint_settings": {"results_dir": str(tmp_path_factory.mktemp("results"))},
    }
    return train(load_options(None, overrides))


@pytest.fixture
def run(tmp_path, finished_run):
    return shutil.copytree(finished_run, tmp_path / "results/First Training")


@pytest.fixture
def command(learn_here, monkeypatch, capsys):
    """Runs an installed command in this process, and gives what it printed."""

    def run(name, *arguments):
        (entry,) = importlib.metadata.distribution("playcoach").entry_points.select(name=name)
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        code, output = entry.load()(), "".join(capsys.readouterr())
        assert code == 0, output
        return output

    return run


def test_the_courses_commands_push_a_run_that_can_be_pulled_scored_exported_and_resumed(
    tmp_path, hub, run, learn_here, command
):
    before = sorted(run.rglob("*"))
    flags = ["--run-id=First Training", f"--local-dir={run}", f"--repo-id={REPO}", "--commit-message=First Push"]
    output = command("mlagents-push-to-hf", *flags)
    assert f"{hub.url}/{REPO}" in output and "anyone can see" in output
    files = hub.repos[REPO]
    assert sorted(run.rglob("*")) == before and hub.messages[-1] == "First Push" and REPO not in hub.private
    assert files["CartPole-v1.onnx"] == (run / "CartPole-v1.onnx").read_bytes() and "run_logs/run.lock" not in files
    name, settings = next(iter(json.loads(files["config.json"])["behaviors"].items()))
    assert (name, settings["trainer_type"]) == ("CartPole-v1", "ppo")
    _, header, text = files["README.md"].decode().split("---\n")
    metadata = yaml.safe_load(header)
    assert metadata["library_name"] == "ml-agents"
    assert {"ML-Agents-CartPole-v1", "reinforcement-learning", "deep-reinforcement-learning"} < set(metadata["tags"])
    last_reward = scalars(run / "CartPole-v1")["Environment/Cumulative Reward"][-1][1]
    assert metadata["model-index"][0]["results"][0]["metrics"][0]["value"] == pytest.approx(last_reward, abs=1e-3)
    assert "95%" in text and "(curves/CartPole-v1-mean-reward.svg)" in text
    assert ElementTree.fromstring(files["curves/CartPole-v1-mean-reward.svg"]).find(".//{*}polyline") is not None

    command("mlagents-load-from-hf", f"--repo-id={REPO}")
    scores = json.loads(learn_here("eval", "ppo-cart", GAME, "--episodes=3", "--json").out)
    assert scores["CartPole-v1"]["mean_return"] >= 8
    learn_here("export", "ppo-cart", "-o", "again.onnx")
    assert (tmp_path / "again.onnx").read_bytes() == files["CartPole-v1.onnx"]
    config = tmp_path / "ppo-cart/configuration.yaml"
    config.write_text(
        config.read_text(encoding="utf-8").replace("max_steps: 4000", "max_steps: 5000"), encoding="utf-8"
    )
    output = command("mlagents-learn", config, GAME, "--results-dir=.", "--run-id=ppo-cart", "--resume")
    assert output.count("is PlayCoach") == 1 and "Resuming CartPole-v1 from step 4" in output and "Step: 5000" in output


def test_a_second_push_leaves_nothing_of_a_replaced_run(hub, run, learn_here):
    shutil.copy(run / "CartPole-v1/checkpoint.pt", run / "CartPole-v1/CartPole-v1-99999.pt")
    shutil.copy(run / "CartPole-v1.onnx", run / "CartPole-v1/CartPole-v1-99999.onnx")
    (run / "CartPole-v1/events.out.tfevents.9999999999").touch()
    learn_here("push", run.name, f"--repo-id={REPO}")
    hub.repos[REPO]["replay.mp4"] = b"added by hand"
    hub.repos[REPO]["run_logs/Player-0.log"] = b"uploaded by an earlier release"
    (run / "CartPole-v1/events.out.tfevents.9999999999").unlink()
    status = TrainingStatus(run)
    status.set_replaced([run / "CartPole-v1/CartPole-v1-99999.pt"])
    status.write()
    assert "4 files of an earlier upload" in learn_here("push", f"--run-id={run.name}", f"--repo-id={REPO}").out
    assert "replay.mp4" in hub.repos[REPO] and not [name for name in hub.repos[REPO] if "99999" in name]


def test_a_push_removes_an_earlier_runs_model_but_not_one_that_was_added_by_hand(hub, run, learn_here):
    learn_here("push", run, f"--repo-id={REPO}")
    hub.repos[REPO]["CartPole-v1/for-the-demo.onnx"] = b"added by hand"
    (run / "CartPole-v1.onnx").unlink()
    assert "still has: CartPole-v1.onnx." in learn_here("push", run, f"--repo-id={REPO}").out
    assert "CartPole-v1/for-the-demo.onnx" in hub.repos[REPO] and "CartPole-v1.onnx" not in hub.repos[REPO]


def test_a_model_from_before_a_refused_export_is_not_uploaded(tmp_path, hub, learn_here):
    run, _ = run_inline(tmp_path, Echo(), {"Echo": ECHO | {"max_steps": 20}})
    with mock.patch("trainers.export.check.check_model", side_effect=ExportError("Refused.")):
        run_inline(tmp_path, Echo(), {"Echo": ECHO | {"max_steps": 300}}, resume=True)
    learn_here("push", run, f"--repo-id={REPO}")
    assert (run / "Echo/Echo-earlier.onnx").exists() and "Echo.onnx" not in hub.repos[REPO]
    assert b"Echo.onnx" not in hub.repos[REPO]["README.md"]


def test_only_the_flag_uploads_to_a_public_repository(hub, run, learn_here, command):
    hub.repos[REPO] = {}
    assert "is public" in learn_here("push", run, f"--repo-id={REPO}", code=1).err
    assert not hub.repos[REPO]
    assert "anyone can see" in learn_here("push", run, f"--repo-id={REPO}", "--public").out and hub.repos[REPO]
    command("mlagents-push-to-hf", f"--local-dir={run}", "--repo-id=student/hidden", "--private")
    assert hub.private == {"student/hidden"}


def test_an_upload_has_only_the_listed_files_and_nothing_of_the_machine_and_still_resumes(tmp_path, hub, learn_here):
    home = tmp_path / "alice"
    shutil.copytree(Path(__file__).parents[2] / "data/format-2", home)
    demos, arguments = {"demo_path": str(home / "archery.demo")}, ["-logFile", str(home / "game.log")]
    behavior = {
        "trainer_type": "sac",
        "hyperparameters": {"save_replay_buffer": True, "batch_size": 8, "steps_per_update": 50},
        "network_settings": {"hidden_units": 4},
        "behavioral_cloning": demos,
        "reward_signals": {"extrinsic": {}, "gail": demos},
        "init_path": str(home / "Archery/checkpoint.pt"),
        "max_steps": 100,
        "best_episodes": 2,
    }
    overrides = {
        "behaviors": {"Archery": behavior},
        "env_settings": {"env_path": "builtin:archery", "env_args": arguments, "listen_host": "127.0.0.1"},
        "evaluation": {"interval": 50, "episodes": 2, "env_args": arguments},
        "checkpoint_settings": {"results_dir": str(home), "run_id": "first", "copy_model_to": str(home / "Assets")},
    }
    run = train(load_options(None, overrides))
    for stray in ("notes.txt", "Archery/old.pt", "run_logs/Player-0.log", "Archery/events.out.tfevents.1.alice-pc.7.0"):
        (run / stray).write_text("alice", encoding="utf-8")
    assert "trains on without them" in learn_here("push", run, f"--repo-id={REPO}").out
    files = hub.repos[REPO]
    assert not [name for name, data in files.items() if re.search(rb"alice|127\.0\.0\.1", name.encode() + data)]
    assert {re.sub(r"[\d.]{2,}", "#", name) for name in files if not name.startswith("curves/")} == {
        *("README.md", "config.json", "configuration.yaml", "run_logs/journal.json", "run_logs/training_status.json"),
        *("Archery.onnx", "Archery-best.onnx", "Archery-best.pt", "Archery/checkpoint.pt"),
        *("Archery/Archery-#onnx", "Archery/Archery-#pt", "Archery/events.out.tfevents#"),
    }
    learn_here("pull", REPO)
    pulled = tmp_path / "results/ppo-cart"
    assert scalars(pulled / "Archery")["Policy/Entropy"] == scalars(run / "Archery")["Policy/Entropy"]
    shutil.rmtree(home)
    config = pulled / "configuration.yaml"
    config.write_text(config.read_text(encoding="utf-8").replace("max_steps: 100", "max_steps: 200"), encoding="utf-8")
    output = learn_here(config, "--env=builtin:archery", "--run-id=ppo-cart", "--resume").out
    assert "Resuming Archery from step 1" in output and read_checkpoint(pulled / "Archery/checkpoint.pt")["step"] >= 200


@pytest.mark.parametrize("name", ["My Behavior", "Лягушка (2)"])
def test_a_behavior_with_any_name_is_pushed_and_pulled(tmp_path, hub, learn_here, name):
    game = type("Named", (Echo,), {"KEY": f"{name}?team=0"})()
    run, _ = run_inline(tmp_path, game, {name: ECHO | {"max_steps": 20}})
    learn_here("push", run, f"--repo-id={REPO}")
    learn_here("pull", REPO)
    assert b"model-index" in hub.repos[REPO]["README.md"]
    assert (tmp_path / f"results/ppo-cart/{name}.onnx").read_bytes() == (run / f"{name}.onnx").read_bytes()


def test_a_pull_that_meets_a_failure_fails_and_changes_nothing(tmp_path, hub, learn_here):
    hub.repos[REPO] = {"A.onnx": b"first", "A/checkpoint.pt": b"first"}
    learn_here("pull", REPO)
    hub.repos[REPO] = dict.fromkeys(hub.repos[REPO], b"second")
    hub.unavailable.add("A/checkpoint.pt")
    assert "503" in learn_here("pull", REPO, code=1).err
    assert {(tmp_path / "results/ppo-cart" / name).read_bytes() for name in hub.repos[REPO]} == {b"first"}
    assert [folder.name for folder in (tmp_path / "results").iterdir()] == ["ppo-cart"]


def test_a_second_pull_leaves_nothing_of_the_first_run_but_the_users_own_files(tmp_path, hub, learn_here):
    hub.repos[REPO] = {"A/checkpoint.pt": b"first", "A-best.pt": b"first", "A/A-9.pt": b"first"}
    learn_here("pull", REPO)
    folder = tmp_path / "results/ppo-cart"
    for own in (folder / "A/A-9.pt", folder / "A/A-20.pt"):
        own.write_bytes(b"trained here")
    hub.repos[REPO] = {"A/checkpoint.pt": b"second"}
    learn_here("pull", REPO, "--force")
    assert {file.name for file in folder.rglob("*.pt")} == {"checkpoint.pt", "A-9.pt", "A-20.pt"}


def test_a_pulled_run_of_auto_resumes_by_the_command_in_its_card(tmp_path, hub, learn_here):
    settings = {"trainer_type": "auto", "max_steps": 100, "hyperparameters": {"updates_per_step": 0.05}}
    run, _ = run_inline(tmp_path, Echo(), load_options(None, {"default_settings": settings}))
    learn_here("push", run, f"--repo-id={REPO}")
    learn_here("pull", REPO)
    assert "learn results/ppo-cart/configuration.yaml " in hub.repos[REPO]["README.md"].decode()
    options = load_options(tmp_path / "results/ppo-cart/configuration.yaml", strict=True)
    options.behaviors["Echo"].max_steps = 300
    pulled, _ = run_inline(tmp_path, Echo(), options, run_id="ppo-cart", resume=True)
    before, after = (read_checkpoint(each / "Echo/checkpoint.pt") for each in (run, pulled))
    assert after["step"] >= 300 and after["policy"]["settings"]["trainer_type"] == "fast_sac"
    assert before["step"] in [entry["steps"] for entry in _status(pulled)["Echo"]["checkpoints"]]


def _status(run):
    return json.loads((run / "run_logs/training_status.json").read_text(encoding="utf-8"))


def test_a_pull_can_be_repeated_but_keeps_work_that_was_done_since(tmp_path, hub, run, learn_here):
    learn_here("push", run, "--repo-id=student/secret")
    assert "student/secret" in hub.private
    for _ in range(2):
        learn_here("pull", f"{hub.url}/student/secret")
    checkpoint = tmp_path / "results/secret/CartPole-v1/checkpoint.pt"
    checkpoint.write_bytes(b"trained further")
    os.utime(checkpoint, (0, 0))  # As when it is copied from a backup.
    assert "--force" in learn_here("pull", "student/secret", code=1).err
    assert checkpoint.read_bytes() == b"trained further"
    learn_here("pull", "student/secret", "--force")
    assert checkpoint.read_bytes() == hub.repos["student/secret"]["CartPole-v1/checkpoint.pt"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["push", f"--repo-id={REPO}"], "is not the folder of a run"),
        (["push", "First Training", "--repo-id=ppo cart"], "USER/NAME"),
        (["push", "First Training", "--repo-id=teacher/cart"], "hf auth login"),
        (["pull", "student/missing"], "no repository student/missing"),
        (["pull", "student/.."], "USER/NAME"),
    ],
)
def test_mistakes_are_explained_and_upload_nothing(hub, run, learn_here, arguments, words):
    assert words in learn_here(*arguments, code=1).err and not hub.repos


def test_a_missing_library_is_named(learn_here, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    assert "pip install huggingface_hub" in learn_here("pull", REPO, code=1).err


def test_a_behaviors_name_stays_text_in_the_card():
    name = "<b>[x](y)\n---\n# z"
    card = model_card(REPO, "configuration.yaml", [BehaviorSummary(name, "b", "ppo", "", None, None, None, name)])
    _, header, text = f"\n{card}".split("\n---\n")
    assert yaml.safe_load(header)["tags"][0] == name and r"## \<b\>\[x\]\(y\) --- \# z" in text
