import json
from pathlib import Path

import jsonschema
import pytest
import yaml

from tests.support.running import ROOT
from trainers.errors import SettingsError
from trainers.settings import problems
from trainers.settings.loading import Sources, read_sources
from trainers.settings.problems import Report
from trainers.settings.schema import schema_text
from trainers.settings.sweep import read_sweep
from trainers.settings.yaml.writing import concise_yaml
from trainers.sweep.stored_settings import store_settings

BASE = """behaviors:
  A: {hyperparameters: {learning_rate: 0.5}, connectors: [{Clip: {limit: 1}}]}
  A.B: {trainer_type: sac, reward_signals: {extrinsic: , curiosity: }}
sweep:
  """
VALIDATOR = jsonschema.Draft7Validator(json.loads(schema_text()))


@pytest.fixture
def read(write):
    def sweep_of(text, strict=True):
        report = Report(strict)
        options, written = read_sources(Sources(write("c.yaml", text)), report)
        sweep = read_sweep(written, options, report)
        report.finish()
        return sweep

    return sweep_of


def options_with(sweep, *values):
    report = Report()
    options = sweep.options_with(dict(zip([each.name for each in sweep.dimensions], values, strict=True)), report)
    report.finish()
    return options


@pytest.mark.parametrize(
    ("entry", "changed"),
    [
        ("learning_rate: {min: 1e-4, max: '1e-2', log: true}", ["A", "A.B"]),
        ("hyperparameters.learning_rate: {low: 0.0001, high: 0.01, scale: log}", ["A", "A.B"]),
        ("parameters: {behaviors.*.learning_rate: {min: 1e-4, max: 1e-2, distribution: loguniform}}", ["A", "A.B"]),
        ("behaviors: {A: {hyperparameters: {learning_rate: {min: 1e-4, max: 1e-2, log: true}}}}", ["A"]),
        ("A.learning_rate: {min: 1e-4, max: 1e-2, log: true}", ["A"]),
        ("A.B: {hyperparameters.learning_rate: {min: 1e-4, max: 1e-2, log: true}}", ["A.B"]),
    ],
)
def test_spellings_of_one_range(read, entry, changed):
    sweep = read(BASE + entry)
    (dimension,) = sweep.dimensions
    assert (dimension.domain.min, dimension.domain.max, dimension.domain.log) == (1e-4, 1e-2, True)
    behaviors = options_with(sweep, 0.002).behaviors
    assert [name for name, each in behaviors.items() if each.hyperparameters.learning_rate == 0.002] == changed
    assert behaviors["A.B"].reward_signals["curiosity"].learning_rate == 3e-4
    VALIDATOR.validate(yaml.safe_load(BASE + entry))


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ("batch_size: {min: 64, max: 1e3}", "int"),
        ("team_change: {min: 64, max: 1000}", "int"),
        ("beta: {min: 0, max: 1}", "float"),
        ("environment_parameters.mass: {min: 1, max: 3}", "float"),
        ("environment_parameters.mass: {min: 1, max: 3, type: int}", "int"),
        ("beta: [1e-4, 0.1, 0.1]", [0.0001, 0.1]),
        ("normalize: {values: [true, False]}", [True, False]),
        ("memory: [null, {memory_size: 8}]", [None, {"memory_size": 8}]),
        ("max_steps: 500", [500]),
    ],
)
def test_the_kind_of_a_setting_decides_what_is_drawn(read, entry, expected):
    (dimension,) = read(BASE + entry).dimensions
    assert getattr(dimension.domain, "type", dimension.domain) == expected
    VALIDATOR.validate(yaml.safe_load(BASE + entry))


def test_any_setting_varies_as_if_the_file_had_it(read):
    entries = ["A.learning_rate: [1]", "learning_rate: [2]", "learning_rate_schedule: [constant]", "limit: [7]"]
    entries += ["A.rnd.strength: [0.5]", "A.memory_size: [8]", "time_scale: [3]", "environment_parameters.mass: [4]"]
    options = options_with(read(BASE + "\n  ".join(entries)), 1, 2, "constant", 7, 0.5, 8, 3, 4)
    first, second = options.behaviors.values()
    assert (first.hyperparameters.learning_rate, second.hyperparameters.learning_rate) == (1, 2)
    assert first.hyperparameters.beta_schedule == "constant" and first.connectors == [{"Clip": {"limit": 7}}]
    assert {name: signal.strength for name, signal in first.reward_signals.items()} == {"extrinsic": 1, "rnd": 0.5}
    assert first.network_settings.memory.memory_size == 8 and second.network_settings.memory is None
    assert options.engine_settings.time_scale == 3
    assert options.environment_parameters["mass"].curriculum[0].value.sampler_parameters.value == 4


def test_an_item_of_a_list_is_named_by_its_number(read):
    lessons = "[{name: a, value: 1, completion_criteria: {behavior: A, threshold: 1}}, {name: b, value: 2}]"
    text = f"environment_parameters: {{mass: {{curriculum: {lessons}}}}}\n{BASE}curriculum.0.threshold: [9]"
    first, second = options_with(read(text), 9).environment_parameters["mass"].curriculum
    assert first.completion_criteria.threshold == 9 and second.name == "b"


