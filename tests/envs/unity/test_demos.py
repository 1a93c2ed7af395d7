import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mlagents_envs.base_env import ActionSpec, ActionTuple, BehaviorSpec

from envs.brain import BatchedStepResult, observation_spec
from envs.unity.demos import DemonstrationError, encode_demonstration, read_demonstration
from tests.support.wire import brain, demo_file, floats, info

OLD_BRAIN = {"sizes": [1], "space_type": 1}


def pairs(*rows, field="continuous"):
    """Each row is (observation, stored action or None, done)."""
    return [
        (info(0, floats([obs]), done=done), {} if action is None else {field: [action]}) for obs, action, done in rows
    ]


def taken(path):
    demo = read_demonstration(path)
    return list(
        zip(demo.steps.obs[0][demo.acted, 0].tolist(), demo.actions.continuous[demo.acted, 0].tolist(), strict=True)
    )


TWO_EPISODES = pairs((1, 0, False), (2, 10, False), (3, 20, True), (4, 0, False), (5, 40, False))


def test_an_observation_is_paired_with_the_next_records_action_and_never_across_a_terminal(tmp_path):
    assert taken(demo_file(tmp_path / "a.demo", TWO_EPISODES)) == [(1, 10), (2, 20), (4, 40)]


def test_very_old_files_are_not_shifted(tmp_path):
    rows = pairs((1, 10, False), (2, 20, True), (3, 30, False), (4, None, False), field="deprecated")
    assert taken(demo_file(tmp_path / "a.demo", rows, "B", OLD_BRAIN, trailer=False)) == [(1, 10), (3, 30)]


@pytest.mark.parametrize(("last_action", "expected"), [(10, [(1, 10)]), (20, [(1, 10), (2, 20)])])
def test_the_repeated_action_of_packages_up_to_1_3_is_left_out(tmp_path, last_action, expected):
    rows = pairs((1, 0, False), (2, 10, False), (3, last_action, True), field="deprecated")
    assert taken(demo_file(tmp_path / "a.demo", rows, spec=OLD_BRAIN)) == expected


def test_records_may_be_wider_than_the_header(tmp_path):
    rows = [(info(0), {"continuous": [1, 2], "discrete": [0, choice]}) for choice in (0, 3)]
    assert read_demonstration(
        demo_file(tmp_path / "a.demo", rows, spec=brain("", 1, [2]))
    ).spec.action_spec == ActionSpec(2, (2, 4))


