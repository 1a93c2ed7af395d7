"""Nested dicts, tuples and lists of arrays."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from numbers import Number
from typing import Any

import numpy as np


def _is_leaf(value: Any) -> bool:
    """A list of plain numbers, at any depth, is one array. A tuple is always a structure."""
    if isinstance(value, list):
        return all(isinstance(v, Number | np.generic) or (isinstance(v, list) and _is_leaf(v)) for v in value)
    return not isinstance(value, tuple | Mapping)


def leaves(value: Any, sort_keys: bool = False) -> list[Any]:
    """The arrays in a structure, in its own order unless `sort_keys` is set."""
    if isinstance(value, np.ndarray) or _is_leaf(value):
        return [value]
    if isinstance(value, Mapping):
        value = [value[key] for key in (sorted(value) if sort_keys else value)]
    return [leaf for part in value for leaf in leaves(part, sort_keys)]


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """The same structure, with `function` applied to each array."""
    if isinstance(value, np.ndarray) or _is_leaf(value):
        return function(value)
    if isinstance(value, Mapping):
        return {key: map_leaves(function, part) for key, part in value.items()}
    parts = [map_leaves(function, part) for part in value]
    return tuple(parts) if isinstance(value, tuple) else parts


def with_leaves(like: Any, arrays: list[Any]) -> Any:
    """The structure of `like`, holding `arrays`."""
    remaining = iter(arrays)
    return map_leaves(lambda _: next(remaining), like)
