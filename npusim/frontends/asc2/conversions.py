"""`cast`, of tiles and of scalars."""

from functools import lru_cache
from typing import Any

from npusim.errors import Location
from npusim.frontends.asc2.casting import COMPILED_MODES, RoundMode, folding_warning, plan_tile_cast, type_refusal
from npusim.frontends.asc2.tile import CastOrigin, LocalTensor, TensorLocation, int1
from npusim.isa import SetControl, SetDeqScale
from npusim.jit.block import current_block
from npusim.jit.scalars import cast_scalar, number_of
from npusim.jit.source import caller
from npusim.jit.types import data_type
from npusim.kernel import Block
from npusim.kernel.errors import KernelRuntimeError, KernelTypeError, NotModelledError, described
from npusim.numerics import DType
from npusim.operators.links import Link

_FIXPIPE = (
    "zeros_acc lives in the matrix unit, where this cast is a Fixpipe store that takes no mode and no integer type. "
    "npusim casts a tile of zeros in UB instead, so the cycles differ."
)
_instruction = lru_cache(maxsize=1024)(Link.instruction)  # a loop makes the same few again and again


class Spelling:
    """The compiler that has `load` and `store` rounds an integer to the nearest float, where later ones truncate."""

    def __init__(self, block: Block) -> None:
        self.is_older = False


def _refuse_target(target: object) -> None:
    if isinstance(target, TensorLocation) or str(target) in TensorLocation.__members__:
        raise NotModelledError("npusim does not model moving a tile to a location: the matrix unit is left out.")
    data_type(target)


def cast(input: Any, dtype: DType, round_mode: RoundMode = RoundMode.Default) -> Any:
    """A tile or a scalar as `dtype`. Integers saturate, and an input that has that type is returned as it is."""
    if not isinstance(dtype, DType):
        _refuse_target(dtype)
    if not isinstance(round_mode, RoundMode):
        raise KernelTypeError(f"round_mode must be an asc2.RoundMode, not {round_mode!r}.")
    if not isinstance(input, LocalTensor):
        if not isinstance(number_of(input), int | float):
            raise KernelTypeError(f"cast takes a LocalTensor or a number, not {described(input)}.")
        return cast_scalar(input, dtype, round_mode)
    if input.dtype is dtype:
        return input
    if input.dtype is int1:
        raise KernelRuntimeError("A comparison's mask cannot be cast. Turn it into numbers with where.")
    block, where = current_block(), caller()
    if fault := type_refusal(input.dtype, dtype):
        block.refuse(fault.kind, fault.rule.problem, where, advice=fault.advice, **fault.facts)
    if input.recast:
        return input.recast(dtype)
    if round_mode is RoundMode.Default and input.dtype.is_integer and dtype.is_float and block.state(Spelling).is_older:
        round_mode = RoundMode.Rint if RoundMode.Rint in COMPILED_MODES[input.dtype].get(dtype, ()) else round_mode
    planned = plan_tile_cast(block.chip, input.dtype, dtype, round_mode)
    if planned.finding:
        block.core.report(planned.finding.at(where))
    if input.is_accumulator:
        block.report("portability", _FIXPIPE, where, src=input.dtype, dst=dtype)
    if (origin := input.origin) and (
        warning := folding_warning(origin.src, input.dtype, dtype, (origin.mode, round_mode))
    ):
        block.core.report(warning.at(where, origin.where if origin.where != where else None))
    result = input
    for number, link in enumerate([link for link in planned.plan.links if link.work]):
        result = _through(block, link, result, number, where)
    return LocalTensor(dtype, input.shape, result.storage, CastOrigin(input.dtype, round_mode, where))


def _through(block: Block, link: Link, tile: LocalTensor, role: int, where: Location) -> LocalTensor:
    """Runs one link of a chain. A saturation flag that it needs the other way is flipped for it alone."""
    field = "integers" if link.dst.is_integer else "floats"
    usual = getattr(block.core.control, field)
    if block.core.deq_scale != 1.0 and any(step.op == "deq" for step in link.steps):
        block.issue(SetDeqScale(1.0, where=where))
    if link.flipped:
        block.issue(SetControl(field, link.saturation.governing(link.dst), where=where))
    source = tile.operand
    result = LocalTensor.new(link.dst, tile.shape, role)
    block.issue(_instruction(link, block.chip, result.operand, source, tile.size, where))
    if link.flipped:
        block.issue(SetControl(field, usual, where=where))
    return result
