"""Writes files whole or not at all."""

import os
import secrets
import shutil
from pathlib import Path

import brnn_rt


def write_atomically(path: Path, content: bytes) -> None:
    """Leaves either the old file or the new one at `path`, whatever happens."""
    try:
        target = Path(os.path.realpath(path))
        if target.exists() and not target.is_file():
            raise brnn_rt.InputError(f"cannot write {path}: it is not a regular file")
        _replace(target, content)
    except OSError as error:
        raise brnn_rt.InputError(f"cannot write {path}: {error.strerror}") from error


def _replace(target: Path, content: bytes) -> None:
    temporary = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with temporary.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
