"""The rules of advice about how episodes begin and end."""

from collections.abc import Iterator

from trainers.results.diagnostics.journal import SHORT_EPISODE, Advice, BehaviorData

FEWEST_STEPS, FEWEST_EPISODES = 2000, 10
_LONG_EPISODE = 1000  # Decisions; the usual limit in Unity's examples and in Gymnasium.
_LONG_EPISODE_OF_A_WHOLE_RUN = 200
_NEARLY_ALL = 0.9


def has_played_enough(data: BehaviorData) -> bool:
    """Many agents make many steps before any has seen the end of an episode."""
    return data.steps_seen >= FEWEST_STEPS and (data.episodes >= FEWEST_EPISODES or _is_endless(data))


def endless(data: BehaviorData) -> Iterator[Advice]:
    if _is_endless(data):
        yield Advice(
            "no episode ended",
            f"No episode ever ended in {data.steps_seen:,} steps, though one agent made {data.longest_unended:,} "
            "decisions in a row. So there is no return to show or to judge a model by.",
            "call EndEpisode() when the task is won or lost, or set Max Step on the agent.",
        )


def _is_endless(data: BehaviorData) -> bool:
    limit = _LONG_EPISODE_OF_A_WHOLE_RUN if data.step >= data.max_steps else _LONG_EPISODE
    return not data.episodes and data.steps_seen >= FEWEST_STEPS and data.longest_unended > limit


def forgotten_reset(data: BehaviorData) -> Iterator[Advice]:
    latest = data.latest_outcomes
    short = sum(outcome.length <= SHORT_EPISODE for outcome in latest)
    if data.shrank_from is not None and latest and short >= _NEARLY_ALL * len(latest):
        yield Advice(
            "forgotten reset",
            f"Episodes suddenly shrank from about {data.shrank_from:.0f} steps to a step or two: {short} of the last "
            f"{len(latest)} were that short. Whatever ended one episode seems to be still there in the next.",
            "in OnEpisodeBegin(), put back all that can end an episode: the agent's place and velocity, the target, "
            "health and timers.",
        )
