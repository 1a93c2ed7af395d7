"""The blocks of a behavior, and how they are inherited and written again."""

import re

import pytest
import yaml

from trainers.errors import SettingsError
from trainers.settings import TrainerSettings

NETWORK = {
    "normalize": False,
    "hidden_units": 128,
    "num_layers": 2,
    "vis_encode_type": "simple",
    "memory": None,
    "goal_conditioning_type": "hyper",
    "deterministic": False,
}


def behavior(*lines):
    """The first of `lines` is line 3."""
    return "behaviors:\n  A:\n" + "".join(f"    {line}\n" for line in lines)


def lines_of(text):
    return [int(number) for number in re.findall(r"c\.yaml, line (\d+):", str(text))]


def test_defaults_are_those_of_mlagents_learn(load):
    sac = load(behavior("trainer_type: SAC", "hyperparameters: {steps_per_update: 2e1}")).behaviors["A"]
    assert sac.hyperparameters.model_dump() == {
        "batch_size": 128,
        "buffer_size": 50000,
        "learning_rate": 3e-4,
        "learning_rate_schedule": "constant",
        "buffer_init_steps": 0,
        "tau": 0.005,
        "init_entcoef": 1,
        "steps_per_update": 20,
        "reward_signal_steps_per_update": 20,
        "save_replay_buffer": False,
    }
    poca, ppo = (TrainerSettings.of({"trainer_type": name}).hyperparameters.model_dump() for name in ("poca", "ppo"))
    assert poca | {"shared_critic": False} == ppo and "shared_critic" not in poca
    dumped = load(
        behavior(
            "self_play: {}",
            "behavioral_cloning: {demo_path: d}",
            "network_settings: {hidden_units: 8, memory: {}}",
            "reward_signals: {Curiosity: , rnd: {}, gail: {demo_path: d}}",
        )
    ).to_data()["behaviors"]["A"]
    assert list(dumped["self_play"].values()) == [20000, 100000, 2000, 10, 0.5, 1200]
    assert list(dumped["behavioral_cloning"].values()) == ["d", 1, 0, 0, None, None]
    assert dumped["network_settings"]["memory"] == {"sequence_length": 64, "memory_size": 128}
    common = {"gamma": 0.99, "strength": 1, "network_settings": NETWORK, "learning_rate": 3e-4, "encoding_size": None}
    assert dumped["reward_signals"] == {
        "curiosity": common,
        "rnd": common | {"learning_rate": 1e-4},
        "gail": common | {"demo_path": "d", "use_actions": False, "use_vail": False},
    }


def test_signals_merge_by_name_and_null_switches_a_block_off(load, caplog):
    options = load(
        behavior(
            "reward_signals: {CURIOSITY: {gamma: 0.5}, extrinsic: , gail: {strength: 2}}",
            "self_play:",
            "network_settings: {memory: None, goal_conditioning_type: None}",
            "init_path: None",
        )
        + "  B:\n    self_play: {save_steps: 1}\n"
        + "default_settings:\n  self_play: {}\n  init_path: a.pt\n  network_settings: {memory: {}}\n"
        + "  reward_signals: {extrinsic: {gamma: 0.9}, Curiosity: {strength: 0.1}, gail: {demo_path: d}}\n"
    )
    own = options.behaviors["A"]
    assert {name: (each.gamma, each.strength) for name, each in own.reward_signals.items()} == {
        "extrinsic": (0.9, 1),
        "curiosity": (0.5, 0.1),
        "gail": (0.99, 2),
    }
    assert own.self_play is own.network_settings.memory is own.init_path is None
    assert own.network_settings.goal_conditioning_type == "none"
    assert options.behaviors["B"].self_play.team_change == 100_000 and not caplog.text


def test_another_type_of_trainer_inherits_only_the_hyperparameters_that_were_written_and_fit(load):
    text = behavior("trainer_type: sac") + "default_settings:\n  hyperparameters: {beta: 0.1, learning_rate: 0.5}\n"
    own = load(text, strict=True).behaviors["A"].hyperparameters
    assert (own.learning_rate, own.batch_size, own.learning_rate_schedule) == (0.5, 128, "constant")


