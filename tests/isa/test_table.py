"""What must hold of every row. A new row is covered here without a line of its own."""

import pickle

import numpy as np
import pytest

import npusim
from npusim.chips.catalogue import architecture_entries
from npusim.frontends import asc
from npusim.frontends.trace import run_trace
from npusim.isa import (
    TABLE,
    Barrier,
    Buffer,
    Copy,
    Operand,
    Repeats,
    SetDeqScale,
    Stride,
    Tensor,
    VectorInstruction,
    vector_instruction,
)
from npusim.isa.costs import conflict_cycles, streaming_cost
from npusim.isa.legality import listed_types
from npusim.isa.row import REQUIRED, Choice, Role, Row
from npusim.isa.rows.comparisons import CMP_MASK
from npusim.isa.table import FAMILIES
from npusim.numerics import TYPES, convert
from npusim.numerics.chains import parse_chain
from npusim.program import Group, Program
from npusim.runtime import Device
from npusim.trace.spelling import write_instruction
from tests.isa.bench import Bench
from tests.kernels.helpers import assert_replays

CHIPS = [npusim.load_chip(name) for name in ("atlas-a2", "ascend-950")]
BUFFER_BYTES = 4096
each_row = pytest.mark.parametrize("row", TABLE.values(), ids=TABLE)

# What a row needs, where the usual guesses are not legal.
ARGUMENTS = {
    "steps": parse_chain("cvt:float16:rint", TYPES["float32"]),
    "rows": 4,
    "batch": 1,
    "channels": 32,
    "pattern": 1,
    "base": 0,
    "first": 8,
    "shape": (4, 8),
    "axes": (1, 0),
    "src_shape": (4, 1),
    "dst_shape": (4, 8),
    "dst_blocks": tuple(range(16)),
    "src_blocks": tuple(range(16)),
}
OTHER_TYPES = {"offsets": "uint32", "pattern": "uint32", "table": "uint64", "distances": "int32", "scratch": "uint8"}
OTHER_TYPES |= {"dst": "uint8", "selector": "uint8", "mask": "uint8"}


def some_argument(option, row):
    if (row.name, option.name) == ("select", "mode"):
        return "vsel_tensor_tensor_mode"
    if option.default is not REQUIRED and option.name not in ("channels", "first"):
        return option.default
    if isinstance(option.kind, Choice):
        return option.kind.words[1]
    return ARGUMENTS.get(option.name, 2.0 if option.kind is float else 32)


def type_choices(row, chip):
    """Pairs of the sources' type and a converting destination's."""
    listed = [each.strip("*").split(">") for each in chip.arithmetic.get(row.key, "").split()]
    return [("float32", "float16"), ("int32", "float16"), *((each[0], each[-1]) for each in listed)]


def example(row, extent=128, offset=0):
    """A legal use of a row, with each operand in a buffer of its own, and the chip that it is for."""
    for chip in CHIPS:
        for shared, own in type_choices(row, chip):
            operands = []
            for place, role in enumerate(row.roles):
                other = (
                    "float32" if row.name.startswith("adv_") and role.name == "offsets" else OTHER_TYPES.get(role.name)
                )
                name = {"shared": shared, "own": own, "any": other or "float32"}[role.dtype]
                operand = Operand(Buffer(f"b{place}", place * BUFFER_BYTES, BUFFER_BYTES), TYPES[name], offset)
                operands.append(None if role.implicit else operand)
            if isinstance(extent, int) and not row.has_count:
                extent = masked(row, 64) if row.mask_forms else 0
            arguments = tuple(some_argument(option, row) for option in row.options)
            instruction = VectorInstruction.of(row, chip, tuple(operands), extent, arguments, 3)
            if not list(instruction.faults(chip)):
                return instruction, chip
    raise AssertionError(f"{row.name} has no legal example")


def masked(row, mask):
    return Repeats(mask, 2, (Stride(1, 9),) * sum(role.strided for role in row.roles))


def run(instruction, chip, folder, before="", after=""):
    """The result of a trace that holds the instruction."""
    line = write_instruction(instruction, lambda operand: f"{operand.memory.name}@{operand.offset}")
    operands = instruction.form.operands
    buffers = [
        f"buffer b{place} {each.dtype if each else 'uint8'} [{BUFFER_BYTES // (each.dtype.sizeof() if each else 1)}]"
        for place, each in enumerate(operands)
    ]
    path = folder / "row.trace"
    path.write_text(
        "\n".join(
            [
                "npusim-trace 1",
                "tensor x uint8 [32]",
                "launch k",
                *buffers,
                "set_deq_scale scale=1",
                before,
                line,
                after,
                "end",
            ]
        )
    )
    return run_trace(path, chip=chip).results[0]


