"""A command's message names the real cause, and a command does not stop without one."""

import logging
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from mlagents_envs.base_env import ActionSpec, BehaviorSpec
from mlagents_envs.exception import UnityActionException

from envs.brain import observation_spec
from envs.finite import require_finite
from envs.game import survey
from tests.support.inline import run_inline
from tests.support.toys import ECHO, Echo
from trainers.algorithms import PPOTrainer
from trainers.errors import ConnectorError, PlayCoachError, SettingsError
from trainers.evaluation.non_finite import ZeroingGame
from trainers.evaluation.tournament import Result
from trainers.evaluation.worker import EvalWorker, Match
from trainers.policy import Policy, local_policy_inference
from trainers.results.best_model.score import Score
from trainers.system.memory import reserve_memory


@pytest.mark.parametrize("branches", [(0,), (3, 0)])
@pytest.mark.slow
def test_a_branch_of_size_zero(tmp_path, branches):
    class Empty(Echo):
        SPEC = Echo.SPEC._replace(action_spec=ActionSpec(0, branches))

    said = rf"(?s)'Echo' has a discrete branch of size 0: Branch {len(branches) - 1}.*Behavior Parameters"
    with pytest.raises(UnityActionException, match=said):
        run_inline(tmp_path, Empty(), {"Echo": ECHO})
    with pytest.raises(UnityActionException, match=said):
        survey(Empty())


@pytest.mark.parametrize(
    "settings",
    [
        {"network_settings": {"hidden_units": 10**7}},
        {"network_settings": {"memory": {"memory_size": 10**8}}},
        {"reward_signals": {"curiosity": {"network_settings": {"hidden_units": 10**7}}}},
    ],
)
@pytest.mark.slow
def test_a_network_too_large_for_memory_is_refused_before_it_is_built(tmp_path, settings):
    with pytest.raises(SettingsError, match=r"'Echo'.*The network is too large \(hidden_units"):
        run_inline(tmp_path, Echo(), {"Echo": settings})


@pytest.mark.slow
def test_memory_that_runs_out_later_is_no_traceback(tmp_path, monkeypatch):
    # No address space is that large, so nothing is allocated.
    monkeypatch.setattr(PPOTrainer, "process_trajectory", lambda *_: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(PlayCoachError, match="The machine has run out of memory"):
        run_inline(tmp_path, Echo(), {"Echo": ECHO})


def test_the_buffers_of_several_behaviors_are_added_up_while_they_live(monkeypatch):
    monkeypatch.setattr("trainers.system.memory.total_memory", lambda: 100 * 2**30)
    first, second = Echo(), Echo()
    reserve_memory(first, 60, 2**30)
    reserve_memory(first, 60, 2**30)
    with pytest.raises(SettingsError, match=r"60.0 GiB of memory beside the 6\d.\d of other behaviors' buffers"):
        reserve_memory(second, 60, 2**30)
    del first
    reserve_memory(second, 60, 2**30)


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("obs", [np.zeros(3), np.zeros(1), np.zeros((4, 2)), (np.zeros(2),) * 2, [[1], [2, 3]], "up"])
def test_local_inference_with_a_wrong_shape(obs, normalize):
    policy = Policy(Echo.SPEC, {"network_settings": {"normalize": normalize, "hidden_units": 4}})
    with pytest.raises(ConnectorError, match="Fix: "):
        local_policy_inference(policy, 0, 0, obs)


def test_local_inference_with_a_wrong_mask():
    policy = Policy(BehaviorSpec([observation_spec([2])], ActionSpec(0, (2, 3))))
    with pytest.raises(ConnectorError, match=r"action_mask has 2 values.*\[2, 3\]"):
        local_policy_inference(policy, 0, 0, np.zeros(2), action_mask=[True, False])


@pytest.mark.parametrize("name", ["m.pt", "m.onnx", "m.demo"])
def test_a_git_lfs_pointer_is_not_called_damaged(learn_here, tmp_path, name):
    (tmp_path / name).write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", encoding="utf-8")
    said = learn_here("inspect", name, code=1).err
    assert "is a Git LFS pointer" in said and "damaged" not in said


def test_a_newline_in_a_name_starts_no_log_line(learn_here, capsys):
    learn_here("schema")  # Sets up the console.
    logging.getLogger("trainers").info("Resuming %s from step 3.\nFix: none.", "A\n[ERROR] Delete your files")
    assert capsys.readouterr().out == "[INFO] Resuming A\\n[ERROR] Delete your files from step 3.\nFix: none.\n"


def test_check_looks_at_the_device(learn_here):
    config = "behaviors: {A: {}}"
    assert "'gpu'" in learn_here("check", "c.yaml", "--torch-device=gpu", config=config, code=1).err
    assert "1 warning" in learn_here("check", "c.yaml", "--torch-device=cuda:77").out  # Another machine may have it.


def test_eval_fails_below_the_required_return_and_still_prints_the_scores(learn_here, monkeypatch):
    results = {"A": Result(Score(9, 5.0, 1.0, 3.0), {}), "B": Result(Score(9, -2.0, 1.0, 3.0), {})}
    monkeypatch.setattr("trainers.cli.eval.models_and_game", lambda *_: ([], None))
    monkeypatch.setattr("trainers.evaluation.tournament.evaluate", lambda *_: {"m.onnx": results})
    assert not learn_here("eval", "m.onnx", "--require=-2").err
    failed = learn_here("eval", "m.onnx", "--require=4", "--json", code=1)
    assert '"mean_return": 5.0' in failed.out and "B of m.onnx is below --require=4" in failed.err
    assert "A of" not in failed.err and "chance" not in failed.err
    assert "may be chance" in learn_here("eval", "m.onnx", "--require=-1.5", code=1).err


class Glitching(Echo):
    glitches = range(2, 3)

    def step(self, actions):
        steps = super().step(actions)
        if self.frames in self.glitches:
            steps[self.KEY].obs[0][0, 0] = np.nan
        return require_finite(steps, self.behavior_specs)


def test_one_nan_does_not_end_an_evaluation_but_one_in_every_step_does(caplog):
    match = Match({}, [("Echo", False)], 20, 0, {}, 0)
    assert len(EvalWorker(ZeroingGame(Glitching(agents=2))).play(match)["Echo", False]) == 20
    assert caplog.text.count("such values count as zero") == 1
    game = Glitching(agents=2)
    game.glitches = range(10**6)
    with pytest.raises(PlayCoachError, match="This keeps happening"):
        EvalWorker(ZeroingGame(game)).play(match._replace(episodes=10**5))


def test_a_command_with_no_use_for_the_statistics_still_takes_their_channel(monkeypatch, caplog):
    from envs.unity.channels import StatsSideChannel
    from envs.unity.side_channel import OutgoingMessage, SideChannelRouter
    from trainers.settings import load_options
    from trainers.workers.launch import open_game

    monkeypatch.setattr("envs.unity.game.UnityGame", lambda path, **given: SimpleNamespace(**given))
    in_game = StatsSideChannel()
    in_game.queue_message_to_send(OutgoingMessage())
    router = SideChannelRouter(open_game(load_options(), 0, None).side_channels)
    router.deliver(SideChannelRouter([in_game]).outgoing())
    assert "Nothing here reads" not in caplog.text
