"""Plain text for a terminal."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: object) -> str:
    """One line in which a name or label from a user's file cannot move the cursor."""
    return _CONTROLS.sub(lambda match: ascii(match.group())[1:-1], str(text))


def complain(error: object) -> None:
    print("error:", "\n".join(map(printable, str(error).split("\n"))), file=sys.stderr)


def table(rows: Sequence[Sequence[object]]) -> str:
    """Aligned columns that are never wrapped or cut, so that names can be searched for and copied."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(f"  {'  '.join(map(str.ljust, row, widths))}".rstrip() for row in cells)


def quantity(count: float, unit: str = "") -> str:
    """Such as 4.2 MB."""
    for prefix, size in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if count >= size:
            return f"{count / size:.1f} {prefix}{unit}"
    return f"{count:.0f} {unit}".rstrip()
