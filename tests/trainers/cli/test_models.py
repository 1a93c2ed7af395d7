"""`learn eval`, `learn export` and `learn inspect`."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from mlagents_envs.base_env import ActionSpec, BehaviorSpec

from envs.adapters import open_adapter
from envs.brain import observation_spec
from envs.games.duel import Duel
from tests.support.games import Noise
from tests.support.inline import run_inline
from tests.support.running import ROOT, fake_build, learn
from tests.support.toys import ECHO, Echo
from tests.support.training import shipped
from trainers.policy import load_policies_from_checkpoint, local_policy_inference

pytestmark = pytest.mark.slow

STORED, THEIRS = ROOT / "tests/data/format-1", ROOT / "tests/data/mlagents-learn"


@pytest.fixture(scope="module")
def echo(tmp_path_factory):
    settings = ECHO | {"checkpoint_interval": 10, "keep_checkpoints": 0, "max_steps": 3000}
    return run_inline(tmp_path_factory.mktemp("echo"), Echo(), {"Echo": settings | {"checkpoint_interval": 224}})[0]


def build_of(folder, game):
    code = f"from tests.support.games import serve\nfrom tests.support.toys import *\ngame = {game}\n"
    return fake_build(folder, code + "serve(lambda seed: game, [game.parameters])")


def test_json_stands_alone_and_covers_the_true_mean_over_several_games(echo, learn_here, tmp_path):
    build = fake_build(
        tmp_path, "from tests.support.games import serve\nfrom tests.support.toys import *\nserve(Lottery)"
    )
    printed = learn_here(
        "eval", echo / "Echo.onnx", f"--env={build}", "--episodes=61", "--num-envs=2", "--seed=1", "--json"
    )
    ((name, score),) = json.loads(printed.out).items()
    assert name == "Echo" and list(score) == ["episodes", "mean_return", "ci95", "mean_length"]
    assert score["episodes"] == 61 and 2 < score["ci95"][0] < 5 < score["ci95"][1] < 8
    assert score["mean_length"] == pytest.approx(2 + 19.8 * score["mean_return"]) and "Connected" in printed.err


def test_models_of_every_kind_are_ranked_under_the_parameters_given(echo, learn_here, tmp_path):
    models = [echo / "Echo/Echo-224.pt", echo, echo / "Echo-best.onnx"]
    flags = [f"--env={build_of(tmp_path, 'Echo()')}", "--parameter", "prize=3", "--deterministic", "--json"]
    ranking = json.loads(learn_here("eval", *models, *flags).out)
    assert list(ranking) == [str(models[index]) for index in (1, 2, 0)]
    first, second, last = (scores["Echo"]["mean_return"] for scores in ranking.values())
    assert first == second == 3 > last


def test_in_a_game_of_two_teams_models_play_each_other_and_a_seed_repeats(learn_here, tmp_path):
    settings = shipped(
        "ppo/duel.yaml", max_steps=12_000, self_play__team_change=6000, checkpoint_interval=500, keep_checkpoints=0
    )
    run, _ = run_inline(tmp_path, Duel(), {"Duel": settings})
    early = min((run / "Duel").glob("*.onnx"), key=lambda path: int(path.stem[5:]))
    arguments = ["eval", early, run / "Duel-best.onnx", "--env=builtin:duel", "--seed=3"]
    (winner, won), (_, lost) = ((k, v["Duel"]) for k, v in json.loads(learn_here(*arguments, "--json").out).items())
    assert winner.endswith("best.onnx") and won["ci95"][0] > 0 and won["episodes"] == 100
    assert lost["mean_return"] == -won["mean_return"] == -won["against"][str(early)]["mean_return"]
    assert f"1. {winner}\n    Duel: mean return {won['mean_return']:.3f} (95%: " in learn_here(*arguments).out


@pytest.mark.parametrize(("name", "ending", "stall"), [("Echo", "", 10.1), ("Echo", "-best", 0), ("P-2", "-best", 0)])
def test_a_seed_repeats_in_a_slow_game_and_for_the_best_model(echo, learn_here, tmp_path, name, ending, stall):
    code = f"""
import time
from tests.support.games import serve
from tests.support.toys import Lottery

class Game(Lottery):
    KEY, stall = "{name}?team=0", float(sys.argv[-1])

    def advance(self, actions):
        time.sleep(self.stall)
        self.stall = 0
        return 100 * self.rng.random(self.count), self.age >= 0

