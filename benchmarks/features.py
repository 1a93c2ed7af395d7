"""Full runs which show that each feature matters: with it and without it, on the game that needs it.

    python benchmarks/features.py

Each figure is the score of an exported model. The exit code is 1 if the median of a row is on the wrong
side of its bound.
"""

from __future__ import annotations

import statistics
import sys
from typing import Any, NamedTuple

from harness import (
    OURS,
    Run,
    actor_of,
    maze_demonstration,
    parser_for,
    score,
    script,
    shipped,
    spread,
    training,
    verdict,
)

_SOLVED, _FAILED = 0.9, 0.1
_MORE_SEEDS_IN_THE_MAZE = 4  # A run there ends at 0 or 1, and one lucky episode can decide which.


class Case(NamedTuple):
    name: str
    game: str
    settings: dict[str, Any]
    least: float = -1
    most: float = 1


def cases(demo: str) -> list[Case]:
    poca, plain, gail = shipped("poca/sacrifice.yaml"), shipped("ppo/maze.yaml"), shipped("imitation/maze.yaml")
    del plain["reward_signals"]["curiosity"]
    gail["reward_signals"]["gail"]["demo_path"] = demo
    return [
        Case("POCA", "sacrifice", poca, least=_SOLVED),
        Case("PPO", "sacrifice", poca | {"trainer_type": "ppo"}, most=_FAILED),
        Case("Self-play, against its first checkpoint", "duel", shipped("ppo/duel.yaml"), least=0.5),
        Case("Plain PPO", "maze", plain, most=_FAILED),
        Case("Curiosity", "maze", shipped("ppo/maze.yaml"), least=_SOLVED),
        Case("RND", "maze", shipped("ppo/maze_rnd.yaml"), least=_SOLVED),
        Case("GAIL", "maze", gail, least=_SOLVED),
        Case("Attention and goal conditioning", "pick", shipped("ppo/pick.yaml"), least=_SOLVED),
    ]


def final_score(run: Run, game: str) -> float:
    if game != "duel":
        return score(run.model, game)
    first = next(iter(run.checkpoints.values()))
    return score(run.model, game, rival=actor_of(first))


def main() -> int:
    parser = parser_for(__doc__, with_peer=False)
    parser.add_argument("--seeds", type=int, default=3)
    args, met = parser.parse_args(), True
    with maze_demonstration(args.base_port) as demo:
        for case in cases(demo):
            scores = []
            for seed in range(1, args.seeds * (_MORE_SEEDS_IN_THE_MAZE if case.game == "maze" else 1) + 1):
                settings = case.settings | {"keep_checkpoints": 0}
                with training(script(OURS), case.game, settings, seed, args.base_port) as run:
                    scores.append(final_score(run, case.game))
            holds = case.least <= round(statistics.median(scores), 6) <= case.most
            met &= holds
            within = sum(case.least <= round(each, 6) <= case.most for each in scores)
            found = f"{spread(scores, 2)}, {within} of {len(scores)} seeds within the bound"
            print(f"{case.game}, {case.name}: {found}: {verdict(holds)}", flush=True)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
