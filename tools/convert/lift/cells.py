"""Recognises the formulas of the LSTM, the GRU and the plain RNN in a new state's terms, and collects their weights."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ..program import Array
from .terms import ONE, Activated, Activation, Leaf, NotACellError, Projection, Terms, uniform

_LINEAR = Activation("affine", 1.0)
# An input that is projected already holds at most the gates of both directions.
_MAX_GATES = 8


@dataclass(frozen=True)
class Cell:
    """One direction of a `recurrent` node."""

    kind: str
    activations: tuple[Activation, ...]
    w: Array
    r: Array
    bias: Array
    # Peepholes, or the bias inside the reset gate's product.
    extra: Array | None = None

    def equals(self, other: Cell) -> bool:
        pairs = zip((self.w, self.r, self.bias, self.extra), (other.w, other.r, other.bias, other.extra), strict=True)
        return (self.kind, self.activations) == (other.kind, other.activations) and all(
            a is b or (a is not None and b is not None and np.array_equal(a, b)) for a, b in pairs
        )


@dataclass(frozen=True)
class Match:
    cell: Cell
    # The step's input. For an LSTM, also the memory before the step and after it.
    x: str
    memory: Leaf | None = None
    new_memory: Terms | None = None


@dataclass(frozen=True)
class _Gate:
    activation: Activation
    argument: Terms

    @staticmethod
    def of(terms: Terms) -> _Gate:
        factor = terms.lone_factor()
        return _Gate(factor.activation, factor.argument) if isinstance(factor, Activated) else _Gate(_LINEAR, terms)

    def complement(self) -> _Gate:
        """1 - gate."""
        if self.activation.fn != "sigmoid":
            raise NotACellError
        return _Gate(self.activation, Terms() - self.argument)


class Matcher:
    """Matches the cells whose previous output is `h`. `widths` gives the width of a leaf's whole value."""

    def __init__(self, h: Leaf, widths: dict[str, int]) -> None:
        self.h, self.units, self.widths = h, len(h.columns), widths

    def match(self, new: Terms) -> Match | None:
        for formula in (self._lstm, self._gru, self._rnn):
            with suppress(NotACellError):
                return formula(new)
        return None

    def _rnn(self, new: Terms) -> Match:
        gate = _Gate.of(new)
        return self._collect("rnn", [gate.activation], [gate.argument])

    def _gru(self, new: Terms) -> Match:
        update, candidate = _interpolation(new, self.h)
        rest = candidate.argument
        extra: Array | None
        for factor in rest.factors():
            if isinstance(factor, Activated):
                reset, (inner, outer) = factor, rest.divided(factor)
                extra = self._row(inner.pop(ONE, np.zeros(1, np.float32)))
                if not all(self._projects_state(monomial) for monomial in inner):
                    raise NotACellError
                break
            if isinstance(factor, Projection) and factor.operand.lone_factor() is None:
                quotient, remainder = factor.operand.divided(self.h)
                gate = quotient.lone_factor()
                if remainder or not isinstance(gate, Activated):
                    raise NotACellError
                scale, outer = rest.divided(factor)
                reset, inner, extra = gate, scale * Terms.of(Projection(Terms.of(self.h), factor.matrix)), None
                break
        else:
            raise NotACellError
        if reset.activation != update.activation or any(map(self._projects_state, outer)):
            raise NotACellError
        activations = [update.activation, candidate.activation]
        return self._collect("gru", activations, [update.argument, reset.argument, outer + inner], extra)

    def _lstm(self, new: Terms) -> Match:
        for output, shown in _gated(new):
            squash, new_memory = _unscaled(_Gate.of(shown))
            for memory in new_memory.factors() - {self.h}:
                if isinstance(memory, Leaf) and self._is_whole(memory):
                    with suppress(NotACellError):
                        return self._lstm_gates(output, squash, memory, new_memory)
        raise NotACellError

    def _lstm_gates(self, output: _Gate, squash: Activation, memory: Leaf, new_memory: Terms) -> Match:
        kept, added = new_memory.divided(memory)
        forget = _Gate.of(kept)
        choices = list(_gated(added))
        with suppress(NotACellError):
            coupled, candidate = _interpolation(new_memory, memory)
            choices.append((coupled.complement(), Terms.of(Activated(candidate.activation, candidate.argument))))
            forget = coupled
        for gate, content in choices:
            candidate = _Gate.of(content)
            if gate.activation == forget.activation == output.activation and memory not in candidate.argument.factors():
                seen = [(gate, Terms.of(memory)), (output, new_memory), (forget, Terms.of(memory))]
                peepholes, arguments = zip(*(self._peephole(*pair, memory) for pair in seen), strict=True)
                extra = np.concatenate(peepholes)
                activations = [gate.activation, candidate.activation, squash]
                found = self._collect(
                    "lstm", activations, [*arguments, candidate.argument], extra if extra.any() else None
                )
                return Match(found.cell, found.x, memory, new_memory)
        raise NotACellError

    def _peephole(self, gate: _Gate, seen: Terms, memory: Leaf) -> tuple[Array, Terms]:
        """The weights with which the gate sees the memory, and the rest of its argument."""
        monomial = next(monomial for monomial in seen if memory in monomial)
        weights = self._row(gate.argument.get(monomial, np.zeros(1, np.float32)) / seen[monomial])
        zero = np.zeros(1, np.float32)
        if not all(np.allclose(gate.argument.get(part, zero), seen[part] * weights, 1e-6, 0) for part in seen):
            raise NotACellError
        return weights, Terms({part: value for part, value in gate.argument.items() if part not in seen})

    def _collect(
        self, kind: str, activations: list[Activation], arguments: list[Terms], extra: Array | None = None
    ) -> Match:
        # Checked first, so that no matrix is built that is much larger than those of the model.
        projections = [factor for terms in arguments for factor in terms.factors() if isinstance(factor, Projection)]
        if not self._projects_state(frozenset(projections)) or any(len(p.matrix) != self.units for p in projections):
            raise NotACellError
        maps = [_affine_map(argument, self.units, self.widths) for argument in arguments]
        names = {name for matrices, _ in maps for name in matrices}
        if len(names) != 2 or self.h.name not in names:
            raise NotACellError
        (x,) = names - {self.h.name}

        def stacked(name: str) -> Array:
            absent = np.zeros((self.units, self.widths[name]), np.float32)
            return np.concatenate([matrices.get(name, absent) for matrices, _ in maps])

        bias = np.concatenate([bias for _, bias in maps])
        return Match(Cell(kind, tuple(activations), stacked(x), stacked(self.h.name), bias, extra), x)

    def _projects_state(self, monomial: frozenset[object]) -> bool:
        return any(isinstance(factor, Projection) and factor.operand.lone_factor() == self.h for factor in monomial)

    def _is_whole(self, leaf: Leaf) -> bool:
        return leaf.columns == range(self.units) and self.widths[leaf.name] == self.units

    def _row(self, coefficient: Array) -> Array:
        return np.broadcast_to(coefficient, self.units)


