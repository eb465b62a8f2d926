"""The commands, from their help texts."""

import inspect
import re
from collections.abc import Iterator

import click

from benchmarks.markdown import table
from npusim.cli import COMMANDS, main


def parts() -> Iterator[str]:
    yield "# Commands"
    yield "`python -m npusim` is the same as `npusim`. [Reports](reports.md) has the exit statuses and the JSON keys."
    for name in COMMANDS:
        command = main.get_command(click.Context(main), name)
        context = click.Context(command)
        yield f"## {name}"
        yield f"```text\nnpusim {name} {' '.join(command.collect_usage_pieces(context))}\n```"
        for paragraph in inspect.cleandoc(command.help).split("\n\n"):
            is_verbatim = paragraph.startswith("\b")
            yield f"```text{paragraph[1:]}\n```" if is_verbatim else _as_markdown(paragraph)
        options = [each for each in command.params if isinstance(each, click.Option)]
        records = filter(None, (option.get_help_record(context) for option in options))
        rows = [(f"`{_one_cell(flags)}`", _as_markdown(_one_cell(meaning))) for flags, meaning in records]
        yield table(("Option", "Meaning"), rows)


def _one_cell(text: str) -> str:
    return " ".join(text.replace("|", ", ").split())


def _as_markdown(text: str) -> str:
    """Options become code, and what looks like markup stays text."""
    pieces = text.split("`")
    for position in range(0, len(pieces), 2):
        escaped = pieces[position].replace("*", "\\*").replace("<", "&lt;")
        pieces[position] = re.sub(r"(?<![\w-])--[a-z][\w-]*", r"`\g<0>`", escaped)
    return "`".join(pieces)
