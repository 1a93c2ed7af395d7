from types import SimpleNamespace

import numpy as np
import pytest

from envs.games.parameters import Parameters
from envs.unity.channels import EnvironmentParametersChannel
from envs.unity.side_channel import SideChannelRouter
from tests.support.inline import run_inline
from tests.support.running import write_config
from tests.support.scenes import saved
from tests.support.toys import ECHO, Echo
from trainers.errors import SettingsError
from trainers.settings import load_options
from trainers.training.curriculum import Curriculum, lesson_names, lesson_number
from trainers.workers import RolloutWorker


def parameters(**given):
    return load_options(None, {"environment_parameters": given}).environment_parameters


def lessons(*criteria):
    each = [{"completion_criteria": {"behavior": "B", "signal_smoothing": False} | own} for own in criteria]
    return {"curriculum": [{"name": f"L{i}", "value": i} | own for i, own in enumerate([*each, {}])]}


def sampler(kind, **given):
    return {"sampler_type": kind, "sampler_parameters": given}


def numbers_after(curriculum, returns, progress=0.0):
    seen = []
    for episode_return in returns:
        curriculum.add_return("B", episode_return)
        curriculum.advance({"B": progress})
        seen.append(tuple(curriculum.numbers.values()))
    return seen


def test_a_lesson_needs_enough_episodes_above_its_threshold_and_any_change_empties_the_window():
    given = parameters(
        a=lessons({"threshold": 1, "min_lesson_length": 2}, {"threshold": 4}), b=lessons({"threshold": 9})
    )
    assert numbers_after(Curriculum(given, 0, {}), [5, -3, 6, 4, 5, 8, 11]) == [
        (0, 0),
        (0, 0),
        (1, 0),
        (1, 0),
        (2, 0),
        (2, 0),
        (2, 1),
    ]


def test_progress_and_smoothing():
    by_progress = Curriculum(
        parameters(a=lessons({"measure": "progress", "threshold": 0.5, "min_lesson_length": 2})), 0, {}
    )
    assert numbers_after(by_progress, [0], 0.9) + numbers_after(by_progress, [0], 0.5) + numbers_after(
        by_progress, [0], 0.6
    ) == [(0,), (0,), (1,)]
    smoothed = Curriculum(parameters(a=lessons({"threshold": -9, "signal_smoothing": True})), 0, {})
    assert numbers_after(smoothed, [-11, -8.5, -8.5]) == [(0,), (0,), (1,)]


def test_smoothing_carries_nothing_into_the_next_lesson():
    smoothed = {"threshold": 0.2, "signal_smoothing": True}
    assert numbers_after(Curriculum(parameters(a=lessons(smoothed, smoothed)), 0, {}), [1, 0, 0]) == [(1,)] * 3


class Staggered(Echo):
    """Episodes of up to 20 steps, which pay the prize that held when they began. A step is sent ahead, as to Unity."""

    STEP_LIMIT = 100

    def allocate(self):
        super().allocate()
        self.prize, self.channel = np.zeros(self.count), None

    def restart(self, agents):
        super().restart(agents)
        self.prize[agents] = self.parameters.draw("prize", 1.0, len(agents))

    def advance(self, actions):
        over = self.age >= 4 + np.arange(self.count) // 2
        return self.prize * over, over

    def reset(self):
        self._hear()
        self._next = None
        return super().reset()

    def send(self, actions):
        self._hear()
        self._next = super().step(actions)

    def step(self, actions):
        return self._next

    def _hear(self):
        SideChannelRouter([self.parameters]).deliver(SideChannelRouter([self.channel]).outgoing())


@pytest.mark.parametrize("require_reset", [False, True])
@pytest.mark.parametrize(("second_prize", "last_lesson"), [(0, 1), (1, 2)])
@pytest.mark.slow
def test_a_lesson_counts_only_episodes_that_began_in_it(
    tmp_path, monkeypatch, require_reset, second_prize, last_lesson
):
    game = Staggered()
    game.channel = EnvironmentParametersChannel()
    monkeypatch.setattr("tests.support.inline.EnvironmentParametersChannel", lambda: game.channel)
    criteria = {"behavior": "Echo", "threshold": 0, "min_lesson_length": 5, "require_reset": require_reset}
    prize = lessons(criteria, criteria)
    prize["curriculum"][0]["value"], prize["curriculum"][1]["value"] = 1, second_prize
    config = write_config(tmp_path, {"Echo": ECHO | {"max_steps": 2500}}, environment_parameters={"prize": prize})
    run, _ = run_inline(tmp_path, game, config)
    assert saved(run, "Echo")["lessons"] == {"prize": last_lesson}


@pytest.mark.parametrize(
    ("reached", "now", "number"),
    [("AB", "NABC", 2), ("AB", "BC", 0), ("AB", "AXC", 1), ("AB", "AC", 1), ("AB", "C", 0), ("AA", "NAAA", 2)],
)
def test_a_run_finds_its_lesson_in_an_edited_curriculum(reached, now, number):
    reached, now = ([SimpleNamespace(name=name) for name in names] for names in (reached, now))
    assert lesson_number(now, lesson_names(reached)) == number


def test_every_sampler_reaches_the_game_with_its_own_seed():
    given = parameters(
        c=2.5,
        u=sampler("uniform", min_value=1, max_value=3, seed=77),
        g=sampler("gaussian", mean=5, st_dev=2),
        m=sampler("multirangeuniform", intervals=[[0, 1], [10, 13]]),
    )
    values, sent, game = Curriculum(given, 40, {}).values, EnvironmentParametersChannel(), Parameters()
    assert [value.sampler_parameters.seed for value in values.values()] == [40, 77, 41, 42]
    RolloutWorker(None, parameters=sent).set_parameters(values)
    SideChannelRouter([game]).deliver(SideChannelRouter([sent]).outgoing())
    drawn = {name: game.draw(name, 0, 40_000) for name in values}
    np.testing.assert_allclose(
        [[drawn[name].mean(), drawn[name].std()] for name in "cug"], [[2.5, 0], [2, 3**-0.5], [5, 2]], atol=0.03
    )
    assert (drawn["m"] > 1).mean() == pytest.approx(0.75, abs=0.01) and not ((drawn["m"] > 1) & (drawn["m"] < 10)).any()


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("heavy", "must be a number"),
        (sampler("uniform", min_value=2, max_value=1), "a minimum and then a maximum"),
        (sampler("multirangeuniform", intervals=[[1, 2, 3]]), "a minimum and then a maximum"),
        (sampler("poisson"), "'gaussian'"),
        (lessons({"measure": "progress", "threshold": 50}), "from 0 to 1"),
        (
            {"curriculum": [{"name": "first", "value": 1}, {"name": "last", "value": 2}]},
            "'first' needs completion_criteria",
        ),
    ],
)
def test_mistakes_are_named(given, words):
    with pytest.raises(SettingsError, match=f"environment_parameters.mass.*{words}"):
        parameters(mass=given)
