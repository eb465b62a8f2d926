"""How each kind of instruction field is read from a trace and written to one."""

import json
import re
from collections.abc import Callable
from types import NoneType
from typing import Any, Literal, NamedTuple, get_args, get_origin

from npusim.isa.copies import Padding
from npusim.isa.instruction import VENDOR_PIPE_NAMES, Pipe
from npusim.isa.lanes import Extent, Repeats, Stride
from npusim.isa.operands import Operand
from npusim.isa.ordering import Flag
from npusim.isa.row import Choice
from npusim.numerics import DType
from npusim.numerics.chains import Step, parse_chain
from npusim.trace.affine import fixed
from npusim.trace.expressions import Expression, Listing, Variables
from npusim.trace.limits import MOST_NUMBER
from npusim.trace.scope import Arguments, Scope, parsed
from npusim.trace.tokens import NAME, Mistake, unknown

_PIPES = {name: pipe for pipe, name in VENDOR_PIPE_NAMES.items()}
_EVENTS = {f"{source}_{target}": (_PIPES[source], _PIPES[target]) for source in _PIPES for target in _PIPES}
_MOST_IN_REGISTER = 2**32 - 1
EXTENT_KEYS = ("count", "mask", "repeats", "strides", "counter")


class Codec(NamedTuple):
    read: Callable[[Expression, Variables], Any]
    write: Callable[[Any], str]


def spelled(name: str) -> str:
    return name if re.fullmatch(NAME, name) and name.isascii() else json.dumps(name)


def one_of(what: str, choices: tuple[str, ...]) -> Codec:
    def read(expression: Expression, variables: Variables) -> str:
        word = expression.word(f"one of {', '.join(choices)}")
        if word.lower() not in choices:
            raise unknown(expression.column, what, word, choices)
        return word.lower()

    return Codec(read, spelled)


def _spelled_freely(what: str, parse: Callable[[str], str]) -> Codec:
    return Codec(lambda expression, _: parsed(expression.column, parse, expression.word(f"a {what}")), str)


def steps_between(src: DType, dst: DType) -> Codec:
    def read(expression: Expression, variables: Variables) -> tuple[Step, ...]:
        steps = parsed(expression.column, lambda text: parse_chain(text, src), expression.word("steps in quotes"))
        if steps[-1].dst is not dst:
            raise Mistake(expression.column, f"Expected steps that end in {dst}, not in {steps[-1].dst}.")
        return steps

    return Codec(read, lambda steps: spelled(" ".join(map(str, steps))))


def _read_scalar(expression: Expression, variables: Variables) -> complex:
    if isinstance(expression, Listing):
        real, imaginary = expression.items("[real, imaginary]", 2)
        return complex(fixed(real.number(variables)), fixed(imaginary.number(variables)))
    return fixed(expression.number(variables))


def _write_scalar(value: Any) -> str:
    if isinstance(value, complex):
        return f"[{value.real!r}, {value.imag!r}]"
    return str(int(value)) if isinstance(value, int) and abs(value) <= MOST_NUMBER else repr(float(value))


def _read_padding(expression: Expression, variables: Variables) -> Padding:
    what = "[left, right] or [left, right, value]"
    left, right, *value = expression.items(what, 3 if len(expression.items(what)) > 2 else 2)
    return Padding(left.integer(variables), right.integer(variables), *(_read_scalar(v, variables) for v in value))


def _read_cycles(expression: Expression, variables: Variables) -> float:
    value = float(fixed(expression.number(variables)))
    if not 0 <= value <= 1e12:
        raise Mistake(expression.column, f"Expected cycles from 0 to 1e12, not {value:g}.")
    return value


