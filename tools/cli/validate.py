import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

import brnn_rt

from ..pipeline import find_files
from ..pipeline.files import check_destination
from .options import Blend, Chunk, History, Json, Lookahead, ModelFile, Precision, Threads
from .progress import progress

_BOUND = "Fail past this {}. Either option replaces both defaults."


def validate(
    model: ModelFile,
    reference: Annotated[
        str, typer.Option("--reference", "-r", help="An .onnx, .npz, .keras, .pt2 or .pt file, or FILE.py:NAME.")
    ],
    inputs: Annotated[
        list[Path] | None, typer.Argument(help="Arrays, pictures, recordings or folders.", show_default="random ones")
    ] = None,
    tolerance: Annotated[
        float | None, typer.Option(help=_BOUND.format("max error"), show_default="by precision")
    ] = None,
    rms_tolerance: Annotated[
        float | None, typer.Option(help=_BOUND.format("RMS error"), show_default="by precision")
    ] = None,
    truth: Annotated[Path | None, typer.Option(help="A text file with the true answer for each input.")] = None,
    steps: Annotated[
        list[int] | None, typer.Option(min=1, max=1_000_000, help="A length for random inputs; may be repeated.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="For the random inputs.")] = 0,
    report: Annotated[Path | None, typer.Option(help="Write an HTML page with plots.")] = None,
    as_json: Json = False,
    allow_pickle: Annotated[
        bool, typer.Option("--allow-pickle", help="Open a reference that can run code: .pt, .pt2, .h5.")
    ] = False,
    precision: Precision = None,
    threads: Threads = None,
    chunk: Chunk = None,
    lookahead: Lookahead = None,
    history: History = None,
    blend: Blend = False,
) -> None:
    """Compare a model with a reference, and find where they part. Exits with 1 past the tolerance."""
    from ..validate import validate as compare

    loaded = brnn_rt.load(model, threads, precision)
    files = find_files(inputs, loaded) if inputs else None
    if report:
        check_destination(report, [model])
    with progress("validating", (files and len(files)) or None) as show:

        def watch(cases: Iterable[Any]) -> Iterator[Any]:
            for done, case in enumerate(cases):
                show(done)
                yield case

        result = compare(
            loaded,
            reference,
            files,
            chunk=chunk,
            lookahead=lookahead,
            history=history,
            blend=blend,
            tolerance=tolerance,
            rms_tolerance=rms_tolerance,
            truth=truth,
            sizes=[(count, rows) for count in steps or () for rows in (1, 2)],
            seed=seed,
            allow_pickle=allow_pickle,
            report=report,
            name=model.name,
            watch=watch,
        )
    print(json.dumps(result.to_json(), indent=2) if as_json else result)
    if not result.passed:
        raise typer.Exit(1)
