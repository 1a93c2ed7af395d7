import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mlagents_envs.base_env import ActionSpec, ActionTuple, ObservationType
from mlagents_envs.exception import UnityObservationException

from envs.finite import require_finite
from envs.spaces import BehaviorSpaces
from envs.unity import messages
from envs.unity.actions import encode_actions
from envs.unity.images import decode_png, encode_png
from envs.unity.records import RecordDecoder
from tests.support.wire import floats, info, message_class, png

IMAGE = np.random.default_rng(0).integers(256, size=(4, 5, 12), dtype=np.uint8)
RGB = IMAGE[:, :, :3]


def decode(*infos, version="3.0.0", branches=(), **options):
    records = [messages.Record.FromString(message_class("Info")(**each).SerializeToString()) for each in infos]
    decoder = RecordDecoder("B", records[0], ActionSpec(0, branches), version, **options)
    return decoder.spec, require_finite({"B": decoder.decode(records)}, {"B": decoder.spec})["B"]


def test_every_field_of_a_record_is_read():
    spec, step = decode(
        info(
            0, floats([1, 2], name="eyes"), floats([[3, 4], [0, 0]], properties=[4, 1]), floats([5], observation_type=1)
        ),
        info(
            9,
            floats([6, 7]),
            floats([[1, 1], [2, 2]]),
            floats([8]),
            reward=-0.5,
            done=True,
            max_step_reached=True,
            group_id=2,
            group_reward=3,
        ),
    )
    assert [o.tolist() for o in step.obs] == [[[1, 2], [6, 7]], [[[3, 4], [0, 0]], [[1, 1], [2, 2]]], [[5], [8]]]
    assert (step.agent_id.tolist(), step.reward.tolist()) == ([0, 9], [0, -0.5])
    assert step.done.tolist() == step.max_step.tolist() == [False, True]
    assert (step.group_id.tolist(), step.group_reward.tolist()) == ([0, 2], [0, 3])
    assert spec.observation_specs[0].name == "eyes"
    assert spec.observation_specs[2].observation_type is ObservationType.GOAL_SIGNAL
    assert BehaviorSpaces.of(spec)[3:5] == ((2,), (1,))


@pytest.mark.parametrize(
    ("version", "shape", "properties", "order", "override"),
    [
        ("1.0.8", [4, 5, 3], [], "hwc", None),
        ("2.3.0-exp.3", [4, 5, 3], [2, 2, 1], "hwc", None),
        ("3.0.0-exp.1", [3, 4, 5], [1, 2, 2], "hwc", None),
        ("3.0.0", [3, 4, 5], [], "hwc", None),
        ("4.0.0", [3, 4, 5], [1, 2, 2], "hwc", None),
        ("4.0.1", [3, 4, 5], [1, 2, 2], "chw", None),
        ("4.10.0", [3, 4, 5], [1, 2, 2], "chw", None),
        ("4.0.0", [3, 4, 5], [1, 2, 2], "chw", "chw"),
        ("4.0.3", [3, 4, 5], [1, 2, 2], "hwc", "hwc"),
    ],
)
def test_every_image_layout_gives_height_width_channels(version, shape, properties, order, override):
    pixels = np.float32(RGB) * 3 - 1
    raw = floats(pixels.transpose(2, 0, 1) if order == "chw" else pixels, shape, properties=properties)
    compressed = {"shape": shape, "properties": properties, "compression_type": 1, "compressed_data": png(RGB)}
    spec, step = decode(info(0, raw, compressed), version=version, image_order=override)
    assert [sensor.shape for sensor in spec.observation_specs] == [(4, 5, 3)] * 2
    np.testing.assert_array_equal(step.obs[0][0], pixels, strict=True)
    np.testing.assert_array_equal(step.obs[1][0], RGB, strict=True)


def planes(first, count=1):
    return [IMAGE[:, :, start : start + 3] for start in range(3 * first, 3 * (first + count), 3)]


