import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

import brnn_rt
from brnn_rt import InputError, Model
from brnn_rt._extras import import_tools

from ..display import complain
from ..pipeline import Answer, Window, find_files, predict
from ..pipeline.live import RawFormat, listen
from .options import Blend, Chunk, History, Lookahead, ModelFile, Precision, Threads
from .progress import progress
from .results import Results

_RAW = "Raw audio on standard input (little-endian)"
_STANDARD_INPUT = Path("-")


def run(
    model: ModelFile,
    inputs: Annotated[
        list[Path], typer.Argument(help="Arrays (.npy, .npz), pictures, recordings, folders, or - for raw audio.")
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="An .npz, .npy or .jsonl file, or a folder for .npz files.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", "--jsonl", help="Print JSON Lines instead of text.")] = False,
    beam: Annotated[int | None, typer.Option(min=1, help="Decode CTC by a beam search of this width.")] = None,
    precision: Precision = None,
    threads: Threads = None,
    dask: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Spread the files over a Dask cluster.")] = None,
    chunk: Chunk = None,
    lookahead: Lookahead = None,
    history: History = None,
    blend: Blend = False,
    raw_format: Annotated[Literal["s16", "s32", "f32"], typer.Option(help="The type.", rich_help_panel=_RAW)] = "s16",
    raw_rate: Annotated[
        int | None, typer.Option(min=1, max=10**6, help="In Hz.", show_default="the model's", rich_help_panel=_RAW)
    ] = None,
    raw_channels: Annotated[int, typer.Option(min=1, max=1024, help="They are averaged.", rich_help_panel=_RAW)] = 1,
) -> None:
    """Run a model on files, and print text or labelled segments, or write arrays."""
    loaded = brnn_rt.load(model, threads, precision)
    window = Window.from_options(chunk, lookahead, history, blend)
    if beam and "blank" not in loaded.metadata:
        raise InputError("--beam is for a CTC model with labels; convert it with --labels")
    if _STANDARD_INPUT in inputs:
        if len(inputs) > 1 or dask:
            raise InputError("standard input (-) goes with neither other inputs nor --dask")
        with Results(loaded, model, inputs, output, as_json) as results:
            blocks = listen(loaded, sys.stdin.buffer, RawFormat(raw_format, raw_rate, raw_channels), window)
            results.add_live(blocks, beam)
        return

    files = find_files(inputs, loaded)
    if window:
        window.check(loaded)
    job = partial(predict, window=window, beam=beam)
    failures = 0
    is_named = len(inputs) > 1 or inputs[0].is_dir()
    bar = progress("running", len(files) if len(files) > 1 else None)
    with Results(loaded, model, files, output, as_json, is_named) as results, bar as show:
        if dask:
            answers = import_tools("cluster", "--dask", "dask").map_files(dask, loaded, job, files)
        else:
            answers = (_attempt(job, loaded, file) for file in files)
        for done, (file, answer) in enumerate(zip(files, answers, strict=True), 1):
            show(done)
            if isinstance(answer, brnn_rt.Error):
                failures += 1
                results.add_failure(file, answer)
            else:
                results.add(file, answer)
    if failures:
        if len(files) > 1:
            complain(f"{failures} of {len(files)} files failed")
        raise typer.Exit(2)


def _attempt(job: Callable[[Model, Path], Answer], model: Model, file: Path) -> Answer | brnn_rt.Error:
    try:
        return job(model, file)
    except brnn_rt.Error as error:
        return error
