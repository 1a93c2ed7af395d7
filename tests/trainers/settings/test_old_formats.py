"""Files of ML-Agents 0.18 and earlier, and writing them in today's format."""

import json
import re
import textwrap

import pytest
import yaml

from tests.support.old_files import CURRICULUM, FLAT, IMITATOR, SAMPLER, SOFT
from trainers.errors import SettingsError
from trainers.settings import load_options
from trainers.settings.yaml.writing import concise_yaml


def indented(text):
    return textwrap.indent(text, "  ")


def test_a_section_is_laid_over_default_key_by_key(load, caplog):
    options = load(FLAT + IMITATOR)
    plain, remembering, twin, imitator = options.behaviors.values()
    assert plain == options.settings_for("Unlisted") and twin == remembering
    assert (plain.hyperparameters.batch_size, plain.hyperparameters.beta, plain.max_steps) == (256, 0.01, 500_000)
    assert (plain.network_settings.hidden_units, plain.network_settings.memory) == (64, None)
    assert remembering.network_settings.memory.model_dump() == {"sequence_length": 16, "memory_size": 32}
    assert remembering.behavioral_cloning.strength == 0.5
    assert (remembering.self_play.play_against_latest_model_ratio, remembering.self_play.swap_steps) == (0.25, 20000)
    schedules = remembering.hyperparameters
    assert (schedules.learning_rate_schedule, schedules.beta_schedule) == ("constant", "linear")
    widths = {name: signal.network_settings.hidden_units for name, signal in imitator.reward_signals.items()}
    assert widths == {"gail": 64, "curiosity": 256}
    assert len(caplog.records) == 1 and "line 1: this is the format of ML-Agents 0.16" in caplog.text


def test_sac_takes_its_own_hyperparameters_and_its_pace(load, caplog):
    soft = load(FLAT + SOFT).behaviors["Soft"]
    pace = soft.hyperparameters
    assert (pace.tau, pace.batch_size, pace.steps_per_update, pace.reward_signal_steps_per_update) == (0.1, 256, 3, 2)
    assert soft.reward_signals["extrinsic"].gamma == 0.99
    assert "line 22: train_interval and num_update are read as steps_per_update: 3." in caplog.text


@pytest.mark.parametrize("curious", [True, False])
def test_before_reward_signals_there_was_one_gamma_and_a_switch(load, curious):
    text = f"A:\n  gamma: 0.9\n  max_steps: 9\n  use_curiosity: {curious}\n  curiosity_enc_size: 32\n"
    signals = load(text).behaviors["A"].reward_signals
    found = {name: (each.gamma, each.strength, each.network_settings.hidden_units) for name, each in signals.items()}
    assert found == {"extrinsic": (0.9, 1, 128)} | ({"curiosity": (0.9, 0.01, 32)} if curious else {})


def test_offline_bc_is_bc(load, caplog):
    options = load("default:\n  trainer: offline_bc\n  batches_per_epoch: 10\n  beta: 1\nA:\n  demo_path: a.demo\n")
    own = options.behaviors["A"]
    assert (own.trainer_type, own.behavioral_cloning.demo_path, options.default_settings) == ("bc", "a.demo", None)
    assert "line 3: 'batches_per_epoch' is no longer used" in caplog.text


def test_flat_sections_may_stand_under_behaviors(load):
    assert load(f"behaviors:\n{indented(FLAT)}").to_data() == load(FLAT).to_data()


def test_mistakes_keep_their_lines_and_are_told_once(load, caplog):
    text = FLAT.replace("256", "0").replace("gamma: 0.9", "gamma: 9").replace("memory_size: 32", "memory_size: 33")
    text += "Loop: Loop\nSwitch:\n    use_recurrent: maybe\n    num_epochs: 3\n    init_entcoef: 3\n"
    with pytest.raises(SettingsError) as raised:
        load(text)
    assert re.findall(r"line (\d+)", str(raised.value)) == ["3", "10", "12", "20", "22", "23"]
    assert "Did you mean 'num_epoch'" in str(raised.value) and re.search("line 24: .*does not apply", caplog.text)


