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


def leaves(value: Any) -> list[Any]:
    """The arrays in a structure. A dict's go in the order of their sorted keys, however it was built."""
    if isinstance(value, np.ndarray) or _is_leaf(value):
        return [value]
    parts = [value[key] for key in sorted(value)] if isinstance(value, Mapping) else value
    return [leaf for part in parts for leaf in leaves(part)]


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """The same structure, with `function` applied to each array in the order of `leaves`."""
    if isinstance(value, np.ndarray) or _is_leaf(value):
        return function(value)
    if isinstance(value, Mapping):
        return dict(value) | {key: map_leaves(function, value[key]) for key in sorted(value)}
    parts = [map_leaves(function, part) for part in value]
    return tuple(parts) if isinstance(value, tuple) else parts


def with_leaves(like: Any, arrays: list[Any]) -> Any:
    """The structure of `like`, holding `arrays`."""
    remaining = iter(arrays)
    return map_leaves(lambda _: next(remaining), like)
