import json
import shutil
import subprocess
import sys
from importlib.resources import files

import jsonschema
import pytest
import yaml

from tests.support.old_files import CURRICULUM, FLAT, IMITATOR, SAMPLER, SOFT
from tests.support.running import ROOT
from trainers.errors import SettingsError
from trainers.settings.yaml.writing import concise_yaml

SHIPPED = json.loads(files("trainers.settings").joinpath("schema.json").read_text(encoding="utf-8"))
VALIDATOR = jsonschema.Draft7Validator(SHIPPED)


def test_the_shipped_schema_is_sound():
    VALIDATOR.check_schema(SHIPPED)


def test_it_accepts_our_presets_and_what_we_write(load, write):
    options = load(FLAT + IMITATOR + SOFT, curriculum=write("a.yaml", CURRICULUM), sampler=write("b.yaml", SAMPLER))
    presets = [path.read_text(encoding="utf-8") for path in ROOT.glob("config/*/*.yaml")]
    typed = "default_settings: {trainer_type: sac}\nbehaviors: {A: {hyperparameters: {tau: 0.3f}, max_steps: 5e5}, B: }"
    auto = "behaviors: {A: {trainer_type: auto, hyperparameters: {beta: 0.1, updates_per_step: 1}}}"
    for text in (options.to_yaml(), concise_yaml(options), typed, auto, *presets):
        VALIDATOR.validate(yaml.safe_load(text))


def test_it_accepts_the_official_files(shared_data):
    paths = [*shared_data.glob("configs/official/*/*.yaml"), *shared_data.glob("checkpoints/*/*.yaml")]
    for path in paths:
        VALIDATOR.validate(yaml.safe_load(path.read_text(encoding="utf-8")))
    assert len(paths) == 41


@pytest.mark.parametrize(
    "wrong",
    [
        *(
            f"behaviors: {{A: {block}}}"
            for block in (
                "{max_step: 5}",
                "{max_steps: lots}",
                "{max_steps: -1}",
                "{max_steps: 1.5}",
                "{trainer_type: dqn}",
                "{trainer_type: sac, hyperparameters: {beta: 0.1}}",
                "{trainer_type: auto, hyperparameters: {updates_per_step: 0}}",
                "{hyperparameters: {epsilon: 0}}",
                "{hyperparameters: {bath_size: 1}}",
                "{network_settings: {vis_encode_type: big}}",
                "{network_settings: {memory: {memory_size: 7}}}",
                "{reward_signals: {curiousity: }}",
                "{reward_signals: {extrinsic: {gamma: 1.5}}}",
            )
        ),
        "behaviours: {}",
        "env_settings: {base_port: 70000}",
        "environment_parameters: {mass: heavy}",
        "environment_parameters: {mass: {sampler_type: uniform, sampler_parameters: {mean: 1}}}",
        "environment_parameters: {mass: {curriculum: [{value: 1}]}}",
    ],
)
def test_it_rejects_what_the_reader_rejects(load, wrong):
    assert not VALIDATOR.is_valid(yaml.safe_load(wrong))
    with pytest.raises(SettingsError):
        load(wrong, strict=True)


@pytest.mark.slow
def test_a_build_ships_the_schema_and_every_folder_of_presets(tmp_path):
    for name in ("trainers", "envs", "config"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    shutil.copytree(tmp_path / "config/ppo", tmp_path / "config/later")
    result = subprocess.run([sys.executable, "setup.py", "build_py", "-d", "out"], cwd=tmp_path, capture_output=True)
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "out/trainers/settings/schema.json").is_file()
    shipped = {path.relative_to(tmp_path / "out/trainers/presets") for path in tmp_path.glob("out/**/*.yaml")}
    assert shipped == {path.relative_to(tmp_path / "config") for path in tmp_path.glob("config/*/*.yaml")}


def test_the_command_replaces_only_an_earlier_schema(learn_here, tmp_path):
    assert "--force" in learn_here("schema", "-o", "c.yaml", config="behaviors: {}", code=1).err
    assert (tmp_path / "c.yaml").read_text(encoding="utf-8") == "behaviors: {}"
    learn_here("schema", "-o", "c.yaml", "--force")
    learn_here("schema", "-o", "c.yaml")
    assert (tmp_path / "c.yaml").read_text(encoding="utf-8").startswith('{\n "$schema"')
