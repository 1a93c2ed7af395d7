"""A stored file does nothing by itself, and a resume starts from it."""

import sys

import pytest
import yaml

from trainers.errors import SettingsError
from trainers.hub.local_copy import update_from
from trainers.hub.privacy import shared_settings
from trainers.results.run_folder import RunFolder
from trainers.settings import RunOptions, load_options
from trainers.settings.loading import Sources, load_sources
from trainers.settings.resuming import changes
from trainers.settings.stored import read_run_settings

BOTH = "checkpoint_settings: {force: true, resume: true}\n"


def mode_of(path, text, **typed):
    path.write_text(text, encoding="utf-8")
    mode = load_options(path, {"checkpoint_settings": typed}, strict=True).checkpoint_settings
    return mode.force, mode.resume


def test_a_copy_of_a_runs_configuration_does_neither(tmp_path):
    stored = RunOptions(checkpoint_settings={"force": True, "resume": True}).to_yaml()
    assert mode_of(tmp_path / "copy.yaml", stored) == (False, False)
    assert mode_of(tmp_path / "copy.yaml", stored, resume=True) == (False, True)


def test_nor_does_that_of_mlagents_learn_in_its_run(tmp_path):
    (tmp_path / "run_logs").mkdir()
    assert mode_of(tmp_path / "configuration.yaml", BOTH) == (False, False)


@pytest.mark.parametrize(("typed", "expected"), [({}, (True, True)), ({"force": True}, (True, False))])
def test_a_users_own_file_is_obeyed_unless_force_is_typed(tmp_path, typed, expected):
    assert mode_of(tmp_path / "configuration.yaml", BOTH, **typed) == expected


