"""The ramp's rule, on simulated agents whose skill is known."""

import numpy as np
import pytest

from trainers.settings.ramp import RAMP_LEVELS
from trainers.training.ramp import Outcome, Ramp

# (the outcome and length of a won episode, those of a lost one), by the level and a random number from 0 to 1.
GAMES = {
    "goal": lambda level, u: ((Outcome(1, False), 30), (Outcome(0, True), 250)),
    "goal with a time cost": lambda level, u: ((Outcome(1 - u / 10, False), 30), (Outcome(-1, True), 250)),
    "only costs": lambda level, u: ((Outcome(-20 - level - 9 * u, False), 30), (Outcome(-250, True), 250)),
    "risk": lambda level, u: (
        (Outcome(1, False), 40),
        (Outcome(0, True), 300) if u < 0.7 else (Outcome(-1, False), 20),
    ),
    "survival": lambda level, u: ((Outcome(100, True), 200), (Outcome(30 * u, False), 30)),
    "only a cost for dying": lambda level, u: ((Outcome(0, True), 200), (Outcome(-1, False), 30)),
    "more to earn when harder": lambda level, u: ((Outcome(2 + level / 4, False), 50), (Outcome(u - 1, False), 20)),
    "less to earn when harder": lambda level, u: (
        (Outcome(90 - level + 9 * u, True), 100),
        (Outcome(9 * u, True), 100),
    ),
}


def play(game, chance, steps, agents=10, level=0, scale=1.0, seed=0):
    """`chance(level, step)` is that of winning. Gives the ramp, its level over time, and (level, ramp's) by episode."""
    ramp, rng, path, episodes = Ramp(level, seed), np.random.default_rng(seed), [], []

    def begin(now):
        outcome, length = GAMES[game](ramp.playing, rng.random())[
            int(rng.random() >= chance(ramp.playing, now * agents))
        ]
        episodes.append((ramp.playing, ramp.level))
        return now + length, ramp.playing, outcome._replace(result=scale * outcome.result)

    running = [begin(0) for _ in range(agents)]
    for now in range(10, steps // agents, 10):
        for agent, (end, began_at, outcome) in enumerate(running):
            if end <= now:
                ramp.add_episode(began_at, outcome, ramp.playing)
                running[agent] = begin(now)
        ramp.add_steps(10 * agents)
        ramp.advance(agents)
        path.append(ramp.level)
    return ramp, np.array(path), np.array(episodes)


@pytest.mark.parametrize("game", GAMES)
def test_it_follows_a_skill_that_grows_and_ends_with_only_hard_episodes(game):
    ramp, path, episodes = play(game, lambda level, step: 0.9 if level <= step / 3000 else 0.02, 220_000)
    skill = np.arange(len(path)) * 100 / 3000
    assert np.median(np.abs(path - skill)[skill < RAMP_LEVELS]) <= 4
    assert ramp.is_mastered and (episodes[-30:, 0] == RAMP_LEVELS).all()


@pytest.mark.parametrize("game", GAMES)
def test_an_agent_that_can_play_it_all_gets_there_quickly(game):
    assert play(game, lambda level, step: 0.97, 80_000)[0].level == RAMP_LEVELS


@pytest.mark.parametrize("agents", [1, 10, 100])
@pytest.mark.parametrize("game", GAMES)
def test_it_stays_at_the_limit_of_a_skill_and_keeps_easier_episodes(game, agents):
    _, path, episodes = play(game, lambda level, step: 0.9 if level <= 17 else 0, 12_000 * max(agents, 10), agents)
    late = episodes[len(episodes) // 2 :]
    assert 14 <= np.median(path[len(path) // 2 :]) <= 22 and path.max() <= 17 + 8
    assert 0.1 < np.mean(late[:, 0] < late[:, 1]) < 0.3


@pytest.mark.parametrize("game", ["goal", "goal with a time cost", "risk"])
def test_rare_wins_do_not_move_it(game):
    assert np.median(play(game, lambda level, step: 0.06 * (level == 0), 150_000)[1]) == 0


def test_a_game_of_luck_does_not_hold_it_back_for_good():
    assert play("survival", lambda level, step: 0.4, 150_000)[0].level == RAMP_LEVELS


def test_it_steps_back_when_resumed_too_high():
    assert 7 <= play("goal", lambda level, step: 0.9 * (level <= 10), 100_000, level=20)[0].level <= 13


def test_the_size_of_the_rewards_makes_no_difference():
    paths = [play("risk", lambda level, _: 0.9 - level / 50, 60_000, scale=scale)[1] for scale in (2**-10, 2**12)]
    assert paths[0].max() > 0 and (paths[0] == paths[1]).all()
