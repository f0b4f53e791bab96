from pathlib import Path
from typing import Annotated

import typer

from ..demo import show


def demo(
    picture: Annotated[
        Path | None, typer.Argument(help="One line of dark, printed English text.", show_default="a built-in line")
    ] = None,
) -> None:
    """Read a line of text with the built-in model: all at once, then as a stream."""
    show(picture)
