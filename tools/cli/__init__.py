"""The `brnn` and `convert-model` commands. Exit status: 0 fine, 1 a check failed, 2 bad usage or input."""

from __future__ import annotations

import importlib
import io
import sys
from collections.abc import Callable
from typing import NoReturn

import brnn_rt
from brnn_rt._extras import missing_extra

from ..display import complain

# Each command is the function of its name in this module, which is imported only when it is needed.
_COMMANDS = {
    "convert": ".convert",
    "validate": ".validate",
    "run": ".run",
    "inspect": ".inspect",
    "tune": "..tune.command",
    "bench": "..bench.command",
    "demo": ".demo",
}


def main() -> NoReturn:
    _guard(_dispatch, sys.argv[1:])


def convert_model() -> NoReturn:
    _guard(_convert_alone, sys.argv[1:])


def _guard(action: Callable[[list[str]], None], arguments: list[str]) -> NoReturn:
    # A label that the terminal's encoding lacks must not end a long job.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        action(arguments)
    except KeyboardInterrupt:
        sys.exit(130)
    except ModuleNotFoundError as error:
        complain(missing_extra(error, "this command"))
    except (brnn_rt.Error, OSError, MemoryError) as error:
        complain(str(error) or "out of memory")
    else:
        sys.exit(0)
    sys.exit(2)


def _dispatch(arguments: list[str]) -> None:
    # These two need only NumPy.
    if arguments == ["--version"]:
        print(f"brnn_rt {brnn_rt.__version__}")
        return
    if arguments == ["demo"]:
        from ..demo import show

        show()
        return
    import typer

    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, no_args_is_help=True)
    app.callback(
        help="Convert, check and run bidirectional recurrent networks. `brnn --version` prints the version.",
        context_settings={"help_option_names": ["-h", "--help"]},
    )(lambda: None)
    for name in arguments[:1] if arguments and arguments[0] in _COMMANDS else _COMMANDS:
        app.command(name)(getattr(importlib.import_module(_COMMANDS[name], __name__), name))
    app(arguments, "brnn")


def _convert_alone(arguments: list[str]) -> None:
    import typer

    from .convert import convert

    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command(context_settings={"help_option_names": ["-h", "--help"]})(convert)
    app(arguments, "convert-model")
