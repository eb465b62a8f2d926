"""The `npusim` command. Each subcommand is the `command` of the module with its name."""

import importlib
from typing import Any

import click

from npusim import __version__
from npusim.cli.output import INTERRUPTED, report_error, show_json_error, tell
from npusim.cpp.errors import CrashError
from npusim.errors import NpusimError, ProgramError

COMMANDS = (
    "cast",
    "quantize",
    "estimate",
    "run",
    "audit",
    "check",
    "chips",
    "explain",
    "sweep",
    "tune",
    "replay",
    "calibrate",
)


class _Commands(click.Group):
    """Imports only the subcommand that runs, so that the quick ones stay quick."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return importlib.import_module(f"{__name__}.{cmd_name}").command if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except NpusimError as error:
            report_error(error)
            ctx.exit(1 if isinstance(error, ProgramError | CrashError) else 2)
        except click.UsageError as error:
            show_json_error(error.format_message())
            raise
        except KeyboardInterrupt:
            tell("Interrupted.")
            ctx.exit(INTERRUPTED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="npusim")
def main() -> None:
    """Simulate casts on the Ascend NPU's vector unit: exact bits, estimated cycles, and faults.

    The exit status is 0 for success, 1 when the answer is no, and 2 for bad usage or unreadable input.
    """
