"""Plain NumPy statements of which elements a call covers, and a way to run one call in a kernel."""

import numpy as np

from npusim.frontends import asc
from tests.kernels.helpers import gm, launch, loaded
from tests.seeds import shared_generator

SIZE = 1024  # elements of each tensor
RNG = shared_generator(7)


def run(action, *arrays, chip="atlas-a2", **named):
    """Calls `action` on UB copies of the arrays, and stores them all back. Gives the launch."""

    @asc.jit
    def kernel(*addresses):
        tensors = [loaded(address, address.size) for address in addresses]
        action(*tensors)
        for address, tensor in zip(addresses, tensors, strict=True):
            asc.data_copy(gm(address), tensor, address.size)

    return launch(kernel, *arrays, chip=chip, **named)


def numbers(dtype, low=-4, high=4, size=SIZE):
    if np.dtype(dtype).kind in "iu":
        return RNG.integers(max(low * 20, np.iinfo(dtype).min), high * 20, size).astype(dtype)
    return RNG.uniform(low, high, size).astype(dtype)


def places(lanes, repeats, dtype, block_stride, repeat_stride):
    """The index of each enabled lane's element, one row for each repeat."""
    in_block = 32 // np.dtype(dtype).itemsize
    return np.array(
        [
            [(repeat * repeat_stride + lane // in_block * block_stride) * in_block + lane % in_block for lane in lanes]
            for repeat in range(repeats)
        ]
    )


def forms(*dtypes):
    """For operands of these types: the ending of a call, and the elements that it covers in each."""
    width = 256 // max(np.dtype(dtype).itemsize for dtype in dtypes)
    record = asc.BinaryRepeatParams if len(dtypes) == 3 else asc.UnaryRepeatParams
    dense = [width * np.dtype(dtype).itemsize // 32 for dtype in dtypes]
    yield (200,), [np.arange(200)] * len(dtypes)
    ones = [1] * len(dtypes)
    yield (
        (37, 3, record(*ones, *dense)),
        [places(range(37), 3, dtype, 1, stride).ravel() for dtype, stride in zip(dtypes, dense, strict=True)],
    )
    lanes = [lane for lane in range(64) if 0x80F0_0000_0F00_0135 >> lane & 1]
    blocks, repeats = [2, 1, 3][: len(dtypes)], [16, 0, 5][: len(dtypes)]
    yield (
        ([0x80F0_0000_0F00_0135, 0], 2, record(*blocks, *repeats)),
        [places(lanes, 2, *each).ravel() for each in zip(dtypes, blocks, repeats, strict=True)],
    )


def tree_sum(values):
    """Of a power of two of them along the last axis, rounding at each node."""
    while values.shape[-1] > 1:
        values = values[..., 0::2] + values[..., 1::2]
    return values[..., 0]
