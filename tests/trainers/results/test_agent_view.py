"""What a run shows of its agents."""

import base64
import copy
import io
import itertools
import logging
import pickle

import numpy as np
import pytest
import torch
from PIL import Image

from envs.games import game_class
from envs.games.ball import Ball
from envs.games.grid import Grid
from envs.games.roller import Roller
from tests.support.inline import run_inline
from tests.support.recording import Recording
from tests.support.running import scalars
from tests.support.toys import ECHO, Echo, Lottery
from tests.support.training import changed
from trainers.policy.checkpoint import read_checkpoint
from trainers.results.diagnostics import throttle
from trainers.results.diagnostics.agent_view.format import read_agent_view
from trainers.results.diagnostics.journal import CurvePoint, read_journal
from trainers.results.diagnostics.monitors.sample import EpisodeSample
from trainers.results.diagnostics.recorder import DiagnosticsRecorder

LSTM = {"network_settings__memory": {"memory_size": 8, "sequence_length": 4}}


def test_ranges_actions_and_episodes_are_those_that_were_played(tmp_path):
    recording = Recording(tmp_path, Roller(agents=1), time_horizon=8)
    played = recording.play(250)  # So early, every episode is in the sample.
    view = recording.view()
    (sensor,) = view.sensors
    frames = np.concatenate([each.frames[0] for each in played])
    assert (sensor.name, sensor.shape, sensor.element_reliance[1]) == ("VectorSensor_size8", [8], 0)
    np.testing.assert_allclose([sensor.low, sensor.high], [frames.min(axis=0), frames.max(axis=0)], rtol=1e-4)
    actions = np.concatenate([each.columns["actions"] for each in played])
    assert view.continuous_actions[1].mean == pytest.approx(actions[:, 1].mean(), abs=1e-5)

    ends = [each for each in played if each.episode]
    arrived = sum(each.episode.reward for each in ends)
    timeouts = sum(each.max_step_reached for each in ends)
    assert view.endings == {"gain": arrived, "loss": 0, "neutral": len(ends) - arrived - timeouts, "max_step": timeouts}
    best, _, worst = view.episodes
    assert (best.label, best.ending, best.rewards) == ("best", "gain", [0] * (best.length - 1) + [1])
    assert worst.total_reward == 0 and len(worst.values) == worst.length and None not in worst.values
    last = np.flatnonzero(np.isclose(actions[:, 0], best.actions["continuous action 0"][-1], rtol=1e-4))[0]
    np.testing.assert_allclose(
        best.actions["continuous action 1"], actions[last + 1 - best.length : last + 1, 1], rtol=1e-4
    )


def test_an_action_at_its_limit_is_counted(tmp_path):
    recording = Recording(tmp_path, Ball())
    recording.trainer.actor.mean.bias.data[:] = torch.tensor([100, 0])
    recording.play(500)
    view = recording.view()
    pushed, free = view.continuous_actions
    assert pushed.at_limit == pushed.histogram[-1] == 1 and free.at_limit < 0.05
    assert view.endings["loss"] == sum(view.endings.values()) > 0


def test_a_camera_is_shown_as_the_agent_saw_it(tmp_path):
    recording = Recording(tmp_path, Grid())
    seen = np.concatenate([each.frames[0] for each in recording.play(200)])
    (sensor,) = recording.view().sensors
    assert sensor.name == "CameraSensor" and sensor.reliance == 1 and len(sensor.pictures) == 4
    for picture in sensor.pictures:
        pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(picture.png))))
        assert (seen == pixels).all(axis=(1, 2, 3)).any()


@pytest.mark.parametrize(
    ("game", "changes"),
    [
        ("memory", LSTM),
        ("pick", {"hyperparameters__shared_critic": True}),
        ("sacrifice", {"trainer_type": "poca", **LSTM}),
        ("sacrifice", {"trainer_type": "fast_poca"}),
        ("archery", {"trainer_type": "sac", "hyperparameters__buffer_size": 1000, **LSTM}),
        ("archery", {"trainer_type": "fast_sac", "hyperparameters__buffer_size": 1000}),
        ("car", {"network_settings__normalize": True}),
    ],
)
def test_every_trainer_gives_values_and_is_left_as_it_was(tmp_path, game, changes):
    recording = Recording(tmp_path, game_class(game)(), time_horizon=4, **changes)
    recording.play(2000 if game == "car" else 300)
    before = copy.deepcopy(recording.trainer.state_dict()), torch.get_rng_state().numpy()
    view = recording.view()
    np.testing.assert_equal((recording.trainer.state_dict(), torch.get_rng_state().numpy()), before)
    assert len(view.episodes) == 3 and all(None not in each.values and any(each.values) for each in view.episodes)
    shares = [sensor.reliance for sensor in view.sensors] + [view.memory_reliance or 0]
    assert sum(shares) == pytest.approx(1, abs=1e-3) and sum(view.discrete_actions[0]) == pytest.approx(1, abs=1e-3)


