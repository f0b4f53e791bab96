"""Reads nodes as terms. A value here is a row of columns for each sequence, and maybe some axes of size 1."""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable, Mapping
from contextlib import suppress

import numpy as np

from ..editor import Editor
from ..fold import RESHAPES
from ..program import Array, Node
from ..shapes.rules import slice_range
from .terms import Activated, Activation, Leaf, Mask, NotACellError, Projection, Terms
from .values import beneath_views, filling, is_view, one_axis_slice, width

# How many linear nodes may lie between a step's input and its gates.
_MAX_DEPTH = 12


class Tracer:
    def __init__(self, editor: Editor, state: str, fillings: Mapping[str, float | None]) -> None:
        """`fillings` has the number that fills each of a nested graph's inputs, where one does."""
        self.editor, self._fillings = editor, fillings
        self.state = self._leaf(state)
        self._reached = {self.state.name: Terms.of(self.state)}
        self._traced: dict[str, Terms] = {}

    def _leaf(self, name: str) -> Leaf:
        return Leaf(beneath_views(self.editor, name), range(width(self.editor, name)))

    def follow(self, order: Mapping[int, int]) -> dict[str, Terms]:
        """All that is computed from the state, as far as a cell's arithmetic goes. `order` ranks the nodes by id."""
        pending: list[tuple[int, Node]] = []
        queued: set[int] = set()

        def queue_readers(name: str) -> None:
            for reader in self.editor.readers(name):
                if id(reader) in order and id(reader) not in queued:
                    queued.add(id(reader))
                    heapq.heappush(pending, (order[id(reader)], reader))
                    if reader.op == "concat":
                        queue_readers(reader.outputs[0])

        queue_readers(self.state.name)
        while pending:
            _, node = heapq.heappop(pending)
            with suppress(NotACellError):
                if node.op == "concat" or not _is_rows(self.editor, node.output(0)):
                    continue
                self._reached[node.outputs[0]] = self._apply(node, self._linear)
                queue_readers(node.outputs[0])
        return self._reached

    def _linear(self, name: str, depth: int = 0) -> Terms:
        """The value, traced back through linear nodes only."""
        if name in self._reached:
            return self._reached[name]
        if name not in self._traced:
            self._traced[name] = self._trace_back(name, depth)
        return self._traced[name]

    def _trace_back(self, name: str, depth: int) -> Terms:
        editor = self.editor
        if editor.fact(name).dtype == "bool":
            return self._mask(name)
        row = _constant_row(editor.array(name))
        number = self._fillings.get(name, filling(editor, name))
        if (constant := row if number is None else number) is not None:
            return Terms.of(coefficient=constant)
        node = editor.producer(name)
        if node and depth < _MAX_DEPTH and node.op in ("dense", "binary", "slice", "cast", "tile", *RESHAPES):
            with suppress(NotACellError):
                terms = self._apply(node, lambda operand: self._linear(operand, depth + 1))
                if _is_linear(terms, summed=node.attrs.get("fn") == "add"):
                    return terms
        return Terms.of(self._leaf(name))

    def _mask(self, name: str) -> Terms:
        inverted = False
        while (node := self.editor.producer(name)) and (
            node.op in (*RESHAPES, "tile", "expand") or node.attrs.get("fn") == "not"
        ):
            name, inverted = node.inputs[0], inverted != (node.op == "unary")
        return Terms.of() - Terms.of(Mask(name)) if inverted else Terms.of(Mask(name))

    def _apply(self, node: Node, operand: Callable[[str], Terms]) -> Terms:
        editor, x = self.editor, node.input(0)
        if "activation" in node.attrs or editor.fact(node.outputs[0]).dtype != "float32":
            raise NotACellError
        if is_view(editor, node) or (node.op == "cast" and editor.fact(x).dtype == "bool"):
            return operand(x)
        if node.op == "dense":
            return self._dense(node, operand)
        if node.op == "slice":
            return operand(x).columns(self._columns_taken(node))
        if node.op == "unary":
            activation = Activation(node.attrs["fn"], node.attrs.get("alpha", 0.0), node.attrs.get("beta", 0.0))
            return _activated(activation, operand(x))
        if node.op not in ("binary", "where"):
            raise NotACellError
        operands = [operand(name) for name in node.inputs]
        for name, terms in zip(node.inputs, operands, strict=True):
            varies = any(not isinstance(factor, Mask) for factor in terms.factors())
            if varies and width(editor, name) != width(editor, node.outputs[0]):
                raise NotACellError
        if node.op == "where":
            mask, new, old = operands
            return mask * new + (Terms.of() - mask) * old
        return _binary(node.attrs["fn"], *operands)

    def _dense(self, node: Node, operand: Callable[[str], Terms]) -> Terms:
        editor, (x, weights) = self.editor, node.inputs[:2]
        matrix = editor.array(weights)
        if matrix is None or matrix.shape[1:] != (width(editor, x),) or node.input(2):
            raise NotACellError
        joined = editor.producer(x, "concat")
        side_by_side = joined and joined.attrs["axis"] in (-1, (editor.fact(x).rank or 0) - 1)
        total, start = Terms(), 0
        for part in joined.inputs if joined and side_by_side else [x]:
            terms = operand(part)
            if part not in self._reached:
                terms = terms if self._is_whole_leaf(terms) else Terms.of(self._leaf(part))
            # Only the reset gate comes between a state and its matrix. Anything else begins the next step.
            elif len(terms) != 1 or self.state not in terms.factors():
                raise NotACellError
            total += Terms.of(Projection(terms, matrix[:, start : start + width(editor, part)]))
            start += width(editor, part)
        return total

    def _is_whole_leaf(self, terms: Terms) -> bool:
        leaf = terms.lone_factor()
        return isinstance(leaf, Leaf) and leaf == self._leaf(leaf.name)

    def _columns_taken(self, node: Node) -> slice:
        taken = one_axis_slice(self.editor, node)
        if taken is None or taken.axis + 1 != self.editor.fact(node.inputs[0]).rank or taken.step < 1:
            raise NotACellError
        columns = slice_range(width(self.editor, node.inputs[0]), taken.start, taken.end, taken.step)
        return slice(columns.start, columns.stop, columns.step)