def fills(instruction):
    """Lines that give every source zeros, which are legal offsets and distances too."""
    sources = dict.fromkeys(access.operand.memory.name for access in instruction.accesses() if not access.writes)
    lines = [f"duplicate {name} as int32, count={BUFFER_BYTES // 4}" for name in sources]
    if instruction.form.row.uses:
        lines += ["duplicate b0 as int32, count=8", "set_cmp_mask b0"]
    return "\n".join(lines)


def with_other_options(instruction, chip):
    """Each switch and choice away from its default, where that is legal, since a trace leaves defaults out."""
    form = instruction.form
    for place, option in enumerate(form.row.options):
        if option.kind is bool or isinstance(option.kind, Choice):
            arguments = list(instruction.form.arguments)
            arguments[place] = not option.default if option.kind is bool else option.kind.words[-1]
            changed = VectorInstruction.of(form.row, chip, form.operands, form.extent, tuple(arguments), 3)
            if not list(changed.faults(chip)):
                instruction = changed
    return instruction


def contents(role, operand, random):
    """The bytes of a buffer, in numbers that its role can take."""
    count = BUFFER_BYTES // operand.dtype.sizeof()
    if role.name == "offsets" and role.steers:
        numbers = 32 * random.integers(0, 64, count)
    elif operand.dtype.is_integer:
        numbers = random.integers(1, 15, count)
    else:
        numbers = random.uniform(0.1, 3, count)
    return convert(numbers, operand.dtype).view(np.uint8)


def between_copies(instruction, chip):
    """A program that loads each operand's buffer from a tensor of its own, and stores it back afterwards."""
    row, operands = instruction.form.row, list(instruction.form.given.values())
    work = [instruction]
    if row.uses == CMP_MASK:
        work.insert(0, vector_instruction(chip, "set_cmp_mask", operands[0].moved(1024)))
    if row.sets == CMP_MASK:
        work.append(vector_instruction(chip, "get_cmp_mask", operands[0].moved(1024)))
    if row.key in ("cast_deq", "add_deq_relu"):
        work.insert(0, SetDeqScale(0.5))
    uint8 = TYPES["uint8"]
    tensors = tuple(Tensor(f"t{place}", uint8, (BUFFER_BYTES,), BUFFER_BYTES) for place in range(len(operands)))
    pairs = [(each.viewed_as(uint8), Operand(tensor, uint8)) for each, tensor in zip(operands, tensors, strict=True)]
    loads = [Copy(ub, gm, BUFFER_BYTES) for ub, gm in pairs]
    stores = [Copy(gm, ub, BUFFER_BYTES) for ub, gm in pairs]
    return Program("k", tensors, (Group(range(1), (*loads, Barrier(), *work, Barrier(), *stores)),))


def test_names_are_not_shared():
    assert len(TABLE) == sum(len(family.ROWS) for family in FAMILIES)
    assert {row.asc for row in TABLE.values() if row.asc} <= set(asc.__all__)


def test_the_chip_files_and_the_table_name_the_same_operations():
    keys = {row.key for row in TABLE.values()}
    priced = {key for key in keys if not key.startswith("adv_")}  # a library call costs what its steps do
    steps = {"copy", "mx_loop", "routine_mod", "routine_ne0", "approximated", "adv_sign", "adv_xor"}
    assert dict(architecture_entries("repeat_cycles")).keys() == priced | steps
    assert all(priced <= npusim.load_chip(name).repeat_cycles.keys() for name in npusim.chips.products())
    listed = {row.key for row in TABLE.values() if listed_types in row.checks}
    assert dict(architecture_entries("arithmetic")).keys() == listed
    assert dict(architecture_entries("quirks")).keys() <= keys


@each_row
def test_a_row_reads_back_from_a_trace_as_it_was_written(row, tmp_path):
    for extent in [128, masked(row, (0xF0F, 0))] if row.mask_forms else [128]:
        written, chip = example(row, extent)
        read = run(written, chip, tmp_path, fills(written)).program.groups[0].body[-1]
        assert (read.form, read.scalar) == (written.form, written.scalar)
        assert pickle.loads(pickle.dumps(written)) == written


@each_row
def test_an_emitted_row_replays_with_the_same_bytes_and_cycles(row, tmp_path):
    """The program is built without the trace reader, so that a field which the writer loses shows."""
    plain, chip = example(row)
    uses = [(plain, chip), (with_other_options(plain, chip), chip)]
    if row.mask_forms:
        uses.append(example(row, masked(row, (0xF0F, 0))))
    random = np.random.default_rng(0)
    for instruction, chip in dict.fromkeys(uses):
        given = instruction.form.given.items()
        before = {f"t{place}": contents(role, operand, random) for place, (role, operand) in enumerate(given)}
        after = {name: data.copy() for name, data in before.items()}
        result = Device(chip).launch(between_copies(instruction, chip), after)
        assert any((after[name] != before[name]).any() for name in before)
        assert_replays(result, before, after, tmp_path)


