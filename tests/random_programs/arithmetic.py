"""Steps for the elementwise and reducing operators."""

import math

import numpy as np

from .sketch import DTYPES

_erf = np.vectorize(math.erf, otypes=[float])


def _sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


# Functions that pass a small error on as a small error.
GENTLE = {
    "relu": lambda x, a, b: np.maximum(x, 0),
    "leaky_relu": lambda x, a, b: np.where(x < 0, a * x, x),
    "elu": lambda x, a, b: np.where(x > 0, x, a * np.expm1(np.minimum(x, 0))),
    "sigmoid": lambda x, a, b: _sigmoid(x),
    "hard_sigmoid": lambda x, a, b: np.clip(a * x + b, 0, 1),
    "hard_swish": lambda x, a, b: x * np.clip(x / 6 + 0.5, 0, 1),
    "swish": lambda x, a, b: x * _sigmoid(x),
    "tanh": lambda x, a, b: np.tanh(x),
    "scaled_tanh": lambda x, a, b: a * np.tanh(b * x),
    "softplus": lambda x, a, b: np.logaddexp(0, x),
    "softsign": lambda x, a, b: x / (1 + np.abs(x)),
    "gelu": lambda x, a, b: x * (1 + _erf(x / math.sqrt(2))) / 2,
    "erf": lambda x, a, b: _erf(x),
    "affine": lambda x, a, b: a * x + b,
    "clip": lambda x, a, b: np.minimum(np.maximum(x, a), b),
    "sin": lambda x, a, b: np.sin(x),
    "atan": lambda x, a, b: np.arctan(x),
    "cos": lambda x, a, b: np.cos(x),
}
_SHARP = {
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "square": np.square,
    "reciprocal": np.reciprocal,
    "floor": np.floor,
    "ceil": np.ceil,
    "round": np.rint,
    "thresholded_relu": lambda x: np.where(x <= 0.25, 0, x),
    "is_nan": np.isnan,
    "abs": np.abs,
    "neg": np.negative,
    "sign": np.sign,
    "not": np.logical_not,
}
_BINARY = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "min": np.minimum, "max": np.maximum}
_BINARY["prelu"] = lambda a, b: np.where(a < 0, a * b, a)
_COMPARISONS = {"equal": np.equal, "less": np.less, "less_equal": np.less_equal}
_LOGIC = {"and": np.logical_and, "or": np.logical_or, "xor": np.logical_xor, "equal": np.equal}
_DIVISIONS = {"div": np.divide, "mod": np.mod, "fmod": np.fmod}
NUMBERS = ["float32", "int64"]


def draw_activation(s, names=tuple(GENTLE)):
    return {"fn": s.pick(names), "alpha": s.pick([0.25, -0.5, 1.0]), "beta": s.pick([0.5, 0.75, -0.125])}


def maybe_activation(s):
    return draw_activation(s) if s.flag() else None


def activate(activation, x):
    return GENTLE[activation["fn"]](x, activation["alpha"], activation["beta"]) if activation else x


def unary(s, x):
    x, activation = s.operand(x, ["float32"]), draw_activation(s)
    return s.add("unary", [x], activate(activation, x.array), exact=False, **activation)


def sharp_unary(s, x):
    fn = s.pick(list(_SHARP))
    x = s.operand(x, ["bool"] if fn == "not" else NUMBERS if fn in ("abs", "neg", "sign") else ["float32"], exact=True)
    if fn in ("log", "sqrt", "reciprocal"):
        x = s.given(np.abs(x.array) + 0.1)
    exact = fn not in ("exp", "log", "sqrt", "square", "reciprocal")
    return s.add("unary", [x], _SHARP[fn](x.array), exact=exact, fn=fn, alpha=0.25)


def _partner(s, x):
    """x itself, or a new value that x broadcasts with, either way round."""
    if s.integer(0, 5) == 5:
        return x
    shape = [s.integer(2, 3) if size == 1 and s.flag() else size for size in x.shape]
    return s.fresh(s.broadcasting_to(shape), x.dtype)


def binary(s, x):
    x, fn = s.operand(x, NUMBERS), s.pick(list(_BINARY))
    a, b = s.shuffled([x, _partner(s, x)])
    activation = maybe_activation(s) if x.dtype == "float32" else None
    result = activate(activation, _BINARY[fn](a.array, b.array))
    return s.add("binary", [a, b], result, exact=False, fn=fn, activation=activation)


def comparison(s, x):
    x = s.operand(x, exact=True)
    functions = _LOGIC if x.dtype == "bool" else _COMPARISONS
    fn = s.pick(list(functions))
    a, b = s.shuffled([x, _partner(s, x)])
    return s.add("binary", [a, b], functions[fn](a.array, b.array), fn=fn)


def division(s, x):
    x, fn = s.operand(x, NUMBERS, exact=True), s.pick(list(_DIVISIONS))
    divisors = s.random(s.broadcasting_to(x.shape), x.dtype)
    b = s.given(np.where(divisors < 0, divisors - 1, divisors + 1))
    result = _DIVISIONS[fn](x.array, b.array)
    if (fn, x.dtype) == ("div", "int64"):
        result = (x.array - np.fmod(x.array, b.array)) // b.array
    return s.add("binary", [x, b], result, exact=False, fn=fn)


