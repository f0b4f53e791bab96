"""Runs a model on raw audio as it arrives."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from brnn_rt import Model

from ..arrays import Arrays
from .files import as_inputs, naming, settings_for
from .windows import Window, name_outputs


@dataclass(frozen=True)
class RawFormat:
    sample_type: str = "s16"
    # None is the model's.
    rate: int | None = None
    channels: int = 1


def listen(model: Model, source: Any, raw: RawFormat, window: Window | None) -> Iterator[Arrays]:
    """Blocks of outputs for a buffered binary file. Without a window there is one, when the input ends."""
    from .audio import prepare, read_raw

    with naming("standard input"):
        settings = settings_for(model, "audio")
        blocks = prepare(read_raw(source, raw.sample_type, raw.channels), raw.rate or settings["sample_rate"], settings)
        if window is None:
            yield model.run(as_inputs(model, np.concatenate(list(blocks), axis=settings["axes"].index("t"))))
            return
        stream = window.open(model)
        for block in blocks:
            yield name_outputs(stream, stream.push(block))
        yield name_outputs(stream, stream.flush())