serve(Game)
"""
    flags = [f"--env={fake_build(tmp_path, code)}", "--seed=1", "--json", "--env-args"]
    plain = shutil.copy(echo / "Echo.onnx", tmp_path / f"{name}.onnx")
    model = shutil.copy(echo / f"Echo{ending}.onnx", tmp_path / f"{name}{ending}.onnx")
    usual = learn_here("eval", plain, *flags, 0).out
    assert learn_here("eval", model, *flags, stall).out == usual


def test_a_model_that_cannot_be_scored_says_why(echo, learn_here, tmp_path):
    (tmp_path / "text.onnx").write_text("not a model", encoding="utf-8")
    assert "There is no model 'absent'" in learn_here("eval", "absent", "--env=builtin:ball", code=1).err
    assert "'text.onnx' cannot be loaded" in learn_here("eval", "text.onnx", "--env=builtin:ball", code=1).err
    assert "has the sensors [(2,)]" in learn_here("eval", echo, "--env=builtin:ball", code=1).err
    assert "must be a number" in learn_here("eval", echo, "--env=builtin:ball", "--parameter=a=b", code=1).err


def test_a_users_connector_needs_to_be_imported_and_then_reaches_the_workers(learn_here, tmp_path):
    settings = ECHO | {"max_steps": 100, "connectors": ["tests.support.games:CountingConnector"]}
    run, _ = run_inline(tmp_path, Echo(), {"Echo": settings})
    assert "No connector named" in learn(tmp_path, "export", run, "-o", "a.onnx", code=1)
    flags = [f"--env={build_of(tmp_path, 'Echo()')}", "--import=tests.support.games"]
    assert "over 100 episodes" in learn(tmp_path, "eval", run, *flags)
    assert "CountingConnector" in learn_here("inspect", run).out


def test_an_export_is_the_model_that_the_run_wrote_and_replaces_nothing_unasked(echo, learn_here, tmp_path):
    learn_here("export", echo / "Echo-best.pt", "-o", "new/a.onnx")
    assert (tmp_path / "new/a.onnx").read_bytes() == (echo / "Echo-best.onnx").read_bytes()
    assert "already exists" in learn_here("export", echo, "-o", "new/a.onnx", code=1).err
    learn_here("export", echo, "-o", "new/a.onnx", "--force")
    assert (tmp_path / "new/a.onnx").read_bytes() == (echo / "Echo.onnx").read_bytes()
    shutil.copytree(echo, tmp_path / "two")
    shutil.copytree(STORED / "Archery", tmp_path / "two/Archery")
    assert "--behavior" in learn_here("export", "two", "-o", "b.onnx", code=1).err
    assert "with memory" in learn_here("export", "two", "-o", "b.onnx", "--behavior=Archery", "--legacy", code=1).err


@pytest.mark.parametrize("actions", [ActionSpec(2, ()), ActionSpec(0, (3, 2)), ActionSpec(1, (3,))])
def test_the_older_format_joins_vectors_and_gives_log_probabilities(learn_here, tmp_path, actions):
    shapes = [(3,), (20, 22, 3), (2,)]
    game = Noise({"A": BehaviorSpec([observation_spec(shape) for shape in shapes], actions)})
    run, _ = run_inline(
        tmp_path, game, {"A": {"max_steps": 20, "network_settings": {"normalize": True, "hidden_units": 8}}}
    )
    learn_here("export", run, "-o", "old.onnx", "--legacy")
    onnx.checker.check_model(onnx.load(tmp_path / "old.onnx"))
    session, obs = onnxruntime.InferenceSession(tmp_path / "old.onnx"), game.reset()["A"].obs
    feed = {"vector_observation": np.hstack(obs[::2]), "visual_observation_0": obs[1].transpose(0, 3, 1, 2)}
    feed |= {"action_masks": np.ones((2, sum(actions[1])), np.float32)} if actions[1] else {}
    assert [given.name for given in session.get_inputs()] == list(feed)
    found = dict(zip([output.name for output in session.get_outputs()], session.run(None, feed), strict=True))
    assert found["version_number"] == 2 and ("action" in found) == (not all(actions))
    if not all(actions):
        assert found["is_continuous_control"] == bool(actions[0])
        assert found["action_output_shape"] == found["action"].shape[1] == actions[0] + sum(actions[1])
    if actions[1]:
        policy = load_policies_from_checkpoint(run)["A"]
        ((action, _, fetches),) = local_policy_inference(policy, 0, 0, tuple(sensor[0] for sensor in obs))
        choice = action[1] if actions[0] else action[0]
        assert found["discrete_actions"][0, choice] == pytest.approx(fetches["action_probs"][actions[0]], abs=1e-5)


def test_inspect_describes_each_kind_of_file(learn_here, tmp_path):
    files = [STORED, STORED / "Archery.onnx", STORED / "archery.demo", THEIRS / "attention/B/checkpoint.pt"]
    text = " ".join(learn_here("inspect", *files).out.split())
    assert text.count("actions 2 continuous and discrete branches of sizes [3]") == 3
    for fact in [
        "format 1",
        "ClipReward",
        "memory of 4",
        "2.0 and later",
        "10 are decisions",
        "4x3, 5, 2x6",
        "step 16",
    ]:
        assert fact in text
    for name in ("a.pt", "a.onnx", "a.demo", "a.txt"):
        (tmp_path / name).write_bytes(b"\x01junk")
        assert "Fix:" in learn_here("inspect", name, code=1).err


def test_inspect_describes_real_files(learn_here, shared_data):
    files = [*shared_data.rglob("*.onnx"), *shared_data.rglob("*.pt"), shared_data / "demos/visual-chw-hybrid.demo"]
    text = learn_here("inspect", *files).out
    assert text.count("    actions ") == len(files) and "unknown" not in text


def test_what_an_environment_prints_stays_out_of_the_json(tmp_path):
    run, _ = run_inline(tmp_path, open_adapter("gym:CartPole-v1", 0, 1, ()), {"CartPole-v1": {"max_steps": 10}})
    (tmp_path / "noisy.py").write_text("print('Hello from a library')", encoding="utf-8")
    command = [sys.executable, "-m", "trainers.cli", "eval", run, "--env=gym:noisy:CartPole-v1", "--json"]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, encoding="utf-8", check=True)
    assert json.loads(result.stdout)["CartPole-v1"]["episodes"] == 100 and "Hello" in result.stderr
