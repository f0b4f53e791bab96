"""Operators that are lowered through the definition that onnx gives of them in simpler ones."""

from typing import Any

import onnx

from .call import Call, Result, lowers


def _type_of(call: Call, index: int) -> onnx.TypeProto:
    if not call.has(index):
        return onnx.TypeProto()
    shape = call.builder.shape(call.input(index))
    sizes = None if shape is None else [size if isinstance(size, int) else None for size in shape]
    code = onnx.helper.np_dtype_to_tensor_dtype(call.dtype(index))
    return onnx.helper.make_tensor_type_proto(code, sizes)


@lowers(
    *("Celu", "Shrink", "Swish", "MeanVarianceNormalization", "RMSNormalization"),
    *("HannWindow", "HammingWindow", "BlackmanWindow", "Attention", "RotaryEmbedding"),
)
def _by_definition(call: Call) -> list[Result]:
    try:
        schema: Any = onnx.defs.get_schema(call.op, call.version)
    except onnx.defs.SchemaError as error:
        raise ValueError(f"opset {call.version} has no such operator") from error
    unknown = call.attributes.keys() - schema.attributes.keys()
    if unknown:
        raise ValueError(f"it has no attribute {min(unknown)!r}")
    defaults = {name: entry.default_value for name, entry in schema.attributes.items() if entry.default_value.name}
    call.attributes = defaults | call.attributes
    if schema.has_function:
        return call.scope.call_function(call, schema.function_body)
    node = onnx.helper.make_node(call.op, call.node.input, call.node.output)
    for name, attribute in call.attributes.items():
        node.attribute.append(attribute)
        node.attribute[-1].name = name
    types = [_type_of(call, index).SerializeToString() for index in range(len(node.input))]
    body = schema.get_context_dependent_function(node.SerializeToString(), types)
    return call.scope.call_function(call, onnx.FunctionProto.FromString(body))
