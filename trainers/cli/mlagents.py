"""The commands of ML-Agents, for scripts and notebooks that call them by name."""

from __future__ import annotations

import sys

from trainers.cli import main


def learn() -> int:
    print("[INFO] This mlagents-learn is PlayCoach, whose own command is `learn`.", file=sys.stderr, flush=True)
    return main()


def push_to_hf() -> int:
    """Hugging Face's course finds only public models."""
    print("[INFO] mlagents-push-to-hf makes a public repository, unless you add --private.", file=sys.stderr)
    return main(["push", "--public", *sys.argv[1:]])


def load_from_hf() -> int:
    return main(["pull", "--local-dir=.", *sys.argv[1:]])  # A flag that is typed comes later, and wins.
