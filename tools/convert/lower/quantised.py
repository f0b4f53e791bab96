"""Quantised operators. Integer weights become float constants that remember their spacing, for the int8 kernels."""

import numpy as np

from .call import Call, DType, Result, Tensor, UnsupportedError, lowers, numpy_dtype
from .products import matrix_product
from .recurrent import recurrent_layer
from .reducing import global_pool, softmax
from .windows import convolution, pool

_FLOAT = np.dtype(np.float32)


def _per_axis(call: Call, parameter: str, x: str, axis: int) -> str:
    """Shapes a scale or a zero point to broadcast against x."""
    b, shape = call.builder, call.builder.shape(parameter)
    parameter = b.cast(parameter, "float32")
    if shape is not None and all(size == 1 for size in shape):
        return b.reshape(parameter, [])
    return call.along(parameter, axis, call.rank(x)) if call.rank(parameter) == 1 else parameter


def _check_integers(dtype: DType) -> None:
    if dtype.kind not in "iu":
        raise UnsupportedError(f"quantisation to {dtype.name} is not supported")


def _dequantised(call: Call, index: int, scale_index: int, zero_index: int, axis: int) -> str:
    b, integers = call.builder, call.array(index)
    _check_integers(call.dtype(index))
    # Only its rank is needed if it is a constant, and widening it would be wasted.
    x = call.input(index) if integers is None else b.constant(np.zeros((1,) * integers.ndim, np.float32))
    scale = _per_axis(call, call.input(scale_index), x, axis)
    zero = _per_axis(call, call.optional(zero_index) or b.integers(0), x, axis)
    scales, zeros = b.array(scale), b.array(zero)
    if integers is None or scales is None or zeros is None:
        return _scaled(call, call.input(index), zero, scale)
    values = (integers - zeros).astype(np.float32, copy=False) * scales
    return b.constant(values, np.abs(scales) if call.dtype(index).itemsize == 1 else None)


def _scaled(call: Call, x: str, zero: str, scale: str) -> str:
    """(x - zero) * scale. Where x is looked up in a table, the table is scaled in its place."""
    b, node = call.builder, call.builder.producer(x)
    if node and node.op in ("transpose", "gather") and b.shape(scale) == b.shape(zero) == ():
        table = node
        while table.op == "transpose" and (earlier := b.producer(table.inputs[0])):
            table = earlier
        if table.op == "gather" and b.array(table.inputs[0]) is not None:
            return b.add(node.op, [_scaled(call, node.inputs[0], zero, scale), *node.inputs[1:]], **node.attrs)
    whole = node if x in call.scope.conversion.quantised else None
    y = b.binary("mul", b.binary("sub", whole.inputs[0] if whole else b.cast(x, "float32"), zero), scale)
    values, spacing = b.array(y), b.array(scale)
    return y if values is None or spacing is None else b.constant(values, np.abs(spacing))


def _quantised(call: Call, x: str, scale_index: int, axis: int, dtype: DType) -> Tensor:
    b = call.builder
    _check_integers(dtype)
    steps = b.unary("round", b.binary("div", x, _per_axis(call, call.input(scale_index), x, axis)))
    steps = b.binary("add", steps, _per_axis(call, call.optional(scale_index + 1) or b.integers(0), x, axis))
    integers = b.cast(b.unary("clip", steps, np.iinfo(dtype).min, np.iinfo(dtype).max), "int64")
    call.scope.conversion.quantised.add(integers)
    return Tensor(integers, dtype)


@lowers("DequantizeLinear", "com.microsoft.DequantizeLinear")
def _dequantize_linear(call: Call) -> Result:
    call.choice("block_size", 0)
    code = call.attr("output_dtype", 0)
    return Tensor(_dequantised(call, 0, 1, 2, call.attr("axis", 1)), numpy_dtype(code) if code else call.dtype(1))


@lowers("QuantizeLinear", "com.microsoft.QuantizeLinear")
def _quantize_linear(call: Call) -> Result:
    call.choice("block_size", 0)
    call.choice("precision", 0, 1)
    # It applies to 8-bit floats, which are refused.
    call.has_no_effect("saturate")
    code = call.attr("output_dtype", 0)
    dtype = call.dtype(2) if call.has(2) else numpy_dtype(code) if code else np.dtype(np.uint8)
    return _quantised(call, call.builder.cast(call.input(0), "float32"), 1, call.attr("axis", 1), dtype)


@lowers("DynamicQuantizeLinear")
def _dynamic_quantize_linear(call: Call) -> list[Result]:
    b, x = call.builder, call.input(0)
    low, high = (b.binary(fn, b.reduce(fn, x, None, False), 0) for fn in ("min", "max"))
    scale = b.add(
        "where", [b.binary("equal", low, high), b.like(x, 1), b.binary("div", b.binary("sub", high, low), 255)]
    )
    zero = b.unary("round", b.unary("clip", b.unary("neg", b.binary("div", low, scale)), 0, 255))
    y = b.unary("clip", b.binary("add", b.unary("round", b.binary("div", x, scale)), zero), 0, 255)
    return [Tensor(b.cast(y, "int64"), np.dtype(np.uint8)), scale, Tensor(b.cast(zero, "int64"), np.dtype(np.uint8))]


