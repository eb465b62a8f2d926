"""A scalar store needs a flag before another pipe touches its bytes, unless the compiler is left to add one."""

import numpy as np
import pytest

from npusim.frontends import asc
from tests.kernels.helpers import failure, gm, launch, lines

USES = {
    "S_V": lambda ub, other, memory: asc.adds(other, ub, 1, 8),
    "S_V over it": lambda ub, other, memory: asc.duplicate(ub, 1, 8),
    "S_MTE3": lambda ub, other, memory: asc.data_copy(memory, ub, 8),
    "S_MTE2": lambda ub, other, memory: asc.data_copy(ub, memory, 8),
}


def fill_then_use(x, use, event=None, reads_back=False):
    ub, other = (asc.LocalTensor(asc.int32, asc.TPosition.VECCALC, address, 8) for address in (0, 32))
    for index in range(8):
        ub.set_value(index, index)
        if reads_back:
            ub.get_value(index)
    if event:
        asc.set_flag(asc.HardEvent[event], 0)
        asc.wait_flag(asc.HardEvent[event], 0)
    use(ub, other, gm(x))


def kernel_of(*args, auto_sync=False, **named):
    return asc.jit(auto_sync=auto_sync)(lambda x: fill_then_use(x, *args, **named))


@pytest.mark.parametrize("reads_back", [False, True])
@pytest.mark.parametrize("name", USES)
def test_a_scalar_store_races_until_its_flag_is_there(name, reads_back):
    event, x = name.split()[0], np.zeros(8, np.int32)
    found = failure(kernel_of(USES[name], reads_back=reads_back), x)
    assert found.kind == "race" and f"set_flag({event})" in found.advice
    assert lines(found)[1] == "ub.set_value(index, index)"
    assert not launch(kernel_of(USES[name], event, reads_back), x).findings
    assert not launch(kernel_of(USES[name], reads_back=reads_back, auto_sync=True), x).findings


def test_the_flag_of_another_pipe_does_not_help():
    assert failure(kernel_of(USES["S_MTE3"], "S_V"), np.zeros(8, np.int32)).facts["event"] == "S_MTE3"


def test_a_scalar_load_is_over_before_the_next_instruction_is_issued():
    @asc.jit(auto_sync=False)
    def kernel():
        ub = asc.LocalTensor(asc.int32, asc.TPosition.VECCALC, 0, 8)
        asc.duplicate(ub, 3, 8)
        asc.set_flag(asc.HardEvent.V_S, 0)
        asc.wait_flag(asc.HardEvent.V_S, 0)
        asc.muls(ub, ub, ub.get_value(0), 8)

    assert not launch(kernel).findings
