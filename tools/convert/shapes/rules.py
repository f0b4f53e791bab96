"""The type and shape of each operator's first output."""

from collections.abc import Callable, Sequence
from functools import reduce

from ..program import Node
from .fact import Fact, UnknownError, axis_in, elements_of, integers_of, shape_of
from .sizes import Dim, Shape, add, broadcast, clamped, divide, multiply, never_negative, product, symbol

Inputs = Sequence[Fact | None]
# None stands for a size that the rule cannot tell.
Sizes = Sequence[Dim | None]

# Exporters write "to the end" as the largest int32 or int64.
FAR = 2**31 - 1
_TO_BOOL = frozenset({"not", "is_nan", "equal", "less", "less_equal"})


def output_dtype(node: Node, inputs: Inputs) -> str:
    if node.op == "cast":
        return str(node.attrs["to"])
    if node.op in ("shape", "arg_reduce"):
        return "int64"
    if node.attrs.get("fn") in _TO_BOOL:
        return "bool"
    like = inputs[1 if node.op == "where" else 0]
    return "float32" if like is None or node.op == "recurrent" else like.dtype


def _same(_: Node, inputs: Inputs) -> Sizes:
    return shape_of(inputs[0])


def _broadcast(_: Node, inputs: Inputs) -> Sizes:
    return broadcast(*(shape_of(fact) for fact in inputs if fact))


def _dense(_: Node, inputs: Inputs) -> Sizes:
    return (*shape_of(inputs[0])[:-1], product(shape_of(inputs[1])[:-1]))


def _matmul(node: Node, inputs: Inputs) -> Sizes:
    a, b = shape_of(inputs[0]), shape_of(inputs[1])
    columns = (b[-2] if node.attrs.get("transpose_b") else b[-1],) if len(b) > 1 else ()
    return (*broadcast(a[:-2], b[:-2]), *a[-2:-1], *columns)