def _is_rows(editor: Editor, name: str) -> bool:
    shape = editor.shape(name) if name else None
    return shape is not None and sum(dim != 1 for dim in shape[:-1]) <= 1


def _constant_row(array: Array | None) -> Array | None:
    if array is None or array.dtype != np.float32 or not array.size or not np.isfinite(array).all():
        return None
    rows = array.reshape(-1, array.shape[-1] if array.ndim else 1)
    return rows[0] if (rows == rows[0]).all() else None


def _is_linear(terms: Terms, summed: bool) -> bool:
    """A sum with no matrix product in it does not count: that is how an earlier step's state looks."""
    if any(sum(not isinstance(factor, Mask) for factor in monomial) > 1 for monomial in terms):
        return False
    factors = terms.factors()
    if any(isinstance(factor, Activated) for factor in factors):
        return False
    return not summed or len(factors) <= 1 or any(isinstance(factor, Projection) for factor in factors)


def _activated(activation: Activation, argument: Terms) -> Terms:
    if activation.fn == "affine":
        return argument * Terms.of(coefficient=activation.alpha) + Terms.of(coefficient=activation.beta)
    if activation.fn == "neg":
        return Terms() - argument
    return Terms.of(Activated(activation, argument))


def _binary(fn: str, a: Terms, b: Terms) -> Terms:
    if fn in ("mul", "min", "max") and a.number() is not None:
        a, b = b, a
    number = b.number()
    match fn:
        case "add":
            return a + b
        case "sub":
            return a - b
        case "mul":
            return a * b if number is None else _scaled(a, number)
        case "div" if number:
            return _scaled(a, 1 / number)
        case "min" | "max" if number is not None:
            return _bounded(a, *((-math.inf, number) if fn == "min" else (number, math.inf)))
    raise NotACellError


def _scaled(x: Terms, scale: float) -> Terms:
    """Keras writes hard_sigmoid as clip(x + 3, 0, 6) / 6."""
    factor = x.lone_factor()
    if isinstance(factor, Activated):
        fn, low, high = factor.activation
        if fn == "clip" and low == 0 and math.isclose(high * scale, 1, rel_tol=1e-7):
            return Terms.of(Activated(Activation("hard_sigmoid", scale), factor.argument))
    return x * Terms.of(coefficient=scale)


def _bounded(x: Terms, low: float, high: float) -> Terms:
    """A min and a max, or a relu and a min, are one clip."""
    factor = x.lone_factor()
    if isinstance(factor, Activated) and factor.activation.fn in ("relu", "clip"):
        floor, ceiling = (0.0, math.inf) if factor.activation.fn == "relu" else factor.activation[1:]
        x, low, high = factor.argument, min(max(floor, low), high), max(min(ceiling, high), low)
    largest = float(np.finfo(np.float32).max)
    return Terms.of(Activated(Activation("clip", max(low, -largest), min(high, largest)), x))
