"""Arithmetic, logic, activations and casts."""

from functools import reduce

import numpy as np

from ..shapes import core_dtype
from .call import Call, DType, Result, Tensor, UnsupportedError, check_dtype, lowers, numpy_dtype

FLOAT_MAX = float(np.finfo(np.float32).max)

# The core's name for each, and the defaults of alpha and beta.
ACTIVATIONS: dict[str, tuple[str, tuple[float, ...]]] = {
    "Relu": ("relu", ()),
    "Tanh": ("tanh", ()),
    "Sigmoid": ("sigmoid", ()),
    "Softplus": ("softplus", ()),
    "Softsign": ("softsign", ()),
    "LeakyRelu": ("leaky_relu", (0.01,)),
    "ThresholdedRelu": ("thresholded_relu", (1.0,)),
    "Elu": ("elu", (1.0,)),
    "HardSigmoid": ("hard_sigmoid", (0.2, 0.5)),
}
_UNARY = {
    **ACTIVATIONS,
    **{op: (op.lower(), ()) for op in ("Exp", "Log", "Sqrt", "Erf", "Reciprocal", "Sin", "Cos", "Atan")},
    **{op: (op.lower(), ()) for op in ("Floor", "Ceil", "Round", "Abs", "Neg", "Sign", "Not")},
    "HardSwish": ("hard_swish", ()),
    "IsNaN": ("is_nan", ()),
}
_COMPARISONS = {"Less": "less", "Greater": "less", "LessOrEqual": "less_equal", "GreaterOrEqual": "less_equal"}


def convert_type(call: Call, x: Tensor, to: DType) -> Tensor:
    narrower = check_dtype(to).kind in "iu" and to.itemsize < 8 and not np.can_cast(x.dtype, to)
    if not narrower:
        return Tensor(call.builder.cast(x.name, core_dtype(to)), to)
    return Tensor(call.builder.add("cast", [x.name], to="int64", bits=8 * to.itemsize, unsigned=to.kind == "u"), to)


def _wrapped(call: Call, x: str) -> Result:
    """Narrow integers wrap round. int32 is mostly counters and masks, so only its products and their sums do."""
    b, dtype = call.builder, call.dtype(0)
    if dtype == np.int32:
        casts = [node for name in call.inputs() if (node := b.producer(name, "cast"))]
        masked = any(b.fact(node.inputs[0]).dtype == "bool" for node in casts)
        after_product = any("bits" in node.attrs and b.producer(node.inputs[0], "binary") for node in casts)
        wraps = not masked if call.op == "Mul" else after_product
    else:
        wraps = dtype.kind in "iu" and dtype.itemsize < 8
    return convert_type(call, Tensor(x, np.dtype(np.int64)), dtype) if wraps else x


@lowers(*_UNARY)
def _unary(call: Call) -> Result:
    fn, defaults = _UNARY[call.op]
    b, x = call.builder, call.input(0)
    if b.fact(x).dtype == "int64" and fn == "relu":
        return b.binary("max", x, 0)
    return b.unary(fn, x, *(call.number(name, value) for name, value in zip(("alpha", "beta"), defaults, strict=False)))


@lowers("Add", "Sub", "Mul", "Div")
def _arithmetic(call: Call) -> Result:
    return _wrapped(call, call.builder.binary(call.op.lower(), call.input(0), call.input(1)))


@lowers("And", "Or", "Xor", "Equal", "PRelu")
def _binary(call: Call) -> Result:
    return call.builder.binary(call.op.lower(), call.input(0), call.input(1))


@lowers(*_COMPARISONS)
def _compare(call: Call) -> Result:
    first = int(call.op.startswith("Greater"))
    return call.builder.binary(_COMPARISONS[call.op], call.input(first), call.input(1 - first))


@lowers("Mod")
def _mod(call: Call) -> Result:
    return call.builder.binary("fmod" if call.flag("fmod") else "mod", call.input(0), call.input(1))


@lowers("Pow")
def _pow(call: Call) -> Result:
    b, base, exponent = call.builder, call.input(0), call.input(1)
    dtype, powers = b.fact(base).dtype, b.array(exponent)
    if dtype == "int64" and powers is not None and (np.clip(np.round(powers), 0, 64) == powers).all():
        exponent = b.cast(exponent, "int64")
    common = dtype if b.fact(exponent).dtype == dtype else "float32"
    return b.cast(b.binary("pow", b.cast(base, common), b.cast(exponent, common)), dtype)


@lowers("Sum", "Mean", "Min", "Max")
def _variadic(call: Call) -> Result:
    fn = "add" if call.op in ("Sum", "Mean") else call.op.lower()
    total = reduce(lambda a, b: call.builder.binary(fn, a, b), call.inputs())
    return call.builder.binary("div", total, len(call.node.input)) if call.op == "Mean" else total


