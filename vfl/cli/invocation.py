"""From a command's function to its flags, and from any failure to one message and a status."""

import dataclasses
import functools
import inspect
import os
import traceback
from collections.abc import Callable
from importlib import import_module
from typing import Any

import typer

from he.errors import BackendError, HeError
from protocols.errors import InputError, VflError
from vfl.cli.terminal import PROGRESS


def parser(name: str) -> Any:
    """The command of this name, ready to parse its arguments."""
    app = typer.Typer(
        add_completion=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.command(name)(_with_flags(import_module(f"vfl.cli.{name}").command))
    return typer.main.get_command(app)


def invoke(name: str, arguments: list[str]) -> int:
    try:
        parser(name).main(arguments, prog_name=f"vfl {name}")
    except SystemExit as stop:
        return int(stop.code or 0)
    except Exception as error:
        return report(error)
    finally:
        PROGRESS.stop()
    return 0


def report(error: BaseException) -> int:
    """Show the one message for a failure, and return the exit status."""
    PROGRESS.stop()
    if os.environ.get("VFL_DEBUG"):
        traceback.print_exception(error)
    if isinstance(error, KeyboardInterrupt):
        PROGRESS.notice("Interrupted.")
        return 130
    if isinstance(error, VflError | HeError):
        message = str(error)
    elif isinstance(error, MemoryError):
        message = "This machine ran out of memory. Close other programs, or use a smaller table."
    elif isinstance(error, OSError) and error.strerror:
        message = f"{error.strerror}: {error.filename}." if error.filename else f"{error.strerror}."
    else:
        message = (
            f"Unexpected {type(error).__name__}: {error}\n"
            "This is a fault in vfl-toolkit. Run again with VFL_DEBUG=1 for details to report."
        )
    PROGRESS.notice(f"Error: {message}")
    return 2 if isinstance(error, InputError | BackendError) else 1


def _with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give Typer each field of a dataclass parameter as a flag, so that commands can share sets."""
    groups = {}
    parameters: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command, eval_str=True).parameters.items():
        group = parameter.annotation
        if isinstance(group, type) and dataclasses.is_dataclass(group):
            groups[name] = group
            parameters += inspect.signature(group, eval_str=True).parameters.values()
        else:
            parameters.append(parameter)

    @functools.wraps(command)
    def call(**values: Any) -> None:
        built = {
            name: group(**{f.name: values.pop(f.name) for f in dataclasses.fields(group)})
            for name, group in groups.items()
        }
        try:
            command(**values, **built)
        except KeyboardInterrupt as interrupt:  # Typer would swallow it
            raise SystemExit(report(interrupt)) from None

    flags = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    call.__signature__ = inspect.Signature(flags)  # type: ignore[attr-defined]
    call.__annotations__ = {flag.name: flag.annotation for flag in flags}
    return call
