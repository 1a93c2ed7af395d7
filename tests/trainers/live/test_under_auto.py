"""`learn live` with no settings file, as the tutorial runs it."""

import pytest

from envs.games.archery import Archery
from tests.support.editor import play
from tests.support.playing import mean_return, onnx_player
from tests.support.running import Launch
from trainers.settings import load_options

pytestmark = pytest.mark.slow


def test_each_play_is_learned_by_auto_and_the_next_carries_on_after_a_change(tmp_path, free_port):
    flags = ["--carry-on", "--seed=1", "--copy-model-to=Models", f"--editor-port={free_port}"]
    launch = Launch(tmp_path, "live", "--run-id=a", "--page-port=0", "--no-browser", *flags)
    try:
        launch.wait_for("to start a-1")
        # However slow the machine, the game waits for a least number of updates, and those are enough.
        play(free_port, "archery", "--agents=64", "--stop-at=400")
        launch.wait_for("to start a-2")
        earned = mean_return(Archery(9), onnx_player(tmp_path / "Models/Archery.onnx"), 200)
        play(free_port, "archery", "--agents=64", "--noise-sensor=3", "--stop-at=50")
        launch.wait_for("to start a-3")
    finally:
        launch.press_ctrl_c()
        output = launch.finish()
    first, _, second = output.partition("run a-2")
    assert "auto picks" in first and "did it learn? Yes" in first and earned > 0.5
    assert "auto picks" in second and "Sensor Noise is new" in second and "ERROR" not in output
    assert load_options(tmp_path / "results/a-2/configuration.yaml").checkpoint_settings.initialize_from == "a-1"