@lowers("Clip")
def _clip(call: Call) -> Result:
    b, x = call.builder, call.input(0)
    names = [call.optional(1), call.optional(2)]
    low, high = (
        b.scalar(name) if name else float(np.clip(call.attr(role, default), -FLOAT_MAX, FLOAT_MAX))
        for name, role, default in zip(names, ("min", "max"), (-FLOAT_MAX, FLOAT_MAX), strict=True)
    )
    if low is not None and high is not None and b.fact(x).dtype == "float32":
        return b.unary("clip", x, min(low, high), high)
    for fn, bound in zip(("max", "min"), names, strict=True):
        x = b.binary(fn, x, bound) if bound else x
    return x


@lowers("Gelu", "com.microsoft.Gelu")
def _gelu(call: Call) -> Result:
    b, x = call.builder, call.input(0)
    if call.choice("approximate", "none", "tanh") == "none":
        return b.unary("gelu", x)
    # (1 + tanh(u)) / 2 is sigmoid(2 u).
    scale = 2 * (2 / np.pi) ** 0.5
    inner = b.binary("mul", x, b.unary("affine", b.unary("square", x), 0.044715 * scale, scale))
    return b.binary("mul", x, b.unary("sigmoid", inner))


@lowers("Mish")
def _mish(call: Call) -> Result:
    b, x = call.builder, call.input(0)
    return b.binary("mul", x, b.unary("tanh", b.unary("softplus", x)))


@lowers("Selu")
def _selu(call: Call) -> Result:
    elu = call.builder.unary("elu", call.input(0), call.number("alpha", 1.6732632423543772))
    return call.builder.binary("mul", elu, call.number("gamma", 1.0507009873554805))


@lowers("Tan")
def _tan(call: Call) -> Result:
    b, x = call.builder, call.input(0)
    return b.binary("div", b.unary("sin", x), b.unary("cos", x))


@lowers("Erfc")
def _erfc(call: Call) -> Result:
    """ONNX has no such operator, but Keras writes it for GELU."""
    b = call.builder
    return b.binary("add", b.unary("erf", b.unary("neg", call.input(0))), 1)


@lowers("Expm1", "Sinh", "Cosh")
def _exponential(call: Call) -> Result:
    """exp(x) - 1 is tanh(x / 2) (exp(x) + 1) and sinh(x) is tanh(x) cosh(x), which do not cancel near zero."""
    b, x = call.builder, call.input(0)
    grown = b.unary("exp", x)
    if call.op == "Expm1":
        return b.binary("mul", b.unary("tanh", b.binary("mul", x, 0.5)), b.binary("add", grown, 1))
    cosh = b.binary("mul", b.binary("add", grown, b.unary("exp", b.unary("neg", x))), 0.5)
    return cosh if call.op == "Cosh" else b.binary("mul", b.unary("tanh", x), cosh)


@lowers("Log1p")
def _log1p(call: Call) -> Result:
    """Corrects log(1 + x) by what the sum has lost of x."""
    b, x = call.builder, call.input(0)
    total = b.binary("add", x, 1)
    kept = b.binary("sub", total, 1)
    correction = b.add("where", [b.binary("equal", kept, x), b.like(x, 1), b.binary("div", x, kept)])
    return b.add("where", [b.binary("equal", kept, 0), x, b.binary("mul", b.unary("log", total), correction)])


@lowers("IsInf")
def _is_inf(call: Call) -> Result:
    b, x = call.builder, call.input(0)
    # Nothing equals NaN.
    positive = b.binary("equal", x, np.inf if call.flag("detect_positive", True) else np.nan)
    return b.binary("or", positive, b.binary("equal", x, -np.inf if call.flag("detect_negative", True) else np.nan))


@lowers("Where")
def _where(call: Call) -> Result:
    return Tensor(call.builder.add("where", [call.input(0), call.input(1), call.input(2)]), call.dtype(1))


@lowers("Cast", "CastLike")
def _cast(call: Call) -> Result:
    # These apply to 8-bit floats, which are refused.
    call.has_no_effect("saturate", "round_mode")
    return convert_type(call, call.tensor(0), numpy_dtype(call.attr("to")) if call.op == "Cast" else call.dtype(1))


@lowers("Identity")
def _identity(call: Call) -> Result:
    return call.value(0)


@lowers("Dropout")
def _dropout(call: Call) -> list[Result]:
    b, x = call.builder, call.input(0)
    call.has_no_effect("ratio", "seed")
    call.optional(1)
    if call.has(2) and call.constant(2, "training_mode").any():
        raise UnsupportedError("training mode is not supported")
    kept = b.constant(True) if call.version >= 10 else b.like(x, 1)
    return [x, b.add("expand", [kept, b.sizes(x)])] if call.wants(1) else [x]
