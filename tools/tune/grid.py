"""The windows to try."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from brnn_rt import InputError

from ..pipeline import Window

SCHEMES = ("carried", "history", "blend")
_CHUNKS = (2, 4, 8, 16, 32, 64, 128, 256)
_MOST_WINDOWS = 10_000


@dataclass(frozen=True)
class Grid:
    """Sizes in recurrent steps. Those that are None scale with the chunk, which bounds the work that is repeated."""

    chunks: Sequence[int] | None = None
    lookaheads: Sequence[int] | None = None
    histories: Sequence[int] | None = None
    schemes: Sequence[str] | None = None

    def windows(self, is_bidirectional: bool, longest_steps: int) -> list[Window]:
        if prod(len(sizes or _CHUNKS) for sizes in (self.chunks, self.lookaheads, self.histories)) > _MOST_WINDOWS:
            raise InputError(f"the sizes given make more than {_MOST_WINDOWS:,} windows")
        # A forward model streams exactly with its state carried, and has no use for the future.
        schemes = self.schemes or (SCHEMES if is_bidirectional or self.histories else ["carried"])
        windows = [
            Window(chunk, lookahead, history, scheme == "blend")
            for chunk in self.chunks or (_CHUNKS if is_bidirectional else (1, *_CHUNKS))
            for lookahead in self.lookaheads or ([0, chunk // 2, chunk, 2 * chunk] if is_bidirectional else [0])
            for scheme in schemes
            for history in ([None] if scheme == "carried" else self.histories or [2 * chunk])
        ]
        if self.chunks and self.lookaheads:
            return windows
        # A window that holds a whole input agrees by definition, and says nothing about longer ones.
        return [window for window in windows if window.chunk + window.lookahead < longest_steps] or windows[:1]


def scheme_of(window: Window) -> str:
    return "carried" if window.history is None else "blend" if window.blend else "history"
