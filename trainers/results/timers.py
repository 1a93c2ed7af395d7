"""timers.json: where the time went, and a gauge for every statistic."""

from __future__ import annotations

import contextlib
import importlib.metadata
import json
import math
import sys
import time
from collections.abc import Iterator, Mapping
from typing import Any

from envs.unity.messages import PROTOCOL_VERSION
from trainers import __version__
from trainers.results.stats import StatsSummary, StatsWriter


class Timers(StatsWriter):
    def __init__(self) -> None:
        self._started, self._clock = time.time(), time.perf_counter()
        self._root: dict[str, Any] = {"count": 1}
        self._gauges: dict[str, dict[str, float]] = {}

    def add(self, path: str, seconds: float, count: int = 1) -> None:
        """`path` is a name, or `parent/name` for time spent in other processes."""
        node = self._root
        for name in path.split("/"):
            node = node.setdefault("children", {}).setdefault(name, {"total": 0.0, "count": 0})
            node["total"] += seconds
            node["count"] += count
            if "/" in path:
                node["is_parallel"] = True

    @contextlib.contextmanager
    def timing(self, name: str, count: int = 1) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        finally:
            self.add(name, time.perf_counter() - started, count)

    def totals(self) -> dict[str, float]:
        """Seconds by path."""
        return {path: node["total"] for path, node in walk(self._root)}

    def count(self, path: str) -> int:
        return next((node["count"] for found, node in walk(self._root) if found == path), 0)

    def write_stats(self, category: str, values: Mapping[str, StatsSummary], step: int) -> None:
        for tag, summary in values.items():
            for kind, value in (("mean", summary.mean), ("sum", summary.sum)):
                if math.isfinite(value):
                    name = f"{category}.{tag}.{kind}".replace("/", ".").replace(" ", "")
                    old = self._gauges.get(name, {"min": value, "max": value, "count": 0})
                    low, high = min(old["min"], value), max(old["max"], value)
                    self._gauges[name] = {"value": value, "min": low, "max": high, "count": old["count"] + 1}

    def to_json(self) -> str:
        metadata = {
            "timer_format_version": "0.1.0",
            "start_time_seconds": str(int(self._started)),
            "end_time_seconds": str(int(time.time())),
            "python_version": sys.version,
            "command_line_arguments": " ".join(sys.argv),
            "communication_protocol_version": PROTOCOL_VERSION,
            "pytorch_version": importlib.metadata.version("torch"),
            "numpy_version": importlib.metadata.version("numpy"),
            "mlagents_envs_version": importlib.metadata.version("mlagents-envs"),
            **VERSIONS,
        }
        tree = _with_own_time(self._root | {"total": time.perf_counter() - self._clock})
        return json.dumps({"name": "root", "gauges": self._gauges, "metadata": metadata, **tree}, indent=4)


# `mlagents_version` is the release whose file layouts these follow.
VERSIONS = {"mlagents_version": "1.1.0", "playcoach_version": __version__}


def walk(node: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Every timer below `node`, with its path."""
    for name, child in node.get("children", {}).items():
        yield prefix + name, child
        yield from walk(child, f"{prefix}{name}/")


def _with_own_time(node: dict[str, Any]) -> dict[str, Any]:
    children = {name: _with_own_time(child) for name, child in node.get("children", {}).items()}
    inside = sum(c["total"] for c in children.values() if c.get("is_parallel") == node.get("is_parallel"))
    return node | {"self": max(node["total"] - inside, 0.0)} | ({"children": children} if children else {})
