from pathlib import Path
from typing import Annotated, Literal

import typer

from ..display import complain
from .options import PrecisionName
from .progress import progress

_ANSWER = "From output to answer"
_INPUT = "From file to input"


def convert(
    source: Annotated[Path, typer.Argument(metavar="SOURCE", help="The ONNX file.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The file to write.", show_default="SOURCE, as .brnn")
    ] = None,
    precision: Annotated[PrecisionName, typer.Option(help="The type of the weights and their products.")] = "fp32",
    time_axis: Annotated[int | None, typer.Option(help="The input's time axis, if the one found is wrong.")] = None,
    narrow_float64: Annotated[bool, typer.Option("--narrow-float64", help="Run a float64 model in float32.")] = False,
    check: Annotated[bool, typer.Option(help="Compare with the source in ONNX Runtime before writing.")] = True,
    labels: Annotated[
        Path | None, typer.Option(help="A UTF-8 file with one label a line.", rich_help_panel=_ANSWER)
    ] = None,
    blank: Annotated[
        Literal["first", "last"] | None,
        typer.Option(help="Where the CTC blank is among the classes.", show_default="first", rich_help_panel=_ANSWER),
    ] = None,
    crf: Annotated[
        Path | None,
        typer.Option(help="An .npz of transitions, start_transitions and end_transitions.", rich_help_panel=_ANSWER),
    ] = None,
    image_height: Annotated[
        int | None, typer.Option(help="Pictures are scaled to this height.", rich_help_panel=_INPUT)
    ] = None,
    image_layout: Annotated[
        str | None, typer.Option(help="The axes, such as bchw, if the summary's are wrong.", rich_help_panel=_INPUT)
    ] = None,
    mean: Annotated[
        str | None, typer.Option(metavar="X[,X,X]", help="Taken from pixels scaled to 0-1.", rich_help_panel=_INPUT)
    ] = None,
    std: Annotated[
        str | None, typer.Option(metavar="X[,X,X]", help="Pixels are then divided by this.", rich_help_panel=_INPUT)
    ] = None,
    bgr: Annotated[bool, typer.Option("--bgr", help="Blue comes first, as in OpenCV.", rich_help_panel=_INPUT)] = False,
    sample_rate: Annotated[
        int | None, typer.Option(help="Recordings are resampled to this rate, in Hz.", rich_help_panel=_INPUT)
    ] = None,
    hop: Annotated[
        int | None, typer.Option(help="New samples in each frame, if the model takes frames.", rich_help_panel=_INPUT)
    ] = None,
) -> None:
    """Convert an ONNX model to a .brnn file, with its labels and preprocessing."""
    from .. import package

    try:
        with progress("converting"):
            conversion = package.convert(
                source,
                output or source.parent / f"{source.stem}.brnn",
                precision,
                time_axis=time_axis,
                narrow_float64=narrow_float64,
                check=check,
                labels=labels,
                blank=blank,
                crf=crf,
                image_height=image_height,
                image_layout=image_layout,
                mean=_numbers(mean, "--mean"),
                std=_numbers(std, "--std"),
                bgr=bgr,
                sample_rate=sample_rate,
                hop=hop,
            )
    except package.CheckFailedError as error:
        complain(error)
        raise typer.Exit(1) from None
    print(conversion)


def _numbers(text: str | None, option: str) -> list[float] | None:
    try:
        return None if text is None else [float(part) for part in text.split(",")]
    except ValueError:
        raise typer.BadParameter(
            f"expected one number, or three with commas; got {text!r}", param_hint=option
        ) from None