def _windowed(node: Node, inputs: Inputs) -> Sizes:
    attrs, x = node.attrs, shape_of(inputs[0])
    sizes = []
    for axis, size in enumerate(x[1:-1]):
        stride = attrs["strides"][axis]
        span = (attrs["kernel"][axis] - 1) * attrs["dilations"][axis] + 1
        begin, end = attrs["pads"][axis :: len(attrs["kernel"])]
        if node.op == "conv_transpose":
            count = add(multiply(size, stride), span - stride + attrs["output_padding"][axis] - begin - end)
        elif attrs.get("auto_pad"):
            count = divide(add(size, stride - 1), stride)
        elif not attrs.get("ceil"):
            count = divide(add(size, begin + end - span + stride), stride)
        elif isinstance(size, int):
            count = min(-(-(size + begin + end - span) // stride) + 1, -(-(size + begin) // stride))
        else:
            count = symbol("ceil", size, begin, end, span, stride)
        sizes.append(clamped(count))
    return (x[0], *sizes, x[-1] if node.op == "pool" else shape_of(inputs[1])[0])


def recurrent_sizes(node: Node, inputs: Inputs) -> dict[str, Dim | None]:
    """The sizes of the axes t, d, b and h."""
    x, r = inputs[0], inputs[2]
    leading = x.shape[:2] if x and x.shape and len(x.shape) > 1 else (None, None)
    steps, batch = leading[::-1] if node.attrs.get("batch_first") else leading
    return {
        "t": None if node.input(10) else steps,
        "d": 2 if node.attrs["direction"] == "bidirectional" else 1,
        "b": batch,
        "h": r.shape[-1] if r and r.shape else None,
    }


def _recurrent(node: Node, inputs: Inputs) -> Sizes:
    sizes = recurrent_sizes(node, inputs)
    if node.attrs.get("merge") == "concat" and sizes["h"] is not None:
        sizes["h"] = multiply(sizes["h"], sizes["d"] or 1)
    return [sizes[letter] for letter in node.attrs["y_layout"] + "h"]


def reduced_axes(node: Node, rank: int) -> list[int]:
    axes = [node.attrs["axis"]] if node.op == "arg_reduce" else node.attrs.get("axes", range(rank))
    return sorted({axis_in(axis, rank) for axis in axes})


def _reduce(node: Node, inputs: Inputs) -> Sizes:
    x = shape_of(inputs[0])
    axes = reduced_axes(node, len(x))
    return [1 if axis in axes else dim for axis, dim in enumerate(x) if node.attrs["keep_dims"] or axis not in axes]


def _top_k(node: Node, inputs: Inputs) -> Sizes:
    sizes: list[Dim | None] = list(shape_of(inputs[0]))
    (sizes[node.attrs["axis"]],) = elements_of(inputs[1])
    return sizes


def _shape(node: Node, inputs: Inputs) -> Sizes:
    x = inputs[0]
    return [None if x is None or x.shape is None else len(x.shape[node.attrs.get("start") : node.attrs.get("end")])]


def _reshape(node: Node, inputs: Inputs) -> Sizes:
    x = inputs[0].shape if inputs[0] else None
    wanted = elements_of(inputs[1])
    copied = [axis for axis, dim in enumerate(wanted) if dim == 0 and not node.attrs.get("allow_zero")]
    sizes = [dim if dim is not None and never_negative(dim) else None for dim in wanted]
    for axis in copied:
        sizes[axis] = None if x is None else x[axis]
    if x is not None and sizes.count(None) == 1:
        given = product(dim for axis, dim in enumerate(sizes) if dim is not None and axis not in copied)
        sizes[sizes.index(None)] = divide(product(dim for axis, dim in enumerate(x) if axis not in copied), given)
    return sizes


def _squeeze(node: Node, inputs: Inputs) -> Sizes:
    x = shape_of(inputs[0])
    if "axes" not in node.attrs:
        if not all(isinstance(dim, int) for dim in x):
            raise UnknownError
        return [dim for dim in x if dim != 1]
    axes = {axis_in(axis, len(x)) for axis in node.attrs["axes"]}
    if any(isinstance(x[axis], int) and x[axis] != 1 for axis in axes):
        raise ValueError("only an axis of size 1 can be squeezed")
    return [dim for axis, dim in enumerate(x) if axis not in axes]


def _unsqueeze(node: Node, inputs: Inputs) -> Sizes:
    sizes = list(shape_of(inputs[0]))
    for axis in sorted(axis_in(axis, len(sizes) + len(node.attrs["axes"])) for axis in node.attrs["axes"]):
        sizes.insert(axis, 1)
    return sizes


def _transpose(node: Node, inputs: Inputs) -> Sizes:
    x, perm = inputs[0], node.attrs["perm"]
    return [x.shape[axis] if x and x.shape and len(x.shape) == len(perm) else None for axis in perm]


def slice_range(size: int, start: int, end: int, step: int) -> range:
    """The positions that a slice takes. Unlike in Python, a backward one from before the front takes position 0."""
    return range(size)[max(start, -size) : end : step]


def _sliced(size: Dim, start: Dim | None, end: Dim | None, step: Dim | None) -> Dim | None:
    if start is None or end is None or not isinstance(step, int):
        return None
    if isinstance(size, int) and isinstance(start, int) and isinstance(end, int):
        return len(slice_range(size, start, end, step))
    if step == 1 and start == 0 and (end == size or (isinstance(end, int) and end >= FAR)):
        return size
    if step == -1 and isinstance(start, int) and isinstance(end, int) and (start == -1 or start >= FAR) and end <= -FAR:
        return size
    return symbol("slice", size, start, end, step)


def _slice(_: Node, inputs: Inputs) -> Sizes:
    x, starts, ends = shape_of(inputs[0]), elements_of(inputs[1]), elements_of(inputs[2])
    if inputs[3] and inputs[3].integers is None:
        return [None] * len(x)
    axes = integers_of(inputs[3]) if inputs[3] else range(len(starts))
    steps = elements_of(inputs[4]) if inputs[4] else [1] * len(starts)
    sizes: list[Dim | None] = list(x)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        sizes[axis] = _sliced(x[axis], start, end, step)
    return sizes


def _expand(node: Node, inputs: Inputs) -> Sizes:
    wanted = [symbol(node.outputs, at) if dim is None else dim for at, dim in enumerate(elements_of(inputs[1]))]
    return broadcast(shape_of(inputs[0]), tuple(wanted))


def _tile(_: Node, inputs: Inputs) -> Sizes:
    pairs = zip(shape_of(inputs[0]), elements_of(inputs[1]), strict=True)
    return [None if repeats is None else multiply(dim, repeats) for dim, repeats in pairs]


def _concat(node: Node, inputs: Inputs) -> Sizes:
    shapes = [fact.shape for fact in inputs if fact and fact.shape is not None]
    columns = list(zip(*shapes, strict=True))
    sizes: list[Dim | None] = [next((dim for dim in dims if isinstance(dim, int)), dims[0]) for dims in columns]
    complete = len(shapes) == len(node.inputs)
    sizes[node.attrs["axis"]] = reduce(add, columns[node.attrs["axis"]]) if complete else None
    return sizes


def _pad(_: Node, inputs: Inputs) -> Sizes:
    x, pads = shape_of(inputs[0]), elements_of(inputs[1])
    return [
        clamped(add(dim, begin + end)) if isinstance(begin, int) and isinstance(end, int) else None
        for dim, begin, end in zip(x, pads[: len(x)], pads[len(x) :], strict=True)
    ]


def _range(_: Node, inputs: Inputs) -> Sizes:
    start, limit, delta = (fact.values[0] if fact and fact.values else None for fact in inputs[:3])
    if isinstance(start, int) and isinstance(limit, int) and isinstance(delta, int) and delta:
        return [max(0, -((start - limit) // delta))]
    return [clamped(add(limit, -start)) if isinstance(start, int) and limit is not None and delta == 1 else None]


def _gather(node: Node, inputs: Inputs) -> Sizes:
    x = shape_of(inputs[0])
    axis = axis_in(node.attrs["axis"], len(x))
    return (*x[:axis], *shape_of(inputs[1]), *x[axis + 1 :])


def _gather_nd(node: Node, inputs: Inputs) -> Sizes:
    *leading, depth = shape_of(inputs[1])
    if not isinstance(depth, int):
        raise UnknownError
    return (*leading, *shape_of(inputs[0])[node.attrs.get("batch_dims", 0) + depth :])


_KEEP_SHAPE = (
    *("unary", "cast", "softmax", "normalise", "cumsum", "reverse_sequence", "require"),
    *("scatter_elements", "scatter_nd"),
)
SHAPE_RULES: dict[str, Callable[[Node, Inputs], Sizes]] = {
    **dict.fromkeys(_KEEP_SHAPE, _same),
    **dict.fromkeys(("binary", "where"), _broadcast),
    **dict.fromkeys(("conv", "conv_transpose", "pool"), _windowed),
    **dict.fromkeys(("reduce", "arg_reduce"), _reduce),
    "dense": _dense,
    "matmul": _matmul,
    "recurrent": _recurrent,
    "top_k": _top_k,
    "shape": _shape,
    "reshape": _reshape,
    "squeeze": _squeeze,
    "unsqueeze": _unsqueeze,
    "transpose": _transpose,
    "slice": _slice,
    "expand": _expand,
    "tile": _tile,
    "concat": _concat,
    "pad": _pad,
    "range": _range,
    "gather": _gather,
    "gather_elements": lambda _, inputs: shape_of(inputs[1]),
    "gather_nd": _gather_nd,
}


def named(sizes: Sizes, name: str) -> Shape:
    """Gives each unknown size of the value `name` a symbol of its own."""
    return tuple(symbol(name, axis) if dim is None else dim for axis, dim in enumerate(sizes))
