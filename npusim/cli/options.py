"""Options that mean the same in every command."""

from collections.abc import Callable
from typing import Any

import click

from npusim.chips import DEFAULT_CHIP
from npusim.cli.output import WANTS_JSON
from npusim.errors import UsageError
from npusim.files import parse_size

Decorator = Callable[[Any], Any]


def together(*decorators: Decorator) -> Decorator:
    def decorate(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def as_mapping(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    """The callback of a repeatable NAME=VALUE option."""
    mapping = {}
    for pair in pairs:
        name, equals, value = (part.strip() for part in pair.partition("="))
        if not (name and equals and value):
            raise UsageError(f"{option.opts[0]} takes {option.metavar}, not {pair!r}.")
        mapping[name] = value
    return mapping


def pairs_option(*names: str, metavar: str, help: str) -> Decorator:
    return click.option(*names, multiple=True, metavar=metavar, callback=as_mapping, help=f"{help} May be repeated.")


def _size(context: click.Context, option: click.Parameter, text: str | None) -> int | None:
    return None if text is None else parse_size(text)


def _kinds(context: click.Context, option: click.Parameter, lists: tuple[str, ...]) -> list[str]:
    return [kind.strip().lower() for kinds in lists for kind in kinds.split(",")]


def _remember_json(context: click.Context, option: click.Parameter, wanted: bool) -> bool:
    context.meta[WANTS_JSON] = wanted
    return wanted


def chip_options(default: str | None = DEFAULT_CHIP, without: str = DEFAULT_CHIP) -> Decorator:
    """Passes `chip` and `overrides`, the two arguments of `load_chip`."""
    meaning = f"A product, a SoC or a chip file.  [default: {without}]"
    return together(
        click.option("--chip", default=default, metavar="CHIP", help=meaning),
        pairs_option("--set", "overrides", metavar="KEY=VALUE", help="Override a chip parameter."),
    )


def pair_and_shape_options(required: bool) -> Decorator:
    return together(
        click.option("--from", "src", required=required, metavar="TYPE", help="The source type."),
        click.option("--to", required=required, metavar="TYPE", help="The destination type."),
        click.option("--shape", required=required, metavar="SHAPE", help="Such as 4096x4096, 4096,4096 or 16M."),
    )


json_option = click.option(
    "--json", "as_json", is_flag=True, is_eager=True, callback=_remember_json, help="Print one JSON object."
)
round_option = click.option(
    "--round", "mode", metavar="MODE", help="none, rint, floor, ceil, round, trunc, odd or hybrid."
)
cast_options = together(
    click.option(
        "--api",
        metavar="API",
        help="aclnn (the operator behind tensor.to()) or vector (Cast instructions).  [default: aclnn]",
    ),
    round_option,
    click.option(
        "--saturate/--no-saturate",
        default=None,
        help="Clamp on overflow, for floats and integers alike. Implies --api vector.",
    ),
)
scale_option = click.option(
    "--scale", metavar="SCALE", help="What shares a scale: row, tensor, column, group:N, block:RxC, mx or mx:N."
)
scale_options = together(
    scale_option,
    click.option(
        "--symmetric/--asymmetric", default=None, help="Symmetric scaling has no zero point.  [default: symmetric]"
    ),
    click.option("--algorithm", type=int, metavar="N", help="MX's scale_alg: 0, 1 or 2.  [default: 0]"),
)
cache_option = click.option(
    "--cache",
    metavar="STATE",
    help="The state of the L2 cache at the start: auto, warm, cold, dirty or bypass.  [default: auto]",
)
caches_options = together(
    cache_option,
    click.option(
        "--icache",
        metavar="STATE",
        help="The instruction cache: cold, as inside a model, or warm, as in a benchmark's loop.  [default: cold]",
    ),
)
tuning_options = together(
    click.option("--cores", type=int, metavar="N", help="Cores to use."),
    click.option("--tile", callback=_size, metavar="N", help="Elements in a tile, such as 8192 or 8K."),
    click.option(
        "--buffers", type=int, metavar="N", help="Buffers for each of input and output; 2 is double buffering."
    ),
    caches_options,
)
finding_options = together(
    click.option("--strict", is_flag=True, help="Turn warnings into errors."),
    click.option(
        "--allow",
        multiple=True,
        callback=_kinds,
        metavar="KIND",
        help="Treat this kind of error, such as race, as a warning.",
    ),
)
