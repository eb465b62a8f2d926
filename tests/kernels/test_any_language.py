"""A front end that uses npusim.kernel alone, and tells it each line, gets what the same kernel gets in asc."""

import numpy as np
import pytest

import npusim
from npusim.errors import Location
from npusim.frontends import asc, asc2
from npusim.isa import TABLE, Operand
from npusim.isa.calls import Call
from npusim.kernel import Launch, Options
from npusim.kernel.arrays import GlobalMemory
from npusim.kernel.copies import copy_elements
from npusim.kernel.queues import Queue, queue_ends
from npusim.kernel.tpipe import BufferManager
from npusim.numerics import typed
from npusim.numerics.formats import float16, float32
from tests.kernels.helpers import gm, launch

TILE, TILES, BLOCKS = 256, 5, 3
X = np.random.default_rng(0).standard_normal(TILE * TILES * BLOCKS, np.float32)


@asc.jit
def in_python(x, y, count: asc.ConstExpr, frees: asc.ConstExpr):
    pipe = asc.TPipe()
    inputs = asc.TQue(asc.TPosition.VECIN, 1)
    outputs = asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(inputs, 2, TILE * 4)
    pipe.init_buffer(outputs, 2, TILE * 2)
    for tile in range(TILES):
        start = (asc.get_block_idx() * TILES + tile) * TILE
        wide = inputs.alloc_tensor(asc.float32)
        asc.data_copy(wide, gm(x)[start:], TILE)
        inputs.enque(wide)
        wide, narrow = inputs.deque(), outputs.alloc_tensor(asc.float16)
        asc.cast(narrow, wide, asc.RoundMode.CAST_RINT, TILE)
        outputs.enque(narrow)
        if frees:
            inputs.free_tensor(wide)
        narrow = outputs.deque()
        asc.data_copy(gm(y)[start:], narrow, count)
        outputs.free_tensor(narrow)
        asc.sync_all()


def line(number):
    return Location("cast.cpp", number)


def without_a_language(y, chip, count, frees):
    device = npusim.device(chip)
    memory = GlobalMemory({"x": typed(X), "y": typed(y)}, device.allocations)

    def kernel(block):
        pipe = BufferManager(block, line(1))
        inputs = Queue(block, "inputs", *queue_ends("VECIN"), 1, line(2))
        outputs = Queue(block, "outputs", *queue_ends("VECOUT"), 1, line(3))
        pipe.init_queue(inputs, 2, TILE * 4, line(4))
        pipe.init_queue(outputs, 2, TILE * 2, line(5))
        for tile in range(TILES):
            start = (block.index * TILES + tile) * TILE
            wide = inputs.alloc(line(6))
            copy_elements(block, Operand(wide, float32), memory.operands["x"].moved(start * 4), TILE, line(7))
            inputs.enque(wide, line(8))
            wide, narrow = inputs.deque(line(9)), outputs.alloc(line(10))
            given = {
                "dst": Operand(narrow, float16),
                "src": Operand(wide, float32),
                "round_mode": "rint",
                "count": TILE,
            }
            block.issue(Call(TABLE["cast"]).instruction(block.chip, block.registers, given, line(11)))
            outputs.enque(narrow, line(12))
            if frees:
                inputs.free(wide, line(13))
            narrow = outputs.deque(line(14))
            copy_elements(block, memory.operands["y"].moved(start * 2), Operand(narrow, float16), count, line(15))
            outputs.free(narrow, line(16))
            block.sync_all(line(17))

    running = Launch("cast", BLOCKS, device, memory, Options(), line(20))
    running.run(kernel)
    return running.finish()


def summary(findings):
    return [(finding.kind, finding.severity, finding.count, finding.core) for finding in findings]


@pytest.mark.parametrize("chip", ["atlas-a2", "ascend-950"])
@pytest.mark.parametrize("count", [TILE, TILE - 3])
def test_bytes_findings_and_cycles_are_the_python_twins(chip, count):
    ours, theirs = np.zeros(X.size, np.float16), np.zeros(X.size, np.float16)
    result = without_a_language(ours, chip, count, True)
    twin = launch(in_python, X, theirs, count, True, chip=chip, cores=BLOCKS)
    stored = count // 16 * 16
    assert (ours.reshape(-1, TILE)[:, :stored] == X.astype(np.float16).reshape(-1, TILE)[:, :stored]).all()
    assert ours.tobytes() == theirs.tobytes()
    assert result.cycles == twin.cycles
    assert summary(result.findings) == summary(twin.findings)
    assert [finding.locations for finding in result.findings] == ([] if count == TILE else [(line(15),)])


def test_a_refusal_has_the_lines_that_the_front_end_gave():
    with pytest.raises(npusim.ProgramError) as ours:
        without_a_language(np.zeros(X.size, np.float16), "atlas-a2", TILE, False)
    with pytest.raises(npusim.ProgramError) as theirs:
        launch(in_python, X, np.zeros(X.size, np.float16), TILE, False, cores=BLOCKS)
    assert summary(ours.value.findings) == summary(theirs.value.findings) == [("queue-misuse", "error", 1, 0)]
    assert ours.value.findings[0].locations == (line(6), line(9))


def test_a_block_of_the_same_instructions_on_other_bytes_gets_flags_of_its_own():
    """Only block 1 loads what it has stored, so block 0's flags would leave it a race."""

    @asc2.jit
    def kernel(x, y):
        x_gm, y_gm, block = asc2.global_tensor(x, [256]), asc2.global_tensor(y, [128]), asc2.block_idx()
        asc2.copy_out(asc2.full([64], 7), x_gm, [block * 128])
        loaded = asc2.copy_in(x_gm, [64 + block * 64], [64])
        asc2.copy_out(loaded, y_gm, [block * 64])

    x, y = np.arange(256, dtype=np.int32), np.zeros(128, np.int32)
    assert not launch(kernel, x, y, cores=2).findings
    assert y[0] == 64 and y[64] == 7
