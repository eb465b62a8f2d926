"""Vector functions, whose steps arrive together."""

import struct
from functools import lru_cache
from typing import NoReturn

from npusim.cpp.calls import ANYWHERE, IN_KERNEL, type_of
from npusim.cpp.device.launch import RunningBlock
from npusim.errors import Location, refusal
from npusim.isa import Buffer, VectorFunction
from npusim.isa.registers import OPERATIONS, Body, Step
from npusim.isa.registers.operation import Kind

_STEP = struct.Struct("<8IQ")  # as `runtime/registers.cpp` records it
_body_of = lru_cache(maxsize=256)(Body)  # an equal body has been analysed already


@IN_KERNEL.named("kind of step")
def _note_kind(run: RunningBlock, where: Location, number: int, name: str, types: list[int], modes: list[str]) -> None:
    operation = OPERATIONS[name]
    dtypes = tuple(type_of(each, where) for each in types[: operation.type_count])
    run.child.step_kinds[number] = Kind(operation, dtypes, tuple(modes[: len(operation.choices)]))


@IN_KERNEL.named("steps")
def _note_steps(run: RunningBlock, where: Location, number: int, steps: bytes) -> None:
    run.child.recorded_steps[number] = steps


@IN_KERNEL.named("vector function")
def _run_function(run: RunningBlock, where: Location, number: int) -> None:
    key = number, where, *run.buffers.values()
    if key not in run.launch.functions:
        run.launch.functions[key] = VectorFunction(_body(run, run.child.recorded_steps[number], where), where=where)
    run.block.issue(run.launch.functions[key])


def _body(run: RunningBlock, recorded: bytes, where: Location) -> Body:
    steps, made = [], 0
    latest: dict[int, Buffer] = {}  # at each line
    for kind_number, site, address, variable, *inputs, number in _STEP.iter_unpack(recorded):
        kind = run.child.step_kinds[kind_number]
        operation, buffer, offset = kind.operation, None, 0
        if operation.access:
            buffer = latest.get(site)
            if buffer is None or not 0 <= address - buffer.address < buffer.nbytes:
                buffer = latest[site] = run.buffer_at(address, where)
            offset = address - buffer.address
        outputs = tuple(range(made + 1, made + 1 + len(operation.gives)))
        made += len(outputs)
        taken = tuple(inputs[: len(operation.takes)])
        steps.append(
            Step(kind, outputs, taken, number, buffer, offset, variable if buffer else 0, run.child.sites[site])
        )
    return _body_of(tuple(steps))


@IN_KERNEL.named("mask word")
def _mask_word(run: RunningBlock, where: Location, index: int) -> int:
    return run.block.registers.mask[index]


@ANYWHERE.named("outside a vector function")
def _outside_a_function(caller: object, where: Location) -> NoReturn:
    advice = "Put it in a __simd_vf__ function or a __VEC_SCOPE__."
    raise refusal("unsupported", "A call on registers works only in a vector function.", where, advice=advice)


@IN_KERNEL.named("outside UB")
def _outside_ub(run: RunningBlock, where: Location) -> NoReturn:
    advice = "Take the pointer from a LocalTensor's GetPhyAddr()."
    run.block.refuse(
        "out-of-bounds", "A vector function sees only UB, but this address is elsewhere.", where, advice=advice
    )
