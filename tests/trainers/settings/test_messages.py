"""A message about a settings file names what is really wrong with it."""

import pytest

from trainers.errors import SettingsError


def test_under_indented_keys_get_one_message_and_are_not_behaviors(load):
    with pytest.raises(SettingsError) as raised:
        load("behaviors:\n  Crab:\n    trainer_type: ppo\n  hyperparameters:\n    beta: 0.1\n  max_steps: 900\n")
    (message,) = str(raised.value).splitlines()
    assert "line 4: 'hyperparameters' and 'max_steps' are indented one level too little" in message
    assert message.endswith("under the behavior 'Crab'.")


@pytest.mark.parametrize(
    ("block", "said"),
    [
        ("network_settings: {hidden_units: 8}", "belongs under the behavior 'Crab'"),
        ("self_play:", "belongs under the behavior 'Crab'"),
        ("environment_parameters: {wind: 3}", "belongs at the top"),
        ("evaluation: {episodes: 3}", "belongs at the top"),
    ],
)
def test_a_misplaced_block_is_an_error(load, block, said):
    with pytest.raises(SettingsError, match=f"line 3: .*{said}"):
        load(f"behaviors:\n  Crab: {{max_steps: 5}}\n  {block}\n")


def test_behaviors_and_parameters_may_be_named_like_settings(load):
    text = "behaviors:\n  threaded: {max_steps: 5}\n  debug:\nenvironment_parameters: {curriculum: 2, sampler_type: 1}"
    options = load(text, strict=True)
    assert list(options.behaviors) == ["threaded", "debug"] and len(options.environment_parameters) == 2


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("behaviors:\n  trainer_type: sac\n  max_steps: 5", "where a behavior's name must come first"),
        ("behaviors: {A: {reward_signals: {extrinsic: , gamma: 0.9}}}", "indented one level too little"),
        ("environment_parameters:\n  wind: 1\n  curriculum:\n  - {name: a, value: 1}", "under the parameter 'wind'"),
        ("behaviors: {A: {trainer_type: ppo.}}", "it must be one of ppo"),
        ("behaviors: {A: {trainer_type: 'sac:'}}", "it must be one of ppo"),
        ("behaviors: {A: {trainer_type: ppo.yaml}}", "it must be one of ppo"),
        ("behaviors: {A: {reward_signals: {extrinsic.gamma: 0.9}}}", "Did you mean 'extrinsic'"),
        ("behaviors: {A: {trainer_type: nowhere.Mine}}", "cannot be imported"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
    ],
)
def test_errors(load, text, said):
    with pytest.raises(SettingsError, match=said):
        load(text)


@pytest.mark.parametrize(
    ("key", "said"),
    [("use_curiosity: false", "'use_curiosity' dates it before 0.14"), ("beta: 0.1", "If the file is that old")],
)
def test_old_max_steps_keeps_its_value_and_the_warning_says_to_multiply_it(load, caplog, key, said):
    assert load(f"default:\n  trainer: ppo\n  max_steps: 700\n  {key}\n").default_settings.max_steps == 700
    assert said in caplog.text and "multiply both by the number of agents" in caplog.text


def test_a_flat_file_that_is_too_new_for_that_is_not_told_so(load, caplog):
    load("default:\n  trainer: ppo\n  threaded: true\n")
    assert "0.16 and earlier" in caplog.text and "multiply" not in caplog.text