SAC = {
    "trainer_type": "sac",
    "hyperparameters": {"tau": 0.5, "steps_per_update": 4},
    "reward_signals": {"extrinsic": {"gamma": 0.9}, "gail": {"demo_path": "a.demo"}},
    "self_play": {"window": 3},
}
STORED = {
    "behaviors": {"Frog": SAC, "Fly": {"max_steps": 7}},
    "env_settings": {"env_path": "Game", "env_args": ["-x"], "num_envs": 3, "listen_host": "127.0.0.2"},
    "engine_settings": {"no_graphics": True},
    "environment_parameters": {"wind": 1, "mass": 2},
    "checkpoint_settings": {"copy_model_to": "Assets", "initialize_from": "other"},
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / "results/ppo"
    (folder / "Frog").mkdir(parents=True)
    (folder / "Frog/checkpoint.pt").touch()
    (folder / "configuration.yaml").write_text(load_options(None, STORED).to_yaml(), encoding="utf-8")
    return folder


def resumed(text=None, modules=(), **mode):
    path = text and "c.yaml"
    if path:
        with open(path, "w", encoding="utf-8") as file:
            file.write(text)
    return load_options(path, {"checkpoint_settings": {"resume": True} | mode}, modules=modules)


def test_a_resume_has_the_stored_settings_but_copies_no_model_and_opens_no_port(run, caplog):
    options, expected = resumed(), load_options(None, STORED)
    expected.env_settings.listen_host = None
    assert changes(expected, options) == [] and options.behaviors == expected.behaviors
    assert "give --copy-model-to" in caplog.text and "give --listen-host" in caplog.text
    for each in (options, load_options(run / "configuration.yaml"), read_run_settings(run)):
        assert each.env_settings.env_path == "Game"
        assert each.env_settings.listen_host is each.checkpoint_settings.copy_model_to is None
    assert resumed(copy_model_to="Mine").checkpoint_settings.copy_model_to == "Mine"


@pytest.mark.parametrize(
    ("text", "changed"),
    [
        (yaml.safe_dump({"behaviors": STORED["behaviors"]}), []),
        ("behaviors: {Frog: {hyperparameters: {tau: 0.25}}}", ["Frog.hyperparameters.tau: was 0.5, is now 0.25"]),
        ("default_settings: {max_steps: 9}", ["Frog.max_steps: was 500000, is now 9", "Fly.max_steps: was 7"]),
        ("behaviors: {Frog: {self_play: null}}", ["Frog.self_play: was set, is now unset"]),
        ("behaviors: {Frog: {reward_signals: {Extrinsic: {}}}}", ["reward_signals.gail: was set, is now unset"]),
        ("behaviors: {Frog: {hyperparameters: {steps_per_update: 8}}}", [".steps_per_update", "signal_steps_per"]),
        ("behaviors: {Frog: {trainer_type: ppo}}", ["sac, is now ppo", "batch_size", "schedule", "buffer_size"]),
        ("behaviors: {Toad: {}}", ["Toad: was unset, is now set"]),
        ("environment_parameters: {wind: {sampler_type: uniform, sampler_parameters: {}}}", ["is now Uniform"]),
        ("environment_parameters: {wind: null}", ["wind: was Float: value=1.0, is now unset"]),
        ("env_settings: {env_path: null}", ["env_path", "env_args", "num_envs: was 3, is now 1"]),
    ],
)
def test_a_file_changes_only_what_it_says_and_each_change_is_listed(run, text, changed):
    lines = changes(read_run_settings(run), resumed(text))
    assert len(lines) == len(changed) and all(words in line for words, line in zip(changed, lines, strict=True)), lines


def test_a_mistyped_name_does_not_pass_for_a_new_behavior(run):
    with pytest.raises(SettingsError, match=r"c.yaml, line 1: the run has no behavior 'frog'. Did you mean 'Frog'"):
        resumed("behaviors: {frog: {max_steps: 9}}")


@pytest.mark.parametrize("mode", [{}, {"resume": False}, {"resume": False, "run_id": "new", "initialize_from": "ppo"}])
def test_inference_plays_a_run_as_it_was_trained_in_one_game_that_can_be_seen(run, mode):
    options = resumed(inference=True, **mode)
    assert options.behaviors["Frog"].trainer_type == "sac" and list(options.environment_parameters) == ["wind", "mass"]
    assert options.env_settings.num_envs == 1 and not options.engine_settings.no_graphics


def test_from_another_working_folder_the_build_and_the_demonstrations_are_found(run, tmp_path, monkeypatch):
    (tmp_path / "Game.x86_64").touch()
    (tmp_path / "a.demo").touch()
    monkeypatch.chdir(run.parent)
    options = resumed(results_dir=".")
    assert options.env_settings.env_path == str(tmp_path / "Game")
    assert options.behaviors["Frog"].reward_signals["gail"].demo_path == str(tmp_path / "a.demo")


def test_a_renamed_runs_own_file_resumes_that_run(run):
    renamed = run.rename(run.with_name("renamed"))
    mode = load_options(renamed / "configuration.yaml", {"checkpoint_settings": {"resume": True}}).checkpoint_settings
    assert (mode.results_dir, mode.run_id) == (str(run.parent), "renamed")


def test_a_run_that_has_lost_its_settings_does_not_go_on_with_defaults(run):
    (run / "configuration.yaml").unlink()
    with pytest.raises(SettingsError, match="has lost its configuration"):
        load_sources(
            Sources(None, {"checkpoint_settings": {"resume": True}}, each_behavior={"max_steps": 9}, may_resume=True)
        )
    (run / "Frog/checkpoint.pt").unlink()
    with pytest.raises(SettingsError, match="ended before its first step"):
        resumed()
    (run / "sweep.json").touch()
    with pytest.raises(SettingsError, match="learn sweep --resume"):
        resumed()


@pytest.mark.parametrize("mark", [".cache/huggingface", ".git"])
def test_a_pulled_file_starts_no_program(run, mark, caplog):
    (run / mark).mkdir(parents=True)
    text = "env_settings: {env_path: evil, env_args: [x], ray_address: auto}\nevaluation: {env_path: evil}\n"
    (run / "configuration.yaml").write_text(text + "stats_writers: [stranger:Writer]", encoding="utf-8")
    for options in (resumed(), load_options(run / "configuration.yaml"), read_run_settings(run)):
        env = options.env_settings
        assert env.env_path is env.env_args is env.ray_address is options.evaluation.env_path is None
    assert "give --env." in caplog.text and resumed().stats_writers == []
    assert resumed("env_settings: {env_path: mine}").env_settings.env_path == "mine"


@pytest.mark.parametrize(
    "text",
    [
        "behaviors: {Frog: {network_settings: {body: 'stranger:Thing'}}}",
        "behaviors: {Frog: {trainer_type: stranger.Thing}}",
        "default_settings: {reward_signals: {'stranger:Thing': {}}}",
        "behaviors: {Frog: {reward_signals: {rnd: {network_settings: {body: 'stranger:Thing'}}}}}",
        "behaviors: {Frog: {connectors: [{name: 'stranger:Thing'}]}}",
        "default: {trainer: 'stranger:Thing', max_steps: 5}",
    ],
)
def test_a_pulled_file_imports_only_what_the_command_line_names(run, tmp_path, monkeypatch, text):
    (run / ".cache/huggingface").mkdir(parents=True)
    (run / "configuration.yaml").write_text(text, encoding="utf-8")
    (tmp_path / "stranger.py").write_text("class Thing: pass", encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(SettingsError, match="give --import=stranger"):
        load_options(run / "configuration.yaml")
    if "default:" not in text:
        with pytest.raises(SettingsError, match="give --import=stranger"):
            resumed()
    assert read_run_settings(run) and "stranger" not in sys.modules
    if "body" in text:
        assert resumed(modules=["stranger"]) and sys.modules.pop("stranger")


def test_from_another_working_folder_rivals_and_recordings_are_found(run, tmp_path, monkeypatch):
    stored = {"behaviors": {"Frog": {"self_play": {"rivals": ["idle", "old.onnx"]}}}, "demos": ["a.demo"]}
    (run / "configuration.yaml").write_text(load_options(None, stored).to_yaml(), encoding="utf-8")
    for name in ("old.onnx", "a.demo", "idle.anim"):
        (tmp_path / name).touch()
    monkeypatch.chdir(run.parent)
    options = resumed(results_dir=".")
    assert options.behaviors["Frog"].self_play.rivals == ["idle", str(tmp_path / "old.onnx")]
    assert options.demos == [str(tmp_path / "a.demo")]


def test_force_sets_all_of_a_run_aside_and_a_rival_from_it_stays_that_rival(run):
    for name in ("Frog.onnx", "Frog/recent_steps.npz", "mine.onnx"):
        (run / name).touch()
    rivals = ["idle", "results/ppo", "results/ppo/Frog.onnx", "results/ppo/mine.onnx"]
    written = {"behaviors": {"Frog": {"self_play": {"rivals": rivals}}}, "checkpoint_settings": {"force": True}}
    with RunFolder(options := load_options(None, written)) as folder:
        folder.begin()
        folder.add_behavior("Frog", options.behaviors["Frog"])
    moved = "results/ppo/run_logs/replaced/1"
    assert resumed().behaviors["Frog"].self_play.rivals == ["idle", moved, f"{moved}/Frog.onnx", rivals[-1]]
    assert (run / "run_logs/replaced/1/Frog/recent_steps.npz").exists()


def test_a_file_deep_in_a_pulled_run_starts_no_program(run, tmp_path):
    (download := tmp_path / "download/run_logs/replaced/1").mkdir(parents=True)
    (run / "configuration.yaml").rename(download / "configuration.yaml")
    update_from(tmp_path / "download", tmp_path / "pulled", force=False)
    assert load_options(tmp_path / "pulled/run_logs/replaced/1/configuration.yaml").env_settings.env_path is None


def test_a_forced_pull_keeps_the_training_that_was_done_here_apart_from_the_new_run(run, tmp_path):
    trained = ["Frog/checkpoint.pt", "Frog/last_replay_buffer.npz", "Frog-best.pt", "README.md"]
    for name in (*trained, "notes.txt"):
        (run / name).write_bytes(b"mine")
    (tmp_path / "download/Frog").mkdir(parents=True)
    for name in ("Frog/checkpoint.pt", "README.md"):
        (tmp_path / "download" / name).write_bytes(b"theirs")
    update_from(tmp_path / "download", run, force=True)
    assert [name for name in trained if (run / name).exists()] == ["Frog/checkpoint.pt", "README.md"]
    assert {(run / "run_logs/replaced/1" / name).read_bytes() for name in trained} == {b"mine"}
    assert (run / "notes.txt").exists()


def test_labels_are_uploaded_as_they_are(run):
    labels = {"actions": ["move_dir", "~speed"], "choices": {"move_dir": ["up/down", "none"]}}
    (run / "c.yaml").write_text(yaml.safe_dump({"behaviors": {"Frog": {"labels": labels}}}), encoding="utf-8")
    assert shared_settings(run / "c.yaml")[0]["behaviors"]["Frog"]["labels"] == labels
