"""Short ways to write and launch kernels in tests."""

import linecache

import numpy as np
import pytest

import npusim
from npusim.frontends import asc, asc2
from npusim.frontends.trace import run_trace, write_trace
from npusim.isa import Buffer

PRODUCTS = ["atlas-a2", "atlas-a3", "atlas-350", "ascend-950", "atlas-inference", "atlas-training", "atlas-200i-a2"]


def launch(kernel, *args, chip="atlas-a2", cores=1, allow=(), strict=False, **named):
    with npusim.device(chip, allow=allow, strict=strict) as device:
        kernel[cores](*args, **named)
    return device.results[-1]


def failure(kernel, *args, **named):
    """The first finding of a launch that must fail."""
    with pytest.raises(npusim.ProgramError) as caught:
        launch(kernel, *args, **named)
    return caught.value.findings[0]


def inside(action, jit=asc.jit, **named):
    """What `action` returns when a kernel calls it."""
    returned = []

    def kernel():
        returned.append(action())

    launch(jit(kernel), **named)
    return returned[0]


def gm(address, size=None):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address, size)
    return tensor


def loaded(address, size):
    """The first elements of an array, in an automatic buffer."""
    local = asc.LocalTensorAuto(address.dtype, size)
    asc.data_copy(local, gm(address), size)
    return local


def in_ub(action, out, *inputs, **named):
    """Calls `action(dst, *sources)` on UB copies of the arrays, and stores `dst` to `out`."""

    @asc.jit
    def kernel(*addresses):
        locals_ = [loaded(address, address.size) for address in addresses]
        action(*locals_)
        asc.data_copy(gm(addresses[0]), locals_[0], addresses[0].size)

    return launch(kernel, out, *inputs, **named)


def on_tiles(function, out, *inputs, **named):
    """Stores `function(*tiles)` to `out`, where each input array is one tile."""

    @asc2.jit
    def kernel(target, *sources):
        tiles = [
            asc2.copy_in(asc2.global_tensor(source, array.shape), [0] * array.ndim, array.shape)
            for source, array in zip(sources, inputs, strict=True)
        ]
        asc2.copy_out(function(*tiles), asc2.global_tensor(target, out.shape), [0] * out.ndim)

    return launch(kernel, out, *inputs, **named)


def lines(finding):
    """The source text at each of a finding's locations."""
    return [linecache.getline(location.file, location.line).strip() for location in finding.locations]


def kinds(result):
    return [finding.kind for finding in result.findings]


def instructions(result, kind=object):
    return [each for each in result.program.groups[0].body if isinstance(each, kind)]


def ub_used(result):
    memories = [access.operand.memory for each in instructions(result) for access in each.accesses()]
    return max(memory.address + memory.nbytes for memory in memories if isinstance(memory, Buffer))


def assert_replays(result, before, after, folder):
    """The launch, written as a trace, gives the same bytes and cycles. The dictionaries hold its arrays."""
    write_trace(result, folder / "launch.trace")
    replay = run_trace(folder / "launch.trace", inputs=before)
    assert [each.cycles for each in replay.results] == [result.cycles]
    for name, array in after.items():
        assert np.asarray(replay.tensors[name]).tobytes() == array.tobytes()
