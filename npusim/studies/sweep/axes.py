"""What each varied name means. Misspelt values are refused here, before any point runs."""

import os
from collections import Counter
from collections.abc import Callable, Collection
from typing import Any, Literal, NamedTuple

from npusim.chips import PARAMETERS, Chip, load_chip, products
from npusim.chips.multiples import as_multiple, scaled
from npusim.chips.validation import TABLES
from npusim.errors import UsageError, unknown_name
from npusim.files import parse_shape
from npusim.numerics import parse_mode, parse_type
from npusim.operators.launch import chosen_api
from npusim.operators.quantisers.scheme import Scheme, names_a_scheme
from npusim.studies.sweep.values import as_number, shape_label
from npusim.timing import CACHE_STATES, ICACHE_STATES

STOCK = "stock"  # leaves a choice to the operator
MEASURES = (
    "time_us",
    "cycles",
    "speedup",
    "bottleneck",
    "gbs",
    "typical_error",
    "rough",
    "reason",
    "error_is_measured",
)

Target = Literal["setting", "override", "parameter"]


class Choice(NamedTuple):
    """One value on an axis: what the row shows, and what the simulation gets."""

    label: Any
    value: Any


class Axis(NamedTuple):
    """It sets `key`: an argument of `estimate`, a chip's parameter, or a trace's."""

    name: str
    target: Target
    key: str
    choices: list[Choice]


def _chip(value: Any) -> Choice:
    # A chip file is read here, since a worker may not have it. A shipped chip travels by name.
    chip = load_chip(value)
    changes = "".join(f" {key}={each}" for key, each in chip.overrides.items() if "name" not in chip.overrides)
    label = chip.name + changes if isinstance(value, Chip) else os.fspath(value)
    return Choice(label, chip if chip.overrides else chip.name)


def _shape(value: Any) -> Choice:
    shape = parse_shape(value)
    return Choice(value if isinstance(value, str) else shape_label(shape), shape)


def _word(parse: Callable[[Any], str]) -> Callable[[Any], Choice]:
    return lambda value: Choice(parse(value), parse(value))


def _one_of(what: str, names: Collection[str], value: Any) -> str:
    if (name := str(value).strip().lower()) not in names:
        raise unknown_name(what, value, names)
    return name


def _saturate(value: Any) -> Choice:
    on = _one_of("value of saturate", ("true", "false", "yes", "no", "on", "off", "1", "0"), value)
    saturates = on in ("true", "yes", "on", "1")
    return Choice(saturates, saturates)


def _count(name: str) -> Callable[[Any], Choice]:
    def choice(value: Any) -> Choice:
        if value is None or str(value).strip().lower() in (STOCK, "auto", "default"):
            return Choice(STOCK, None)
        number = as_number(value)
        if isinstance(number, bool) or not isinstance(number, int) or number < 1:
            raise UsageError(f"{name} must be a whole number of at least 1, or {STOCK}, not {value!r}.")
        return Choice(number, number)

    return choice


SETTINGS: dict[str, Callable[[Any], Choice]] = {
    "chip": _chip,
    "cache": _word(lambda value: _one_of("cache state", CACHE_STATES, value)),
    "icache": _word(lambda value: _one_of("state of the instruction cache", ICACHE_STATES, value)),
    "shape": _shape,
    "src": _word(lambda value: parse_type(value).name),
    "to": _word(lambda value: str(Scheme.of(value)) if names_a_scheme(value) else parse_type(value).name),
    "scale": _word(lambda value: Scheme.of("int8", value).scale),
    "api": _word(lambda value: chosen_api(value, None, None)),
    "mode": _word(parse_mode),
    "saturate": _saturate,
    **{name: _count(name) for name in ("cores", "tile", "buffers")},
}
TRACE_SETTINGS = ("chip", "cache", "icache")
OPTIONS = {"src": "from", "mode": "round"}  # settings that the command spells otherwise
_OPTION_NAMES = {option: key for key, option in OPTIONS.items()}


