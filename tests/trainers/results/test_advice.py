"""Each piece of advice, on a game that provokes it. test_learning.py holds that healthy games get none."""

import logging
from dataclasses import replace

import numpy as np
import pytest

from tests.support.inline import run_inline
from tests.support.running import learn, write_config
from tests.support.toys import ECHO, Echo
from tests.support.training import changed
from trainers.results.diagnostics.advice import advise
from trainers.results.diagnostics.journal import Journal, read_journal

pytestmark = pytest.mark.slow


class Endless(Echo):
    AGENTS, STEP_LIMIT = 4, 10**9

    def advance(self, actions):
        reward, ended = super().advance(actions)
        self.restart(np.arange(self.count))
        return reward, ~ended


class Unpaid(Echo):
    def pay(self, right):
        return 0 * right


class Blind(Echo):
    def observe(self, agents):
        return [self.shown[agents] * np.float32([1, 0]) + np.float32([0, 0.5])]


class Huge(Echo):
    def observe(self, agents):
        return [self.shown[agents] * np.float32([1, 1000])]


class Trap(Echo):
    """The first choice always pays a little."""

    def advance(self, actions):
        return 0.1 * (actions.discrete[:, 0] == 0), super().advance(actions)[1]


def kinds_in(run):
    return [advice.kind for advice in advise(read_journal(run / "run_logs/journal.json"))]


@pytest.mark.parametrize(
    ("game", "changes", "kind", "words"),
    [
        (Endless, {}, "no episode ended", "No episode ever ended"),
        (Unpaid, {}, "no reward", "The reward was always zero"),
        (Blind, {}, "constant observation", "element 1 is always 0.5"),
        (Huge, {"hyperparameters__learning_rate": 1e-5}, "observation out of scale", "element 1 is often as large as"),
        (Trap, {"hyperparameters__learning_rate": 0.03, "max_steps": 8000}, "entropy collapsed", "the same action"),
        (Huge, {"network_settings__normalize": True}, None, ""),
        (Echo, {"hyperparameters__learning_rate": 0.03, "max_steps": 8000}, None, ""),
    ],
)
def test_advice_comes_only_with_its_evidence(tmp_path, caplog, game, changes, kind, words):
    caplog.set_level(logging.INFO)
    run, _ = run_inline(tmp_path, game(), {"Echo": changed(ECHO, **{"max_steps": 3000} | changes)})
    assert kinds_in(run) == [kind] * bool(kind)
    assert ("Advice: Echo: " in caplog.text) == bool(kind) and words in caplog.text


def test_what_was_once_seen_is_remembered_over_a_resume(tmp_path):
    run_inline(tmp_path, Echo(), {"Echo": ECHO | {"max_steps": 100}})
    run, _ = run_inline(tmp_path, Unpaid(), {"Echo": ECHO | {"max_steps": 3000}}, resume=True)
    assert kinds_in(run) == []
    (run / "run_logs/journal.json").write_text('{"format_version": 1, "launches": 5}', encoding="utf-8")
    run_inline(tmp_path, Unpaid(), {"Echo": ECHO | {"max_steps": 6000}}, resume=True)
    assert kinds_in(run) == ["no reward"]


def test_a_slow_game_calls_for_more_games_if_cores_are_idle(tmp_path):
    config = write_config(tmp_path, {"3DBall": {"max_steps": 1700, "time_horizon": 8}})
    learn(tmp_path, config, "--env=builtin:ball", "--env-args", "--frame-ms=25")
    (launch,) = read_journal(tmp_path / "results/ppo/run_logs/journal.json").launches
    assert launch.timers["workers/game"] > 3.4 and launch.timers["workers/wire"] > 0 and launch.idle_cores >= 0
    # Other tests are using this machine's cores.
    (advice,) = advise(Journal([replace(launch, idle_cores=2.0)]))
    assert "raise --num-envs from 1 to 3" in advice.remedy
    assert not advise(Journal([replace(launch, idle_cores=0.1)]))
