"""The converter, which starts in `conversion`.

That imports onnx, which takes up to a second, so it is not imported here: tools that only read a program skip it.
"""

from .limits import Limits

__all__ = ["Limits"]