@each_row
def test_a_row_is_held_to_its_buffers(row, tmp_path):
    with pytest.raises(npusim.ProgramError) as caught:
        run(*example(row, offset=BUFFER_BYTES), tmp_path)
    assert {finding.kind for finding in caught.value.findings} == {"out-of-bounds"}


@each_row
def test_a_row_races_with_a_copy_into_its_first_operand(row, tmp_path):
    instruction, chip = example(row)
    copy = "copy b0 as uint8, x, length=32"
    with pytest.raises(npusim.ProgramError) as caught:
        run(instruction, chip, tmp_path, f"{fills(instruction)}\nbarrier ALL", copy)
    assert {finding.kind for finding in caught.value.findings} == {"race"}


@each_row
def test_a_result_is_uninitialised_only_if_its_sources_are(row, tmp_path):
    (instruction, chip), read_result = example(row), "set_flag V_S\nwait_flag V_S\nget_value b0"
    if row.roles[0].access == "read":
        read_result = f"get_cmp_mask b0\n{read_result}"
    assert run(instruction, chip, tmp_path, fills(instruction), read_result).findings == []
    if any(role.steers and role.name == "offsets" for role in row.roles):  # unset offsets would be out of bounds
        before = f"duplicate b2 as int32, count={BUFFER_BYTES // 4}"
    else:
        before = "duplicate b2 as int32, count=128" if row.name.endswith("_each") else ""
    kinds = {finding.kind for finding in run(instruction, chip, tmp_path, before, read_result).findings} - {
        "portability"
    }
    assert kinds == ({"uninitialised-read"} if fills(instruction) else set())


def test_a_scalar_of_minus_zero_is_another_instruction():
    bench = Bench()
    y = bench.ub(64, "float32")
    assert bench.row("duplicate", y, extent=64, scalar=-0.0) != bench.row("duplicate", y, extent=64, scalar=0.0)


def test_a_library_routine_must_say_so(tmp_path):
    path = tmp_path / "floor.trace"
    path.write_text("npusim-trace 1\nlaunch k\nbuffer a float32 [64]\nfloor a, a, count=64\nend")
    with pytest.raises(npusim.NpusimError, match="Expected library=true"):
        run_trace(path)


def test_a_row_may_convert_and_read_its_destination():
    def accumulate(context, total, source):
        return (total.view(np.float32) + source.view(np.float16)).view(np.uint32)

    roles = Role("dst", "update", dtype="own"), Role("src")
    row = Row(name="add", roles=roles, function=accumulate, checks=(listed_types,), cost=streaming_cost)
    bench = Bench(overrides={"arithmetic.add": "float16>float32"})
    total, x = bench.ub(np.full(64, 0.5, np.float32)), bench.ub(np.arange(64, dtype=np.float16))
    bench.run(VectorInstruction.of(row, bench.core.chip, (total, x), 64))
    assert bench.values(total).tolist() == [n + 0.5 for n in range(64)]
    assert "takes float16>float32, but not float16" in bench.refusal(
        VectorInstruction.of(row, bench.core.chip, (x, x), 64)
    )


# The vendor's peak rates for Atlas A2, as cycles for a repeat of float32 or, where it takes none, of its own type.
A2_RATES = {
    1: """add sub mul max min adds muls maxs mins abs relu leaky_relu reciprocal rsqrt bitwise_and bitwise_or
        bitwise_not shift_left shift_right axpy add_relu sub_relu add_relu_cast sub_relu_cast mul_cast cast_deq compare
        compare_scalar select select_scalar duplicate create_vec_index pair_reduce_sum block_reduce_sum
        block_reduce_max block_reduce_min""",
    2: "mul_add_dst exp ln sqrt div",
    7: "whole_reduce_sum whole_reduce_max whole_reduce_min",
}


@pytest.mark.parametrize(("name", "rate"), [(name, rate) for rate, names in A2_RATES.items() for name in names.split()])
def test_a_further_repeat_on_a2_takes_its_documented_cycles(name, rate):
    row = TABLE[name]
    strides = (Stride(),) * sum(role.strided for role in row.roles)
    (one, chip), (nine, _) = (example(row, Repeats(64, repeats, strides)) for repeats in (1, 9))
    waits = conflict_cycles(nine.form, chip) - conflict_cycles(one.form, chip)  # for UB's banks
    assert chip is CHIPS[0] and nine.cycles(chip) - one.cycles(chip) == max(8 * rate, 8 + waits)


@each_row
def test_no_row_costs_nothing(row):
    instruction, chip = example(row)
    assert instruction.cycles(chip) > 0
    assert row.key not in chip.repeat_cycles or chip.repeat_cycles[row.key].value > 0
