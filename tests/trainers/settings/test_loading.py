import codecs
import re

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from envs.games import GAMES
from trainers.errors import SettingsError
from trainers.settings import RunOptions, TrainerSettings, load_options
from trainers.settings.loading import preset_path

CLEAN = """\
behaviors:
  Käfer:  # größe
    trainer_type: ppo
    hyperparameters:
      batch_size: 64
      learning_rate: 0.0003
      learning_rate_schedule: constant
    network_settings:
      normalize: true
    max_steps: 500000
"""


def test_values_and_defaults(load):
    settings = load(CLEAN).behaviors["Käfer"]
    assert settings.hyperparameters.model_dump() == {
        "batch_size": 64,
        "buffer_size": 10240,
        "learning_rate": 3e-4,
        "beta": 0.005,
        "epsilon": 0.2,
        "lambd": 0.95,
        "num_epoch": 3,
        "shared_critic": False,
        **dict.fromkeys(["learning_rate_schedule", "beta_schedule", "epsilon_schedule"], "constant"),
    }
    assert (settings.max_steps, settings.time_horizon, settings.summary_freq) == (500_000, 64, 50_000)
    assert settings.network_settings.normalize and settings.reward_signals["extrinsic"].gamma == 0.99


@pytest.mark.parametrize(
    "variant",
    [
        codecs.BOM_UTF8 + CLEAN.encode(),
        codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
        *(CLEAN.encode(encoding) for encoding in ("utf-16", "utf-16-be", "utf-32")),
        "# 学習率の設定、バッチサイズ\n".encode("cp932") + CLEAN.encode(),
        CLEAN + "\0" * 100,
        *(CLEAN.replace("\n", ending) for ending in ("\r\n", "\r", " \t\n")),
        *(CLEAN.replace("  ", indent) for indent in ("\t", "\u00a0\u00a0")),
        *(CLEAN.replace("500000", number) for number in ("5e5", "5.0e+5", "500_000", "'500000'", "500000.0")),
        *(CLEAN.replace("0.0003", number) for number in ("3e-4", "0.0003f", ".0003")),
        *(CLEAN.replace("true", word) for word in ("True", "yes", '"true"')),
        CLEAN.replace(": ", ":\t"),
        CLEAN.replace("ppo", "\u201cPPO\u201d").replace("constant", "Constant"),
        CLEAN + "    reward_signals:\n    self_play:\n    connectors:\nenv_settings:\n",
        CLEAN.replace("batch_size: 64", "<<: &shared {batch_size: 64, learning_rate: 1}"),
        CLEAN.replace("network_settings:", "network_settings: !!python/object:os.system"),
        f"---\n{CLEAN}---\n",
        f"```yaml\n{CLEAN}```\n",
    ],
)
def test_a_file_as_people_save_it_means_the_same(load, caplog, variant):
    assert load(variant).model_dump() == load(CLEAN).model_dump()
    assert not caplog.text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("letter", "äßéñøœ€")
def test_one_accented_letter_in_a_short_file_is_read_as_it_was_typed(load, encoding, letter):
    assert list(load(f"behaviors:\n  K{letter}fer:".encode(encoding)).behaviors) == [f"K{letter}fer"]
    path = f"C:\\Users\\Jos{letter}"
    assert load(f"env_settings:\r\n  env_path: {path}".encode(encoding)).env_settings.env_path == path


@pytest.mark.parametrize(
    ("encoding", "word"), [("cp1251", "Лягушка"), ("shift_jis", "カエル表"), ("gbk", "青蛙"), ("cp1252", "Käfer")]
)
def test_letters_of_a_code_page_do_no_harm_in_a_comment_and_are_refused_elsewhere(load, encoding, word):
    assert list(load(f"# {word}\nbehaviors:  # {word}…\n  Frog:  #{word}".encode(encoding)).behaviors) == ["Frog"]
    for block in (f"behaviors:\n  {word}:", f"env_settings:\n  env_path: {word}", f'behaviors:\n  "{word}":'):
        with pytest.raises(SettingsError, match=r"^\S*c.yaml, line 2: .*\nFix: save it as UTF-8"):
            load(block.encode(encoding))


def test_a_name_that_was_stored_with_a_replacement_character_is_read(load):
    assert list(load(RunOptions(behaviors={"A\ufffd": {}}).to_yaml()).behaviors) == ["A\ufffd"]


@pytest.mark.parametrize("path", [r"C:\temp\new", r"C:\Users\Ann\best.onnx", r"results\first"])
@pytest.mark.parametrize(
    "form", [" {}", ' ["idle", {}]', "\n      - idle  # first\n\n      - {}", " [idle,\n        {}]"]
)
def test_every_path_keeps_its_backslashes_in_double_quotes(load, path, form):
    paths = form.format(f'"{path}"')
    options = load(
        f'demos:{paths}\ncheckpoint_settings: {{copy_model_to: "{path}"}}\n'
        f'behaviors:\n  A:\n    self_play:\n      rivals:{paths}\n    score_by: "a\\tb"\n'
    )
    behavior = options.behaviors["A"]
    assert options.demos[-1] == behavior.self_play.rivals[-1] == options.checkpoint_settings.copy_model_to == path
    assert behavior.score_by == "a\tb"


