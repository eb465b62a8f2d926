"""The vector calls: their arguments are matched to an overload of a row, once for each distinct call."""

from collections.abc import Sequence
from typing import Any

from npusim.cpp.calls import IN_KERNEL, type_of
from npusim.cpp.compiling.declarations import calls_by_name
from npusim.cpp.device.launch import PREPARERS, Prepared, RunningBlock
from npusim.cpp.device.names import ROUND_MODES
from npusim.cpp.device.tensors import Local
from npusim.errors import Location, refusal
from npusim.isa import Operand, SetDeqScale, Stride
from npusim.isa.calls import Call
from npusim.isa.lanes import per_repeat
from npusim.isa.row import Choice, Option
from npusim.kernel import calls, results
from npusim.kernel.calls import call_of, issue_call
from npusim.kernel.scalars import from_literal
from npusim.numerics import DType

_WORD = 2**64 - 1
_KINDS: dict[type, str] = {Local: "tensor", list: "record"}
_BY_RECORD = ("keep_subnormals", "by_sections")  # options that a template argument of a class type sets
_STRIDED_OPERANDS = {"BinaryRepeatParams": 3, "UnaryRepeatParams": 2, "CopyRepeatParams": 2}  # the others have one


def issue_given(run: RunningBlock, where: Location, call: Call, given: dict[str, Any]) -> int | None:
    return issue_call(run.block, call, given, where)


def _issue_by_register(run: RunningBlock, where: Location, call: Call, given: dict[str, Any]) -> int | None:
    """A count form with isSetMask = false runs one repeat under the mask register. Register-based chips ignore it."""
    block, registers = run.block, run.block.registers
    if block.chip.vector_registers:
        return issue_call(block, call, given, where)
    if call.row.has_scalar:
        given = {name: value for name, value in given.items() if name != "count"}
        given |= {"mask": 0, "repeat_times": 1, "repeat_params": _strides(call.repeat_params, []), "is_set_mask": False}
        return issue_call(block, call, given, where)
    mask, counts = registers.mask, registers.counts
    count = mask[0] if counts else min(sum(map(int.bit_count, mask)), per_repeat(given["src"].dtype))
    issue_call(block, call, given | {"count": count}, where)
    registers.mask, registers.counts = mask, counts
    return None


def _reads_mask_register(call: Call, given: dict[str, Any], templates: list[Any]) -> bool:
    has_switch = call.row.has_scalar and ("mask", "repeat_times", "repeat_params") in call.row.mask_forms
    switches = [each for each in templates if type(each) is bool]
    return "count" in given and (has_switch or call.row.cpp == "ReduceSum") and switches[:1] == [False]


def _matched(call: Call, arguments: list[Any]) -> dict[str, Any] | None:
    """The arguments by name, for the first overload that takes them."""
    for required, optional in call.overloads:
        switches = [each for each in optional if each != "is_set_mask" and not call.options[each].template]
        if len(required) <= len(arguments) <= len(required) + len(switches):
            given = dict(zip((*required, *switches), arguments, strict=False))
            if all(_suits(call, parameter, value) for parameter, value in given.items()):
                return given
    return None


def prepare_row(name: str, where: Location, templates: list[Any], *listed: Any) -> Prepared:
    arguments = [each for each in listed if each is not None]
    for call in calls_by_name()[name]:
        if given := _matched(call, arguments):
            issue = _issue_by_register if _reads_mask_register(call, given, templates) else issue_given
            return issue, where, (call, converted(call, given | _from_templates(call, given, templates)))
    kinds = ", ".join(_KINDS.get(type(each), "number") for each in arguments)
    problem = "npusim models no form of {call} that takes ({kinds})."
    raise refusal("unsupported", problem, where, call=name, kinds=kinds)


def _suits(call: Call, parameter: str, value: object) -> bool:
    if parameter in call.operands or type(value) is Local:
        return parameter in call.operands and type(value) is Local
    if parameter == "repeat_params" or type(value) is list:
        return type(value) is list and parameter in ("repeat_params", "mask", "scalar")
    return True


def _from_templates(call: Call, given: dict[str, Any], templates: list[Any]) -> dict[str, Any]:
    """After its types, a mask form has `isSetMask`, and then come the row's own. A record names what it sets."""
    parameters = [name for name, option in call.options.items() if option.template and option.name not in _BY_RECORD]
    if "mask" in given:
        parameters.insert(0, "is_set_mask")
    values = dict(zip(parameters, [each for each in templates if type(each) is not list], strict=False))
    values |= {each[0]: each[1] for each in templates if type(each) is list and each and each[0] in call.options}
    if call.row.cpp == "Select":  # where isSetMask has no effect
        values.pop("is_set_mask", None)
    return values


