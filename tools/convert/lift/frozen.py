"""Repairs a reshape that holds the export example's length where the model's input leaves the length free."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import combinations, pairwise

from ..editor import Editor, Pass, Replacement, rewrite
from ..program import Graph, Node, Program
from ..shapes import Dim, Facts, Shape, Size, analyse
from .fixed import absorbs_length, declared_as, input_axes, is_time, require_size

_MAX_RANK = 8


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
        alignments = list(_alignments(shape, wanted))
        if len(alignments) != 1:
            return None
        sources = alignments[0]
        frozen = {at: size for at in sources if isinstance(size := wanted[at], int) and size > 0}
        if not frozen or not _is_mistake(editor, node, wanted, sources, frozen):
            return None
        if self.refuse:
            for at, size in frozen.items():
                x = require_size(editor, x, sources[at], size)
            return editor.remake(node, {0: x})[0]
        self.sizes |= {shape[sources[at]]: size for at, size in frozen.items()}
        self.outputs.append(node.outputs[0])
        self.notes.append(f"Repaired the Reshape {node.name!r}, in which the length {max(frozen.values())} was frozen.")
        sizes = [0 if at in sources else _fixed(shape, wanted, sources, at) for at in range(len(wanted))]
        if all(at == axis for at, axis in sources.items()):
            return editor.reshape(x, sizes)
        return editor.reshape(x, editor.vector([size or editor.size(x, sources[at]) for at, size in enumerate(sizes)]))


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


def _alignments(shape: Shape, wanted: list[Dim]) -> Iterator[dict[int, int]]:
    """The ways in which the target can hold each free axis apart, as maps from its positions to those axes."""
    free = [axis for axis, dim in enumerate(shape) if isinstance(dim, Size)]
    for places in combinations(range(len(wanted)), len(free)):
        if any(
            isinstance(wanted[at], Size) and wanted[at] != shape[axis] for at, axis in zip(places, free, strict=True)
        ):
            continue
        # Beside a -1, a 1 is how a batch is flattened on purpose.
        if -1 in wanted and any(wanted[at] == 1 for at in places):
            continue
        if all(_regroups(*runs) for runs in zip(_runs(shape, free), _runs(wanted, places), strict=True)):
            yield dict(zip(places, free, strict=True))


def _runs(sizes: Shape | list[Dim], cuts: tuple[int, ...] | list[int]) -> list[list[Dim]]:
    return [list(sizes[begin + 1 : end]) for begin, end in pairwise([-1, *cuts, len(sizes)])]


def _product(sizes: list[Dim] | Shape) -> int:
    return math.prod(size for size in sizes if isinstance(size, int) and size != -1)


def _regroups(given: list[Dim], wanted: list[Dim]) -> bool:
    if any(isinstance(size, Size) for size in wanted):
        return False
    if -1 in wanted:
        return bool(given) and _product(given) % _product(wanted) == 0
    return _product(given) == _product(wanted)


def _fixed(shape: Shape, wanted: list[Dim], sources: dict[int, int], at: int) -> int:
    """A fixed size of the target, worked out if it is -1, so that an empty input can be reshaped too."""
    others = [size for place, size in enumerate(wanted) if place not in sources]
    return _product(shape) // _product(others) if wanted[at] == -1 else _product([wanted[at]])


def _is_mistake(editor: Editor, node: Node, wanted: list[Dim], sources: dict[int, int], frozen: dict[int, int]) -> bool:
    """Without a -1, no other size can run. With one, the reshape may mean to cut the sequence into pieces."""
    shape = editor.shape(node.inputs[0]) or ()
    times = [at for at in frozen if is_time(editor, shape[sources[at]])]
    # Any other size that the analysis has lost may well be the one that the reshape says.
    if not all(at in times or (input_axes(editor, shape[sources[at]]) and at < len(wanted) - 1) for at in frozen):
        return False
    if -1 not in wanted or not times:
        return -1 not in wanted
    rest = wanted.index(-1)
    if max(frozen) < rest < len(wanted) - 1:
        return True
    meant = shape[sources[rest]] if rest in sources else _fixed(shape, wanted, sources, rest)
    return _merges_directions(editor, node) and declared_as(editor, node.outputs[0], rest, meant)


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