CYCLES = Codec(_read_cycles, _write_scalar)
_BY_TYPE: dict[object, Codec] = {
    int: Codec(lambda expression, variables: expression.integer(variables), str),
    float: Codec(lambda expression, variables: float(fixed(expression.number(variables))), _write_scalar),
    complex: Codec(_read_scalar, _write_scalar),
    bool: Codec(lambda expression, variables: bool(fixed(expression.number(variables))), lambda on: str(on).lower()),
    tuple[int, ...]: Codec(
        lambda expression, variables: tuple(item.integer(variables) for item in expression.items("a list of numbers")),
        lambda numbers: str(list(map(int, numbers))),
    ),
    Padding: Codec(_read_padding, lambda parts: f"[{', '.join(_write_scalar(p) for p in parts if p is not None)}]"),
}


def codec_for(name: str, hint: Any) -> Codec:
    """An optional field is left out of the line when it is None."""
    if isinstance(hint, Choice):
        return _spelled_freely(name, hint.parse) if hint.parse else one_of(name, hint.words)
    if NoneType in get_args(hint):
        (hint,) = (each for each in get_args(hint) if each is not NoneType)
    return one_of(name, get_args(hint)) if get_origin(hint) is Literal else _BY_TYPE[hint]


def positional(arguments: Arguments, usage: str, least: int, most: int | None = None) -> list[Expression]:
    extra = arguments.values[most or least :]
    if extra or len(arguments.values) < least:
        raise Mistake(extra[0].column if extra else arguments.column, f"Expected {usage}.")
    return arguments.values


def read_operands(mnemonic: str, names: list[str], arguments: Arguments, scope: Scope) -> dict[str, Operand]:
    usage = " ".join([mnemonic, ", ".join(names).upper()]).strip()
    given = positional(arguments, f"'{usage}', with anything more as NAME=VALUE", len(names))
    return {name: scope.operand(value) for name, value in zip(names, given, strict=True)}


def read_flag(event: Expression, number: Expression | None, variables: Variables) -> Flag:
    name = event.word("an event, such as MTE2_V")
    if name.upper() not in _EVENTS:
        raise unknown(event.column, "event", name, [each for each, (a, b) in _EVENTS.items() if a != b])
    return Flag(*_EVENTS[name.upper()], number.integer(variables) if number else 0)


def read_pipe(expression: Expression) -> Pipe | None:
    name = expression.word("a pipe, or ALL")
    short = name.upper().removeprefix("PIPE_")
    if short not in (*_PIPES, "ALL"):
        raise unknown(expression.column, "pipe", name, [*_PIPES, "ALL"])
    return _PIPES.get(short)


def read_extent(arguments: Arguments, strides: list[Stride], variables: Variables) -> Extent:
    """`strides` are the dense ones of the operands that have any."""
    named = arguments.named
    given = [key for key in EXTENT_KEYS if key in named]
    if given == ["count"]:
        return named["count"].integer(variables, -_MOST_IN_REGISTER, _MOST_IN_REGISTER)
    if "count" in given or "mask" not in given:
        raise Mistake(arguments.column, "Expected either count=, or mask= with repeats=.")
    mask: int | tuple[int, int]
    if isinstance(named["mask"], Listing):
        low, high = (word.integer(variables, 0, 2**64 - 1) for word in named["mask"].items("[low word, high word]", 2))
        mask = low, high
    else:
        mask = named["mask"].integer(variables, 0, 2**64 - 1)
    if "strides" in named:
        pairs = named["strides"].items(f"{len(strides)} strides, the destination's first", len(strides))
        strides = [
            Stride(*(part.integer(variables, 0, 2**20) for part in pair.items("[block, repeat]", 2))) for pair in pairs
        ]
    counter = "counter" in named and _BY_TYPE[bool].read(named["counter"], variables)
    return Repeats(mask, named["repeats"].integer(variables) if "repeats" in named else 1, tuple(strides), counter)


def write_extent(extent: Extent) -> str:
    if not isinstance(extent, Repeats):
        return f"count={extent}"
    mask = extent.mask if isinstance(extent.mask, int) else f"[{extent.mask[0]:#x}, {extent.mask[1]:#x}]"
    strides = [list(map(int, stride)) for stride in extent.strides]
    text = f"mask={mask}, repeats={extent.times}, strides={strides}"
    return f"{text}, counter=true" if extent.counter else text
