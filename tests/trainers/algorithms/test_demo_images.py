"""The order of a demonstration's uncompressed image floats, which the file does not state."""

from unittest import mock

import numpy as np
import pytest
from mlagents_envs.base_env import ActionTuple

from envs.unity.demos import DemonstrationError, encode_demonstration, read_demonstration
from tests.support.brains import behavior, network
from tests.support.games import Noise
from tests.support.inline import run_inline
from tests.support.running import write_config
from tests.support.wire import demo_file, floats, info
from trainers.algorithms.bc import dataset
from trainers.settings import load_options
from trainers.workers.launch import open_game

IMAGE = np.arange(4 * 5 * 2, dtype=np.float32).reshape(4, 5, 2)  # Height, width, channels.
CAMERA = behavior(IMAGE.shape, continuous=1)


def recorded_by(package, path, images=(IMAGE,) * 4):
    """As the package writes it: 3.0 changed the shape, and only 4.0.1 the floats."""
    height, width, channels = images[0].shape
    layout = ([height, width, channels], [2, 2, 1]) if package < "3" else ([channels, height, width], [1, 2, 2])
    numbers = [image.transpose(2, 0, 1) if package >= "4.0.1" else image for image in images]
    sensors = [floats(each, layout[0], properties=layout[1]) for each in numbers]
    return demo_file(path, [(info(0, sensor), {"continuous": [0.5]}) for sensor in sensors])


def picture(kind, rng):
    if kind == "sparse grid":
        return np.float32(rng.random((10, 10, 4)) < 0.02)
    if kind in ("noise", "stacked noise"):
        return rng.random((12, 15, 6 if kind == "noise" else 1), np.float32) * np.ones(6, np.float32)
    image = np.linspace(rng.random(3), rng.random(3), 30, dtype=np.float32)[:, None].repeat(42, axis=1)  # The sky.
    for top, left in rng.integers(24, size=(0 if kind == "gray sky" else 3, 2)):
        image[top : top + 7, left : left + 10] = rng.random(3)
    return image[:, :, :1].repeat(3, axis=2) if "gray" in kind else image


@pytest.mark.parametrize("recorder", ["2.0.1", "3.0.0", "4.0.3"])
@pytest.mark.parametrize("kind", ["scene", "gray scene", "gray sky", "sparse grid", "noise", "stacked noise"])
def test_images_are_never_scrambled_as_their_pixels_or_else_the_user_tell_the_order(tmp_path, recorder, kind):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        images = [picture(kind, rng) for _ in range(4)]
        path = recorded_by(recorder, tmp_path / "a.demo", images)
        try:
            demo = read_demonstration(path)
        except DemonstrationError as error:
            assert "--image-order=demo-hwc" in str(error) and kind != "scene" and recorder != "2.0.1"
            demo = read_demonstration(path, "demo-hwc" if recorder == "3.0.0" else "demo-chw")
        np.testing.assert_array_equal(demo.steps.obs[0], images)


def test_the_order_of_demonstrations_is_not_that_of_the_game():
    options = load_options(None, {"env_settings": {"image_order": "demo-hwc"}})
    with mock.patch("envs.unity.game.UnityGame") as game:
        open_game(options, 0, None)
    assert game.call_args.kwargs["image_order"] is None


def test_our_own_recordings_are_read_as_they_were_written_in_any_game(tmp_path, caplog):
    steps = Noise({"B": CAMERA}).reset()["B"]
    (tmp_path / "a.demo").write_bytes(encode_demonstration("a", "B", CAMERA, steps, ActionTuple(np.zeros((2, 1)))))
    np.testing.assert_array_equal(read_demonstration(tmp_path / "a.demo", "hwc").steps.obs[0], steps.obs[0])
    assert not caplog.text


@pytest.mark.parametrize("trainer_type", ["ppo", "auto", "bc"])
@pytest.mark.slow
def test_every_kind_of_run_reads_its_demonstrations_so(tmp_path, trainer_type):
    path = str(recorded_by("3.0.0", tmp_path / "a.demo"))
    settings = {"trainer_type": trainer_type, "max_steps": 4, "behavioral_cloning": {"demo_path": path}}
    config = write_config(tmp_path, {"B": settings | network(vis_encode_type="fully_connected")})
    flags = {"env_path": "builtin:ball", "image_order": "demo-hwc", "unity_package": "4.0.3"}
    connected, images = Noise({"B": CAMERA}), []
    connected.package_version, connected.close = "4.0.3", lambda: None

    def spy(*arguments):
        demo = read_demonstration(*arguments)
        images.append(demo.steps.obs[0][0])
        return demo

    with mock.patch.object(dataset, "read_demonstration", spy):
        with mock.patch("trainers.training.offline.open_game", lambda *_: connected):
            run_inline(tmp_path, connected, load_options(config, {"env_settings": flags}))
    np.testing.assert_array_equal(images, [IMAGE])
