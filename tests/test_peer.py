"""mlagents-learn accepts our games, settings and demonstrations, and we accept its models."""

import os
import shutil
import subprocess
import sysconfig

import pytest
import yaml

from envs.games import GAMES, game_class
from envs.unity.demos import read_demonstration
from tests.support.playing import mean_return, onnx_player
from tests.support.running import learn, mean_rewards
from trainers.settings import load_options, preset_path

PEER = os.environ.get("PLAYCOACH_PEER")
pytestmark = pytest.mark.skipif(not PEER, reason="PLAYCOACH_PEER does not name an mlagents-learn command")
STEPS = {"ball": 36_000, "walker": 48_000, "grid": 12_000, "memory": 15_000, "archery": 12_000}


def peer(folder, game, settings, port):
    (folder / "peer.yaml").write_text(yaml.safe_dump(settings), encoding="utf-8")
    player = shutil.which("playcoach-game", path=sysconfig.get_path("scripts"))
    command = [PEER, "peer.yaml", f"--env={player}", f"--base-port={port}", "--seed=1", "--force", "--env-args", game]
    result = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("name", GAMES)
def test_the_peer_learns_a_built_in_game_and_reads_a_recording_of_its_model(tmp_path, free_port, name):
    settings = yaml.safe_load(load_options(preset_path(name)).to_yaml())
    ((behavior, own),) = settings["behaviors"].items()
    own.update(max_steps=STEPS[name], summary_freq=STEPS[name] // 4)
    own["hyperparameters"]["learning_rate_schedule"] = "constant"
    rewards = mean_rewards(peer(tmp_path, name, settings, free_port))
    game, model = game_class(name)(), tmp_path / f"results/ppo/{behavior}.onnx"
    assert rewards[-1] > rewards[0] and mean_return(game, onnx_player(model), 100) > 0.6 * game.BEST_RETURN
    learn(tmp_path, "record", model, f"--env=builtin:{name}", "-o", "a.demo", "--max-steps=300", "--episodes=99")
    assert read_demonstration(tmp_path / "a.demo").acted.sum() > 200
    own.update(max_steps=3000, behavioral_cloning={"demo_path": "a.demo"})
    own["summary_freq"], own["hyperparameters"]["buffer_size"] = 500, 512
    peer(tmp_path, name, settings, free_port)
    assert "Losses.PretrainingLoss" in (tmp_path / "results/ppo/run_logs/timers.json").read_text(encoding="utf-8")
