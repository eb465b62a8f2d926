"""Issues a kernel's call of a row, with whatever the running block adds to the call's own arguments."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from npusim.chips import BLOCK_BYTES
from npusim.errors import Location
from npusim.isa import TABLE, Operand, SetDeqScale, VectorInstruction, vector_instruction
from npusim.isa.calls import Call
from npusim.isa.lanes import per_repeat
from npusim.isa.row import Form, Part
from npusim.isa.rows import selection
from npusim.isa.rows.comparisons import register_bytes
from npusim.isa.rows.fused_casts import scale_word
from npusim.isa.rows.movement import elements_per_offset
from npusim.isa.rows.reductions import accumulates
from npusim.kernel.block import Block
from npusim.kernel.errors import KernelValueError
from npusim.kernel.results import hand_over, kept_count
from npusim.numerics import Array
from npusim.numerics.formats import uint8, uint16, uint64

Given = dict[str, Any]  # the arguments of one overload, by name
_TOP_SCRATCH_BYTES = 8192


@cache
def call_of(name: str) -> Call:
    return Call(TABLE[name])


def issue_call(block: Block, call: Call, given: Given, where: Location) -> int | None:
    """Only GatherMask returns something: how many elements it kept."""
    return _SPECIAL.get(call.row.name, _issue)(block, call, given, where)


def _instruction(block: Block, call: Call, given: Given, where: Location) -> VectorInstruction:
    return call.instruction(block.chip, block.registers, given, where)


def _issue(block: Block, call: Call, given: Given, where: Location) -> None:
    block.issue(call.instruction(block.chip, block.registers, given, where))


def _abs(block: Block, call: Call, given: Given, where: Location) -> None:
    _issue(block, call_of("modulus") if given["src"].dtype.part and "count" in given else call, given, where)


def _logic(block: Block, call: Call, given: Given, where: Location) -> None:
    """Some chips take 32-bit tensors in the count form, but still count 16-bit units."""
    tensors = {name: given[name] for name in call.operands}
    is_wide = all(tensor.dtype.is_integer and tensor.dtype.bits == 32 for tensor in tensors.values())
    if is_wide and "count" in given and "counts-16-bit-units" in block.chip.quirks_of(call.row.key):
        given = given | {name: tensor.viewed_as(uint16) for name, tensor in tensors.items()}
    _issue(block, call, given, where)


def _check_top_of_ub(block: Block, call: Call, where: Location) -> None:
    free = block.chip.ub_bytes - block.layout.top
    if "uses-top-of-ub" in block.chip.quirks_of(call.row.key) and 0 <= free < _TOP_SCRATCH_BYTES:
        problem = (
            "{instruction} on {chip} uses the top 8 KiB of UB as scratch, but the buffers leave only {free:,} bytes."
        )
        facts = {"instruction": call.row.title, "chip": block.chip.name, "free": free}
        block.report("portability", problem, where, advice="Shrink them.", **facts)


def _add_deq_relu(block: Block, call: Call, given: Given, where: Location) -> None:
    _check_top_of_ub(block, call, where)
    if "overwrites-sources" in block.chip.quirks_of(call.row.key):
        given = given | {"src0_scratch": given["src0"], "src1_scratch": given["src1"]}
    _issue(block, call, given, where)


def _with_element(block: Block, call: Call, given: Given, where: Location) -> None:
    """The row has its tensor before its element, whichever of the call's two sources gives the scalar."""
    if given.get("scalar_operand") == 0:
        tensor, element = call.operands[-2:]
        given = given | {tensor: given[element], element: given[tensor]}
    _issue(block, call, given, where)


def _select(block: Block, call: Call, given: Given, where: Location) -> None:
    mode = given.get("sel_mode", selection.WITH_SCALAR)
    if mode != selection.BY_REGISTER:
        _check_top_of_ub(block, call, where)
    if mode == selection.WITH_SCALAR and "src1" in call.operands:
        _with_element(block, call_of("select_scalar_element"), given | {"element": given["src1"]}, where)
    else:
        _issue(block, call, given, where)


def _preset_select(block: Block, call: Call, given: Given, where: Location) -> None:
    """In the mode for two tensors, CMPMASK holds the address of the bits."""
    if given["src0"].dtype is not given["dst"].dtype:  # only its type tells the form with bits from this one
        bits_and_source = {"sel_mask": given["src0"], "src0": given["src1"]}
        as_scalar_form = given | bits_and_source | {"sel_mode": selection.WITH_SCALAR}
        return _select(block, call_of("select_register_scalar"), as_scalar_form, where)
    if given.get("sel_mode", selection.BY_REGISTER) == selection.BY_REGISTER:
        return _issue(block, call, given, where)
    address = int(register_bytes(block.core).view(np.uint32)[0])
    bits = operand_at(block, address, "Select's bits, whose address SetCmpMask gives,")
    return _select(block, call_of("select"), given | {"sel_mask": bits}, where)


def operand_at(block: Block, address: int, what: str) -> Operand:
    """The bytes from a UB address, in the latest buffer that holds it."""
    for buffer in reversed(block.layout.types):
        if 0 <= address - buffer.address < buffer.nbytes:
            return Operand(buffer, uint8, address - buffer.address)
    raise KernelValueError(f"{what} must lie in a buffer, but none holds the UB address {address:,}.")


class _DeqScales:
    """What SetDeqScale last gave for CastDequant to 8 bits."""

    def __init__(self, block: Block) -> None:
        self.word = -1
        self.table: Operand | None = None


