"""A vector function in a trace: its buffers, then its steps as one quoted text, with semicolons between them.

A step is `OPERATION/TYPES/MODES OUTPUTS<INPUTS`, where each part is a list with commas. It may go on with `#NUMBER`,
and with `@BUFFER+OFFSET:VARIABLE`, where the buffer goes by its position. Values are numbered from 1 as they are made.
"""

import json
import re
from collections.abc import Callable

from npusim.errors import Location
from npusim.isa import Buffer, Operand, VectorFunction
from npusim.isa.registers import OPERATIONS, Body, Step
from npusim.isa.registers.operation import Kind
from npusim.numerics.formats import STORED_TYPES, uint8
from npusim.trace.scope import Arguments, Scope
from npusim.trace.tokens import Mistake

_LIST = r"((?:\d{1,9},)*\d{1,9})?"
_STEP = re.compile(
    rf"(\w+)/([\w,]*)/([\w,]*) {_LIST}<{_LIST}(?: #(\d{{1,20}}))?(?: @(\d{{1,4}})\+(-?\d{{1,9}}):(\d{{1,9}}))?",
    re.ASCII,
)


def _listed(items: tuple[object, ...]) -> str:
    return ",".join(map(str, items))


def _items(text: str | None) -> list[str]:
    return text.split(",") if text else []


def write_function(function: VectorFunction, spell: Callable[[Operand], str]) -> str:
    buffers = list(dict.fromkeys(step.buffer for step in function.body.steps if step.buffer))
    steps = []
    for kind, outputs, inputs, number, buffer, offset, variable, _ in function.body.steps:
        text = f"{kind.operation.name}/{_listed(kind.types)}/{_listed(kind.modes)} {_listed(outputs)}<{_listed(inputs)}"
        text += f" #{number}" if number else ""
        steps.append(f"{text} @{buffers.index(buffer)}+{offset}:{variable}" if buffer else text)
    words = [*(spell(Operand(buffer, uint8)) for buffer in buffers), f"steps={json.dumps('; '.join(steps))}"]
    return f"vector_function {', '.join(words)}"


def read_function(arguments: Arguments, scope: Scope, where: Location) -> VectorFunction:
    arguments.allow_only("steps")
    memories = [scope.operand(value).memory for value in arguments.values]
    buffers = [memory for memory in memories if isinstance(memory, Buffer)]
    if len(buffers) < len(memories):
        raise Mistake(arguments.column, "Expected buffers in UB.")
    listed, steps, made = arguments.require("steps"), [], 0
    for text in listed.word("steps in quotes").split(";"):
        step = _read_step(text.strip(), buffers, made)
        if step is None:
            raise Mistake(listed.column, f"Expected a step on registers, not {text.strip()[:80]!r}.")
        steps.append(step)
        made += len(step.outputs)
    return VectorFunction(Body(tuple(steps)), where=where)


def _read_step(text: str, buffers: list[Buffer], made: int) -> Step | None:
    match = _STEP.fullmatch(text)
    if match is None or match[1] not in OPERATIONS or not set(_items(match[2])) <= STORED_TYPES.keys():
        return None
    operation, types, modes = OPERATIONS[match[1]], [STORED_TYPES[name] for name in _items(match[2])], _items(match[3])
    outputs, inputs = (tuple(map(int, _items(part))) for part in match.group(4, 5))
    number, position, offset, variable = (int(part or 0) for part in match.group(6, 7, 8, 9))
    counts = len(types), len(modes), len(inputs), match[7] is not None
    if counts != (operation.type_count, len(operation.choices), len(operation.takes), operation.access is not None):
        return None
    is_valid = (
        outputs == tuple(range(made + 1, made + 1 + len(operation.gives)))
        and max(inputs, default=0) <= made
        and all(dtype.bits <= 64 for dtype in types)
        and number < 2**64
        and (not operation.access or position < len(buffers))
    )
    if not is_valid:
        return None
    buffer = buffers[position] if operation.access else None
    return Step(Kind(operation, tuple(types), tuple(modes)), outputs, inputs, number, buffer, offset, variable)