def axis_of(name: str, given: list[Any], chip: Chip, trace_parameters: Collection[str] | None) -> Axis:
    """`chip` is one to try a parameter's values on. `trace_parameters` is None for the operator."""
    name, target, key = _meaning(name.strip(), trace_parameters)
    if target == "setting":
        if key == "chip":
            given = [each for value in given for each in (products() if str(value).lower() == "all" else [value])]
        choices = [SETTINGS[key](value) for value in given]
    else:
        choices = [Choice(number, number) for number in map(as_number, given)]
        (_check_override if target == "override" else _check_parameter)(key, [each.value for each in choices], chip)
    _check_distinct(name, key, [choice.label for choice in choices])
    return Axis(name, target, key, choices)


def program_axis(name: str, given: list[Any], chip: Chip, parameters: Collection[str]) -> Axis:
    """A program's `{name}` takes any values. `{chip}`, `{cache}` and `{icache}` set those of the simulation too."""
    name = name.strip()
    if name in MEASURES:
        raise UsageError(f"{name} is a column of every sweep. Give the parameter another name.")
    if name in parameters and name not in TRACE_SETTINGS:
        values = list(map(as_number, given))
        _check_distinct(name, name, values)
        return Axis(name, "parameter", name, [Choice(value, value) for value in values])
    figure = name.lower().replace("-", "_").removeprefix("chip.").partition(".")[0]
    is_chips = figure in (*PARAMETERS, *TABLES) and name not in SETTINGS
    if not (is_chips or figure in TRACE_SETTINGS):
        raise UsageError(
            f"Nothing uses {name}. Write {{{name}}} in the program's arguments after --, or in a -D. "
            "Besides those, a sweep can vary chip, cache, icache, and as chip.NAME what `npusim chips` lists."
        )
    return axis_of(name, given, chip, ())


def _check_distinct(name: str, key: str, labels: list[Any]) -> None:
    for label, times in Counter(map(str, labels)).items():
        if times > 1:
            hint = " Commas separate values: write a shape as 4096x4096 or (4096,4096)." if key == "shape" else ""
            raise UsageError(f"{name} has the value {label} twice.{hint}")


def _meaning(name: str, trace_parameters: Collection[str] | None) -> tuple[str, Target, str]:
    """A trace's parameter comes before a setting, and that before a chip's parameter, unless a prefix says."""
    own = name.removeprefix("trace.")
    if own in (trace_parameters or ()):
        return f"trace.{own}" if own in MEASURES else name, "parameter", own
    name = name.lower().replace("-", "_")
    key = _OPTION_NAMES.get(name, name)
    settings = SETTINGS if trace_parameters is None else TRACE_SETTINGS
    if key in settings:
        return name, "setting", key
    figure = name.removeprefix("chip.")
    if figure in PARAMETERS or figure.partition(".")[0] in TABLES:
        return name, "override", figure
    if key in SETTINGS:
        offered = ", ".join(trace_parameters or ()) or "none"
        raise UsageError(f"{name} belongs to the cast operator. This trace's own parameters are: {offered}.")
    offered = ", ".join([*(trace_parameters or ()), *(OPTIONS.get(key, key) for key in settings)])
    advice = f"Vary {offered}, or a parameter that `npusim chips NAME` lists."
    raise unknown_name("axis", name, [*(trace_parameters or ()), *settings, *_OPTION_NAMES, *PARAMETERS], advice)


def _check_override(key: str, values: list[Any], chip: Chip) -> None:
    numbers = [value for value in values if isinstance(value, int | float)]
    # Building a chip takes a while, so a long range is tried at its ends.
    for value in [min(numbers), max(numbers)] if len(numbers) == len(values) > 64 else values:
        factor = as_multiple(value)
        load_chip(chip, {key: value if factor is None else scaled(chip, key, factor)})


def _check_parameter(key: str, values: list[Any], chip: Chip) -> None:
    for value in values:
        if not isinstance(value, int | float):
            raise UsageError(f"The trace's parameter {key} takes numbers, such as 4096 or 8K, not {value!r}.")