def test_every_mistake_under_reward_signals_has_its_line(load):
    with pytest.raises(SettingsError) as raised:
        load(
            behavior(
                "reward_signals:",
                "  curiousity:",
                "  extrinsic:",
                "    gamma: 1.5",
                "  gail:",
                "    network_settings:",
                "      hidden_units: 0",
                "  rnd: 0.5",
                "  nowhere:Mine:",
                "  Curiosity:",
                "    encoding_size: wide",
            )
        )
    assert lines_of(raised.value) == [4, 6, 7, 9, 10, 11, 13]
    for words in ("Did you mean 'curiosity'", "gamma is '1.5': it must be from 0 to 1", "gail.demo_path is missing"):
        assert words in str(raised.value)


@pytest.mark.parametrize(
    "line",
    [
        "trainer_type: nowhere:Mine",
        "network_settings: {body: 'nowhere:Mine'}",
        "reward_signals: {'nowhere:Mine': }",
    ],
)
def test_a_missing_module_is_reported_once_with_its_line(load, caplog, line):
    with pytest.raises(SettingsError) as raised:
        load(f"behaviors:\n  A:\n  B: {{max_steps: 5}}\ndefault_settings:\n  {line}\n")
    assert lines_of(raised.value) == [5] and str(raised.value).count("'nowhere' cannot be imported") == 1
    assert not caplog.text


def test_a_missing_stats_writer_is_reported_with_its_line(load):
    with pytest.raises(SettingsError, match=r"line 2: stats_writers.*'nowhere' cannot be imported"):
        load("behaviors:\nstats_writers: nowhere:Mine\n")


def test_extensions_declare_their_own_settings(load, write, monkeypatch):
    module = write(
        "declaring.py",
        "from trainers.settings.hyperparameters import Hyperparameters\n"
        "from trainers.settings.rewards import RewardSignalSettings\n"
        "class Own(Hyperparameters):\n    boldness: int = 1\n"
        "class Trainer:\n    HYPERPARAMETERS = Own\n"
        "class Signal:\n    SETTINGS = RewardSignalSettings\n",
    )
    monkeypatch.syspath_prepend(module.parent)
    lines = [
        "trainer_type: declaring:Trainer",
        "hyperparameters: {boldness: 3}",
        "reward_signals: {declaring.Signal: }",
    ]
    options = load(behavior(*lines), strict=True)
    assert load(options.to_yaml(), strict=True).behaviors["A"].hyperparameters.boldness == 3
    stored = options.to_data()["behaviors"]["A"] | {"trainer_type": "gone:Trainer"}
    assert TrainerSettings.from_stored(stored).hyperparameters.batch_size == 1024
    with pytest.raises(SettingsError, match=r"line 3: .*must be a subclass of Trainer"):
        load(behavior("trainer_type: declaring:Signal"))


def test_a_mistake_in_the_defaults_neither_repeats_nor_hides_those_of_behaviors(load, caplog):
    with pytest.raises(SettingsError) as raised:
        load(
            behavior("hyperparameters: {tau: 0.1}", "reward_signals: {gail: }", "time_horizon: 0")
            + "  B:\ndefault_settings:\n  trainer_type: sac\n  max_steps: -1\n"
            + "  reward_signals: {gail: {demo_path: d}}\n"
        )
    assert lines_of(raised.value) == [5, 9] and not caplog.text


