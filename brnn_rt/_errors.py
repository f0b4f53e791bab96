class Error(Exception):
    """The base of everything that brnn_rt raises."""

    __module__ = "brnn_rt"


class ModelError(Error):
    """The model's file is missing, damaged or cannot be run."""

    __module__ = "brnn_rt"


class InputError(Error, ValueError):
    """A call's arguments are wrong, or past a limit."""

    __module__ = "brnn_rt"


class OutOfMemoryError(Error, MemoryError):
    """The system has no memory for the call. The model is unharmed."""

    __module__ = "brnn_rt"
