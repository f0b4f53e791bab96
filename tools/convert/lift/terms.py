"""The algebra of one step: each value is a polynomial, column by column, in a few kinds of factor.

Multiplying everything out makes `z * h + (1 - z) * n` and `n + z * (h - n)` the same thing, and pushing slices down to
the weights does the same for one wide product and a product for each gate.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..program import Array

# No cell is larger, and without a bound a chain of steps would multiply out to exponentially many terms.
_MAX_TERMS = 24
_MAX_FACTORS = 5
_MAX_NESTING = 2


class NotACellError(Exception):
    """The computation is not one that a native cell does."""


class Activation(NamedTuple):
    fn: str
    alpha: float = 0.0
    beta: float = 0.0


@dataclass(frozen=True)
class Leaf:
    """Some columns of a value that the step does not compute."""

    name: str
    columns: range


@dataclass(frozen=True)
class Mask:
    """A bool for each row, as 0 or 1."""

    name: str


@dataclass(frozen=True, eq=False)
class Projection:
    """operand @ matrix.T"""

    operand: Terms
    matrix: Array


@dataclass(frozen=True, eq=False)
class Activated:
    activation: Activation
    argument: Terms
    position: int = field(default_factory=count().__next__)

    def __post_init__(self) -> None:
        if _nesting(self.argument) >= _MAX_NESTING:
            raise NotACellError


Factor = Leaf | Mask | Projection | Activated
Monomial = frozenset[Factor]
ONE: Monomial = frozenset()


class Terms(dict[Monomial, Array]):
    """A sum of products. A coefficient is one number, or one for each column."""

    @staticmethod
    def of(*factors: Factor, coefficient: ArrayLike = 1.0) -> Terms:
        return Terms.summing([(frozenset(factors), np.asarray(coefficient, np.float32).reshape(-1))])

    @staticmethod
    def summing(items: Iterable[tuple[Monomial, Array]]) -> Terms:
        total: dict[Monomial, Array] = {}
        for monomial, coefficient in items:
            total[monomial] = total[monomial] + coefficient if monomial in total else coefficient
        terms = Terms({monomial: coefficient for monomial, coefficient in total.items() if coefficient.any()})
        if len(terms) > _MAX_TERMS or any(len(monomial) > _MAX_FACTORS for monomial in terms):
            raise NotACellError
        return terms

    def __add__(self, other: Terms) -> Terms:
        return Terms.summing([*self.items(), *other.items()])

    def __sub__(self, other: Terms) -> Terms:
        return self + other * Terms.of(coefficient=-1)

    def __mul__(self, other: Terms) -> Terms:
        # Only a mask is its own square.
        if any(not isinstance(factor, Mask) for factor in self.factors() & other.factors()):
            raise NotACellError
        return Terms.summing((a | b, x * y) for a, x in self.items() for b, y in other.items())

    def equals(self, other: Terms) -> bool:
        return self.keys() == other.keys() and all((self[monomial] == other[monomial]).all() for monomial in self)

    def factors(self) -> set[Factor]:
        return {factor for monomial in self for factor in monomial}

    def lone_factor(self) -> Factor | None:
        """The factor that this is, if it is no more than that."""
        factor = next(iter(self.factors()), None)
        return factor if factor is not None and self.equals(Terms.of(factor)) else None

    def number(self) -> float | None:
        """The number that every column holds, if there is one."""
        return None if self.factors() else uniform(self.get(ONE, np.zeros(1)))

    def divided(self, factor: Factor) -> tuple[Terms, Terms]:
        """The quotient and the remainder."""
        quotient = Terms({monomial - {factor}: value for monomial, value in self.items() if factor in monomial})
        return quotient, Terms({monomial: value for monomial, value in self.items() if factor not in monomial})

    def columns(self, taken: slice) -> Terms:
        parts = {factor: _columns(factor, taken) for factor in self.factors()}
        return Terms.summing(
            (frozenset(parts[factor] for factor in monomial), value if value.size == 1 else value[taken])
            for monomial, value in self.items()
        )


def _nesting(terms: Terms) -> int:
    """How many activations deep the terms go."""
    return max(
        (1 + _nesting(factor.argument) for factor in terms.factors() if isinstance(factor, Activated)), default=0
    )


def _columns(factor: Factor, taken: slice) -> Factor:
    match factor:
        case Leaf():
            return replace(factor, columns=factor.columns[taken])
        case Projection():
            return replace(factor, matrix=factor.matrix[taken])
        case Activated():
            return replace(factor, argument=factor.argument.columns(taken))
    return factor


def uniform(values: Array) -> float | None:
    return float(values[0]) if (values == values[0]).all() else None
