"""What the commands' charts share."""

from __future__ import annotations

import io
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from brnn_rt import InputError

from .atomic import write_atomically
from .pipeline.files import check_destination

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PRECISION_COLOURS = {"fp32": "#0072b2", "int16": "#009e73", "int8": "#e69f00"}


def check_chart_destination(path: Path, sources: Iterable[object]) -> None:
    if path.suffix.lower() not in (".svg", ".png"):
        raise InputError(f"{path}: expected a chart's name to end in .svg or .png")
    check_destination(path, sources)


def save_chart(figure: Figure, path: Path) -> None:
    """The same figure gives the same bytes."""
    import matplotlib

    content, kind = io.BytesIO(), path.suffix[1:].lower()
    with matplotlib.rc_context({"svg.hashsalt": "brnn_rt"}):
        figure.savefig(content, format=kind, dpi=150, metadata={"Date": None})
    write_atomically(path, content.getvalue())
