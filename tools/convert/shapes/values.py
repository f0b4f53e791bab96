"""Follows sizes through the arithmetic that exporters do on shapes."""

from ..program import Node
from .fact import UnknownError, Values, elements_of, integers_of, shape_of
from .rules import Inputs, slice_range
from .sizes import Dim, Size, add, divide, multiply, never_negative, product


def _combined(fn: str, a: Dim | None, b: Dim | None) -> Dim | None:
    if a is None or b is None:
        return None
    if fn == "equal":
        if a == b or (isinstance(a, int) and isinstance(b, int)):
            return int(a == b)
        size, other = (a, b) if isinstance(a, Size) else (b, a)
        return 0 if isinstance(other, int) and other < 0 and never_negative(size) else None
    if fn == "sub" and (isinstance(b, int) or a == b):
        return add(a, -b) if isinstance(b, int) else 0
    if fn in ("min", "max") and a == b:
        return a
    if fn == "add" and (isinstance(a, int) or isinstance(b, int)):
        return add(a, b)
    if not (never_negative(a) and never_negative(b)):
        return None
    operation = {"add": add, "mul": multiply, "div": divide}.get(fn)
    return operation(a, b) if operation and (fn != "div" or b != 0) else None


def _spread(inputs: Inputs, count: int) -> list[Values]:
    return [values * count if len(values) == 1 else values for values in (elements_of(x) for x in inputs if x)]


def _elements(node: Node, inputs: Inputs, count: int) -> Values:
    if node.op == "shape":
        return shape_of(inputs[0])[node.attrs.get("start") : node.attrs.get("end")]
    x = elements_of(inputs[0])
    match node.op:
        case "reshape" | "squeeze" | "unsqueeze":
            return x
        case "expand":
            return _spread(inputs[:1], count)[0]
        case "cast" if node.attrs["to"] == "int64" and node.attrs.get("bits", 64) >= 32:
            return tuple(value if fits(value, node) else None for value in x)
        case "concat":
            return tuple(value for fact in inputs if fact for value in elements_of(fact))
        case "gather":
            return tuple(x[index] for index in integers_of(inputs[1]))
        case "slice":
            (start,), (end,), (step,) = (integers_of(inputs[at]) if inputs[at] else [1] for at in (1, 2, 4))
            return tuple(x[index] for index in slice_range(len(x), start, end, step))
        case "binary":
            return tuple(_combined(node.attrs["fn"], a, b) for a, b in zip(*_spread(inputs, count), strict=True))
        case "where":
            choices = zip(*_spread(inputs, count), strict=True)
            return tuple(None if chosen is None else a if chosen else b for chosen, a, b in choices)
        case "reduce" if node.attrs["fn"] == "prod":
            sizes = [value for value in x if value is not None and never_negative(value)]
            return (product(sizes) if len(sizes) == len(x) else None,)
    raise UnknownError


def fits(value: Dim | None, cast: Node) -> bool:
    """Whether a cast to an integer of 32 bits or more leaves the value as it is. No axis is as long as 2 ** 31."""
    if value is None or (cast.attrs.get("unsigned") and not never_negative(value)):
        return False
    return isinstance(value, Size) or "bits" not in cast.attrs or -(2**31) <= value < 2**31


def output_values(node: Node, inputs: Inputs, count: int) -> Values | None:
    """The `count` elements of the node's output, if anything is known of them."""
    values = _elements(node, inputs, count)
    # An integer that overflows is left to the core.
    values = tuple(None if isinstance(value, int) and not -(2**63) <= value < 2**63 else value for value in values)
    return values if len(values) == count and (not count or values.count(None) < count) else None
