"""`threaded: true`: the games play on, with the old weights, while the trainer learns."""

from __future__ import annotations

import contextlib
import threading
from collections import Counter
from collections.abc import Iterator, Mapping

from trainers.training.weight_sync import RolloutConfig, WeightSync
from trainers.workers.request import ROUND_SECONDS, RolloutResult

_POLL_SECONDS = 0.005

Outcome = tuple[int, RolloutResult | Exception]


def outcomes(weight_sync: WeightSync, timeout: float) -> list[Outcome]:
    """The results, or errors, of the workers that finish a round within `timeout`."""
    found: list[Outcome] = []
    for index in weight_sync.workers.wait(timeout):
        try:
            found.append((index, weight_sync.receive(index)))
        except Exception as error:
            found.append((index, error))
    return found


def rows_in(found: list[Outcome], name: str) -> int:
    """How many rows of a behavior those results hold."""
    return sum(outcome.rollout.rows[name] for _, outcome in found if isinstance(outcome, RolloutResult))


@contextlib.contextmanager
def background_sampling(
    weight_sync: WeightSync, allowance: Mapping[str, int], config: RolloutConfig
) -> Iterator[list[Outcome]]:
    """Gives a list that holds, afterwards, what the workers sent meanwhile.

    They get rounds until they have played `allowance` rows of a behavior. The thread that gives
    those touches no trainer, so nothing needs a lock.
    """
    found: list[Outcome] = []
    done = threading.Event()
    left = Counter(allowance)
    frozen = {key: each._replace(policy=each.policy.acting_copy()) for key, each in config.assignments.items()}
    config = config._replace(assignments=frozen)  # The update must not change what the games play with.

    def send_if_allowed(index: int) -> None:
        quotas = {name: left[name] for name in allowance}
        if min(quotas.values()) > 0:
            weight_sync.send(index, quotas, ROUND_SECONDS, config, repeatable=False)

    def serve() -> None:
        while not done.is_set():
            if len(weight_sync.idle) == len(weight_sync.workers):
                return  # No round is left to end, and so none to follow it.
            for index, outcome in outcomes(weight_sync, _POLL_SECONDS):
                found.append((index, outcome))
                if isinstance(outcome, RolloutResult):
                    left.subtract(outcome.rollout.rows)
                    if not outcome.rollout.new_behaviors:
                        send_if_allowed(index)

    for index in sorted(weight_sync.idle):
        send_if_allowed(index)
    thread = threading.Thread(target=serve, name="background sampling", daemon=True)
    thread.start()
    try:
        yield found
    finally:
        done.set()
        thread.join()
