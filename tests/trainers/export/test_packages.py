"""A model suits the Unity package that will load it. What the packages do is imitated here, using nothing of ours."""

import json
import logging
import shutil

import numpy as np
import onnx
import pytest
from onnx import helper

from envs.games.pick import Pick
from tests.support.brains import KINDS, LSTM, behavior, network, stirred
from tests.support.games import Noise
from tests.support.inline import run_inline
from tests.support.playing import mean_return, onnx_player
from tests.support.running import ROOT, learn
from trainers.errors import ExportError, SettingsError
from trainers.evaluation.inspecting import describe
from trainers.export.unity_model import UnityModel
from trainers.policy import Policy, export_onnx, load_policies_from_checkpoint
from trainers.settings import load_options
from trainers.testing import create_batchedstep_from_brainparams

OF_MLAGENTS_1_1 = ROOT / "tests/data/mlagents-learn/attention"
BUFFER = behavior([3, 5], [2], continuous=2)


def as_barracuda_holds(rows):
    """The sensor writes number after number, and in Barracuda's tensor it is the entity axis that runs fastest."""
    held = np.empty_like(rows)
    entities = rows.shape[1]
    for agent, numbers in enumerate(rows):
        for index, number in enumerate(numbers.flat):
            held[agent, index % entities, index // entities] = number
    return held


def in_package_2(path):
    play = onnx_player(path, "deterministic_")

    def act(step):
        step = step.select(np.arange(len(step)))
        step.obs = [as_barracuda_holds(sensor) if sensor.ndim == 3 else sensor for sensor in step.obs]
        return play(step)

    return act


def in_package_3(path):
    return onnx_player(path, "deterministic_")


def random_step(brain):
    step, rng = create_batchedstep_from_brainparams(brain, 50), np.random.default_rng(0)
    step.obs = [rng.normal(size=sensor.shape).astype(np.float32) for sensor in step.obs]
    return step


def game_of(package, brain=BUFFER):
    game = Noise({"A": brain})
    game.package_version = package
    return game


def package_of(path):
    return describe(path)[0]["for Unity package"]


@pytest.mark.parametrize("kind", ["entities", "entities-alone"])
@pytest.mark.parametrize(
    ("package", "right", "wrong"),
    [
        ("2.0.1", in_package_2, in_package_3),
        ("2.3.0-exp.3", in_package_2, in_package_3),
        ("3.0.0-exp.1", in_package_3, in_package_2),
        ("4.0.3", in_package_3, in_package_2),
    ],
)
def test_a_buffer_sensor_is_read_as_the_models_package_writes_it(tmp_path, kind, package, right, wrong):
    policy, step = stirred(Policy(*KINDS[kind], seed=0)), random_step(KINDS[kind][0])
    export_onnx(policy, path := tmp_path / "m.onnx", unity_package=package)
    onnx.checker.check_model(onnx.load(path), full_check=True)
    policy.deterministic = True
    ours = UnityModel.read(path, deterministic=True).act(step, KINDS[kind][0].action_spec)
    expected, *found = (
        np.hstack([a.continuous, a.discrete])
        for a in (policy.act(step).actions, right(path)(step), ours, wrong(path)(step))
    )
    assert [np.allclose(each, expected, atol=1e-4) for each in found] == [True, True, False]


@pytest.mark.xdist_group("trained")
def test_an_agent_keeps_its_score_in_package_2(trained, tmp_path, learn_here):
    """The run was trained in package 4, and then meets its game in 2.0.1."""
    run = shutil.copytree(trained("pick"), tmp_path / "results/ppo")
    assert mean_return(Pick(0, 32), in_package_2(run / "Pick.onnx"), 200) < 0.7
    old_game = ["--env=builtin:pick", "--env-args", "--package-version=2.0.1"]
    scored = learn_here("eval", run / "Pick.onnx", "--json", *old_game)
    assert "would not play like this" in scored.err and "Buffer Sensor is read in the wrong order" in scored.err

    learn(tmp_path, "--resume", *old_game)
    for model in (run / "Pick.onnx", run / "Pick-best.onnx"):
        assert package_of(model).startswith("2.0.1; it suits 2.0 to 2.3 only")
    assert mean_return(Pick(0, 32), in_package_2(run / "Pick.onnx"), 200) > 0.9
    scored = learn_here("eval", run / "Pick.onnx", "--json", "--deterministic", *old_game)
    assert json.loads(scored.out)["Pick"]["mean_return"] > 0.9 and "WARNING" not in scored.err


@pytest.mark.slow
def test_a_run_records_its_package_and_the_flag_chooses_another(tmp_path, learn_here):
    run, _ = run_inline(tmp_path, game_of("2.0.1"), {"A": {"max_steps": 20, **network()}})
    assert package_of(run) == "2.0.1"
    learn_here("export", run, "-o", "same.onnx")
    assert (tmp_path / "same.onnx").read_bytes() == (run / "A.onnx").read_bytes()
    learn_here("export", run, "-o", "new.onnx", "--unity-package=3.0.0")
    assert package_of(tmp_path / "new.onnx") == "3.0.0; it suits 3.0 and later only, as it has a Buffer Sensor"

    options = load_options(run / "configuration.yaml", {"env_settings": {"unity_package": "4.0"}})
    run_inline(tmp_path, game_of("2.0.1"), options, resume=True)
    assert package_of(run) == "4.0" and package_of(run / "A.onnx").startswith("4.0; it suits 3.0 and later")


@pytest.mark.parametrize("typed", ["0.30.0", "2022.3", "20", "latest"])
def test_another_kind_of_version_is_refused(typed):
    with pytest.raises(SettingsError, match="Package Manager"):
        load_options(None, {"env_settings": {"unity_package": typed}})


def test_an_older_checkpoint_is_told_what_was_assumed_only_where_it_matters(learn_here):
    assert "WARNING" not in learn_here("export", ROOT / "tests/data/format-2", "-o", "a.onnx").out
    assert package_of(ROOT / "tests/data/format-2") == "not recorded"
    assert "so the model is for 3.0 and later" in learn_here("export", OF_MLAGENTS_1_1, "-o", "b.onnx").out
    assert "WARNING" not in learn_here("export", OF_MLAGENTS_1_1, "-o", "c.onnx", "--unity-package=2.0.1").out


def test_a_model_of_mlagents_is_fed_as_the_package_of_its_release_would(tmp_path):
    """Release 0.30 differs from 1.1.0 by a Transpose and a Reshape on each Buffer Sensor."""
    plain = OF_MLAGENTS_1_1 / "B/B-16.onnx"
    model, policy = onnx.load(plain), load_policies_from_checkpoint(OF_MLAGENTS_1_1)["B"]
    for index in policy.network.spec.of_rank(2):
        name = f"obs_{index}"
        for node in model.graph.node:
            node.input[:] = [f"{name}_rows" if given == name else given for given in node.input]
        target = np.array([-1, *policy.network.spec.sensors[index]])
        model.graph.initializer.append(onnx.numpy_helper.from_array(target, f"{name}_shape"))
        model.graph.node.insert(0, helper.make_node("Reshape", [f"{name}_swapped", f"{name}_shape"], [f"{name}_rows"]))
        model.graph.node.insert(0, helper.make_node("Transpose", [name], [f"{name}_swapped"], perm=[0, 2, 1]))
    onnx.save(model, older := tmp_path / "older.onnx")
    brain = policy.spaces.to_behavior_spec()
    step, policy.deterministic = random_step(brain), True
    expected = policy.act(step).actions
    for path in (plain, older):
        found = UnityModel.read(path, deterministic=True).act(step, brain.action_spec)
        np.testing.assert_allclose(found.continuous, expected.continuous, atol=1e-5)
        np.testing.assert_array_equal(found.discrete, expected.discrete)
    assert package_of(plain).startswith("3.0 and later only") and package_of(older).startswith("2.0 to 2.3 only")


@pytest.mark.slow
def test_a_game_of_package_1_gets_the_older_format(tmp_path):
    run, _ = run_inline(tmp_path, game_of("1.0.8", behavior([3], branches=[2])), {"A": {"max_steps": 20}})
    graph = onnx.load(run / "A.onnx").graph
    assert graph.input[0].name == "vector_observation" and "action" in [output.name for output in graph.output]
    assert package_of(run / "A.onnx").startswith("1.0.8; it suits 1.x")


@pytest.mark.slow
def test_a_game_of_package_1_hears_at_the_start_that_it_gets_no_model_with_memory(tmp_path, caplog):
    warned_before_playing = []

    def should_stop():
        warned_before_playing.append("no .onnx file is written" in caplog.text)
        return False

    with caplog.at_level(logging.WARNING):
        run, _ = run_inline(tmp_path, game_of("1.9.1"), {"A": {"max_steps": 200, **network(**LSTM)}}, should_stop)
    assert sum(warned_before_playing) > len(warned_before_playing) / 2
    assert not list(run.rglob("*.onnx")) and (run / "A/checkpoint.pt").exists()


@pytest.mark.parametrize(
    ("brain", "package", "words"),
    [
        (BUFFER, "1.8.0", "Buffer Sensor does not exist"),
        (behavior([2], continuous=1, branches=[2]), "1.6", "both kinds"),
    ],
)
def test_what_an_early_package_lacks_is_refused(tmp_path, brain, package, words):
    with pytest.raises(ExportError, match=words):
        export_onnx(Policy(brain, network()), tmp_path / "m.onnx", unity_package=package)
    export_onnx(Policy(brain, network()), tmp_path / "m.onnx", legacy=True)
    assert package_of(tmp_path / "m.onnx").startswith("1.9; ")
