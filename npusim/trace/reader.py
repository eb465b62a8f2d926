"""A trace file as launches, each with the chip and the L2 state that it starts on."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from npusim.chips import DEFAULT_CHIP, PARAMETERS, Chip, ChipSpec, load_chip
from npusim.chips.loading import as_saved
from npusim.errors import FileError, Finding, UsageError, unknown_name
from npusim.files import read_text
from npusim.files.disk import PathLike, reading
from npusim.files.shapes import MAX_AXES
from npusim.isa import Tensor
from npusim.numerics import parse_type
from npusim.program import HostCopy, Place, Program
from npusim.program.program import CACHE_STATES, ICACHE_STATES
from npusim.trace.affine import fixed
from npusim.trace.expressions import CONSTANTS, Name, parse_expression
from npusim.trace.launches import LaunchBuilder, too_much_work
from npusim.trace.limits import MOST_FILE_BYTES, MOST_ISSUED, MOST_TENSOR_BYTES
from npusim.trace.scope import Arguments, Scope, parsed
from npusim.trace.syntax import Statement, parse
from npusim.trace.tokens import Mistake, Tokens, unknown

_HOST_BYTES_PER_STATEMENT = 1 << 14  # what a host_copy counts as, towards the limit on work


@dataclass
class Recording:
    """Launches on one device, which carries its caches' state from each to the next."""

    chip: Chip
    cache: str = "auto"
    shortcuts: bool = True
    programs: list[Program] = field(default_factory=list)
    findings: dict[int, Finding] = field(default_factory=dict)  # by the program's position
    prefix: str = ""  # put before its tensors' names when it is written
    icache: str = "cold"


@dataclass
class Trace:
    recordings: list[Recording]
    parameters: dict[str, int | float]


def read_trace(
    path: PathLike,
    chip: ChipSpec | None = None,
    overrides: Mapping[str, Any] | None = None,
    parameters: Mapping[str, Any] | None = None,
) -> Trace:
    """`chip` takes the place of the trace's own `chip` and `set` lines; `overrides` go on top of either."""
    with reading(path):
        if os.path.getsize(path) > MOST_FILE_BYTES:
            raise FileError(f"{path} is larger than a trace may be, {MOST_FILE_BYTES >> 20} MiB. Use loops.")
    statements = parse(read_text(path), os.fspath(path))
    declared = [each.line.name.text for each in statements if each.line.keyword == "param"]
    for name in (parameters or {}).keys() - declared:
        raise unknown_name("parameter", name, declared) if declared else UsageError(f"{path} has no parameters.")
    reader = _Reader(Path(path).parent, chip, overrides, parameters or {})
    for statement in statements:
        with statement.blamed():
            reader.read(statement)
    if not any(recording.programs for recording in reader.trace.recordings):
        raise FileError(f"{path} launches nothing. Put its instructions between 'launch NAME, blocks=N' and 'end'.")
    if reader.host_copies:
        last = next(each for each in reversed(statements) if each.line.keyword == "host_copy")
        raise last.error(Mistake(last.line.column, "Expected a launch after this host_copy."))
    return reader.trace