def _affine_map(terms: Terms, rows: int, widths: dict[str, int]) -> tuple[dict[str, Array], Array]:
    """The terms as a matrix for each value that they read, and a bias."""
    matrices: dict[str, Array] = {}
    for monomial, coefficient in terms.items():
        if monomial == ONE:
            continue
        factor, *others = monomial
        leaf = factor.operand.lone_factor() if isinstance(factor, Projection) else factor
        if others or not isinstance(leaf, Leaf) or (leaf is factor and len(leaf.columns) != rows):
            raise NotACellError
        if isinstance(factor, Projection):
            matrix = factor.matrix
        elif widths[leaf.name] > _MAX_GATES * rows:
            raise NotACellError
        else:
            matrix = np.zeros((len(leaf.columns), widths[leaf.name]), np.float32)
            matrix[np.arange(len(matrix)), leaf.columns] = 1
        matrices[leaf.name] = matrices.get(leaf.name, 0) + matrix * coefficient[:, None]
    return matrices, np.broadcast_to(terms.get(ONE, np.zeros(1, np.float32)), rows)


def _gated(terms: Terms) -> Iterator[tuple[_Gate, Terms]]:
    """The ways to write the terms as a gate times something."""
    gates = [factor for factor in terms.factors() if isinstance(factor, Activated)]
    # Two gates of one kind can swap places. A fixed choice keeps conversions repeatable, and a chain's steps alike.
    for gate in sorted(gates, key=lambda gate: gate.position):
        quotient, remainder = terms.divided(gate)
        if not remainder:
            yield _Gate(gate.activation, gate.argument), quotient


def _interpolation(new: Terms, old: Leaf) -> tuple[_Gate, _Gate]:
    """z and n in `z * old + (1 - z) * n`."""
    share, _ = new.divided(old)
    gate = share.factors().pop() if len(share.factors()) == 1 else None
    if not isinstance(gate, Activated):
        raise NotACellError
    found, (slope, at_zero) = _Gate(gate.activation, gate.argument), new.divided(gate)
    if (at_zero + slope).lone_factor() == old:
        return found, _Gate.of(at_zero)
    if at_zero.lone_factor() == old:
        return found.complement(), _Gate.of(at_zero + slope)
    raise NotACellError


def _unscaled(gate: _Gate) -> tuple[Activation, Terms]:
    """Moves `a * memory + b` into a hard sigmoid, since no weights can take it."""
    (fn, alpha, beta), argument = gate.activation, Terms(gate.argument)
    if fn not in ("hard_sigmoid", "clip") or (fn == "clip" and (alpha, beta) != (0, 1)):
        return gate.activation, argument
    alpha, beta = (1.0, 0.0) if fn == "clip" else (alpha, beta)
    shift = uniform(argument.pop(ONE, np.zeros(1)))
    scale = uniform(np.abs(np.concatenate([*argument.values()]))) if argument else None
    if shift is None or scale is None:
        raise NotACellError
    unscaled = Terms({monomial: np.sign(coefficient) for monomial, coefficient in argument.items()})
    return Activation("hard_sigmoid", alpha * scale, alpha * shift + beta), unscaled
