"""Plain data that remembers where in a file it stood."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

# Blocks that null switches off. Any other block that is left empty just changes nothing.
_OPTIONAL_BLOCKS = ("memory", "self_play", "behavioral_cloning", "evaluation")


class Line(NamedTuple):
    path: str
    number: int
    column: int = 0  # Tells apart the keys of one line.

    def __str__(self) -> str:
        return f"{self.path}, line {self.number}"


Warn = Callable[[Line | None, str], None]


class Unquoted(str):
    """A scalar that was written without quotes, and so may be a number or a truth value."""


class Block(dict[str, Any]):
    """A mapping, with the line on which each key stands. A copy keeps the lines."""

    def __init__(self, source: Mapping[str, Any] | None = None) -> None:
        super().__init__(source or {})
        self.lines: dict[str, Line] = dict(getattr(source, "lines", {}))

    def put(self, key: str, value: Any, line: Line | None) -> None:
        self[key] = value
        self.lines.pop(key, None)
        if line:
            self.lines[key] = line

    def move(self, key: str, into: Block, new_key: str | None = None) -> None:
        """Nothing happens if the key is absent."""
        if key in self:
            into.put(new_key or key, self.pop(key), self.lines.get(key))

    def child(self, key: str, line: Line | None) -> Block:
        """The block under `key`, as a copy that may be changed. It is made, at `line`, if there is none."""
        existing = self.get(key)
        self.put(key, block := Block(existing if isinstance(existing, Mapping) else None), self.lines.get(key, line))
        return block


def line_of(data: Any, *keys: str | int) -> Line | None:
    """The line of the last of these nested keys that has one."""
    line = None
    for key in keys:
        if isinstance(data, Mapping):
            line, data = getattr(data, "lines", {}).get(key, line), data.get(key)
        elif isinstance(data, list) and isinstance(key, int) and key < len(data):
            data = data[key]
            line = min(getattr(data, "lines", {}).values(), default=line)
    return line


def overlay(base: Mapping[str, Any], over: Mapping[str, Any]) -> Block:
    """Mappings merge, anything else replaces. A value keeps the line that it came from."""
    merged = Block(base)
    for key, value in over.items():
        if isinstance(merged.get(key), Mapping) and isinstance(value, Mapping):
            merged.put(key, overlay(merged[key], value), line_of(over, key) or line_of(base, key))
        elif value is not None or key in _OPTIONAL_BLOCKS or not isinstance(merged.get(key), Mapping):
            merged.put(key, value, line_of(over, key))
    return merged


def with_lines(data: Mapping[str, Any], source: Any) -> Block:
    """`data`, with the lines that the same keys have in `source`."""
    block = Block()
    for key, value in data.items():
        inner = source.get(key) if isinstance(source, Mapping) else None
        block.put(key, with_lines(value, inner) if isinstance(value, Mapping) else value, line_of(source, key))
    return block


def count_values(data: Any) -> int:
    items = data.values() if isinstance(data, Mapping) else data if isinstance(data, list) else ()
    return 1 + sum(map(count_values, items))
