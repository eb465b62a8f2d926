"""Cast and arithmetic. Each call has a count form, and a form with a mask, a repeat count and strides."""

from collections.abc import Callable, Sequence
from typing import Any

from npusim.frontends.asc.enums import BinaryRepeatParams, RoundMode, UnaryRepeatParams, expect, strides
from npusim.frontends.asc.registers import registers
from npusim.frontends.asc.tensors import operand_of
from npusim.isa import Cast, Elementwise, Extent, Operand, ReduceMax
from npusim.isa.lanes import per_repeat
from npusim.jit.block import current_block
from npusim.jit.errors import KernelTypeError
from npusim.jit.scalars import converted
from npusim.jit.source import caller
from npusim.numerics import parse_mode

Named = dict[str, Any]
_MASK_FORM = ("mask", "repeat_times", "repeat_params")
_SPELLINGS = {"repeat_time": "repeat_times"}


def _form(name: str, args: Sequence[Any], named: Named, long: Sequence[str], option: str) -> Named:
    """The arguments after the operands, by name: `count`, or all of `long`. Either may end in `option`."""
    named = {_SPELLINGS.get(key, key): value for key, value in named.items()}
    for names in (("count",), long):
        given = dict(zip((*names, option), args, strict=False)) | named
        takes_all = len(given) == len(args) + len(named) and all(isinstance(x, bool) for x in args[len(names) :])
        if takes_all and given.keys() - {option} == set(names):
            return given
    raise KernelTypeError(f"After its operands, {name} takes either count, or {', '.join(long)}.")


def _extent(given: Named, operands: Sequence[Operand]) -> Extent:
    if "count" in given:
        return registers().counted(given["count"])
    if len(operands) == 3:
        each = expect(given["repeat_params"], BinaryRepeatParams, "repeat_params").strides
    else:
        each = expect(given["repeat_params"], UnaryRepeatParams, "repeat_params").strides[: len(operands)]
    width = per_repeat(*(operand.dtype for operand in operands))
    return registers().repeats(given["mask"], given["repeat_times"], each, bool(given.get("is_set_mask", True)), width)


def _fields(
    name: str, tensors: Sequence[Any], args: Sequence[Any], named: Named
) -> tuple[Operand, tuple[Operand, ...], Extent]:
    operands = [operand_of(tensor, f"Each operand of {name}") for tensor in tensors]
    return operands[0], tuple(operands[1:]), _extent(_form(name, args, named, _MASK_FORM, "is_set_mask"), operands)


def cast(dst: Any, src: Any, round_mode: RoundMode, *args: Any, **named: Any) -> None:
    """Then `count`, or `mask, repeat_times, repeat_params, is_set_mask=True`."""
    mode = parse_mode(expect(round_mode, RoundMode, "round_mode"))
    current_block().issue(Cast(*_fields("cast", (dst, src), args, named), mode, where=caller()))


def _elementwise(op: str, tensors: Sequence[Any], args: Sequence[Any], named: Named, *scalar: Any) -> None:
    dst, sources, extent = _fields(op, tensors, args, named)
    numbers = [converted(each, dst.dtype) for each in scalar]
    current_block().issue(Elementwise(dst, sources, extent, op, *numbers, where=caller()))


def _named(function: Callable[..., None], op: str) -> Callable[..., None]:
    function.__name__ = function.__qualname__ = op
    function.__doc__ = "After the operands comes `count`, or `mask, repeat_times, repeat_params, is_set_mask=True`."
    return function


def _binary(op: str) -> Callable[..., None]:
    def call(dst: Any, src0: Any, src1: Any, *args: Any, **named: Any) -> None:
        _elementwise(op, (dst, src0, src1), args, named)

    return _named(call, op)


def _with_scalar(op: str) -> Callable[..., None]:
    def call(dst: Any, src: Any, scalar: Any, *args: Any, **named: Any) -> None:
        _elementwise(op, (dst, src), args, named, scalar)

    return _named(call, op)


def _unary(op: str) -> Callable[..., None]:
    def call(dst: Any, src: Any, *args: Any, **named: Any) -> None:
        _elementwise(op, (dst, src), args, named)

    return _named(call, op)


add, sub, mul, div, max, min = map(_binary, ("add", "sub", "mul", "div", "max", "min"))
adds, muls, maxs, mins = map(_with_scalar, ("adds", "muls", "maxs", "mins"))
abs, sqrt = map(_unary, ("abs", "sqrt"))


def duplicate(dst: Any, scalar: Any, *args: Any, **named: Any) -> None:
    """In the mask form, `dst_block_stride, dst_repeat_stride` may stand in place of `repeat_params`."""
    if "dst_repeat_stride" in named or (len(args) > 3 and not isinstance(args[2], UnaryRepeatParams)):
        names = "mask", "repeat_times", "dst_block_stride", "dst_repeat_stride"
        args, named = (), _form("duplicate", args, named, names, "is_set_mask")
        named["repeat_params"] = UnaryRepeatParams(named.pop(names[2]), dst_rep_stride=named.pop(names[3]))
    _elementwise("duplicate", (dst,), args, named, scalar)


def reduce_max(dst: Any, src: Any, shared_tmp_buffer: Any, *args: Any, **named: Any) -> None:
    """Then `count`, or `mask, repeat_times, src_rep_stride`; then `cal_index=False`.

    The maximum goes to `dst[0]`, and its index to `dst[1]` as raw integer bits.
    """
    given = _form("reduce_max", args, named, ("mask", "repeat_times", "src_rep_stride"), "cal_index")
    target, source = operand_of(dst, "reduce_max's dst"), operand_of(src, "reduce_max's src")
    scratch = None if shared_tmp_buffer is None else operand_of(shared_tmp_buffer, "shared_tmp_buffer")
    extent: Extent
    if "count" in given:
        extent = registers().counted(given["count"])
    else:
        each = strides((1, given["src_rep_stride"]))
        extent = registers().repeats(given["mask"], given["repeat_times"], each, True, per_repeat(source.dtype))
    block = current_block()
    scratch = None if block.chip.vector_registers else scratch
    block.issue(ReduceMax(target, source, scratch, extent, bool(given.get("cal_index")), where=caller()))
