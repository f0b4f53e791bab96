"""Where time lies in a value, and how its frames relate to the samples of the model's input."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from enum import Enum, auto


class CannotStreamError(Exception):
    """Its message is the reason that the user is given."""


@dataclass(frozen=True)
class Grid:
    """n samples give factor * ((n + offset) // divisor) + extra frames."""

    offset: int = 0
    divisor: int = 1
    factor: int = 1
    extra: int = 0

    def length(self, samples: int) -> int:
        return max(0, self.factor * ((samples + self.offset) // self.divisor) + self.extra)

    def after(self, reach: Reach) -> Grid | None:
        """The grid of a bounded node's output, if it has this form."""
        grown = self.extra * reach.factor + reach.growth
        factor = self.factor * reach.factor
        if factor == 1:
            return Grid(self.offset + grown * self.divisor, self.divisor * reach.stride)
        if factor == reach.stride:
            return Grid(self.offset + grown // reach.stride * self.divisor, self.divisor)
        if factor % reach.stride == 0:
            return Grid(self.offset, self.divisor, factor // reach.stride, grown // reach.stride)
        return None


@dataclass(frozen=True)
class Reach:
    """A bounded node along time. It turns n frames into (n * factor + growth) // stride.

    Output frame j reads input frames [j // factor * stride - before, j // factor * stride + after).
    """

    before: int
    after: int
    growth: int
    stride: int = 1
    factor: int = 1
    # The node needs this many frames to run at all, though its frames may read fewer.
    least: int = 1
    # Its padding changes with the length, unless that is a multiple of the stride.
    follows_length: bool = False


@dataclass(frozen=True)
class Span:
    """An axis that runs along time. If folded, it has `outer` rows of time and `inner` places at each step."""

    axis: int
    grid: Grid = Grid()
    outer: int = 1
    inner: int = 1
    is_reversed: bool = False
    # The samples that frame 0 reads.
    first: int = field(default=0, compare=False)
    end: int = field(default=1, compare=False)

    @property
    def is_plain(self) -> bool:
        return self.outer == self.inner == 1 and not self.is_reversed

    def at(self, axis: int) -> Span:
        return replace(self, axis=axis)

    def size(self, samples: int) -> int:
        return self.outer * self.grid.length(samples) * self.inner

    def after(self, reach: Reach) -> Span | None:
        grid = self.grid.after(reach)
        if grid is None or not self.is_plain:
            return None
        first = self.first - reach.before * self.grid.divisor // self.grid.factor
        end = self.end + (reach.after - 1) * self.grid.divisor // self.grid.factor
        return Span(self.axis, grid, first=first, end=end)


Spans = tuple[Span, ...]


class Kind(Enum):
    FIXED = auto()  # has nothing to do with time
    SIZE = auto()  # computes with the sequence's length, but not with its frames
    POINTWISE = auto()
    BOUNDED = auto()
    RECURRENT = auto()
    GLOBAL = auto()
    PINNED = auto()  # pairs each frame with a constant of its own, so it works at one length only


@dataclass(frozen=True)
class Relation:
    """What a node does along time, and where time is in its outputs. Outputs past those listed have no time axis."""

    kind: Kind
    outputs: tuple[Spans, ...] = ()
    reach: Reach | None = None
