"""Matrix products."""

from .call import Call, Result, lowers


def matrix_product(call: Call, a: str, b: str) -> str:
    builder = call.builder
    if builder.fact(a).dtype == "float32":
        return builder.add("matmul", [a, b])
    # The core multiplies only float matrices, in which large integers would be rounded.
    vector_a, vector_b = call.rank(a) == 1, call.rank(b) == 1
    a, b = builder.unsqueeze(a, [0] * vector_a), builder.unsqueeze(b, [1] * vector_b)
    terms = builder.binary("mul", builder.unsqueeze(a, [-1]), builder.unsqueeze(b, [-3]))
    return builder.squeeze(builder.reduce("sum", terms, [-2], False), [-2] * vector_a + [-1] * vector_b)


@lowers("MatMul")
def _matmul(call: Call) -> Result:
    return matrix_product(call, call.input(0), call.input(1))


@lowers("Gemm")
def gemm(call: Call) -> str:
    b, x, w, bias = call.builder, call.input(0), call.input(1), call.optional(2)
    if call.flag("transA") and call.rank(x) > 1:
        x = call.move_axis(x, -1, -2)
    y = matrix_product(call, x, b.transpose(w, [1, 0]) if call.flag("transB") else w)

    def scaled(value: str, factor: float) -> str:
        return value if factor == 1 else b.cast(b.binary("mul", b.cast(value, "float32"), factor), b.fact(value).dtype)

    y, beta = scaled(y, call.number("alpha", 1)), call.number("beta", 1)
    return b.binary("add", y, scaled(bias, beta)) if bias and beta else y