class Paying(Echo):
    def pay(self, right):
        return 10 * right


@pytest.mark.parametrize("trainer_type", ["ppo", "fast_ppo", "fast_sac"])
@pytest.mark.slow
def test_a_run_shows_what_its_policy_relies_on_and_expects(tmp_path, trainer_type):
    settings = changed(ECHO, trainer_type=trainer_type, max_steps=3000)
    if trainer_type == "fast_sac":
        settings["hyperparameters"] = {"buffer_init_steps": 200, "steps_per_update": 10, "critic_hidden_units": 32}
        settings["hyperparameters"] |= {"learning_rate": 0.01, "batch_size": 64, "buffer_size": 3000}
    elif trainer_type == "ppo":
        settings["hyperparameters"] |= {"num_epoch": 10}
    run, _ = run_inline(tmp_path, Paying(), {"Echo": settings})
    view = read_agent_view(run / "run_logs/agent.json").behaviors["Echo"]
    sign, noise = view.sensors[0].element_reliance
    assert sign > 0.8 > 0.2 > noise and view.episodes[0].values == [pytest.approx(10, abs=3)]
    logged = scalars(run / "Echo")
    assert logged["Agent/Ended With A Gain"][-1][1] > 0.8
    (*_, last) = logged[None].Tensors("Agent/Observations/text_summary")
    assert f"{sign:.1%}" in last.tensor_proto.string_val[0].decode()


@pytest.mark.parametrize("trainer_type", ["ppo", "sac"])
@pytest.mark.slow
def test_recording_leaves_a_seeded_run_as_it_is(tmp_path, monkeypatch, trainer_type):
    settings = changed(ECHO, trainer_type=trainer_type, max_steps=600, network_settings__normalize=True)
    if trainer_type == "sac":
        settings["hyperparameters"] |= {"buffer_size": 1000, "steps_per_update": 20}
    monkeypatch.setattr(throttle.Throttle, "is_due", lambda self: True)
    recorded, _ = run_inline(tmp_path, Echo(), {"Echo": settings}, run_id="recorded")
    monkeypatch.setattr(DiagnosticsRecorder, "add_trajectory", lambda *_: None)
    plain, _ = run_inline(tmp_path, Echo(), {"Echo": settings}, run_id="plain")
    assert [bool(read_agent_view(run / "run_logs/agent.json").behaviors) for run in (recorded, plain)] == [True, False]
    first, second = (read_checkpoint(run / "Echo/checkpoint.pt") for run in (recorded, plain))
    np.testing.assert_equal(*([state[part] for part in ("policy", "critic", "rng")] for state in (first, second)))


def test_the_files_are_refreshed_during_a_run(tmp_path, monkeypatch):
    monkeypatch.setattr(throttle.time, "monotonic", itertools.count(1, 1000).__next__)
    recording = Recording(tmp_path, Ball())
    for _ in range(2):
        recording.play(1000)
        assert read_agent_view(tmp_path / "agent.json").behaviors["3DBall"].step == recording.step
        assert read_journal(tmp_path / "journal.json").behaviors["3DBall"].step == recording.step


def test_a_trainer_that_cannot_give_values_costs_one_warning(tmp_path, caplog):
    recording = Recording(tmp_path, Echo())
    recording.trainer.estimate_values = lambda trajectory: 1 / 0
    for _ in range(2):
        recording.play(100)
        recording.recorder.conclude()
    assert [record.levelno for record in caplog.records if "ZeroDivision" in record.message] == [logging.WARNING]


def test_the_curve_holds_every_return_in_few_points(tmp_path):
    recording = Recording(tmp_path, Lottery())
    ends = [each for each in recording.play(3000) if each.episode]
    for trajectory in ends * 300:
        recording.recorder.add_trajectory("Echo", trajectory)
    recording.recorder.save()
    curve = read_journal(tmp_path / "journal.json").behaviors["Echo"].curve
    returns, whole = [each.episode.reward for each in ends], CurvePoint.merged(curve)
    assert 100 <= len(curve) <= 200 and all(a.step < b.step for a, b in itertools.pairwise(curve))
    assert whole.episodes == 301 * len(ends)
    assert (whole.mean_return, whole.variance) == pytest.approx((np.mean(returns), np.var(returns)))


def test_the_sample_stays_small_with_a_camera_long_episodes_and_agents_that_vanish(tmp_path):
    piece = max(Recording(tmp_path, Grid()).play(300), key=len)
    sample, outcome = EpisodeSample(), (0.0, 1, 0.0, False)
    for agent in range(100):
        for part in range(40):
            piece.agent_id, piece.starts_episode = str(agent), part == 0
            sample.add(piece, len(piece), outcome if part == 39 and agent % 2 else None)
    assert 10 <= len(sample.ended) < 20 and int(sample.ended[-1].tail[0].agent_id) > 70
    assert len(pickle.dumps(sample)) < 50 * 2**20
