"""Works out how often a loop runs, and which position of a sequence each trip reads."""

from __future__ import annotations

from typing import NamedTuple

from ..editor import Editor
from ..fold import RESHAPES
from ..program import Node
from ..shapes import Dim
from ..shapes.sizes import add
from .terms import NotACellError
from .values import lone_size


class Count(NamedTuple):
    """slope * trip + start."""

    slope: int
    start: Dim


class Counter:
    def __init__(self, outer: Editor, loop: Node, body: Editor) -> None:
        self._outer, self._loop, self._body = outer, loop, body
        self._outside = dict(zip(body.graph.inputs[2:], loop.inputs[2:], strict=True))
        end = 2 + loop.attrs["carried"]
        self._updates = dict(zip(body.graph.inputs[2:end], body.graph.outputs[1:], strict=False))

    def runs_exactly(self, length: Dim) -> bool:
        """Whether the loop is known to make `length` trips."""
        trips, first = self._loop.inputs[:2]
        limits = [lone_size(self._outer, trips)] if trips else []
        # Without a first condition, the body's is not consulted.
        if first:
            limits += self._limits(self._body.graph.outputs[0])
            if not self._starts_unless_empty(first, length):
                return False
        return length in limits and all(limit in (length, add(length, 1)) for limit in limits)

    def count(self, name: str) -> Count:
        """The value of a number in the body."""
        body, name = self._body, _uncast(self._body, name)
        if name == body.graph.inputs[0]:
            return Count(1, 0)
        if name in self._updates:
            return Count(self._stride(name), _number(self._outer, self._outside[name]))
        if name in self._outside:
            return Count(0, _number(self._outer, self._outside[name]))
        node = body.producer(name, "binary")
        if node is None or lone_size(body, name) is not None:
            return Count(0, _number(body, name))
        a, b = map(self.count, node.inputs)
        if node.attrs["fn"] == "add":
            return Count(a.slope + b.slope, add(a.start, b.start))
        if node.attrs["fn"] == "sub" and isinstance(b.start, int):
            return Count(a.slope - b.slope, add(a.start, -b.start))
        for count, scale in ((a, b), (b, a)):
            if node.attrs["fn"] == "mul" and not scale.slope and isinstance(scale.start, int) and count.start == 0:
                return Count(count.slope * scale.start, 0)
        raise NotACellError

    def _stride(self, carried: str) -> int:
        node = self._body.producer(_uncast(self._body, self._updates[carried]), "binary")
        if node and node.attrs["fn"] in ("add", "sub"):
            for counter, stride in (node.inputs, node.inputs[::-1])[: 2 if node.attrs["fn"] == "add" else 1]:
                size = lone_size(self._body, stride)
                if _uncast(self._body, counter) == carried and isinstance(size, int):
                    return size if node.attrs["fn"] == "add" else -size
        raise NotACellError

    def _limits(self, condition: str) -> list[Dim | None]:
        """The number of trips that each part of the body's condition allows."""
        limits: list[Dim | None] = []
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


def _uncast(editor: Editor, name: str) -> str:
    """Exporters pass counters through int32 and compare them as floats. Both hold any length that a loop could run."""
    while (node := editor.producer(name)) and (
        node.op in RESHAPES or (node.op == "cast" and node.attrs["to"] != "bool" and node.attrs.get("bits", 64) >= 32)
    ):
        name = node.inputs[0]
    return name


def _number(editor: Editor, name: str) -> Dim:
    name = _uncast(editor, name)
    size = lone_size(editor, name)
    if size is None:
        raise NotACellError
    return size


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
