"""Advice for a stuck agent comes within 30 seconds of a typical game, only then, and can be pasted."""

import argparse
import shlex
from functools import partial

import numpy as np
import pytest

from tests.support.scripted_plays import balance, goal, record, rising, sprint
from trainers.cli.options import add_run_arguments, sources_of
from trainers.results.diagnostics.advice.stuck import stuck, unrewarded, ways_out
from trainers.results.diagnostics.journal import BehaviorData
from trainers.settings.loading import load_sources

STEPS = 24_000  # Advice is looked at each time that the steps have grown by an eighth, so this is by 27,000.


def never_won(rng, skill, step=0.0, bump=0.0):
    return step + bump * (rng.random(250) < 0.1 * (1 - skill)), True


def lasting(rng, skill):
    """Only dying costs."""
    length = 5 + int(rng.exponential(15 + 100 * skill))
    return np.append(np.zeros(length), -1), False


def race(rng, skill):
    """Only time costs, and the goal ends the episode."""
    return np.full(int(rng.integers(20, 200 - 150 * skill)), -0.01), False


def advice_on(game, skill, steps=STEPS, seed=0):
    data = record(BehaviorData("fast_sac", max_steps=500_000, agents=10), game, rising(0, skill, STEPS), steps, seed)
    return [*unrewarded(data), *stuck(data)]


@pytest.mark.parametrize(
    ("game", "skill"),
    [
        (never_won, 0),
        (partial(never_won, step=-0.004), 0),
        (partial(never_won, step=-0.004, bump=-0.1), 1),
        (partial(goal, first_wins=0), 0),
        (partial(goal, first_wins=0.01, step=0), 0),
    ],
)
def test_a_stuck_agent_is_told_of_early(game, skill):
    (advice,) = advice_on(game, skill)
    assert "beaten random play" in advice.finding and "--demo" in advice.remedy and "--ramp" in advice.remedy
    assert not advice_on(game, skill, steps=10_000)


@pytest.mark.parametrize("game", [partial(goal, first_wins=0), balance, sprint, lasting, race])
def test_an_agent_that_learns_is_left_alone(game):
    assert not advice_on(game, 0.5)


def test_what_it_suggests_works_when_pasted(tmp_path):
    lines = [line for line in ways_out(BehaviorData("ppo", gamma=0.9)).splitlines() if line.startswith("    ")]
    block = "\n".join(lines[lines.index("    reward_signals:") :])
    (config := tmp_path / "c.yaml").write_text(f"behaviors:\n  A:\n    trainer_type: ppo\n{block}", encoding="utf-8")
    add_run_arguments(parser := argparse.ArgumentParser())
    flags = [word for line in lines if line.startswith("    --ramp") for word in shlex.split(line)]
    options = load_sources(sources_of(parser.parse_args([str(config), *flags])), strict=True)
    signals = options.behaviors["A"].reward_signals
    assert signals.keys() == {"extrinsic", "curiosity"} and signals["extrinsic"].gamma == 0.9
    assert options.environment_parameters["difficulty"].ramp.hard == 1
    assert "--" not in ways_out(BehaviorData("ppo", in_unity=False))
