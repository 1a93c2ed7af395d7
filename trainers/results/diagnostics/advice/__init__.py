"""Advice from a run's journal. Each rule stays silent unless its evidence is clear."""

from trainers.results.diagnostics.advice import episodes, observations, progress, rewards, stuck
from trainers.results.diagnostics.journal import Advice, BehaviorData, Journal


def advise(journal: Journal) -> list[Advice]:
    found = [advice for launch in journal.launches[-1:] for advice in progress.slow_game(launch)]
    for name, behavior in journal.behaviors.items():
        found += [each._replace(finding=f"{name}: {each.finding}", behavior=name) for each in _advice_on(behavior)]
    return found


def _advice_on(data: BehaviorData) -> list[Advice]:
    if forgotten := list(episodes.forgotten_reset(data)):  # Such episodes say little about the rest.
        return forgotten
    found = [*episodes.endless(data), *stuck.unrewarded(data)]
    found += [*observations.unchanging(data), *observations.out_of_scale(data), *progress.collapsed(data)]
    if data.learns_from_reward and episodes.has_played_enough(data):
        found += [*rewards.dying_pays(data), *rewards.farmed(data), *rewards.reward_out_of_scale(data)]
    plateau = [] if found else list(progress.plateau(data))  # Any other finding may be its cause.
    return found + (plateau or list(stuck.stuck(data)))