class _Reader:
    def __init__(
        self, folder: Path, chip: ChipSpec | None, overrides: Mapping[str, Any] | None, parameters: Mapping[str, Any]
    ) -> None:
        self.folder, self.overrides, self.parameters = folder, overrides, parameters
        self.forced = None if chip is None else load_chip(chip)
        self.scope = Scope(dict(CONSTANTS), {})
        self.trace = Trace([], {})
        self.issued = 0
        self.host_copies: list[HostCopy] = []  # for the next launch
        self.places: dict[str, Place] = {}
        self._start_device(load_chip(DEFAULT_CHIP))

    def read(self, statement: Statement) -> None:
        keyword, column, name, arguments = statement.line
        device, variables = self.trace.recordings[-1], self.scope.variables
        if keyword in ("set", "cache", "icache", "shortcuts") and device.programs:
            raise Mistake(column, f"Expected {keyword} before the first launch. A 'chip' line starts a new device.")
        match keyword:
            case "chip":
                self._start_device(self.forced or parsed(name.column, self._load, name.name))
            case "set" if not self.forced:
                (given,) = arguments.values
                is_text = isinstance(given, Name) and name.word not in PARAMETERS
                value = given.word("") if is_text else fixed(given.number(variables))
                changes = as_saved(self.own_chip, {name.text: value})
                self._use(parsed(name.column, lambda _: load_chip(self.own_chip, changes), name.text))
            case "cache":
                if name.word not in CACHE_STATES:
                    raise unknown(name.column, "cache state", name.text, CACHE_STATES)
                device.cache = name.word
            case "icache":
                if name.word not in ICACHE_STATES:
                    raise unknown(name.column, "state of the instruction cache", name.text, ICACHE_STATES)
                device.icache = name.word
            case "shortcuts":
                if name.word not in ("on", "off"):
                    raise Mistake(name.column, "Expected on or off.")
                device.shortcuts = name.word == "on"
            case "param" if name.text in self.parameters:
                variables[name.text] = self.trace.parameters[name.text] = self._given(name.text)
            case "param":
                variables[name.text] = self.trace.parameters[name.text] = fixed(arguments.values[0].number(variables))
            case "let":
                variables[name.text] = arguments.values[0].number(variables)
            case "tensor":
                self._declare_tensor(statement)
            case "host_copy":
                self._copy_on_host(arguments)
            case "launch":
                builder = LaunchBuilder(statement, self.scope, device.chip, self.issued)
                device.programs.append(
                    replace(builder.program().placed(self.places), host_copies=tuple(self.host_copies))
                )
                self.issued, self.host_copies = builder.issued, []
                if builder.overflow:
                    device.findings[len(device.programs) - 1] = builder.overflow

    def _load(self, name: str) -> Chip:
        return load_chip(self.folder / name if name.lower().endswith(".toml") else name)

    def _start_device(self, chip: Chip) -> None:
        recordings = self.trace.recordings
        if not recordings or recordings[-1].programs:
            recordings.append(Recording(chip))
        self._use(self.forced or chip)

    def _use(self, chip: Chip) -> None:
        self.own_chip = chip
        chip = self.trace.recordings[-1].chip = load_chip(chip, self.overrides)
        self.scope.variables.update({f"chip.{name}": getattr(chip, name) + 0 for name in PARAMETERS})

    def _given(self, name: str) -> int | float:
        text = str(self.parameters[name])
        try:
            tokens = Tokens(text)
            value = fixed(parse_expression(tokens).number(self.scope.variables))
            return value if tokens.peek().kind == "end" else tokens.fail("one number")
        except Mistake as mistake:
            raise UsageError(f"The parameter {name} cannot be {text!r}. {mistake.message}") from None

    def _declare_tensor(self, statement: Statement) -> None:
        _, _, name, arguments = statement.line
        arguments.allow_only("bytes", "within", "at")
        (type_name, size), variables = arguments.values, self.scope.variables
        dtype = parsed(type_name.column, parse_type, type_name.word("a type"))
        shape = tuple(axis.integer(variables, 0, what="a size") for axis in size.items("a shape in brackets"))
        nbytes = dtype.nbytes(math.prod(shape))
        if len(shape) > MAX_AXES or dtype.nbytes(math.prod(filter(None, shape))) > MOST_TENSOR_BYTES:
            raise Mistake(size.column, f"A tensor has at most {MAX_AXES} axes and {MOST_TENSOR_BYTES >> 30} GiB.")
        if "bytes" in arguments.named:
            nbytes = arguments.named["bytes"].integer(variables, nbytes, MOST_TENSOR_BYTES, "a size in bytes")
        self.scope.memories[name.name] = Tensor(name.name, dtype, shape, nbytes), dtype
        self.places[name.name] = self._place(name.name, arguments)

    def _place(self, tensor: str, arguments: Arguments) -> Place:
        within, at = arguments.named.get("within"), arguments.named.get("at")
        if within is not None and not isinstance(within, Name):
            raise Mistake(within.column, "Expected the name of an allocation.")
        start = at.integer(self.scope.variables, -MOST_TENSOR_BYTES, MOST_TENSOR_BYTES, "an offset") if at else 0
        return Place(tensor if within is None else within.name, start)

    def _copy_on_host(self, arguments: Arguments) -> None:
        arguments.allow_only("length")
        if len(arguments.values) != 2:
            raise Mistake(arguments.column, "Expected two tensors, as in 'host_copy y[64], x, length=256'.")
        dst, src = operands = [self.scope.operand(value) for value in arguments.values]
        for operand, value in zip(operands, arguments.values, strict=True):
            if not 0 <= operand.offset <= operand.limit:
                raise Mistake(value.column, f"Expected a place within {operand.memory.name}.")
        room = min(operand.limit - operand.offset for operand in operands)
        length = arguments.require("length").integer(self.scope.variables, 0, room, "a length in bytes")
        self.issued += 1 + length // _HOST_BYTES_PER_STATEMENT
        if self.issued > MOST_ISSUED:
            raise too_much_work(arguments.column)
        self.host_copies.append(HostCopy(dst.memory.name, dst.offset, src.memory.name, src.offset, length))
