"""Repairs a reshape that holds the export example's length where the model's input leaves the length free."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, pairwise
from typing import NamedTuple

from ..editor import Editor, Pass, Replacement, rewrite
from ..program import Graph, Node, Program
from ..shapes import Dim, Facts, Shape, Size, analyse
from ..shapes.sizes import divide, product
from .fixed import absorbs_length, declared_as, input_axes, is_time, require_size

_MAX_RANK = 8


class _Reading(NamedTuple):
    # The number that stands for each of the input's frozen axes, and the shape that was meant.
    frozen: dict[int, int]
    meant: list[Dim]


@dataclass
class _Repairs:
    """With `refuse`, each frozen size is required of the input instead."""

    refuse: bool
    # The example's value of each size that was frozen, and the reshapes that held one.
    sizes: dict[Dim, int] = field(default_factory=dict)
    outputs: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def apply(self, program: Program, graph: Graph) -> None:
        repairs = Pass("frozen lengths")
        repairs.on("reshape")(self._repair)
        rewrite(program, [repairs], graph)

    def _repair(self, editor: Editor, node: Node) -> Replacement:
        x, shape, wanted = node.inputs[0], editor.shape(node.inputs[0]), _target(editor, node)
        if shape is None or wanted is None or editor.producer(x, "require"):
            return None
        readings = list(_readings(shape, wanted))
        if len(readings) != 1 or not self._is_mistake(editor, node, readings[0]):
            return None
        frozen, meant = readings[0]
        if self.refuse:
            for axis, size in frozen.items():
                x = require_size(editor, x, axis, size)
            return editor.remake(node, {0: x})[0]
        self.sizes |= {shape[axis]: size for axis, size in frozen.items()}
        self.outputs.append(node.outputs[0])
        self.notes.append(f"Repaired the Reshape {node.name!r}, in which the length {max(frozen.values())} was frozen.")

        def size_at(at: int, dim: Dim) -> int | str:
            if isinstance(dim, int):
                return dim
            if shape[at : at + 1] == (dim,):
                return 0
            return editor.size(x, shape.index(dim)) if dim in shape else editor.slice(node.inputs[1], 0, at, at + 1)

        return editor.add("reshape", [x, editor.vector([size_at(at, dim) for at, dim in enumerate(meant)])])

    def _is_mistake(self, editor: Editor, node: Node, reading: _Reading) -> bool:
        """Without a -1, no other size can run. With one, the reshape may mean to cut the sequence into pieces."""
        shape, wanted, (frozen, meant) = editor.shape(node.inputs[0]) or (), _target(editor, node) or [], reading
        times = [axis for axis in frozen if is_time(editor, shape[axis])]
        # Any other size that the analysis has lost may well be the one that the reshape says.
        if not all(axis in times or (input_axes(editor, shape[axis]) and shape[axis] != meant[-1]) for axis in frozen):
            return False
        if -1 not in wanted or all(self.sizes.get(shape[axis]) == size for axis, size in frozen.items()):
            return True
        if not times:
            return False
        rest, merges = wanted.index(-1), _merges_directions(editor, node)
        # Nobody cuts a time-first batch into pieces, since that mixes its rows.
        time_first = meant.index(shape[times[0]]) < rest < len(wanted) - 1 and meant[rest] in shape[times[0] + 1 :]
        if time_first and (meant[rest] != 1 or merges):
            return True
        return merges and declared_as(editor, node.outputs[0], rest, meant[rest])


def repair_reshapes(program: Program) -> None:
    """An exporter that believed in a fixed length may have used it elsewhere too. Then no repair can be trusted."""
    original = program.graph
    trial = Graph(original.inputs, list(original.outputs), [replace(node) for node in original.nodes])
    repairs = _Repairs(refuse=False)
    repairs.apply(program, trial)
    if not repairs.sizes:
        return
    if _relies_on_example(program, trial, repairs):
        _Repairs(refuse=True).apply(program, original)
    else:
        program.graph = trial
        program.notes += repairs.notes


def _target(editor: Editor, node: Node) -> list[Dim] | None:
    shape, values = editor.shape(node.inputs[0]), editor.fact(node.inputs[1]).values
    if shape is None or values is None or max(len(shape), len(values)) > _MAX_RANK:
        return None
    wanted = [
        shape[at] if size == 0 and at < len(shape) and not node.attrs.get("allow_zero") else size
        for at, size in enumerate(values)
        if size is not None
    ]
    return wanted if len(wanted) == len(values) and 0 not in wanted else None


def _readings(shape: Shape, wanted: list[Dim]) -> Iterator[_Reading]:
    """The ways to see numbers of the target as free axes of the input: a length, and maybe a batch size."""
    free = [axis for axis, dim in enumerate(shape) if isinstance(dim, Size) and dim not in wanted]
    # Beside a -1, a 1 is how a batch is flattened on purpose.
    numbers = [at for at, size in enumerate(wanted) if isinstance(size, int) and size > (-1 in wanted)]
    for count in (1, 2):
        for axes, places in itertools.product(combinations(free, count), combinations(numbers, count)):
            runs = [_regrouped(*pair) for pair in zip(_runs(shape, axes), _runs(wanted, places), strict=True)]
            meant = [dim for run, axis in zip(runs, [*axes, -1], strict=True) for dim in (*(run or ()), shape[axis])]
            if None not in runs and not (count == 2 and -1 in wanted):
                sizes = {
                    axis: size for axis, at in zip(axes, places, strict=True) if isinstance(size := wanted[at], int)
                }
                yield _Reading(sizes, meant[:-1])


def _runs(sizes: Sequence[Dim], cuts: Sequence[int]) -> list[list[Dim]]:
    return [list(sizes[begin + 1 : end]) for begin, end in pairwise([-1, *cuts, len(sizes)])]


def _regrouped(given: list[Dim], wanted: list[Dim]) -> list[Dim] | None:
    """`wanted` with its -1 worked out, if it provably holds as many elements."""
    rest = divide(product(given), product(size for size in wanted if size != -1))
    sizes = [rest if size == -1 else size for size in wanted]
    return sizes if product(sizes) == product(given) and (given or -1 not in wanted) else None


def _merges_directions(editor: Editor, reshape: Node) -> bool:
    node = editor.producer(reshape.inputs[0])
    while node and node.op in ("transpose", "squeeze"):
        node = editor.producer(node.inputs[0])
    return node is not None and node.op == "recurrent"


def _relies_on_example(program: Program, graph: Graph, repairs: _Repairs) -> bool:
    facts, after = analyse(program, graph), set(repairs.outputs)
    for node in graph.nodes:
        if after.intersection(node.inputs):
            after.update(filter(None, node.outputs))
            if any(_uses(program, facts, node, dim, size) for dim, size in repairs.sizes.items()):
                return True
    return False


def _uses(program: Program, facts: Facts, node: Node, dim: Dim, size: int) -> bool:
    """Whether the node looks written for `dim` being `size`."""
    x = facts[node.inputs[0]].shape or () if node.input(0) else ()

    def numbers(index: int) -> list[float]:
        name = node.input(index)
        array = program.constants.get(name)
        known = (facts[name].values or ()) if name else ()
        return [value for value in known if isinstance(value, int)] if array is None else array.reshape(-1).tolist()

    match node.op:
        case "gather":
            return bool(x) and x[node.attrs["axis"]] == dim and size - 1 in numbers(1)
        case "slice":
            cuts_it = any(x[int(axis)] == dim for axis in numbers(3)) if x else True
            return cuts_it and any(
                abs(abs(bound) - size) <= 1 for bound in numbers(1) + numbers(2) if bound not in (0, -1)
            )
        case "binary" if node.attrs["fn"] in ("mul", "div"):
            scalars = [
                numbers(index)[0]
                for index in (0, 1)
                if facts[node.inputs[index]].shape in ((), (1,)) and numbers(index)
            ]
            return any(math.isclose(value, size) or math.isclose(value * size, 1, rel_tol=1e-6) for value in scalars)
        case "expand" | "tile" | "reverse_sequence":
            return size in numbers(1)
        case "pool":
            return (dim, size) in zip(x[1:], node.attrs["kernel"], strict=False)
        case "reshape":
            return dim in x and absorbs_length(x, facts[node.inputs[1]].values)
        case "loop":
            return size in numbers(0)
    return False