def _deq_scales(block: Block, where: Location) -> _DeqScales:
    """A chip without a deq scale refuses every form of SetDeqScale."""
    for fault in SetDeqScale(1.0, where=where).faults(block.chip):
        block.core.report(fault)
    return block.state(_DeqScales)


def set_deq_word(block: Block, scale: float, offset: int, is_signed: bool, where: Location) -> None:
    scales = _deq_scales(block, where)
    scales.word, scales.table = scale_word(scale, offset, is_signed), None


def set_deq_table(block: Block, table: Operand, entries: Sequence[tuple[float, int, bool]], where: Location) -> None:
    """Fills the table by scalar stores. Each entry is a scale, an offset and whether the result is signed."""
    scales = _deq_scales(block, where)
    scales.word, scales.table = -1, table.viewed_as(uint64)
    for index, entry in enumerate(entries):
        block.set_value(scales.table.moved(index * uint64.sizeof()), scale_word(*entry), where)
    hand_over(block, "S_V", where)


def _cast_deq(block: Block, call: Call, given: Given, where: Location) -> None:
    scales = block.state(_DeqScales)
    if given["dst"].dtype.bits == 8:
        given = given | ({"table": scales.table} if given.get("is_vec_deq", True) else {"word": scales.word})
    _issue(block, call, given, where)


def _reduce_sum(block: Block, call: Call, given: Given, where: Location) -> None:
    instruction = _instruction(block, call, given, where)
    block.issue(instruction)
    if accumulates(instruction.form):  # the scalar unit stores the total
        for event in ("V_S", "S_V", "S_MTE3"):
            hand_over(block, event, where)


def _steering_values(block: Block, form: Form) -> Array | None:
    """The offsets or bits that decide which bytes a call touches. None if they are themselves at fault."""
    part: Part = next(part for part in form.parts if part.role.steers)
    operand = part.operand
    if operand.in_gm or not part.lanes.size or not 0 <= operand.offset <= operand.limit - part.lanes.reach:
        return None
    return part.lanes.read(block.core.view(operand))


def _indexed(block: Block, call: Call, given: Given, where: Location) -> None:
    """Narrows the bytes that it may touch to those between its lowest and its highest offset."""
    form = _instruction(block, call, given, where).form
    offsets = _steering_values(block, form)
    if offsets is not None and offsets.dtype == np.uint32:
        base, nbytes = form.options.get("base", 0), form.dtype.nbytes(elements_per_offset(form))
        given = given | {"start": base + int(offsets.min()), "stop": base + int(offsets.max()) + nbytes}
    _issue(block, call, given, where)


def _gather_mask(block: Block, call: Call, given: Given, where: Location) -> int:
    """With `reduce_mode`, `mask` counts the elements of each repeat. Without, every repeat is full."""
    registers, times = block.registers, given["repeat_times"]
    mask = given["mask"] if given["reduce_mode"] else per_repeat(given["src"].dtype)
    if given["reduce_mode"] and "mask-is-total" in block.chip.quirks_of(call.row.key):
        times = 1
    registers.counts = bool(given["reduce_mode"])
    given = given | {"mask": mask, "repeat_times": times}
    if isinstance(given["pattern"], Operand):
        bits = _steering_values(block, _instruction(block, call, given, where).form)
        given["room"] = -1 if bits is None else int(np.count_nonzero(bits))
    _issue(block, call, given, where)
    registers.set_normal_mode()
    registers.reset_mask(where)
    return kept_count(block, where)


def trans_data_to_5hd(
    block: Block, dst: Sequence[Operand], src: Sequence[Operand], where: Location, **options: Any
) -> None:
    """Each list names 16 blocks. The options are the row's."""
    lowest = [_lowest(block, blocks, where) for blocks in (dst, src)]
    for name, base, blocks in zip(("dst_blocks", "src_blocks"), lowest, (dst, src), strict=True):
        distances = [each.address() - base.address() for each in blocks]
        if any(distance % BLOCK_BYTES for distance in distances):
            block.report("misaligned", "Each address of TransDataTo5HD must be a multiple of 32 bytes.", where)
        options[name] = tuple(distance // BLOCK_BYTES for distance in distances)
    block.issue(vector_instruction(block.chip, "trans_data_to_5hd", *lowest, where=where, **options))


def _lowest(block: Block, blocks: Sequence[Operand], where: Location) -> Operand:
    """The first of some blocks, in a buffer that holds them all."""
    if not blocks or any(each.in_gm for each in blocks):
        raise KernelValueError("TransDataTo5HD takes two lists of 16 blocks in UB.")
    first, last = min(blocks, key=Operand.address), max(blocks, key=Operand.address)
    if all(each.memory == first.memory for each in blocks):
        return first
    nbytes = last.address() - last.offset + last.memory.nbytes - first.address()
    return Operand(block.layout.place("blocks", first.address(), nbytes, first.dtype, where), first.dtype)


_SPECIAL: dict[str, Callable[[Block, Call, Given, Location], int | None]] = {
    **{name: _with_element for name in TABLE if name.endswith("_element")},
    "abs": _abs,
    "bitwise_and": _logic,
    "bitwise_or": _logic,
    "add_deq_relu": _add_deq_relu,
    "cast_deq": _cast_deq,
    "select": _select,
    "select_scalar": _select,
    "select_by_register": _preset_select,
    "select_register_scalar": _select,
    "reduce_sum": _reduce_sum,
    "gather": _indexed,
    "gatherb": _indexed,
    "scatter": _indexed,
    "gather_mask": _gather_mask,
    "gather_pattern": _gather_mask,
}