def test_curriculum_and_sampler_files_become_environment_parameters(load, write, caplog):
    options = load(FLAT, curriculum=write("lessons.yaml", CURRICULUM), sampler=write("draws.yaml", SAMPLER))
    criteria = {
        "behavior": "Plain",
        "measure": "progress",
        "min_lesson_length": 1,
        "signal_smoothing": False,
        "require_reset": True,
    }
    assert yaml.safe_load(concise_yaml(options))["environment_parameters"] == {
        "height": {
            "curriculum": [
                {"name": "Lesson0", "value": 1, "completion_criteria": criteria | {"threshold": 0.1}},
                {"name": "Lesson1", "value": 2, "completion_criteria": criteria | {"threshold": 0.3}},
                {"name": "Lesson2", "value": 3},
            ]
        },
        "mass": {"sampler_type": "uniform", "sampler_parameters": {"min_value": 0.5, "max_value": 10}},
        "gravity": {"sampler_type": "multirangeuniform", "sampler_parameters": {"intervals": [[7, 10], [15, 20]]}},
    }
    assert "draws.yaml, line 1: 'resampling-interval' is no longer used" in caplog.text
    assert re.search(r"draws.yaml, line 2: the parameter 'mass' is also set in .*lessons.yaml, line 6", caplog.text)
    inside = f"behaviors: {{Plain: }}\ncurriculum:\n{indented(CURRICULUM)}parameter_randomization:\n{indented(SAMPLER)}"
    assert load(inside).environment_parameters == options.environment_parameters
    assert "line 2: this is the format of ML-Agents 0.17 and 0.18" in caplog.text


def test_empty_old_blocks_of_a_dump_are_passed_over(load):
    assert load("behaviors: {A: }\ncurriculum: null\nparameter_randomization: null\n", strict=True).behaviors


def test_a_folder_has_a_json_file_for_each_behavior(write, tmp_path):
    old = yaml.safe_load(CURRICULUM)["Plain"]
    write("folder/One.json", json.dumps(old, indent="\t"))
    write("folder/Two.JSON", json.dumps(old | {"parameters": {"speed": [1, 2, 3]}, "min_lesson_length": 7}))
    write("folder/._One.json", b"\0\5")
    write("folder/One.json.meta", "guid: 1")
    parameters = load_options(curriculum=tmp_path / "folder", strict=True).environment_parameters
    waits = {name: each.curriculum[0].completion_criteria for name, each in parameters.items()}
    assert {name: (each.behavior, each.min_lesson_length) for name, each in waits.items()} == {
        "height": ("One", 1),
        "mass": ("One", 1),
        "speed": ("Two", 7),
    }
    with pytest.raises(SettingsError, match=r"0 \.json files"):
        load_options(curriculum=tmp_path)


def test_mistakes_in_three_files_are_reported_together(load, write):
    with pytest.raises(SettingsError) as raised:
        load(
            FLAT.replace("256", "x"),
            curriculum=write("lessons.yaml", CURRICULUM.replace("0.3", "soon").replace(", 6", "")),
            sampler=write("draws.yaml", SAMPLER.replace("0.5", "light")),
        )
    found = re.findall(r"(\w+)\.yaml, line (\d+)", str(raised.value))
    assert found == [("c", "3"), ("draws", "4"), ("lessons", "3"), ("lessons", "6")]
    assert "'mass' must be a list of 3 values" in str(raised.value)


@pytest.mark.parametrize(("text", "kind", "name"), [(CURRICULUM, "curriculum", "height"), (SAMPLER, "sampler", "mass")])
def test_such_a_file_given_as_the_configuration_is_shown_in_todays_form(load, text, kind, name):
    with pytest.raises(SettingsError, match=f"is a {kind} file(.|\n)*Fix: give it with --{kind}") as raised:
        load(text)
    shown = textwrap.dedent("\n".join(str(raised.value).splitlines()[1:-1]))
    assert name in load(shown, strict=True).environment_parameters


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("behaviours:\n  A: {trainer_type: ppo}\n", "'behaviours' cannot stand at the top.*Did you mean 'behaviors'"),
        ("debug: true\nA: {trainer_type: ppo, max_steps: 5}\n", "line 2: 'A' cannot stand at the top"),
    ],
)
def test_a_file_that_lacks_behaviors_is_not_taken_for_an_old_one(load, text, words):
    with pytest.raises(SettingsError, match=words):
        load(text)


@pytest.mark.parametrize(
    ("text", "keeps_defaults"),
    [
        (FLAT, True),
        (FLAT.replace("Plain:", "Käfer:\n    reward_signals: {extrinsic: {strength: 2}}"), True),
        (FLAT.replace("    tau:", "    self_play: {window: 3}\n    tau:"), True),
        (FLAT + IMITATOR, False),
        (FLAT + SOFT, False),
    ],
)
def test_what_is_written_loads_to_the_same_settings(load, text, keeps_defaults):
    old = load(text)
    upgraded = load(concise_yaml(old), strict=True)
    assert concise_yaml(old).isascii()
    for again in (upgraded, load(old.to_yaml(), strict=True)):
        assert again.model_dump()["behaviors"] == old.model_dump()["behaviors"]
    assert upgraded.default_settings == (old.default_settings if keeps_defaults else None)
