"""Tells a reference's failures from the model's."""

from collections.abc import Iterator
from contextlib import contextmanager

from brnn_rt import Error, InputError


class ReferenceFailed(InputError):
    """The reference itself could not be opened, or could not run an input."""


@contextmanager
def blame(what: str) -> Iterator[None]:
    """Other people's code may raise anything."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        raise ReferenceFailed(f"{what}: {type(error).__name__}: {' '.join(str(error).split())}") from error