def converted(call: Call, arguments: dict[str, Any]) -> dict[str, Any]:
    """As `issue_call` takes them."""
    given: dict[str, Any] = {
        name: value.operand if type(value) is Local else value for name, value in arguments.items()
    }
    for name in given.keys() & call.options.keys():
        given[name] = _option(call.options[name], given[name])
    for name in given.keys() & {"count", "repeat_times"}:
        given[name] = int(given[name])
    if call.row.has_count and not call.row.mask_forms and "count" not in given:
        given["count"] = (arguments.get("src") or arguments["src0"]).size
    if type(given.get("mask")) is list:
        given["mask"] = [word & _WORD for word in given["mask"][:2]]
    if "repeat_params" in given:
        given["repeat_params"] = _strides(call.repeat_params, given["repeat_params"])
    if "scalar" in given:
        typed = next(name for name, role in zip(call.operands, call.row.roles, strict=True) if role.dtype == "shared")
        scalar = complex(*given["scalar"]) if type(given["scalar"]) is list else given["scalar"]
        given["scalar"] = from_literal(scalar, given[typed].dtype)
    return given


def _option(option: Option, value: Any) -> Any:
    if not isinstance(option.kind, Choice):
        return option.kind(value) if option.kind in (bool, int, float) else value
    if type(value) is str:
        return value
    return ROUND_MODES[value] if option.kind.enum == "RoundMode" else option.kind.words[value]


def _strides(record: str, fields: list[int]) -> tuple[Stride, ...]:
    """A record has the block stride of each operand, then each repeat stride. Empty braces give its defaults."""
    count = _STRIDED_OPERANDS.get(record, 1)
    if len(fields) < 2 * count:
        return tuple(Stride(0 if record == "CopyRepeatParams" else 1) for _ in range(count))
    given = len(fields) // 2
    return tuple(map(Stride, fields[:given], fields[given:]))


PREPARERS |= dict.fromkeys(calls_by_name(), prepare_row)


@IN_KERNEL.named("SetDeqScale")
def _set_deq_scale(run: RunningBlock, where: Location, scale: float) -> None:
    run.block.issue(SetDeqScale(scale, where=where))


@IN_KERNEL.named("SetDeqWord")
def _set_deq_word(run: RunningBlock, where: Location, scale: float, offset: int, is_signed: bool) -> None:
    calls.set_deq_word(run.block, scale, offset, is_signed, where)


@IN_KERNEL.named("SetDeqTable")
def _set_deq_table(run: RunningBlock, where: Location, table: Local, columns: list[list[Any]]) -> None:
    calls.set_deq_table(run.block, table.operand, list(zip(*columns, strict=True)), where)


@IN_KERNEL.named("GatherMask")
def _gather_mask(
    run: RunningBlock,
    where: Location,
    dst: Local,
    src: Local,
    pattern: Local | int,
    reduce_mode: bool,
    mask: int,
    fields: list[int],
) -> int | None:
    call = call_of("gather_mask" if type(pattern) is Local else "gather_pattern")
    given = {"dst": dst, "src": src, "pattern": pattern, "reduce_mode": reduce_mode, "mask": mask}
    given |= zip(("src_blk_stride", "repeat_times", "src_rep_stride", "pattern_stride"), fields, strict=True)
    return issue_call(run.block, call, converted(call, given), where)


@IN_KERNEL.named("GetGatherMaskRemainCount")
def _kept_count(run: RunningBlock, where: Location) -> int:
    return results.kept_count(run.block, where)


@IN_KERNEL.named("GetAccVal")
def _sum(run: RunningBlock, where: Location, dtype: int) -> int:
    return results.sum_code(run.block, type_of(dtype, where), where)


@IN_KERNEL.named("GetReduceMaxMinCount")
def _extreme(run: RunningBlock, where: Location, dtype: int) -> int:
    value, index = results.extreme_codes(run.block, type_of(dtype, where), where)
    return index << 32 | value


def _blocks(run: RunningBlock, listed: Sequence[Local | int], dtype: DType) -> list[Operand]:
    what = "Each block of TransDataTo5HD"
    return [
        each.operand if isinstance(each, Local) else calls.operand_at(run.block, each % 2**32, what).viewed_as(dtype)
        for each in listed
    ]


@IN_KERNEL.named("TransDataTo5HD")
def _transpose_blocks(
    run: RunningBlock, where: Location, dst: list[Any], src: list[Any], fields: list[int], number: int
) -> None:
    options = zip(("dst_high_half", "src_high_half", "times", "dst_stride", "src_stride"), fields, strict=True)
    dtype = type_of(number, where)
    calls.trans_data_to_5hd(run.block, _blocks(run, dst, dtype), _blocks(run, src, dtype), where, **dict(options))
