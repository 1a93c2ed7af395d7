import numpy as np
import pytest

from trainers.trajectory import AgentExperience, Trajectory


def experience(t, **changes):
    pair = np.float32([t, -t])
    masks = [np.array([True, False]), np.array([False, False, t == 1])]
    return AgentExperience(
        [pair, np.full((2, 2, 1), t, np.uint8)],
        t / 2,
        False,
        pair,
        pair - 1,
        pair * 3,
        masks,
        pair + 1,
        False,
        pair + 2,
    )._replace(**changes)


def test_steps_come_back_as_they_went_in():
    steps = [experience(0), experience(1), experience(2, max_step=True)]
    trajectory = Trajectory(steps, experience(3).obs, "a", "b")
    np.testing.assert_equal(trajectory.steps, steps)
    np.testing.assert_equal(trajectory.next_obs, experience(3).obs)
    assert (trajectory.done_reached, trajectory.max_step_reached, len(trajectory)) == (False, True, 3)


def test_the_buffer_has_a_column_for_every_field_and_next_obs_is_a_view():
    buffer = Trajectory([experience(0), experience(1, done=True)], experience(2).obs, "a", "b").to_agentbuffer()
    fields = "rewards dones actions action_probs actions_pre action_mask prev_action max_step memory"
    assert set(buffer.keys()) == {"obs_0", "obs_1", "next_obs_0", "next_obs_1", *fields.split()}
    assert (buffer["obs_0"][:, 0].tolist(), buffer["next_obs_0"][:, 0].tolist()) == ([0, 1], [1, 2])
    assert np.shares_memory(buffer["obs_1"], buffer["next_obs_1"]) and buffer["obs_1"].dtype == np.uint8
    assert buffer["action_mask"][1].tolist() == [True, False, False, False, True]
    assert buffer["dones"].tolist() == [False, True]


def test_a_field_that_no_step_has_gets_no_column():
    trajectory = Trajectory([experience(0, memory=None, action_mask=None)], experience(1).obs, "a", "b")
    assert "memory" not in trajectory.to_agentbuffer() and trajectory.steps[0].memory is None
    with pytest.raises(ValueError, match="at least one"):
        Trajectory([], [], "a", "b")
