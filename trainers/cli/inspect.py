"""`learn inspect FILE`"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path

from trainers.cli.console import printable


def inspect_command(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        "learn inspect", description="Describe a checkpoint, a model or a demonstration, ours or mlagents-learn's."
    )
    parser.add_argument(
        "files", metavar="FILE", type=Path, nargs="+", help="a .pt, .onnx or .demo file, or a run folder"
    )
    args = parser.parse_args(arguments)
    from trainers.inspecting import describe

    for path in args.files:
        for facts in describe(path):
            width = max(map(len, facts))
            lines = [str(path), *(f"    {name:{width}}  {value}" for name, value in facts.items() if value)]
            print(*(printable(line.replace("\n", " ")) for line in lines), sep="\n")
    return 0