def test_values_that_conflict_with_other_settings_are_only_warned_of(read, caplog, monkeypatch):
    monkeypatch.setattr(problems.logger, "handlers", [caplog.handler])
    assert read(BASE + "sequence_length: [8, 4096]").dimensions
    assert "line 5: sweep: with network_settings.memory.sequence_length at 4096" in caplog.text


def test_a_file_with_no_behaviors_varies_them_all(read):
    options = options_with(read("sweep: {gamma: [0.5]}"), 0.5)
    assert options.settings_for("Any").reward_signals["extrinsic"].gamma == 0.5


@pytest.mark.parametrize(
    ("entry", "words", "schema_knows"),
    [
        ("lerning_rate: [1]", "Did you mean 'learning_rate'", False),
        ("C.learning_rate: [1]", "names of the behavior", False),
        ("run_id: [a, b]", "not a setting that a sweep", False),
        ("gamma: [0.5]", "reward_signals.curiosity.gamma or reward_signals.extrinsic.gamma", False),
        ("lambd: {min: 0.5, max: 1.5}", "from 0 to 1", False),
        ("batch_size: {min: 0.5, max: 64}", "whole number", False),
        ("batch_size: {min: 8, max: 64, step: 1.5}", "whole numbers", False),
        ("normalize: {min: 0, max: 1}", "list of choices", False),
        ("vis_encode_type: [simple, big]", "'big'", False),
        ("beta: {min: 2, max: 1}", "must be below", False),
        ("beta: {min: 0, max: 1, log: true}", "above 0", False),
        ("beta: {min: 0, max: 1, step: 1e-300}", "step must fit", False),
        ("beta: 0.1, 0.2", "square brackets", False),
        ("{beta: [1], A.hyperparameters.beta: [2]}", "varied already", False),
        ("beta: {min: 0}", "max is missing", True),
        ("beta: {min: 0, max: lots}", "must be a number", True),
        ("beta: {min: 0, max: 1, stepp: 1}", "Did you mean 'step'", True),
        ("beta: []", "list of choices", True),
        ("trials: 0", "greater than or equal to 1", True),
    ],
)
def test_mistakes_are_told_with_their_line(read, entry, words, schema_knows):
    with pytest.raises(SettingsError, match=rf"c\.yaml, line 5: .*{words}"):
        read(BASE + entry)
    assert VALIDATOR.is_valid(yaml.safe_load(BASE + entry)) != schema_knows


def test_training_passes_over_the_block_and_upgrading_keeps_it(load):
    swept, plain = load(BASE + "beta: [1e-4, 2]", strict=True), load(BASE)
    assert swept.to_yaml() == plain.to_yaml()
    assert yaml.safe_load(concise_yaml(swept))["sweep"] == {"beta": [0.0001, 2]}


def test_the_examples_are_sound(read):
    page = (ROOT / "docs/sweeps.md").read_text(encoding="utf-8")
    texts = [part.partition("```")[0] for part in page.split("```yaml\n")[1:]]
    for text in [*texts, (ROOT / "config/sweep/archery.yaml").read_text(encoding="utf-8")]:
        assert read(text).dimensions


@pytest.mark.slow
def test_a_resume_has_the_file_and_the_flags_of_the_last_launch(learn_here, monkeypatch):
    launches = []

    def launch(sweep, options, should_stop):
        launches.append((sweep, options))
        store_settings(Path("results/sweep"), sweep.written, options)

    monkeypatch.setattr("trainers.sweep.run.run_sweep", launch)
    text = "behaviors: {007: }\nsweep: {learning_rate_schedule: [linear, constant], trainer_type: [ppo, sac]}"
    learn_here("sweep", "c.yaml", "--env=G", "--max-steps=1e3", "--parallel=3", "--copy-model-to=M", config=text)
    assert "Changed" not in learn_here("sweep", "--resume").out
    sweep, options = launches[-1]
    assert (options.env_settings.env_path, sweep.settings.parallel) == ("G", 3)
    assert options.checkpoint_settings.copy_model_to is None
    own = sweep.options_with({sweep.dimensions[0].name: "constant"}, Report()).behaviors["007"]
    assert (own.max_steps, own.hyperparameters.beta_schedule) == (1000, "constant")
    assert "max_steps: was 1000, is now 500000" in learn_here("sweep", "c.yaml", "--env=G", "--resume").out


def test_a_varied_trainer_passes_over_the_hyperparameters_of_another(write):
    text = "behaviors: {A: {hyperparameters: {beta: 0.1, batch_size: 9}}}\nsweep: {trainer_type: [ppo, sac]}"
    report = Report(strict=True)
    options, written = read_sources(Sources(write("c.yaml", text)), report)
    sweep = read_sweep(written, options, report)
    own = sweep.options_with({sweep.dimensions[0].name: "sac"}, report).behaviors["A"]
    assert (own.trainer_type, own.hyperparameters.batch_size, report.errors) == ("sac", 9, {})