def test_text_stays_as_it_was_typed(load):
    options = load(
        "behaviors:\n  No:\n  007:\ncheckpoint_settings:\n  run_id: 1.10\n"
        'env_settings:\n  env_path: "C:\\temp\\new"\n  env_args: [-n, 010]\n'
    )
    assert list(options.behaviors) == ["No", "007"] and options.checkpoint_settings.run_id == "1.10"
    assert (options.env_settings.env_path, options.env_settings.env_args) == ("C:\\temp\\new", ["-n", "010"])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("64", "many", r"line 5: behaviors.Käfer.hyperparameters.batch_size is 'many': it must be a number"),
        ("64", "-1", "line 5: .*greater than or equal to 1"),
        ("64", "6.4", "line 5: .*whole number"),
        ("64", "", "line 5: .*batch_size has no value"),
        ("0.0003", "0,0003", "line 6: .*a point for decimals"),
        ("0.0003", "1e999", "line 6: .*finite"),
        ("constant", "cosine", "line 7: .*'linear' or 'constant'"),
        ("ppo", "ControlVAE", "line 3: .*one of ppo"),
        ("max_steps: ", "max_steps ", "line 10: this is not valid YAML"),
        ("normalize: true", "memory: {memory_size: 7}", "line 9: .*multiple of 2"),
        ("normalize: true", "memory: {sequence_length: 65}", r"line 2: .*sequence_length \(65\)"),
        ("    max_steps", "<<<<<<< HEAD\n    max_steps", "line 10: .*conflict"),
        ("      batch_size", "\t\tbatch_size", "line 5 is indented with a tab"),
        ("behaviors:", "default:", "line 1: 'default' cannot stand at the top"),
        (CLEAN, "# nothing\n", "is empty"),
        (CLEAN, "a: &a [*a]", "nests beyond"),
    ],
)
def test_a_mistake_is_named_with_its_line(load, old, new, message):
    with pytest.raises(SettingsError, match=message):
        load(CLEAN.replace(old, new))


def test_all_problems_are_reported_at_once(load):
    with pytest.raises(SettingsError) as raised:
        load(
            CLEAN.replace("64", "0").replace("true", "maybe") + "  Other:\n    time_horizon: x\n",
            overrides={"env_settings": {"num_envs": "0"}},
        )
    assert re.findall(r"line (\d+)", str(raised.value)) == ["5", "9", "12"] and "num_envs" in str(raised.value)


@pytest.mark.parametrize(("scale", "said"), [(0.1, "raises a time_scale of 0.1 to 1"), (200, "lowers a time_scale")])
def test_a_speed_that_unity_will_not_keep_is_named(caplog, scale, said):
    load_options(None, {"engine_settings": {"time_scale": scale}})
    assert said in caplog.text


def test_behaviors_are_laid_over_completed_defaults(load):
    options = load(CLEAN + "default_settings:\n  time_horizon: 9\n  hyperparameters: {batch_size: 8, beta: 0.5}\n")
    own = options.behaviors["Käfer"]
    assert (own.time_horizon, own.hyperparameters.batch_size, own.hyperparameters.beta) == (9, 64, 0.5)
    assert own.hyperparameters.beta_schedule == "linear"  # Derived defaults freeze early, as in mlagents-learn.
    assert options.settings_for("Unlisted").hyperparameters.batch_size == 8


def test_an_unlisted_behavior_is_an_error_only_beside_listed_ones(load):
    assert load("behaviors: {}").settings_for("A") == RunOptions().settings_for("A") == TrainerSettings()
    with pytest.raises(SettingsError, match=r"'A'.*c\.yaml.*'Käfer'(.|\n)*default_settings"):
        load(CLEAN).settings_for("A")


@pytest.mark.parametrize("run_id", ["..", "a/../../b", "/tmp/x", "C:\\x", "", "."])
def test_a_run_id_cannot_leave_the_results_folder(run_id):
    with pytest.raises(SettingsError, match="run_id"):
        load_options(None, {"checkpoint_settings": {"run_id": run_id}})


def test_dumped_settings_load_again(load):
    options = load(CLEAN + "    even_checkpoints: true\n    connectors:\n    - Mine: {a: 1e-3, b: [1, x, '2', true]}\n")
    assert options.behaviors["Käfer"].checkpoint_interval == 100_000
    assert yaml.safe_load(options.to_yaml())["behaviors"]["Käfer"]["connectors"] == [
        {"Mine": {"a": 0.001, "b": [1, "x", "2", True]}}
    ]
    assert load(options.to_yaml(), strict=True).model_dump() == options.model_dump()


@given(
    at=st.integers(0, len(CLEAN)),
    junk=st.text(alphabet=":-[]{}&*!|>'\"#%@`\\ \n\t\x001e.<?", max_size=6),
    cut=st.integers(0, 30),
)
def test_a_mangled_file_gives_settings_or_our_error(tmp_path_factory, at, junk, cut):
    path = tmp_path_factory.getbasetemp() / "mangled.yaml"
    path.write_text(CLEAN[:at] + junk + CLEAN[at + cut :], encoding="utf-8")
    try:
        assert load_options(path).env_settings.num_envs == 1
    except SettingsError as error:
        assert "mangled.yaml" in str(error)


@pytest.mark.parametrize("game", GAMES)
def test_every_built_in_game_brings_sound_settings(game):
    assert len(load_options(preset_path(game), strict=True).behaviors) == 1


def test_official_files_load_without_a_warning(shared_data):
    paths = [*(shared_data / "configs/official").glob("*/*.yaml"), *shared_data.glob("checkpoints/*/*.yaml")]
    for path in paths:
        options = load_options(path, strict=True)
        for name, written in yaml.safe_load(path.read_text(encoding="utf-8"))["behaviors"].items():
            assert options.behaviors[name].hyperparameters.batch_size == written["hyperparameters"]["batch_size"]
    assert len(paths) == 41