@pytest.mark.parametrize(
    ("lines", "warning"),
    [
        (["max_steps: 50", "self_play:", "  team_change: 51"], r"line 5: team_change \(51\) is above max_steps \(50\)"),
        (["max_steps: 50", "self_play: {}"], r"line 4: team_change \(100000\)"),
        (["self_play:", "  play_against_latest_model_ratio: 2"], "line 4: .*is a probability"),
        (["reward_signals:", "  rnd:", "    encoding_size: 32"], "line 5: .*deprecated; write hidden_units: 32"),
        (["reward_signals:", "  rnd: {network_settings: {memory: {}}}"], "line 4: .*has no memory"),
        (["trainer_type: bc", "behavioral_cloning:", "  demo_path: d", "  steps: 3"], "line 6: .*steps has no effect"),
        (["trainer_type: poca", "hyperparameters:", "  shared_critic: false"], "line 5: .*does not apply"),
        (["use_recurrent: false"], "line 3: .*no longer used; a 'memory' block"),
        (["network_settings: {conditioning_type: hyper}"], "line 3: .*Did you mean 'goal_conditioning_type'"),
        (["framework: pytorch"], "line 3: .*no longer used"),
        (["max_steps: 4", "max_steps: 5"], "line 4: .*already given on line 3"),
    ],
)
def test_what_will_not_work_as_expected_is_a_warning_with_its_line(load, caplog, lines, warning):
    load(behavior(*lines))
    assert len(caplog.records) == 1 and re.search(warning, caplog.text)
    with pytest.raises(SettingsError, match=warning):
        load(behavior(*lines), strict=True)


@pytest.mark.parametrize(
    ("lines", "error"),
    [
        (["hyperparameters: {learning_rte: 0.01}"], "line 3: .*Did you mean 'learning_rate'"),
        (["trainer_type: auto", "hyperparameters: {beta: 1, update_per_step: 1}"], "4: .*mean 'updates_per_step'"),
        (["network_settings: {conditioning_type: none}"], "line 3: .*Did you mean 'goal_conditioning_type'"),
        (["network_settings: {memory: {memory_sise: 8}}"], "line 3: .*Did you mean 'memory_size'"),
        (["self_play: {windows: 8}"], "line 3: .*Did you mean 'window'"),
        (["hidden_units: 5"], "line 3: .*belongs under 'network_settings'"),
        (["hyperparameters: {network_settings: {}}"], "line 3: .*directly under the behavior's name"),
        (["reward_signals: {extrinsic: }", "reward_signals: {rnd: }"], "line 4: .*line 3, and its 'extrinsic'"),
        (["Toad:"], "line 3: .*If it names a behavior"),
        (["trainer_type: poca", "hyperparameters:", "  shared_critic: true"], "line 5: .*does not apply"),
        (["curiosity: {strength: 1}"], "line 3: .*belongs under 'reward_signals'"),
        (["gamma: 0.9"], "line 3: .*under a signal's name"),
        (["behaviors: {}"], "line 3: .*at the top of the file"),
        (["batch_sise: 9"], "line 3: .*Did you mean 'batch_size'"),
        (["use_recurrent: true"], "line 3: .*no longer used; a 'memory' block"),
        (["Other: {trainer_type: ppo}"], "line 3: .*belongs directly under 'behaviors'"),
    ],
)
def test_an_unknown_or_misplaced_key_is_an_error_that_names_the_right_one(load, lines, error):
    with pytest.raises(SettingsError, match=error):
        load(behavior(*lines))


def test_an_inherited_oddity_is_one_warning(load, caplog):
    load("behaviors: {A: , B: }\ndefault_settings:\n  self_play:\n    play_against_latest_model_ratio: 2\n")
    assert lines_of(caplog.text) == [4]


def test_settings_made_in_python_warn_but_work(caplog):
    assert TrainerSettings.of({"max_steps": 5, "self_play": {}}).self_play.team_change == 100_000
    assert "above max_steps" in caplog.text


def test_poca_takes_any_reward_signal(load):
    options = load(behavior("trainer_type: poca", "reward_signals: {rnd: }"), strict=True)
    assert list(options.behaviors["A"].reward_signals) == ["rnd"]


@pytest.mark.parametrize(("beside", "width"), [("", 32), (", network_settings: {num_layers: 1}", 128)])
def test_encoding_size_is_the_width_only_without_network_settings(load, caplog, beside, width):
    options = load(behavior(f"reward_signals: {{curiosity: {{encoding_size: 32{beside}}}}}"))
    assert options.behaviors["A"].reward_signals["curiosity"].network_settings.hidden_units == width
    assert "deprecated" in caplog.text
    assert load(options.to_yaml(), strict=True).to_data() == options.to_data()


