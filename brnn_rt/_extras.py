"""The one way from the runtime into its tools, which need more than NumPy."""

from __future__ import annotations

import importlib
from types import ModuleType

from ._errors import Error


def import_tools(module: str, purpose: str, extra: str = "tools") -> ModuleType:
    """Imports brnn_rt.tools.`module`, or says which extra `purpose` needs."""
    try:
        return importlib.import_module(f"brnn_rt.tools.{module}")
    except ModuleNotFoundError as error:
        raise missing_extra(error, purpose, extra) from None


def missing_extra(error: ModuleNotFoundError, purpose: str, extra: str = "tools") -> Error:
    return Error(f'{purpose} needs the {extra} extra ({error.name} is missing): pip install "brnn_rt[{extra}]"')
