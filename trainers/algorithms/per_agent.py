"""What a trainer carries from one trajectory of an agent to the next."""

from __future__ import annotations

from typing import TypeVar

T = TypeVar("T")


class PerAgent(dict[str | None, T]):
    """A dict by agent that forgets its oldest entry beyond `most`: agents can leave without ending their episode."""

    def __init__(self, most: int = 10_000) -> None:
        super().__init__()
        self._most = most

    def __setitem__(self, agent: str | None, value: T) -> None:
        super().__setitem__(agent, value)
        if len(self) > self._most:
            del self[next(iter(self))]
