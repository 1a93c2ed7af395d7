import time
from types import SimpleNamespace

import pytest
from mlagents_envs.exception import UnityTimeOutException

from envs.unity.game import UnityGame


@pytest.mark.slow
def test_a_sleep_of_the_machine_is_not_taken_for_a_frozen_game(monkeypatch):
    """To a process that wakes, the clock has jumped and the game has not answered yet."""
    game = UnityGame("builtin:ball", timeout_wait=600)
    try:
        receive, jumps, offset = game._transport.receive, [], [0.0]

        def receive_after_jumps(timeout):
            if not jumps:
                return receive(timeout)
            offset[0] += jumps.pop()
            return None

        monkeypatch.setattr(game._transport, "receive", receive_after_jumps)
        monkeypatch.setattr("envs.clock.time", SimpleNamespace(perf_counter=lambda: time.perf_counter() + offset[0]))
        jumps += [0.1, 8 * 3600]
        assert game.reset() and game.seconds_waited < 3600
        jumps += [1.0] * 700
        with pytest.raises(UnityTimeOutException):
            game.reset()
    finally:
        game.close()
