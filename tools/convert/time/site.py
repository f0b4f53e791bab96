"""A node as the rules see it, and the table of rules."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..program import Array, Node
from .grid import Kind, Reach, Relation, Span, Spans

Mask = NDArray[np.bool_]

# Only a probe can tell where time is in such a node's outputs.
UNKNOWN = Relation(Kind.GLOBAL)


@dataclass
class Site:
    node: Node
    values: Mapping[str, Array]
    constants: Container[str]
    # Every value that depends on the frames is here, if only with no span.
    all_spans: Mapping[str, Spans]
    # For the values that follow from the sequence's length alone: the elements that change with it.
    sizes: Mapping[str, Mask]
    samples: int
    # Whether the model runs at other lengths than `samples`.
    is_elastic: bool

    def spans(self, index: int = 0) -> Spans:
        return self.all_spans.get(self.node.input(index), ())

    def value(self, index: int) -> Array:
        return self.values[self.node.inputs[index]]

    def shape(self, index: int = 0) -> tuple[int, ...]:
        return self.value(index).shape

    def integers(self, index: int) -> list[int]:
        return [int(number) for number in self.value(index).reshape(-1)]

    def has_timed_inputs(self, first: int) -> bool:
        return any(name in self.all_spans for name in self.node.inputs[first:])

    @property
    def output_shape(self) -> tuple[int, ...]:
        return self.values[self.node.outputs[0]].shape

    def axis(self) -> int:
        return int(self.node.attrs["axis"]) % len(self.shape())


Rule = Callable[[Site], Relation]
RULES: dict[str, Rule] = {}


def rule(*ops: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(ops, function))
        return function

    return register


def pointwise(*outputs: Spans) -> Relation:
    return Relation(Kind.POINTWISE, outputs)


def bounded(span: Span, reach: Reach) -> Relation:
    output = span.after(reach)
    return Relation(Kind.BOUNDED, ((output,),), reach) if output else UNKNOWN
