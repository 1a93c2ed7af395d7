"""The flags of the live page, which `learn live` always serves and training does on request."""

from __future__ import annotations

import argparse
import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from trainers.settings import RunOptions
from trainers.system.files import user_path

if TYPE_CHECKING:
    from trainers.results.stats import StatsWriter


def add_page_flags(parser: argparse.ArgumentParser, optional: bool) -> None:
    group = parser.add_argument_group("the live page")
    if optional:
        group.add_argument("--page", action="store_true", help="Show the run on a page that updates by itself")
    group.add_argument("--page-port", metavar="N", type=_port, help="Serve it on this port (5800, or a free one)")
    group.add_argument("--no-browser", action="store_true", help="Only print its address")


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)


@contextlib.contextmanager
def page_writers(args: argparse.Namespace, options: RunOptions) -> Iterator[list[StatsWriter]]:
    """Serves the page of one run if a flag asks for it. Gives the writers that keep it up to date."""
    if not args.page and args.page_port is None:
        yield []
        return
    from trainers.report.live_view import LiveView, with_earlier_runs
    from trainers.report.server import serving

    mode = options.checkpoint_settings
    view = LiveView(lambda: with_earlier_runs(user_path(mode.results_dir) / mode.run_id))
    view.show_run(mode.run_id)
    with serving(view, args.page_port, not args.no_browser):
        yield [view]