def test_our_additions_are_dumped_only_where_they_matter(load):
    plain = load(behavior("trainer_type: sac")).to_yaml()
    assert not re.search("checkpoint_minutes|connectors|prioritized|body|stats_writers|listen_host", plain)
    options = load(
        behavior("checkpoint_minutes: 0.5", "connectors: []", "hyperparameters: {prioritized_replay: false}")
        + "default_settings:\n  trainer_type: sac\n  checkpoint_minutes: 1\n  connectors: [Mine]\n"
        + "  hyperparameters: {prioritized_replay: true}\n"
    )
    own = load(options.to_yaml(), strict=True).behaviors["A"]
    assert (own.checkpoint_minutes, own.connectors, own.hyperparameters.prioritized_replay) == (0.5, [], False)


def test_a_lesson_that_waits_on_an_unlisted_behavior_is_a_warning(load, caplog):
    lessons = [{"name": "a", "value": 1, "completion_criteria": {"behavior": "a"}}, {"name": "b", "value": 2}]
    load(behavior() + yaml.safe_dump({"environment_parameters": {"p": {"curriculum": lessons}}}))
    assert "line 7: a lesson waits on 'a'" in caplog.text


def test_values_that_do_not_fit_the_wire_are_refused_with_their_range(load):
    with pytest.raises(SettingsError) as raised:
        load("environment_parameters:\n  mass: 1e39\n  größe: 1\nengine_settings:\n  width: 3e9\n")
    assert lines_of(raised.value) == [2, 3, 5]
    assert "environment_parameters.mass is '1e39': it must be from" in str(raised.value)
    assert "from 1 to 2147483647" in str(raised.value)


DUMPED_WITH_TAGS = """\
behaviors: !!python/object/apply:collections.defaultdict
  args:
  - !!python/name:mlagents.trainers.settings.TrainerSettings ''
  dictitems:
    A: !!python/object:mlagents.trainers.settings.TrainerSettings
      trainer_type: !!python/object/apply:mlagents.trainers.settings.TrainerType
      - sac
      hyperparameters: !!python/object/apply:collections.OrderedDict
      - - - batch_size
          - 7
        - - learning_rate_schedule
          - !!python/object/apply:builtins.getattr
            - !!python/name:mlagents.trainers.settings.ScheduleType ''
            - LINEAR
      reward_signals:
        ? &id001 !!python/object/apply:mlagents.trainers.settings.RewardSignalType
        - extrinsic
        : gamma: 0.5
      init_path: !!python/object/apply:pathlib.WindowsPath ['C:\\', runs, a.pt]
    B:
      reward_signals:
        *id001 : {gamma: 0.25}
      behavioral_cloning: {demo_path: "demos/K\\xE4fer.demo"}
      init_path: "Builds\\x86_64"
env_settings:
  env_args: !!python/tuple [a, b]
  env_path: !!python/object/apply:os.mkdir [made]
environment_parameters:
  mass: {seed: 3, min_value: 1, max_value: 2}
"""


def test_python_tags_are_read_as_the_data_that_they_hold(load, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = load(DUMPED_WITH_TAGS, strict=True)
    first, second = options.behaviors.values()
    assert (first.trainer_type, first.init_path) == ("sac", "C:/runs/a.pt")
    assert (first.hyperparameters.batch_size, first.hyperparameters.learning_rate_schedule) == (7, "linear")
    assert [each.reward_signals["extrinsic"].gamma for each in (first, second)] == [0.5, 0.25]
    assert (second.behavioral_cloning.demo_path, second.init_path) == ("demos/Käfer.demo", "Builds\\x86_64")
    assert options.env_settings.env_args == ["a", "b"] and not (tmp_path / "made").exists()
    assert options.environment_parameters["mass"].curriculum[0].value.sampler_type == "uniform"
    with pytest.raises(SettingsError, match=r"line 9: .*batch_size"):
        load(DUMPED_WITH_TAGS.replace("- 7", "- 0"))
