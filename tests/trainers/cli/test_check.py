"""`learn check`, `learn upgrade`, `learn schema`, and the flags of old releases."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest
import yaml

from tests.support.old_files import CURRICULUM, FLAT, IMITATOR, SAMPLER
from tests.support.running import ROOT
from tests.support.wire import ScriptedPlayer, brain, demo_file, floats, info, step
from trainers.cli.parser import parse_arguments
from trainers.cli.train import options_from
from trainers.settings import load_options


@pytest.fixture
def learn(learn_here):
    return learn_here


NAMES_MISSING_THINGS = """\
default_settings:
  behavioral_cloning: {demo_path: demos\\a.demo}
behaviors:
  Käfer:
    init_path: a.pt
    reward_signals:
      gail: {demo_path: b.demo}
env_settings: {env_path: Builds/game}
checkpoint_settings:
  initialize_from: earlier
"""


def test_missing_things_are_warnings_even_under_strict(learn, tmp_path):
    output = learn("check", "c.yaml", "--strict", config=NAMES_MISSING_THINGS).out
    assert re.findall(r"\[WARNING\] c.yaml, line (\d+)", output) == ["2", "5", "7", "8", "10"]
    assert "no errors, 5 warnings. Behaviors: 'Käfer' (ppo)" in output
    for name in ("demos/a.demo", "b.demo", "results/earlier/Käfer/a.pt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert re.findall(r"line (\d+)", learn("check", "c.yaml").out) == ["8"]
    assert "no run" in learn("check", "c.yaml", "--resume", "--run-id=new").out
    assert not (tmp_path / "results/new").exists()


def test_json_is_alone_on_standard_output(learn, tmp_path):
    result = learn("check", "c.yaml", "--json", "--seed=4", "--train", config=NAMES_MISSING_THINGS + "  lesson: 1\n")
    assert "'lesson' is no longer used" in result.err and "--train has no effect" in result.err
    assert learn("check", "c.yaml", "--json", "--strict", code=1).out == ""
    expected = load_options(tmp_path / "c.yaml", {"env_settings": {"seed": 4}}).to_yaml()
    assert json.loads(result.out) == yaml.safe_load(expected)


def test_errors_of_every_kind_come_together(learn):
    config = "behaviors:\n  A:\n    max_steps: lots\n  B:\n    connectors: [clip_reward, 'nowhere:Mine']\n"
    errors = learn("check", "c.yaml", "--num-envs=0", config=config, code=1).err
    assert re.findall(r"line (\d+)", errors) == ["3", "5", "5"] and "num_envs" in errors


def test_what_training_would_refuse_at_its_start_is_an_error(learn):
    config = "behaviors:\n  A:\n  B:\n    trainer_type: bc\n    behavioral_cloning: {demo_path: d}\n"
    assert "line 4: trainer_type bc learns with no game" in learn("check", "c.yaml", config=config, code=1).err


@pytest.mark.parametrize("arguments", [["check", "c.yaml"], ["upgrade", "c.yaml"], ["--help"]])
@pytest.mark.slow
def test_nothing_heavy_is_loaded(tmp_path, monkeypatch, arguments):
    (tmp_path / "c.yaml").write_text(NAMES_MISSING_THINGS, encoding="utf-8")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    command = [sys.executable, "-X", "importtime", "-m", "trainers.cli", *arguments]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8", errors="replace")
    imported = set(re.findall(r"\| +(\w+)$", result.stderr, re.MULTILINE))
    assert result.returncode == 0 and "trainers" in imported and not imported & {"torch", "numpy", "grpc", "onnx"}
    if arguments == ["--help"]:
        assert all(f"\n    {name} " in result.stdout for name in ("check", "upgrade", "schema", "record"))


def test_old_flags_are_honoured_or_explained(learn):
    flags = ["--keep-checkpoints=2", "--save-freq=70", "--cpu", "--slow", "--width=9", "--lesson=0", "--multi-gpu"]
    result = learn("check", "c.yaml", "--json", *flags, "--docker-target-name=x", config=FLAT)
    data = json.loads(result.out)
    for settings in (data["default_settings"], *data["behaviors"].values()):
        assert (settings["keep_checkpoints"], settings["checkpoint_interval"]) == (2, 70)
    assert data["torch_settings"] == {"device": "cpu"}
    assert (data["engine_settings"]["time_scale"], data["engine_settings"]["width"]) == (1, 9)
    assert re.findall(r"(--\S+) has no effect", result.err) == ["--multi-gpu", "--lesson", "--docker-target-name"]
    assert "checkpoint_interval is '0'" in learn("check", "c.yaml", "--save-freq=0", code=1).err


def test_training_takes_the_old_files(tmp_path):
    for name, text in {"c.yaml": FLAT, "lessons.yaml": CURRICULUM, "draws.yaml": SAMPLER}.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    flags = [f"--curriculum={tmp_path / 'lessons.yaml'}", f"--sampler={tmp_path / 'draws.yaml'}"]
    options = options_from(parse_arguments([str(tmp_path / "c.yaml"), *flags]))
    assert list(options.environment_parameters) == ["height", "mass", "gravity"]


def test_upgrade_prints_a_file_that_means_the_same(learn, tmp_path):
    (tmp_path / "lessons.yaml").write_text(CURRICULUM, encoding="utf-8")
    (tmp_path / "draws.yaml").write_text(SAMPLER, encoding="utf-8")
    arguments = ["c.yaml", "--curriculum=lessons.yaml", "--sampler=draws.yaml", "--keep-checkpoints=9"]
    upgraded = learn("upgrade", *arguments, config=FLAT + IMITATOR)
    assert "default_settings is printed as a comment, because 'Imitator'" in upgraded.err
    assert "# default_settings:" in upgraded.out
    old = learn("check", "--json", *arguments).out
    assert learn("check", "--json", "--strict", "c.yaml", config=upgraded.out).out == old
    assert list(yaml.safe_load(learn("upgrade", "draws.yaml").out)["environment_parameters"]) == ["mass", "gravity"]
    assert learn("upgrade", "c.yaml", config=FLAT.replace("256", "x"), code=1).out == ""


def test_schema_is_printed_or_written(learn, tmp_path):
    learn("schema", "-o", "s.json")
    assert json.loads(learn("schema").out) == json.loads((tmp_path / "s.json").read_text(encoding="utf-8"))


@pytest.mark.slow
def test_a_game_that_fits_is_described(learn, tmp_path):
    output = learn("check", "--env=builtin:ball", "--strict").out
    assert re.search(r"Behavior '3DBall' \(team 0\)\n    sensor 0: vector of 8.*\n    actions: 2 continuous\n", output)
    assert "no errors, no warnings" in output and not list(tmp_path.iterdir())
    assert "No game was found" in learn("check", "--env=nothing", code=1).err


MISFITS = """\
behaviors:
  Seer:
    network_settings:
      vis_encode_type: nature_cnn
  Lonely:
    self_play: {}
    behavioral_cloning:
      demo_path: a.demo
  Absent:
