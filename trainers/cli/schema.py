"""`learn schema`"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path

from trainers.files import write_atomically


def schema_command(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        "learn schema", description="Print the JSON Schema with which editors complete and check a settings file."
    )
    parser.add_argument("-o", "--output", metavar="FILE.json", type=Path, help="write it to this file instead")
    args = parser.parse_args(arguments)
    from trainers.settings.schema import schema_text

    if args.output:
        write_atomically(args.output, schema_text())
    else:
        print(schema_text(), end="")
    return 0
