"""Lowers the nodes of one ONNX graph or function, and knows what its names stand for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import onnx

from ..builder import Builder
from ..limits import FOLDS_PER_WEIGHT, Limits
from ..program import MADE_UP, Array, Graph, Program
from ..prune import prune_graph, running_order
from ..shapes import Fact, core_dtype
from ..source import MALFORMED, SourceModel, text
from .call import (
    LOWERINGS,
    AlreadyRefusedError,
    Call,
    Items,
    NotKnownError,
    Result,
    Slices,
    Tensor,
    UnsupportedError,
    Value,
    check_dtype,
    operator_name,
)
from .dynamic_quantisation import join_dynamic_quantisation

OLDEST_OPSET = 7


@dataclass
class Conversion:
    """What all the scopes of a model share."""

    source: SourceModel
    program: Program
    limits: Limits
    functions: dict[tuple[str, str, str], onnx.FunctionProto]
    # The names of the nodes that are refused, by operator and reason.
    refusals: dict[tuple[str, str], dict[str, None]] = field(default_factory=lambda: defaultdict(dict))
    # Stand-ins for the outputs of refused nodes, and all that is computed from them.
    unreliable: set[str] = field(default_factory=set)
    # Integers that are casts of whole floats, which dequantising can read in their place.
    quantised: set[str] = field(default_factory=set)
    has_float64_weights: bool = False
    nodes_lowered: int = 0

    def array(self, tensor: onnx.TensorProto) -> Array:
        array = self.source.array(tensor)
        # Exporters put float64 scalars into float32 models.
        self.has_float64_weights |= array.dtype == np.float64 and array.size > 1
        self.program.folding_budget += FOLDS_PER_WEIGHT * array.size * np.dtype(core_dtype(array.dtype)).itemsize
        return array


def nested_graphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.type == onnx.AttributeProto.GRAPH]


def names_read(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    for graph in nested_graphs(node):
        yield from (output.name for output in graph.output)
        for inner in graph.node:
            yield from names_read(inner)


def opset_versions(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {"" if item.domain == "ai.onnx" else item.domain: item.version for item in imports}


class Scope:
    def __init__(self, conversion: Conversion, builder: Builder, opsets: dict[str, int], parent: Scope | None) -> None:
        self.conversion = conversion
        self.builder = builder
        self.opsets = opsets
        self.values: dict[str, Value] = {}
        # A function's attributes, as its caller set them.
        self.attributes: Mapping[str, onnx.AttributeProto] = parent.attributes if parent else {}
        self.loops_around: int = parent.loops_around if parent else 0
        self.used: set[str] = set()
        self.readers: dict[str, list[onnx.NodeProto]] = defaultdict(list)
        self._parent = parent
        self._initializers: dict[str, onnx.TensorProto] = {}

    def nested(self, inline: bool = False) -> Scope:
        """A scope that sees this one's names. Its nodes go into a graph of their own unless it is inline."""
        return Scope(self.conversion, self.builder if inline else Builder(self.conversion.program), self.opsets, self)

    def new_input(self, fact: Fact) -> str:
        name = self.conversion.program.fresh_name()
        self.builder.facts[name] = fact
        return name

    def find(self, name: str) -> Value:
        if name not in self.values:
            if name in self._initializers:
                self.values[name] = self.conversion.array(self._initializers[name])
            elif self._parent is not None:
                self.values[name] = self._capture(self._parent, self._parent.find(name))
            else:
                raise UnsupportedError(f"it reads {name!r}, which nothing computes before it")
        return self.values[name]

    def _capture(self, parent: Scope, value: Value) -> Value:
        tensors = value.tensors if isinstance(value, Items) else [value.tensor if isinstance(value, Slices) else value]
        for tensor in tensors:
            if isinstance(tensor, Tensor):
                self.builder.facts[tensor.name] = parent.builder.fact(tensor.name)
        return value

    def tensor(self, value: Value) -> Tensor:
        if isinstance(value, Items | Slices):
            raise UnsupportedError("a sequence is not supported here")
        if isinstance(value, Tensor):
            return value
        if check_dtype(value.dtype) == np.uint64 and (value >= 2**63).any():
            raise UnsupportedError("a uint64 constant does not fit int64")
        with np.errstate(over="ignore"):
            return Tensor(self.builder.constant(value), value.dtype)

    def lower_graph(self, graph: onnx.GraphProto, inputs: Mapping[str, Value]) -> list[Value]:
        if graph.sparse_initializer:
            raise UnsupportedError("sparse initializers are not supported")
        self._initializers = {tensor.name: tensor for tensor in graph.initializer}
        self.values.update(inputs)
        nodes = join_dynamic_quantisation(graph.node, self._initializers)
        return self._lower_nodes(nodes, [output.name for output in graph.output])

    def finish(self, inputs: list[str], outputs: list[str]) -> tuple[Graph, list[str]]:
        """The graph that was built, and the values of enclosing graphs that it reads."""
        if self.conversion.refusals:
            raise AlreadyRefusedError
        graph = Graph(inputs, outputs, list(self.builder.nodes.values()))
        prune_graph(graph)
        read = dict.fromkeys([*(name for node in graph.nodes for name in node.inputs), *outputs])
        own = {"", *inputs, *(name for node in graph.nodes for name in node.outputs)}
        return graph, [name for name in read if name not in own and self.builder.array(name) is None]

    def call_function(self, call: Call, function: onnx.FunctionProto) -> list[Result]:
        scope = Scope(self.conversion, self.builder, self.opsets | opset_versions(function.opset_import), None)
        scope.attributes = {attribute.name: attribute for attribute in function.attribute_proto} | call.attributes
        scope.loops_around = self.loops_around
        call.has_no_effect(*call.attributes)
        scope.values = {name: call.value(index) for index, name in enumerate(function.input) if call.has(index)}
        absent = set(function.input) - scope.values.keys()
        nodes = [_without_inputs(node, absent) for node in function.node]
        wanted = [name for index, name in enumerate(function.output) if call.wants(index)]
        scope._lower_nodes(nodes, wanted, self.builder.label + "/")
        return [scope.values[name] if name in wanted else Items([]) for name in function.output]

    def _lower_nodes(self, nodes: Sequence[onnx.NodeProto], outputs: Sequence[str], prefix: str = "") -> list[Value]:
        nodes = running_order(nodes, outputs, names_read, lambda node: node.output)
        self.conversion.nodes_lowered += len(nodes)
        if self.conversion.nodes_lowered > self.conversion.limits.max_nodes:
            raise self.conversion.source.error(f"passes the limit max_nodes={self.conversion.limits.max_nodes}")
        self.used = {name for node in nodes for name in names_read(node) if name}.union(outputs)
        for node in nodes:
            for name in node.input:
                self.readers[name].append(node)
        label = self.builder.label
        for node in nodes:
            self.builder.label = prefix + text(node.name or max(node.output))
            self._lower_node(node)
        self.builder.label = label
        return [self.find(name) for name in outputs]

    def _lower_node(self, node: onnx.NodeProto) -> None:
        call, unreliable = Call(self, node), self.conversion.unreliable
        inputs = map(self.values.get, names_read(node)) if unreliable else ()
        guessing = any(isinstance(value, Tensor) and value.name in unreliable for value in inputs)
        try:
            values = self._results(call)
        except (UnsupportedError, AlreadyRefusedError, *MALFORMED) as error:
            definite = isinstance(error, UnsupportedError) and not isinstance(error, NotKnownError)
            if definite or not (guessing or isinstance(error, AlreadyRefusedError)):
                reason = str(error) if isinstance(error, UnsupportedError) else f"it is malformed ({error})"
                self.conversion.refusals[operator_name(node), reason][self.builder.label] = None
            values = [Tensor(self.new_input(Fact("float32")), np.dtype(np.float32)) for _ in node.output]
            guessing = True
        for name, value in zip(node.output, values, strict=False):
            self.values[name] = value
            if guessing and isinstance(value, Tensor):
                unreliable.add(value.name)

    def _results(self, call: Call) -> list[Value]:
        node = call.node
        function = self.conversion.functions.get((node.domain, node.op_type, node.overload))
        lowering = LOWERINGS.get(operator_name(node))
        if lowering is not None:
            if call.version < OLDEST_OPSET and not _same_in_oldest_opset(node, call.version):
                raise UnsupportedError(
                    f"its form in opset {call.version} is not supported; use {OLDEST_OPSET} or later"
                )
            found = lowering(call)
        elif function is not None:
            found = self.call_function(call, function)
        else:
            raise UnsupportedError("the operator is not supported")
        results = found if isinstance(found, list) else [found]
        ignored = call.unread() + [f"output {at}" for at in range(len(results), len(node.output)) if call.wants(at)]
        if ignored:
            raise UnsupportedError(f"{', '.join(ignored)} is not supported")
        return [self._typed(call, result) if isinstance(result, str) else result for result in results]

    def _typed(self, call: Call, name: str) -> Tensor:
        dtype = np.dtype(self.builder.fact(name).dtype)
        first = call.value(0) if call.has(0) else None
        inherits = isinstance(first, Tensor | np.ndarray) and core_dtype(first.dtype) == dtype.name
        return Tensor(name, call.dtype(0) if inherits else dtype)

    def source_names(self) -> dict[str, str]:
        """For each value that a node computes, its name in the source."""
        named = ((value.name, text(name)) for name, value in self.values.items() if isinstance(value, Tensor))
        return {new: old for new, old in named if old and not old.startswith(MADE_UP) and self.builder.producer(new)}


def _same_in_oldest_opset(node: onnx.NodeProto, version: int) -> bool:
    known = onnx.defs.has(node.op_type, OLDEST_OPSET)
    return known and onnx.defs.get_schema(node.op_type, OLDEST_OPSET).since_version <= version


def _without_inputs(node: onnx.NodeProto, absent: set[str]) -> onnx.NodeProto:
    if absent.isdisjoint(node.input):
        return node
    copy = onnx.NodeProto()
    copy.CopyFrom(node)
    copy.input[:] = ["" if name in absent else name for name in node.input]
    return copy