environment_parameters:
  size:
    curriculum:
    - name: first
      value: 1
      completion_criteria: {behavior: Absent}
    - {name: second, value: 2}
"""


@pytest.fixture
def editor(monkeypatch, free_port):
    """A scene with these agents, in which the last behavior comes late."""
    monkeypatch.setattr("envs.unity.game.EDITOR_PORT", free_port)
    monkeypatch.setattr("envs.game._FEWEST_STEPS", 2)
    monkeypatch.setattr("envs.game._MOST_STEPS", 5)

    def play(agents):
        brains = [brain(key, 1, [3]) for key in agents]
        return ScriptedPlayer(free_port, [step(dict([*agents.items()][:-1]), brains), *[step(agents)] * 9])

    return play


def test_every_mismatch_with_the_game_is_named(learn, editor, tmp_path):
    demo_file(tmp_path / "a.demo", [(info(0, floats([1, 2])), {"continuous": [0]})] * 3)
    camera = floats(np.zeros((3, 20, 30)), properties=[1, 2, 2], name="Eye")
    entities = floats(np.zeros((4, 2)), properties=[4, 1])
    agents = {"Seer?team=0": [info(0, camera, entities)], "Lonely?team=0": [info(1)], "New\x1b[2J?team=0": [info(2)]}
    player = editor(agents)
    result = learn("check", "c.yaml", "--editor", config=MISFITS, code=1)
    assert (
        "sensor 0: image of 20x30x3 (height, width, channels), 'Eye'\n    sensor 1: up to 4 entities of 2" in result.out
    )
    assert "actions: 1 continuous and discrete branches of sizes [3]" in result.out and "\x1b" not in result.out
    for warning in (
        "6: 'Lonely' has self_play, but only one",
        "9: the behavior 'Absent' did not",
        "15: a lesson waits",
    ):
        assert f"[WARNING] c.yaml, line {warning}" in result.out
    assert re.search(r"has a behavior 'New(.|\n)*line 4: .*too small(.|\n)*line 8: .*does not fit", result.err)
    assert b"size" in player.replies[1].unity_input.rl_input.side_channel


@pytest.mark.parametrize("keys", [("A?team=0", "A?team=1"), ("A?team=0", "B?team=1")])
def test_two_teams_suit_self_play(learn, editor, keys):
    editor({key: [info(index)] for index, key in enumerate(keys)})
    result = learn("check", "c.yaml", "--editor", "--strict", "--json", config="default_settings: {self_play: {}}")
    assert json.loads(result.out)["default_settings"]["self_play"] and "no warnings" in result.err
