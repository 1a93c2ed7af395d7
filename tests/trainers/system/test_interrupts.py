"""Signals and a closed console ask for a stop, and never cut a save short."""

import signal
import threading

import pytest

from tests.support.running import until
from trainers.cli.signals import StopRequest
from trainers.system import interrupts
from trainers.system.interrupts import STOP_SIGNALS, SignalGuard, handle_console_event


@pytest.fixture(autouse=True)
def default_handlers(monkeypatch):
    monkeypatch.setattr("atexit.register", lambda *_: None)
    before = {number: signal.signal(number, signal.SIG_DFL) for number in STOP_SIGNALS}
    signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    for number, handler in before.items():
        signal.signal(number, handler)


@pytest.fixture
def overdue(monkeypatch):
    """Makes it seem that the work has had its time to stop."""
    monkeypatch.setattr(interrupts, "SECONDS_TO_REACH_A_SAFE_POINT", 1e9)
    return lambda: monkeypatch.setattr(interrupts, "SECONDS_TO_REACH_A_SAFE_POINT", 0)


@pytest.mark.parametrize("number", STOP_SIGNALS)
def test_in_a_script_a_signal_takes_effect_when_the_block_has_ended(number):
    before, reached = signal.getsignal(number), []
    with pytest.raises(KeyboardInterrupt if number == signal.SIGINT else SystemExit), SignalGuard() as guard:
        reached.append(guard.is_set())
        for _ in range(3):
            signal.raise_signal(number)
        reached.append(guard.is_set())
    assert reached == [False, True] and signal.getsignal(number) == before


def test_a_scripts_own_handler_runs_at_once_and_decides_by_itself():
    calls = []
    signal.signal(signal.SIGINT, lambda *_: calls.append("handler"))
    with SignalGuard() as guard:
        signal.raise_signal(signal.SIGINT)
        assert calls == ["handler"] and not guard.is_set()


def test_a_later_press_ends_work_that_hangs_but_not_the_save_after_it(overdue):
    reached = []
    with StopRequest() as stop, SignalGuard() as guard:
        try:
            with guard.interruptible():
                signal.raise_signal(signal.SIGINT)
                signal.raise_signal(signal.SIGINT)
                reached.append("a quick second press")
                overdue()
                signal.raise_signal(signal.SIGINT)
                reached.append("never")
        finally:
            signal.raise_signal(signal.SIGINT)
            reached.append("saved")
    assert reached == ["a quick second press", "saved"] and stop.exit_code == 0


def test_a_command_has_one_handler_which_a_save_shields_and_which_interrupts_again_after_it(overdue):
    reached = []
    with StopRequest():
        handler = signal.getsignal(signal.SIGINT)
        overdue()
        with SignalGuard():
            signal.raise_signal(signal.SIGINT)
            reached.append(signal.getsignal(signal.SIGINT) == handler)
        signal.raise_signal(signal.SIGINT)
        reached.append("never")
    assert reached == [True]


@pytest.mark.parametrize("number", STOP_SIGNALS)
def test_only_the_keyboard_ends_a_command_with_code_zero(number):
    with StopRequest() as stop:
        signal.raise_signal(number)
        assert stop.is_set()
    assert stop.exit_code == {"SIGTERM": 143, "SIGHUP": 129}.get(number.name, 0)


@pytest.mark.skipif(not hasattr(signal, "SIGHUP"), reason="needs SIGHUP")
def test_under_nohup_a_closed_terminal_stops_nothing():
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    with StopRequest() as stop, SignalGuard() as guard:
        signal.raise_signal(signal.SIGHUP)
        assert not stop.is_set() and not guard.is_set()


def test_a_closing_console_interrupts_the_work_and_waits_for_the_save():
    windows = threading.Thread(target=handle_console_event, args=[2])
    with StopRequest() as stop, SignalGuard() as guard:
        with pytest.raises(KeyboardInterrupt), guard.interruptible():
            windows.start()
            until(lambda: False, seconds=60, pause=0.01)
        windows.join(0.1)
        assert stop.is_set() and windows.is_alive()
    windows.join(60)
    assert not windows.is_alive() and not interrupts._on_console_close
