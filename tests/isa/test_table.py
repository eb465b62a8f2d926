"""What must hold of every row. A new row is covered here without a line of its own."""

import pickle

import numpy as np
import pytest

import npusim
from npusim.chips.catalogue import architecture_entries
from npusim.frontends import asc
from npusim.frontends.trace import run_trace
from npusim.isa import TABLE, Buffer, Operand, Repeats, Stride, VectorInstruction
from npusim.isa.costs import streaming_cost
from npusim.isa.legality import listed_types
from npusim.isa.row import REQUIRED, Choice, Role, Row
from npusim.isa.table import FAMILIES
from npusim.numerics import TYPES
from npusim.numerics.chains import parse_chain
from npusim.trace.spelling import write_instruction
from tests.isa.bench import Bench

CHIP = npusim.load_chip("atlas-a2")
BUFFER_BYTES = 2048
each_row = pytest.mark.parametrize("row", TABLE.values(), ids=TABLE)


def some_argument(option):
    if option.default is not REQUIRED:
        return option.default
    if isinstance(option.kind, Choice):
        return option.kind.words[1]
    return parse_chain("cvt:float16:rint", TYPES["float32"]) if option.name == "steps" else 64


def example(row, extent=128, offset=0):
    """A legal use of a row, with each operand in a buffer of its own."""
    for shared in ("float32", "int32"):
        types = {"shared": shared, "own": "float16", "any": "uint8"}
        operands = tuple(
            Operand(Buffer(f"b{place}", place * BUFFER_BYTES, BUFFER_BYTES), TYPES[types[role.dtype]], offset)
            for place, role in enumerate(row.roles)
        )
        arguments = tuple(map(some_argument, row.options))
        instruction = VectorInstruction.of(row, CHIP, operands, extent if row.has_count else 0, arguments, 3)
        if not list(instruction.faults(CHIP)):
            return instruction
    raise AssertionError(f"{row.name} takes neither float32 nor int32; give it an example")


def run(instruction, folder, before="", after=""):
    """The result of a trace that holds the instruction."""
    line = write_instruction(instruction, lambda operand: f"{operand.memory.name}@{operand.offset}")
    buffers = [
        f"buffer {each.memory.name} {each.dtype} [{BUFFER_BYTES // each.dtype.sizeof()}]"
        for each in instruction.form.operands
    ]
    path = folder / "row.trace"
    path.write_text("\n".join(["npusim-trace 1", "launch k", *buffers, before, line, after, "end"]))
    return run_trace(path).results[0]


def test_names_are_not_shared():
    assert len(TABLE) == sum(len(family.ROWS) for family in FAMILIES)
    calls = [row.asc for row in TABLE.values() if row.asc]
    assert len(set(calls)) == len(calls) and set(calls) <= set(asc.__all__)


def test_the_chip_files_and_the_table_name_the_same_operations():
    keys = {row.key for row in TABLE.values()}
    assert dict(architecture_entries("repeat_cycles")).keys() == keys | {
        "copy",
        "mx_loop",
        "routine_mod",
        "routine_ne0",
    }
    assert all(keys <= npusim.load_chip(name).repeat_cycles.keys() for name in npusim.chips.products())
    listed = {row.key for row in TABLE.values() if listed_types in row.checks}
    assert dict(architecture_entries("arithmetic")).keys() == listed
    assert dict(architecture_entries("quirks")).keys() <= keys


@each_row
def test_a_row_reads_back_from_a_trace_as_it_was_written(row, tmp_path):
    extents = [128]
    if row.mask_forms:
        extents.append(Repeats((0xF0F, 0), 2, (Stride(1, 9),) * sum(role.strided for role in row.roles)))
    for extent in extents:
        written = example(row, extent)
        (read,) = run(written, tmp_path).program.groups[0].body
        assert (read.form, read.scalar) == (written.form, written.scalar)
        assert pickle.loads(pickle.dumps(written)) == written


@each_row
def test_a_row_is_held_to_its_buffers(row, tmp_path):
    with pytest.raises(npusim.ProgramError) as caught:
        run(example(row, offset=BUFFER_BYTES), tmp_path)
    assert {finding.kind for finding in caught.value.findings} == {"out-of-bounds"}


@each_row
def test_a_result_is_uninitialised_only_if_its_sources_are(row, tmp_path):
    instruction, read_result = example(row), "set_flag V_S\nwait_flag V_S\nget_value b0"
    sources = [access.operand.memory.name for access in instruction.accesses() if not access.writes]
    fills = "\n".join(f"duplicate {name} as int32, count={BUFFER_BYTES // 4}, scalar=1" for name in sources)
    assert run(instruction, tmp_path, fills, read_result).findings == []
    unfilled = [finding.kind for finding in run(instruction, tmp_path, "", read_result).findings]
    assert unfilled == (["uninitialised-read"] if sources else [])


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
