"""Describe a checkpoint, a model or a demonstration, ours or mlagents-learn's."""

from __future__ import annotations

import argparse
from pathlib import Path

from trainers.cli.console import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", metavar="FILE", type=Path, nargs="+", help="A .pt, .onnx or .demo file, or a run folder"
    )


def run(args: argparse.Namespace) -> int:
    from trainers.evaluation.inspecting import describe

    for path in args.files:
        for facts in describe(path):
            width = max(map(len, facts))
            lines = [str(path), *(f"    {name:{width}}  {value}" for name, value in facts.items() if value)]
            print(*(printable(line.replace("\n", " ")) for line in lines), sep="\n")
    return 0
