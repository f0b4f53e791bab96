"""Works out how often a loop runs, and which position of a sequence each trip reads."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ..editor import Editor
from ..fold import RESHAPES
from ..program import Node
from ..shapes import Dim, Size
from ..shapes.rules import FAR
from ..shapes.sizes import add
from .terms import NotACellError
from .values import lone_size

_MAX_DEPTH = 8


class Count(NamedTuple):
    """slope * trip + start."""

    slope: int
    start: Dim

    def plus(self, other: Count) -> Count:
        return Count(self.slope + other.slope, add(self.start, other.start))

    def negated(self) -> Count:
        start = self.start
        return Count(
            -self.slope, -start if isinstance(start, int) else Size(start.symbols, -start.factor, -start.offset)
        )


class Counter:
    def __init__(self, outer: Editor, loop: Node, body: Editor) -> None:
        self._outer, self._loop, self._body = outer, loop, body
        self._outside = dict(zip(body.graph.inputs[2:], loop.inputs[2:], strict=True))
        end = 2 + loop.attrs["carried"]
        self._updates = dict(zip(body.graph.inputs[2:end], body.graph.outputs[1:], strict=False))

    def runs_exactly(self, length: Dim) -> bool:
        """Whether the loop is known to make `length` trips."""
        trips, first = self._loop.inputs[:2]
        limits = [_number(self._outer, trips)] if trips else []
        # Without a first condition, the body's is not consulted.
        if first:
            limits += self._limits(self._body.graph.outputs[0])
            if not self._starts_unless_empty(first, length):
                return False
        return length in limits and all(_at_least(limit, length) for limit in limits)

    def count(self, name: str) -> Count:
        """The value of a number in the body."""
        return _evaluate(self._body, name, self._count_of_input)

    def _count_of_input(self, name: str) -> Count | None:
        if name == self._body.graph.inputs[0]:
            return Count(1, 0)
        if name not in self._outside:
            return None
        return Count(self._stride(name) if name in self._updates else 0, _number(self._outer, self._outside[name]))

    def _stride(self, carried: str) -> int:
        node = self._body.producer(_uncast(self._body, self._updates[carried]), "binary")
        if node and node.attrs["fn"] in ("add", "sub"):
            for counter, stride in (node.inputs, node.inputs[::-1])[: 2 if node.attrs["fn"] == "add" else 1]:
                size = lone_size(self._body, stride)
                if _uncast(self._body, counter) == carried and isinstance(size, int):
                    return size if node.attrs["fn"] == "add" else -size
        raise NotACellError

    def _limits(self, condition: str) -> list[Dim]:
        """The number of trips that each part of the body's condition allows."""
        limits: list[Dim] = []
        for part in _conjuncts(self._body, condition):
            if part == self._body.graph.inputs[1] or lone_size(self._body, part) == 1:
                continue
            node = self._body.producer(part, "binary", "less")
            if node is None:
                raise NotACellError
            count, bound = map(self.count, node.inputs)
            if count.slope != 1 or bound.slope or not isinstance(count.start, int):
                raise NotACellError
            limits.append(add(bound.start, 1 - count.start))
        return limits

    def _starts_unless_empty(self, condition: str, length: Dim) -> bool:
        for part in _conjuncts(self._outer, condition):
            node = self._outer.producer(part, "binary", "less")
            sides = [_number(self._outer, name) for name in node.inputs] if node else None
            if lone_size(self._outer, part) != 1 and sides != [0, length]:
                return False
        return True


def _at_least(limit: Dim, length: Dim) -> bool:
    """A while loop may come with the largest integer as its number of trips."""
    return limit in (length, add(length, 1)) or (
        isinstance(limit, int) and limit >= (length if isinstance(length, int) else FAR)
    )


def _uncast(editor: Editor, name: str) -> str:
    """Exporters pass counters through int32 and compare them as floats. Both hold any length that a loop could run."""
    while (node := editor.producer(name)) and (
        node.op in RESHAPES or (node.op == "cast" and node.attrs["to"] != "bool" and node.attrs.get("bits", 64) >= 32)
    ):
        name = node.inputs[0]
    return name


def _number(editor: Editor, name: str) -> Dim:
    return _evaluate(editor, name, lambda _: None).start


def _evaluate(editor: Editor, name: str, given: Callable[[str], Count | None], depth: int = 0) -> Count:
    """Follows arithmetic that keeps whole numbers whole, such as TorchScript's for the length of a falling range."""
    name = _uncast(editor, name)
    if (count := given(name)) is not None:
        return count
    if (size := lone_size(editor, name)) is not None:
        return Count(0, size)
    node = editor.producer(name)
    if node is None or node.op not in ("unary", "binary") or depth > _MAX_DEPTH:
        raise NotACellError
    a, b = (_evaluate(editor, node.inputs[index], given, depth + 1) for index in (0, -1))
    fn, signs = node.attrs["fn"], (Count(0, 1), Count(0, -1))
    if fn in ("ceil", "floor"):
        return a
    if fn in ("add", "sub"):
        return a.plus(b if fn == "add" else b.negated())
    if fn == "mul" and a in signs:
        a, b = b, a
    if fn in ("mul", "div") and b in signs:
        return a if b.start == 1 else a.negated()
    raise NotACellError


def _conjuncts(editor: Editor, condition: str) -> set[str]:
    parts, seen, pending = set(), set(), [condition]
    while pending:
        name = pending.pop()
        if name not in seen:
            seen.add(name)
            node = editor.producer(name, "binary", "and")
            pending += node.inputs if node else []
            parts |= set() if node else {name}
    return parts
