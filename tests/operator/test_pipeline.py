"""The builder of pipelined loops, and running a group's blocks in lockstep."""

import numpy as np
import pytest

import npusim
from npusim.isa import Buffer, Copy, Operand, Tensor, vector_instruction
from npusim.numerics.formats import float32
from npusim.operators.pipeline import Pipeline
from npusim.program import Group, Program, with_loop_counts

TILE, ROW_TILES, ROWS, CORES = 64, 7, 9, 3
SIZE = TILE * ROW_TILES * ROWS * CORES
TENSORS = {name: Tensor(name, float32, (SIZE,), 4 * SIZE) for name in ("a", "b", "sum", "product")}


def sum_and_product(chip, slots):
    pipeline = Pipeline(slots)

    def ub(name, slot):
        return Operand(Buffer(f"{name}{slot}", 4 * TILE * (4 * slot + list(TENSORS).index(name)), 4 * TILE), float32)

    def tile(row, index):
        offset = 4 * TILE * (row * ROW_TILES + index)
        gm = {name: Operand(each, float32, offset, core_step=4 * SIZE // CORES) for name, each in TENSORS.items()}
        inputs = {name: ub(name, pipeline.next_slots.input) for name in ("a", "b")}
        outputs = {name: ub(name, pipeline.next_slots.output) for name in ("sum", "product")}
        stages = [
            [vector_instruction(chip, operation, result, *inputs.values(), extent=TILE)]
            for operation, result in zip(("add", "mul"), outputs.values(), strict=True)
        ]
        loads = [Copy(buffer, gm[name], 4 * TILE) for name, buffer in inputs.items()]
        return pipeline.tile(loads, stages, [Copy(gm[name], buffer, 4 * TILE) for name, buffer in outputs.items()])

    work = pipeline.repeat(ROWS, lambda row: pipeline.repeat(ROW_TILES, lambda index: tile(row, index)))
    return Program("two", tuple(TENSORS.values()), (Group(range(CORES), pipeline.body([], work)),))


@pytest.mark.parametrize("checked", [True, False])
@pytest.mark.parametrize("slots", [1, 2, 3])
def test_two_inputs_and_two_outputs_in_nested_loops(slots, checked):
    device = npusim.device()
    program = sum_and_product(device.chip, slots)
    a, b = np.random.default_rng(0).standard_normal((2, SIZE), np.float32)
    arrays = {"a": a, "b": b, "sum": np.zeros_like(a), "product": np.zeros_like(a)}
    result = device.launch(program, {name: each.view(np.uint8) for name, each in arrays.items()}, checked=checked)
    assert not result.findings
    np.testing.assert_array_equal([arrays["sum"], arrays["product"]], [a + b, a * b])
    assert max(len(counts) for _, counts in with_loop_counts(program.groups[0].body)) == 2


@pytest.mark.parametrize("chip", ["atlas-a2", "atlas-350", "atlas-training"])
@pytest.mark.parametrize("dst", ["int8", "float32", "int4"])
def test_lockstep_gives_the_bytes_of_one_block_after_another(chip, dst):
    x = (np.random.default_rng(1).standard_normal(50_002) * 5).astype(np.float16)
    if not npusim.check("float16", dst, chip=chip, api="vector").supported:
        dst = "int32"
    together, apart = (npusim.cast(x, dst, chip=chip, api="vector", tile=192, checked=on) for on in (False, True))
    assert together.output.tobytes() == apart.output.tobytes()
