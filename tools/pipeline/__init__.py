"""From a file to an answer: the steps before and after a model runs."""

from __future__ import annotations

import brnn_rt
from brnn_rt import Model

from .answers import Answer, Segment, read_answer
from .files import PathLike, find_files, naming, read_inputs
from .samples import generate_inputs
from .windows import Window, run_windows

__all__ = [
    "Answer",
    "Segment",
    "Window",
    "find_files",
    "generate_inputs",
    "predict",
    "read_answer",
    "read_inputs",
    "run_windows",
]


def predict(model: Model | PathLike, file: PathLike, window: Window | None = None, beam: int | None = None) -> Answer:
    """Runs a model on a picture, a recording or arrays, and decodes the result with the labels that it carries.

    With a `window` the file is streamed. With `beam`, CTC is decoded by a beam search of that width.
    """
    model = model if isinstance(model, Model) else brnn_rt.load(model)
    feeds = read_inputs(model, file)
    with naming(file):
        outputs = model.run(feeds) if window is None else run_windows(model, feeds, window)
        return read_answer(model, outputs, feeds, beam)
