"""The `learn` command. Heavy libraries are imported only once the arguments and the YAML are sound."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Sequence

from envs.processes import collect_garbage_seldom
from trainers.cli.console import start_logging
from trainers.errors import USER_ERRORS
from trainers.system.platforms import explain_missing_runtime
from trainers.system.streams import tolerate_closed_output

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    # Games and workers inherit this. Their arrays are small, and idle BLAS threads only slow the start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    collect_garbage_seldom()
    start_logging()
    tolerate_closed_output()
    try:
        from trainers.cli.parser import parse_arguments

        args = parse_arguments(sys.argv[1:] if argv is None else argv)
        return int(args.run(args))
    except USER_ERRORS as error:
        logger = logging.getLogger(__name__)
        logger.error("%s", error, exc_info=logger.isEnabledFor(logging.DEBUG))
        return 1
    except (OSError, ImportError) as error:
        if not (explanation := explain_missing_runtime(error)):
            raise
        logging.getLogger(__name__).error("%s", explanation)
        return 1
    except KeyboardInterrupt:
        return 130