@lowers("MatMulInteger", "ConvInteger")
def _integer_layer(call: Call) -> Result:
    """Outside the quantiser's usual pattern, float32 stands in for int32. It is exact for sums up to 2 ** 24."""
    b, is_conv = call.builder, call.op == "ConvInteger"

    def centred(index: int, axis: int) -> str:
        x = b.cast(call.input(index), "float32")
        return b.binary("sub", x, _per_axis(call, call.input(index + 2), x, axis)) if call.has(index + 2) else x

    x, w = centred(0, -2), centred(1, 0 if is_conv else -1)
    y = convolution(call, x, w, "") if is_conv else matrix_product(call, x, w)
    return Tensor(b.cast(b.unary("round", y), "int64"), np.dtype(np.int32))


@lowers("QLinearMatMul")
def _qlinear_matmul(call: Call) -> Result:
    y = matrix_product(call, _dequantised(call, 0, 1, 2, -2), _dequantised(call, 3, 4, 5, -1))
    return _quantised(call, y, 6, -1, call.dtype(7))


@lowers("QLinearConv")
def _qlinear_conv(call: Call) -> Result:
    b, bias = call.builder, call.optional(8)
    if bias:
        bias = b.binary("mul", b.cast(bias, "float32"), b.binary("mul", call.input(1), call.input(4)))
    y = convolution(call, _dequantised(call, 0, 1, 2, 1), _dequantised(call, 3, 4, 5, 0), bias)
    return _quantised(call, y, 6, 1, call.dtype(7))


@lowers("com.microsoft.QGemm")
def _qgemm(call: Call) -> Result:
    b, by_rows = call.builder, call.flag("transB")
    x, w = _dequantised(call, 0, 1, 2, 0), _dequantised(call, 3, 4, 5, 0 if by_rows else 1)
    y = matrix_product(call, call.move_axis(x, call.flag("transA"), 0), call.move_axis(w, by_rows, 0))
    if call.has(6):
        scale = b.binary("mul", call.input(1), call.input(4))
        y = b.binary("add", y, b.binary("mul", b.cast(call.input(6), "float32"), scale))
    y = b.binary("mul", y, call.number("alpha", 1))
    return _quantised(call, y, 7, 1, call.dtype(8)) if call.has(7) else Tensor(y, _FLOAT)


@lowers("com.microsoft.QLinearAdd", "com.microsoft.QLinearMul")
def _qlinear_binary(call: Call) -> Result:
    y = call.builder.binary(call.op[-3:].lower(), _dequantised(call, 0, 1, 2, 0), _dequantised(call, 3, 4, 5, 0))
    return _quantised(call, y, 6, 0, call.dtype(0))


@lowers("com.microsoft.QLinearSigmoid", "com.microsoft.QLinearLeakyRelu")
def _qlinear_activation(call: Call) -> Result:
    fn, alpha = ("sigmoid", None) if "Sigmoid" in call.op else ("leaky_relu", call.number("alpha", 0.01))
    return _quantised(call, call.builder.unary(fn, _dequantised(call, 0, 1, 2, 0), alpha), 3, 0, call.dtype(0))


@lowers("com.microsoft.QLinearSoftmax")
def _qlinear_softmax(call: Call) -> Result:
    call.version = call.attr("opset")
    y = softmax(call, _dequantised(call, 0, 1, 2, 0))
    return _quantised(call, y, 3, 0, call.dtype(0))


@lowers("com.microsoft.QLinearAveragePool", "com.microsoft.QLinearGlobalAveragePool")
def _qlinear_pool(call: Call) -> Result:
    call.choice("channels_last", 0)
    y = (global_pool if "Global" in call.op else pool)(call, _dequantised(call, 0, 1, 2, 0))
    return _quantised(call, y, 3, 0, call.dtype(0))


@lowers("com.microsoft.QLinearConcat")
def _qlinear_concat(call: Call) -> Result:
    parts = [_dequantised(call, at, at + 1, at + 2, 0) for at in range(2, len(call.node.input), 3)]
    return _quantised(call, call.builder.concat(parts, call.attr("axis")), 0, 0, call.dtype(1))


@lowers("com.microsoft.DynamicQuantizeMatMul")
def _dynamic_matmul(call: Call) -> Result:
    y = matrix_product(call, call.input(0), _dequantised(call, 1, 2, 3, -1))
    return call.builder.binary("add", y, call.input(4)) if call.has(4) else y


@lowers("com.microsoft.MatMulIntegerToFloat")
def _matmul_to_float(call: Call) -> Result:
    y = matrix_product(call, _dequantised(call, 0, 2, 4, -2), _dequantised(call, 1, 3, 5, -1))
    return call.builder.binary("add", y, call.input(6)) if call.has(6) else y


@lowers("com.microsoft.DynamicQuantizeLSTM")
def _dynamic_lstm(call: Call) -> list[Result]:
    def weights(index: int, scale_index: int) -> str:
        """Stored as [D, inputs, 4 * H], with a scale for each direction or for each of its columns."""
        rows = call.constant(index, "the weights").transpose(0, 2, 1)
        scale, zero = (
            call.constant(at, "each scale").reshape(len(rows), -1, 1) for at in (scale_index, scale_index + 1)
        )
        values = np.ascontiguousarray(rows).astype(np.float32)
        values -= zero
        values *= scale
        return call.builder.constant(values, np.abs(scale))

    return recurrent_layer(call, "lstm", weights(1, 8), weights(2, 10))
