"""Print the JSON Schema with which editors complete and check a settings file."""

from __future__ import annotations

import argparse
from pathlib import Path

from trainers.settings.schema import schema_text
from trainers.system.files import write_atomically


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="FILE.json", type=Path, help="Write it to this file instead")


def run(args: argparse.Namespace) -> int:
    if args.output:
        write_atomically(args.output, schema_text())
    else:
        print(schema_text(), end="")
    return 0