@pytest.mark.parametrize(("steps", "cut", "records"), [(None, 3, 4), (0, 0, 5), (0, 3, 4)])
def test_a_truncated_file_gives_its_whole_records_and_a_warning(tmp_path, caplog, steps, cut, records):
    path = demo_file(tmp_path / "a.demo", TWO_EPISODES, steps=steps, trailer=False)
    path.write_bytes(path.read_bytes()[: -cut or None])
    assert len(read_demonstration(path).steps) == records
    assert "a.demo is truncated" in caplog.text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not a demonstration"),
        (b"behaviors:\n" * 20, "not a demonstration"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_a_file_that_is_no_demonstration_is_named(tmp_path, content, cause):
    (tmp_path / "odd.demo").write_bytes(content)
    with pytest.raises(DemonstrationError, match=f"odd.demo(.|\n)*{cause}"):
        read_demonstration(tmp_path / "odd.demo")


@given(at=st.integers(0, 170), junk=st.binary(min_size=1, max_size=4))
def test_a_mangled_file_gives_records_or_our_error(tmp_path_factory, at, junk):
    path = demo_file(tmp_path_factory.getbasetemp() / "mangled.demo", TWO_EPISODES)
    data = path.read_bytes()
    path.write_bytes(data[:at] + junk + data[at + len(junk) :])
    try:
        assert 1 <= len(read_demonstration(path).steps) <= 5
    except DemonstrationError as error:
        assert "mangled.demo" in str(error)


def test_a_written_file_has_unitys_layout_and_reads_back(tmp_path):
    rng = np.random.default_rng(0)
    obs = [rng.integers(256, size=(3, 4, 5, 3), dtype=np.uint8), rng.random((3, 4, 5, 2), np.float32)]
    spec = BehaviorSpec([observation_spec(o.shape[1:]) for o in obs], ActionSpec(1, (3,)))
    steps = BatchedStepResult(obs, [0, 1, 2], [False, False, True], [False] * 3, [4] * 3, [np.eye(3, dtype=bool)])
    previous = ActionTuple(np.array([[0], [0.5], [-1]]), np.array([[0], [1], [2]]))
    data = encode_demonstration("my_very long näme, cut off", "B", spec, steps, previous)
    (tmp_path / "a.demo").write_bytes(data)
    demo = read_demonstration(tmp_path / "a.demo")
    assert data.endswith(data[1 : 1 + data[0]])
    assert (demo.name, demo.behavior_key) == ("myvery long nme ", "B?team=0")
    assert (demo.recorded_steps, demo.recorded_episodes, demo.mean_reward) == (3, 2, 1.5)
    np.testing.assert_equal(vars(demo.steps), vars(steps))
    assert demo.actions.discrete[demo.acted].tolist() == [[1], [2]]


def test_files_that_unity_wrote_have_the_expected_contents(shared_data):
    for name, expected in json.loads((shared_data / "expected/demos.json").read_text(encoding="utf-8")).items():
        if not expected["peer_loads"]:
            with pytest.raises(DemonstrationError, match="too old"):
                read_demonstration(shared_data / name)
            continue
        demo = read_demonstration(shared_data / name)
        header = [1, demo.name, demo.recorded_steps, demo.recorded_episodes, demo.mean_reward]
        assert header == list(expected["meta"].values())
        assert (len(demo.steps), demo.steps.done.sum()) == (expected["pair_count"], expected["done_count"])
        assert demo.acted.sum() == (~demo.steps.done[:-1]).sum()
        assert demo.steps.reward.sum(dtype=float) == pytest.approx(expected["reward_sum"])
        shapes = [[84, 84, 3] if shape == [3, 84, 84] else shape for shape in expected["observation_shapes"]]
        assert [list(sensor.shape[1:]) for sensor in demo.steps.obs] == shapes
        assert [demo.spec.action_spec[0], list(demo.spec.action_spec[1])] == list(expected["action_spec"].values())
        stored = [sum(action.values(), []) for action in expected["first_actions"]]  # noqa: RUF017
        shift = "?team=" in demo.behavior_key
        assert np.hstack([demo.actions.continuous, demo.actions.discrete])[:2].tolist() == stored[shift : shift + 2]


def test_in_unitys_3dball_file_each_action_explains_the_move_that_follows(shared_data):
    demo = read_demonstration(shared_data / "demos/continuous-3DBall.demo")
    assert np.corrcoef(demo.actions.continuous[:-1, 0], np.diff(demo.steps.obs[0][:, 0]))[0, 1] > 0.99


@pytest.mark.parametrize("wrong", [-1, 3])
def test_steps_with_an_action_outside_its_branch_are_left_out_and_counted(tmp_path, caplog, wrong):
    rows = pairs(*((obs, choice, False) for obs, choice in enumerate([0, 1, wrong, 2, wrong])), field="discrete")
    demo = read_demonstration(demo_file(tmp_path / "a.demo", rows, spec=brain("", 0, [3])))
    assert demo.steps.obs[0][demo.acted, 0].tolist() == [0, 2] and demo.actions.discrete[demo.acted, 0].tolist() == [
        1,
        2,
    ]
    assert "2 of the 4 steps of" in caplog.text and "-1 for no key" in caplog.text


def test_steps_that_touch_nan_are_left_out_and_counted(tmp_path, caplog):
    rows = [(1, 0), (2, 10), (np.nan, 20), (4, 30), (5, 40), (6, np.inf), (7, 60)]
    assert taken(demo_file(tmp_path / "a.demo", pairs(*((*row, False) for row in rows)))) == [(1, 10), (4, 40), (6, 60)]
    assert "3 of the 6 steps" in caplog.text and "NaN" in caplog.text