def power(s, x):
    x = s.operand(x, NUMBERS, exact=True)
    exponents = [2, 3, 0, 1] if x.dtype == "int64" else [2.0, 0.5, 3.0, -1.5]
    a, b = s.given(np.abs(x.array) + 1), s.given(s.rng.choice(exponents, s.broadcasting_to(x.shape)))
    return s.add("binary", [a, b], a.array**b.array, exact=False, fn="pow")


def where(s, x):
    x = s.operand(x)
    a, b = s.shuffled([x, _partner(s, x)])
    condition = s.fresh(s.broadcasting_to(np.broadcast_shapes(a.shape, b.shape)), "bool")
    return s.add("where", [condition, a, b], np.where(condition.array, a.array, b.array))


def cast(s, x):
    x, to = s.operand(x, exact=True), s.pick([*DTYPES, "int8", "uint8", "uint16", "int32"])
    if to in DTYPES:
        result = x.array.astype(to)
        return s.add("cast", [x], result.astype(np.float64) if to == "float32" else result, to=to)
    wrapped = x.array.astype(np.int64).astype(to)
    return s.add("cast", [x], wrapped.astype(np.int64), to="int64", bits=8 * wrapped.itemsize, unsigned=to[0] == "u")


def reduce(s, x):
    fn = s.pick(["sum", "mean", "max", "min", "prod"])
    dtypes = DTYPES if fn in ("max", "min") else ["float32"] if fn == "mean" else NUMBERS
    x = s.operand(x, dtypes, empty=fn in ("sum", "prod"))
    if (fn, x.dtype) == ("prod", "float32"):
        x = s.given(1 + np.tanh(x.array) / (1 + x.array.size))
        s.expect_roundings(x.array.size)
    axes, keep = [s.signed(axis, x.rank) for axis in s.axes(x.rank)] if s.integer(0, 4) < 4 else None, s.flag()
    result = getattr(np, fn)(x.array, axis=None if axes is None else tuple(axes), keepdims=keep)
    exact = x.exact and fn in ("max", "min")
    return s.add("reduce", [x], result, exact=exact, fn=fn, axes=axes, keep_dims=keep)


def with_axis(s, x, dtypes=DTYPES, **kind):
    x = s.operand(x, dtypes, range(1, 6), **kind)
    return x, s.integer(-x.rank, x.rank - 1)


def arg_reduce(s, x):
    x, axis = with_axis(s, x, NUMBERS, exact=True, empty=False)
    fn, keep, last = s.pick(["max", "min"]), s.flag(), s.flag()
    places = getattr(np, f"arg{fn}")(np.flip(x.array, axis) if last else x.array, axis, keepdims=keep)
    result = x.shape[axis] - 1 - places if last else places
    return s.add("arg_reduce", [x], result, fn=fn, axis=axis, keep_dims=keep, last=last)


def top_k(s, x):
    x, axis = with_axis(s, x, NUMBERS, exact=True)
    k, largest = s.integer(0, s.pick([x.shape[axis], min(x.shape[axis], 3)])), s.flag()
    places = np.argsort(-x.array if largest else x.array, axis, kind="stable").take(range(k), axis)
    results = np.take_along_axis(x.array, places, axis), places if s.flag() else None
    return s.add("top_k", [x, s.given([k])], *results, axis=axis, largest=largest)


def softmax(s, x):
    (x, axis), log = with_axis(s, x, ["float32"]), s.flag()
    result = x.array - np.logaddexp.reduce(x.array, axis, keepdims=True)
    return s.add("softmax", [x], result if log else np.exp(result), exact=False, axis=axis, log=log)


def normalise(s, x):
    x, activation = s.operand(x, ["float32"], range(1, 6)), maybe_activation(s)
    first = s.integer(0, x.rank - 1)
    last = s.integer(first, x.rank - 1)
    axes, terms = tuple(range(first, last + 1)), max(1, math.prod(x.shape[first : last + 1]))
    centred = x.array - x.array.sum(axes, keepdims=True) / terms
    result = centred / np.sqrt(np.square(centred).sum(axes, keepdims=True) / terms + 0.125)
    shape = s.pick([x.shape[first:], x.shape[last + 1 :], s.broadcasting_to(x.shape)])
    scale, bias = (s.fresh(shape, "float32") if s.flag() else None for _ in range(2))
    result = activate(activation, result * (scale.array if scale else 1) + (bias.array if bias else 0))
    attrs = {"first_axis": s.signed(first, x.rank), "last_axis": s.signed(last, x.rank), "epsilon": 0.125}
    return s.add("normalise", [x, scale, bias], result, exact=False, activation=activation, **attrs)


def cumsum(s, x):
    (x, axis), exclusive, reverse = with_axis(s, x, NUMBERS), s.flag(), s.flag()
    sums = np.flip(np.flip(x.array, axis).cumsum(axis), axis) if reverse else x.array.cumsum(axis)
    result = sums - x.array if exclusive else sums
    return s.add("cumsum", [x], result, exact=False, axis=axis, exclusive=exclusive, reverse=reverse)


STEPS = [unary, sharp_unary, binary, comparison, division, power, where, cast]
STEPS += [reduce, arg_reduce, top_k, softmax, normalise, cumsum]
