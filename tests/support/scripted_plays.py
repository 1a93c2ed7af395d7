"""Plays whose skill follows a script, as the real monitors record them.

A game is a function of a generator and a skill from 0 to 1. It gives one episode: (rewards, whether Max Step ended it).
"""

import heapq
from types import SimpleNamespace

import numpy as np

from trainers.buffers import AgentBuffer
from trainers.report.curves import Curve
from trainers.report.runs import Run
from trainers.report.settings import INITIALIZE_FROM, resolve
from trainers.results.diagnostics.agent_view.format import AgentView
from trainers.results.diagnostics.journal import BehaviorData, Journal, SensorSpec
from trainers.results.diagnostics.monitors.behavior import BehaviorMonitor
from trainers.trajectory import Episode, Trajectory

AGENTS = 10


def goal(rng, skill, prize=1.0, step=-0.001, fall=-1.0, first_wins=0.15):
    has_won = rng.random() < first_wins + (0.95 - first_wins) * skill
    if not has_won and rng.random() < 0.3:
        return np.full(100, step), True
    rewards = np.full(rng.integers(10, 70 - 30 * skill), step)
    rewards[-1] += prize if has_won else fall
    return rewards, False


def balance(rng, skill, step=0.1):
    length = 3 + int(rng.exponential(12 + 100 * skill**2))
    return (np.full(100, step), True) if length >= 100 else (np.append(np.full(length, step), -1), False)


def sprint(rng, skill, scale=1.0):
    """Every step brings the speed, which varies."""
    return scale * (rng.normal(0.2 + skill, 0.3, 60) * np.linspace(0.3, 1, 60) + rng.normal(0, 0.03)), True


def duel(rng, skill):
    if rng.random() > 0.3 + 0.7 * min(2 * skill, 1):
        return np.zeros(40), True
    return np.append(np.zeros(rng.integers(4, 38 - 26 * skill)), rng.choice([-1, 1])), False


def rising(first, last, steps=12_000):
    return lambda step: np.interp(step, [1000, steps], [first, last])


def record(data, game, skill, steps, seed=0, teams=1, size=2, score_by=""):
    """Adds a launch of this many steps to `data`. The statistic of `score_by` is the skill, with noise."""
    rng, first_step = np.random.default_rng(seed), data.step
    monitor = BehaviorMonitor(data, SimpleNamespace(continuous=0, branches=(2,)))
    data.first_step, data.game_sensors = first_step, [SensorSpec("Vector", [size])]
    data.score_by, running = score_by, []

    def start(agent, now):
        rewards, interrupted = game(rng, skill(now))
        heapq.heappush(running, (now + AGENTS * len(rewards), agent, rewards.astype(np.float32), interrupted))

    for agent in range(AGENTS):
        start(agent, 0)
    while data.step < first_step + steps:
        now, agent, rewards, interrupted = heapq.heappop(running)
        count = len(rewards)
        columns = {
            AgentBuffer.REWARDS: rewards,
            AgentBuffer.GROUP_REWARDS: 0 * rewards,
            AgentBuffer.MAX_STEP: np.full(count, interrupted),
            AgentBuffer.GROUP_GOES_ON: np.zeros(count, bool),
            AgentBuffer.ACTIONS: np.zeros((count, 1)),
            AgentBuffer.ENTROPY: np.ones(count),
        }
        frames = [rng.random((count + 1, size), np.float32)]
        trajectory = Trajectory.from_columns(frames, columns, str(agent), f"A?team={agent % teams}")
        trajectory.episode = Episode(float(rewards.sum()), 0, 0, count)
        if score_by:
            value = (skill(now) + rng.normal(0, 0.3)) * (-1 if score_by[0] == "-" else 1)
            trajectory.episode = trajectory.episode._replace(statistic=value)
        monitor.episodes.seconds = now / 900
        monitor.add(trajectory)
        start(agent, now)
    monitor.flush()
    return data


def scripted_play(name, game, skill, steps=20_000, source=None, elo=None, stored=None, **how):
    """A run of behavior A. `source` names the run that it carries on from, and `elo` lists its ratings."""
    data = record(BehaviorData(max_steps=500_000), game, skill, steps, **how)
    curves = {}
    if elo is not None:
        at = np.linspace(0, steps, len(elo) + 1)[1:]
        curves["Self-play/ELO"] = Curve(at, at / 54_000, np.asarray(elo))
    settings = resolve(stored or {}, ["A"]) | ({INITIALIZE_FROM: source} if source else {})
    return Run(name, 0, settings, {"A": curves}, Journal([], {"A": data}), AgentView(), {})
