"""Print the JSON Schema with which editors complete and check a settings file."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from trainers.settings.schema import schema_text
from trainers.system.files import require_unused, write_atomically


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", metavar="FILE.json", type=Path, help="Write it to this file instead")
    parser.add_argument("--force", action="store_true", help="Replace the file even if it is not an earlier schema")


def run(args: argparse.Namespace) -> int:
    if args.output:
        require_unused(args.output, args.force or _is_our_schema(args.output))
        write_atomically(args.output, schema_text())
    else:
        print(schema_text(), end="")
    return 0


def _is_our_schema(path: Path) -> bool:
    try:
        return bool(json.loads(path.read_bytes())["title"] == json.loads(schema_text())["title"])
    except (OSError, ValueError, LookupError, TypeError):
        return False
