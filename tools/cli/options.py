"""Options that the commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

_STREAM = "Streaming (any of these streams the input; all count recurrent steps)"
PrecisionName = Literal["fp32", "int16", "int8"]

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A .brnn file, or an ONNX file to convert in memory.")]
Threads = Annotated[int | None, typer.Option(help="The most threads to use.", show_default="by the CPUs")]
Precision = Annotated[PrecisionName | None, typer.Option(help="Run at this precision.", show_default="as stored")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]
Chunk = Annotated[
    int | None, typer.Option(help="Steps made final at once.", show_default="32", rich_help_panel=_STREAM)
]
Lookahead = Annotated[
    int | None, typer.Option(help="Steps of the future that a chunk sees.", show_default="16", rich_help_panel=_STREAM)
]
History = Annotated[
    int | None,
    typer.Option(help="Steps of the past that a chunk sees.", show_default="carry the state", rich_help_panel=_STREAM),
]
Blend = Annotated[
    bool, typer.Option("--blend", help="Average overlapping windows; needs --history.", rich_help_panel=_STREAM)
]
