"""One ONNX node, as the function that lowers it sees it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import onnx

from ..program import Array
from ..shapes import Shape, axis_in
from ..source import text

if TYPE_CHECKING:
    from .scope import Scope

DType = np.dtype[Any]


class UnsupportedError(Exception):
    """The node cannot be converted, for the reason given."""


class NotKnownError(UnsupportedError):
    """The node needs something that is known only when the model runs."""


class AlreadyRefusedError(Exception):
    """Some node has been refused, and there is nothing to add."""


@dataclass
class Tensor:
    """A value of the program, and its type in the source."""

    name: str
    dtype: DType


@dataclass
class Items:
    """A sequence of a known number of tensors."""

    tensors: list[Tensor]
    # They follow what a loop's earlier trips have added.
    continues: bool = False


@dataclass
class Slices:
    """A sequence of a tensor's slices along one axis."""

    tensor: Tensor
    axis: int
    keep_axis: bool


# A constant stays an array until it is used, so that integer weights are not widened for nothing.
Value = Tensor | Items | Slices | Array
# A bare name has the type of the node's first input, if the core's type allows.
Result = Value | str
Lowering = Callable[["Call"], Result | list[Result]]
_SomeLowering = TypeVar("_SomeLowering", bound=Lowering)

LOWERINGS: dict[str, Lowering] = {}
_REQUIRED: Any = object()


def lowers(*operators: str) -> Callable[[_SomeLowering], _SomeLowering]:
    def register(lowering: _SomeLowering) -> _SomeLowering:
        LOWERINGS.update(dict.fromkeys(operators, lowering))
        return lowering

    return register


def operator_name(node: onnx.NodeProto) -> str:
    return str(node.op_type) if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"


def numpy_dtype(code: int) -> DType:
    if code not in onnx.helper.get_all_tensor_dtypes():
        raise UnsupportedError(f"element type {code} is unknown")
    return onnx.helper.tensor_dtype_to_np_dtype(code)


def check_dtype(dtype: DType) -> DType:
    if dtype.type not in (*_PLAIN_TYPES, numpy_dtype(onnx.TensorProto.BFLOAT16).type):
        raise UnsupportedError(f"{'string' if dtype.kind in 'OSU' else dtype.name} tensors are not supported")
    return dtype


_PLAIN_TYPES = tuple(np.dtype(code).type for code in "?bBhHiIlLqQefd")


class Call:
    """Notes which attributes and inputs are asked for, so that none is ignored in silence."""

    def __init__(self, scope: Scope, node: onnx.NodeProto) -> None:
        self.scope = scope
        self.builder = scope.builder
        self.node = node
        self.op = node.op_type
        self.version = scope.opsets.get("", 0)
        bound = {a.name: scope.attributes.get(a.ref_attr_name) if a.ref_attr_name else a for a in node.attribute}
        self.attributes = {name: attribute for name, attribute in bound.items() if attribute is not None}
        self._unread_attributes = set(self.attributes)
        self._unread_inputs = {index for index, name in enumerate(node.input) if name}

    def unread(self) -> list[str]:
        attributes = [f"attribute {name!r}" for name in sorted(map(str, self._unread_attributes))]
        return attributes + [f"input {index}" for index in sorted(self._unread_inputs)]

    def attr(self, name: str, default: Any = _REQUIRED) -> Any:
        self._unread_attributes.discard(name)
        if name not in self.attributes:
            if default is _REQUIRED:
                raise UnsupportedError(f"attribute {name!r} is missing")
            return default
        value = onnx.helper.get_attribute_value(self.attributes[name])
        if isinstance(value, onnx.TensorProto):
            return self.scope.conversion.array(value)
        return [text(item) for item in value] if isinstance(value, list) else text(value)

    def flag(self, name: str, default: bool = False) -> bool:
        return bool(self.attr(name, default))

    def number(self, name: str, default: float) -> float:
        value = float(self.attr(name, default))
        if not np.isfinite(value):
            raise UnsupportedError(f"{name}={value} is not supported")
        return value

    def choice(self, name: str, *allowed: Any) -> Any:
        """An attribute that must have one of these values, of which the first is the default."""
        value = self.attr(name, allowed[0])
        if value not in allowed:
            raise UnsupportedError(f"{name}={value!r} is not supported")
        return value

    def has_no_effect(self, *names: str) -> None:
        """For attributes that cannot change the result of inference in float32."""
        self._unread_attributes.difference_update(names)

    def has(self, index: int) -> bool:
        return index < len(self.node.input) and bool(self.node.input[index])

    def wants(self, index: int) -> bool:
        return index < len(self.node.output) and self.node.output[index] in self.scope.used

    def value(self, index: int) -> Value:
        if not self.has(index):
            raise UnsupportedError(f"input {index} is missing")
        self._unread_inputs.discard(index)
        return self.scope.find(self.node.input[index])

    def tensor(self, index: int) -> Tensor:
        return self.scope.tensor(self.value(index))

    def input(self, index: int) -> str:
        return self.tensor(index).name

    def optional(self, index: int) -> str:
        return self.input(index) if self.has(index) else ""

    def inputs(self) -> list[str]:
        return [self.input(index) for index in range(len(self.node.input))]

    def dtype(self, index: int) -> DType:
        value = self.value(index)
        return value.dtype if isinstance(value, np.ndarray) else self.tensor(index).dtype

    def array(self, index: int) -> Array | None:
        """The input, if it is a constant."""
        value = self.value(index)
        return value if isinstance(value, np.ndarray) else self.builder.array(self.input(index))

    def constant(self, index: int, role: str) -> Array:
        array = self.array(index)
        if array is None:
            raise NotKnownError(f"{role} must be constant")
        return array

    def integers(self, name: str, index: int) -> list[int] | None:
        """A list that is an attribute in older opsets and an input in newer ones."""
        values = self.constant(index, name).reshape(-1).tolist() if self.has(index) else self.attr(name, None)
        return None if values is None else [int(value) for value in values]

    def vector(self, name: str, index: int) -> str:
        """Like `integers`, for a list that need not be constant."""
        values = self.attr(name, None)
        return self.optional(index) if values is None else self.builder.integers(values)

    def shape(self, x: str) -> Shape:
        shape = self.builder.shape(x)
        if shape is None:
            raise NotKnownError("the rank of its input must be known")
        return shape

    def rank(self, x: str) -> int:
        return len(self.shape(x))

    def axis(self, x: str, axis: int) -> int:
        return axis_in(axis, self.rank(x))

    def size(self, x: str, axis: int) -> int:
        size = self.shape(x)[axis]
        if not isinstance(size, int):
            raise NotKnownError(f"the size of its input's axis {axis} must be known")
        return size

    def along(self, vector: str, axis: int, rank: int) -> str:
        """Shapes a vector to broadcast along one axis of a tensor."""
        return self.builder.reshape(vector, [-1] + [1] * (rank - 1 - axis_in(axis, rank)))

    def move_axis(self, x: str, source: int, destination: int) -> str:
        if source == destination:
            return x
        perm = list(range(self.rank(x)))
        perm.insert(self.axis(x, destination), perm.pop(source))
        return self.builder.transpose(x, perm)

    def join_axes(self, x: str, start: int, count: int = 2) -> str:
        b, end = self.builder, start + count
        joined = b.reduce("prod", b.sizes(x, start, end), None, True)
        return b.reshape(x, b.vector([b.sizes(x, 0, start), joined, b.sizes(x, end)]))
