"""Files from people's projects mean what their authors meant."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support.old_files import CURRICULUM, FLAT, IMITATOR, SAMPLER, SOFT
from trainers.errors import SettingsError
from trainers.settings import load_options
from trainers.settings.yaml.writing import concise_yaml

REFUSED = {
    "old-default-duplicate-keys.yaml": "line 38: 'MarathonManWalking-v0' .* If it names a behavior, indent it less",
    "merge-conflict.yaml": "line 2: there are git conflict markers",
    "plugin-trainer-crlf.yaml": "line 3: .*'ControlVAE': it must be one of ppo, sac, poca",
    "old-curriculum.json": r"a curriculum file(.|\n)*separacion(.|\n)*threshold: 27.8(.|\n)*Lesson5",
    "old-curriculum-tabs.json": r"a curriculum file(.|\n)*velpelota(.|\n)*Lesson6",
    "old-curriculum-wall-jump.yaml": r"a curriculum file(.|\n)*behavior: SmallWallJump",
    "old-sampler.yaml": r"a sampler file(.|\n)*scale(.|\n)*min_value: 0.75",
}


@pytest.fixture(scope="module")
def loadable(shared_data):
    paths = sorted(path for path in shared_data.glob("configs/**/*.*") if path.name not in REFUSED)
    assert len(paths) == 56
    return [load_options(path) for path in paths]


@pytest.mark.parametrize("name", REFUSED)
def test_a_file_that_cannot_train_says_why(shared_data, name):
    with pytest.raises(SettingsError, match=REFUSED[name]):
        load_options(shared_data / "configs/users" / name)


@pytest.mark.parametrize(
    ("name", "expected", "warning"),
    [
        ("duplicate-key-all-rewards", {"PF.hyperparameters.num_epoch": 3}, "Did you mean 'goal_conditioning_type'"),
        ("dumped-self-play-framework", {"Hikaru.self_play.window": 20}, "'framework' is no longer used"),
        (
            "gail-cloning-encoding-size",
            {"WalkerTripod.reward_signals.gail.network_settings.hidden_units": 128, "WalkerTripod.max_steps": 15e6},
            "encoding_size is deprecated",
        ),
        (
            "old-default-curiosity-flags",
            {
                "BirdBrain.max_steps": 1_500_000,
                "BirdBrain.reward_signals.extrinsic.gamma": 0.99,
                "BirdBrain.reward_signals.curiosity": None,
                "BirdBrain.network_settings.memory": None,
            },
            "0.16 and earlier",
        ),
        (
            "old-default-gail-pretraining",
            {
                "Pyramids.behavioral_cloning.strength": 0.5,
                "Pyramids.behavioral_cloning.steps": 10000,
                "Pyramids.reward_signals.curiosity.network_settings.hidden_units": 256,
                "CrawlerStatic.reward_signals.extrinsic": None,
            },
            "0.16 and earlier",
        ),
        (
            "old-default-offline-bc",
            {"Imitator.trainer_type": "bc", "Imitator.behavioral_cloning.demo_path": "./demos/ComplexDemo.demo"},
            "batches_per_epoch",
        ),
        (
            "old-default-sac",
            {
                "Imitator.trainer_type": "sac",
                "Imitator.max_steps": 6e6,
                "Imitator.hyperparameters.steps_per_update": 5,
                "Imitator.reward_signals.curiosity.strength": 0.1,
                "Imitator.network_settings.memory": None,
            },
            "steps_per_update: 5",
        ),
        (
            "old-default-self-play",
            {"Tennis.self_play.swap_steps": 50000, "Hallway.network_settings.memory.sequence_length": 64},
            "0.16 and earlier",
        ),
        ("sac-5e6", {"Catching.max_steps": 5e6, "Catching.reward_signals.extrinsic.strength": 1}, ""),
    ],
)
def test_values_are_as_meant(shared_data, caplog, name, expected, warning):
    behaviors = load_options(shared_data / f"configs/users/{name}.yaml").to_data()["behaviors"]
    for keys, value in expected.items():
        found = behaviors
        for key in keys.split("."):
            found = found.get(key)
        assert found == value, keys
    assert warning in caplog.text if warning else not caplog.text


def test_every_other_file_loads_and_is_written_again_without_loss(loadable, load):
    for options in loadable:
        expected = options.to_data()
        assert load(concise_yaml(options)).to_data() == expected
        # A run's stored file neither overwrites nor continues the run.
        mode = expected["checkpoint_settings"]
        mode |= {"force": False, "resume": mode["resume"] and mode["inference"]}
        assert load(options.to_yaml()).to_data() == expected


PEER_READS = """
import json, sys
from mlagents.trainers.learn import parse_command_line
from mlagents.trainers.settings import TrainerSettings
read = []
for path in sys.argv[1:]:
    TrainerSettings.default_override = None  # Or one file's default_settings would reach the next.
    read.append(parse_command_line([path]).as_dict())
print("\\n" + json.dumps(read))
"""


def assert_contains(theirs, ours, place):
    if not isinstance(ours, dict):
        assert theirs == ours, place
        return
    assert theirs.keys() == ours.keys(), place
    for key, value in ours.items():
        assert_contains(theirs[key], value, f"{place}.{key}")


@pytest.mark.skipif(not os.environ.get("PLAYCOACH_PEER"), reason="PLAYCOACH_PEER does not name an mlagents-learn")
@pytest.mark.slow
def test_mlagents_learn_reads_what_we_write_as_we_do(loadable, load, write):
    files = {"curriculum": write("lessons.yaml", CURRICULUM), "sampler": write("draws.yaml", SAMPLER)}
    everything = [load(FLAT, **files), load(FLAT + IMITATOR), *loadable]
    everything = [each for each in everything if all(own.trainer_type != "bc" for own in each.behaviors.values())]
    pairs = [(each, text) for each in everything for text in (concise_yaml(each), each.to_yaml())]
    pairs.append((load(FLAT + SOFT), concise_yaml(load(FLAT + SOFT))))
    paths = [write(f"{index}.yaml", text) for index, (_, text) in enumerate(pairs)]
    python = Path(os.environ["PLAYCOACH_PEER"]).with_name("python")
    result = subprocess.run([python, "-I", "-c", PEER_READS, *paths], capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
    for path, (options, _), theirs in zip(paths, pairs, json.loads(result.stdout.splitlines()[-1]), strict=True):
        ours = options.to_data()
        for behavior in (*ours["behaviors"].values(), *theirs["behaviors"].values()):
            behavior.pop("init_path")  # It fills this in from initialize_from.
        for key in ("behaviors", "environment_parameters", "engine_settings"):
            assert_contains(theirs[key], ours[key], f"{path.name}: {key}")