@pytest.mark.parametrize(
    ("files", "mapping", "expected"),
    [
        (planes(0), [], RGB.mean(2, keepdims=True)),
        (planes(0, 2), [], IMAGE[:, :, :5]),
        (planes(0, 2), [0, 0, 0, 1, 1, 1], np.stack([RGB.mean(2), IMAGE[:, :, 3:6].mean(2)], 2)),
        (planes(0, 4), [0, 1, 2, 3, -1, -1, 4, 5, 6, 7, -1, -1], IMAGE[:, :, [0, 1, 2, 3, 6, 7, 8, 9]]),
        # One black file for a whole frame of four channels, as before package 4.1.
        (
            [0 * RGB, *planes(0, 2)],
            [0, 1, 2, 3, -1, -1, 4, 5, 6, 7, -1, -1],
            np.dstack([0 * IMAGE[:, :, :4], IMAGE[:, :, :4]]),
        ),
    ],
)
def test_png_planes_become_channels(files, mapping, expected):
    np.testing.assert_allclose(decode_png(png(*files), expected.shape, mapping, exact=True), expected / 255, atol=1e-6)
    np.testing.assert_array_equal(decode_png(png(*files), expected.shape, mapping), np.rint(expected))


@pytest.mark.parametrize("channels", [1, 2, 3, 7])
def test_encoded_png_decodes_to_the_same_image(channels):
    image = IMAGE[:, :, :channels]
    np.testing.assert_array_equal(decode_png(encode_png(image), image.shape, []), image)


@given(st.integers(0, 200), st.binary(max_size=4), st.booleans())
def test_a_mangled_png_gives_an_image_or_a_value_error(at, junk, cut):
    data = png(RGB)
    try:
        assert decode_png(data[:at] + junk + data[at + len(junk) :] * (not cut), RGB.shape, []).shape == RGB.shape
    except ValueError as error:
        assert "PNG" in str(error)


def test_a_mask_of_the_wrong_length_allows_everything():
    _, step = decode(
        info(0, action_mask=[True, False, False, False, True]), info(1), info(2, action_mask=[True]), branches=(2, 3)
    )
    assert [branch.astype(int).tolist() for branch in step.action_mask] == [
        [[1, 0], [0, 0], [0, 0]],
        [[0, 0, 1], [0, 0, 0], [0, 0, 0]],
    ]


@pytest.mark.parametrize(
    ("second", "words"),
    [
        (info(17, floats([0, np.nan])), r"nan as an observation(.|\n)*'B', sensor 'eyes', element \[1\], agent 17"),
        (info(17, floats([0, 0]), reward=np.inf), r"inf as a reward(.|\n)*agent 17"),
        (info(17, floats([0, 0, 0])), r"3 numbers, not 2(.|\n)*'eyes'"),
        (info(17, floats([0, 0]), floats([0])), "same number of sensors"),
    ],
)
def test_a_bad_record_is_named(second, words):
    with pytest.raises(UnityObservationException, match=words):
        decode(info(0, floats([0, 0], name="eyes")), second)


@given(st.integers(0, 4), st.sampled_from([0, 1, 39]), st.integers(0, 3), st.sampled_from([2, 128, 129, 20_000]))
def test_encoded_actions_are_read_by_real_protobuf_types(agents, size, branches, choices):
    rng = np.random.default_rng(0)
    actions = ActionTuple(rng.normal(size=(agents, size)), rng.integers(choices, size=(agents, branches)))
    actions.discrete[:1] = choices - 1
    read = message_class("ActionList").FromString(encode_actions(actions)).value
    assert [list(a.continuous) for a in read] == actions.continuous.tolist()
    assert [list(a.discrete) for a in read] == actions.discrete.tolist()
    assert [list(a.deprecated) for a in read] == (actions.continuous if size else actions.discrete).tolist()
