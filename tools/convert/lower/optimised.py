"""Operators that ONNX Runtime writes when it saves a model that it has optimised."""

from .call import Call, Result, UnsupportedError, lowers
from .elementwise import ACTIVATIONS
from .products import gemm, matrix_product
from .windows import convolution


def _activated(call: Call, x: str, parameters: list[float]) -> str:
    name = call.attr("activation", None)
    if name is None:
        return x
    if name not in (*ACTIVATIONS, "Clip"):
        raise UnsupportedError(f"the activation {name!r} is not supported")
    fn, defaults = ACTIVATIONS.get(name, ("clip", ()))
    return call.builder.unary(fn, x, *parameters, *defaults[len(parameters) :])


@lowers("com.microsoft.FusedConv")
def _fused_conv(call: Call) -> Result:
    y = convolution(call, call.input(0), call.input(1), call.optional(2))
    y = call.builder.binary("add", y, call.input(3)) if call.has(3) else y
    return _activated(call, y, call.attr("activation_params", []))


@lowers("com.microsoft.FusedGemm")
def _fused_gemm(call: Call) -> Result:
    _, defaults = ACTIVATIONS.get(call.attr("activation", ""), ("", ()))
    pairs = zip(("activation_alpha", "activation_beta"), defaults, strict=False)
    return _activated(call, gemm(call), [call.number(name, default) for name, default in pairs])


@lowers("com.microsoft.FusedMatMul")
def _fused_matmul(call: Call) -> Result:
    def operand(index: int, letter: str) -> str:
        x = call.input(index)
        x = call.move_axis(x, 0, -2) if call.flag(f"transBatch{letter}") else x
        return call.move_axis(x, -1, -2) if call.flag(f"trans{letter}") and call.rank(x) > 1 else x

    return call.builder.binary("mul", matrix_product(call, operand(0, "A"), operand(1, "B")), call.number("alpha", 1))


@lowers("com.microsoft.QuickGelu")
def _quick_gelu(call: Call) -> Result:
    b, x = call.builder, call.input(0)
    return b.binary("mul", x, b.unary("sigmoid", b.binary("mul", x, call.number("alpha", 1.702))))


@lowers("com.microsoft.BiasGelu")
def _bias_gelu(call: Call) -> Result:
    return call.builder.unary("gelu", call.builder.binary("add", call.input(0), call.input(1)))


@lowers("com.microsoft.SkipLayerNormalization")
def _skip_layer_norm(call: Call) -> Result:
    b = call.builder
    x = b.binary("add", call.input(0), call.input(1))
    inputs = [b.binary("add", x, call.input(4)) if call.has(4) else x, call.input(2), call.optional(3)]
    return b.add("normalise", inputs, first_axis=-1, last_axis=-1, epsilon=call.number("epsilon", 1e-12))
