"""The `learn` command. Heavy libraries are imported only once the arguments and the YAML are sound."""

from __future__ import annotations

import logging
import sys
from collections.abc import Sequence

from trainers.cli.console import start_logging
from trainers.errors import USER_ERRORS

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    start_logging()
    try:
        if arguments[:1] == ["record"]:
            from trainers.cli.record import record_command

            return record_command(arguments[1:])
        from trainers.cli.train import train_command

        return train_command(arguments)
    except USER_ERRORS as error:
        logger = logging.getLogger(__name__)
        logger.error("%s", error, exc_info=logger.isEnabledFor(logging.DEBUG))
        return 1
    except KeyboardInterrupt:
        return 130
