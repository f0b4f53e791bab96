"""brnn_rt as an `onnx.backend`, for ONNX's own test suite and for tools that take a backend."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend.base import Backend, BackendRep, namedtupledict

import brnn_rt

from .convert.conversion import convert_to_bytes


class PreparedModel(BackendRep):
    def __init__(self, model: brnn_rt.Model) -> None:
        self.model = model

    def run(self, inputs: Any, **_: Any) -> tuple[Any, ...]:
        """Takes a dict, a list in the graph's order, or one array."""
        if not isinstance(inputs, Mapping):
            arrays = [inputs] if isinstance(inputs, np.ndarray) else inputs
            names = [port.name for port in self.model.inputs]
            if len(arrays) != len(names):
                raise brnn_rt.InputError(f"expected the {len(names)} inputs {names}, got {len(arrays)}")
            inputs = dict(zip(names, arrays, strict=True))
        outputs = self.model.run(inputs)
        return tuple.__new__(namedtupledict("Outputs", list(outputs)), outputs.values())


class BrnnBackend(Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **options: Any) -> bool:
        try:
            cls.prepare(model, device, **options)
        except brnn_rt.Error:
            return False
        return True

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **options: Any) -> PreparedModel:
        """Options are `threads` and those of `convert`."""
        if not cls.supports_device(device):
            raise brnn_rt.InputError(f"the device is {device!r}, and only 'CPU' is supported")
        threads = options.pop("threads", None)
        return PreparedModel(brnn_rt.load(convert_to_bytes(model, **options), threads))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **options: Any,
    ) -> tuple[Any, ...]:
        feeds = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in feeds.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = helper.make_opsetid("", options.pop("opset_version", onnx.defs.onnx_opset_version()))
        model = helper.make_model(helper.make_graph([node], node.op_type, declared, outputs), opset_imports=[opset])
        return cls.prepare(model, device, **options).run(feeds)


is_compatible = BrnnBackend.is_compatible
prepare = BrnnBackend.prepare
run_model = BrnnBackend.run_model
run_node = BrnnBackend.run_node
supports_device = BrnnBackend.supports_device
