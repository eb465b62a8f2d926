"""Random strided views, for the tests of aclnn and DirectML."""

import math

import numpy as np
from hypothesis import strategies as st

import npusim

shapes = st.lists(st.sampled_from([1, 1, 2, 2, 3, 4, 5, 7, 33, 70]), max_size=8).filter(lambda s: math.prod(s) <= 6000)


@st.composite
def views(draw, shape, reversible=True, broadcasts=False):
    """The size of a flat array, and a function that gives a view of it in `shape`, by NumPy's own slicing."""
    rank = len(shape)
    plain = draw(st.integers(0, 3)) == 0
    order = list(range(rank)) if plain else draw(st.permutations(range(rank)))
    changed = set() if plain or not rank else draw(st.sets(st.integers(0, rank - 1), max_size=3))
    steps = [1, 2, 3, *[-1, -2] * reversible, *[0] * broadcasts]
    cuts, whole = [], []
    for axis in order:
        step, margin = (draw(st.sampled_from(steps)), draw(st.integers(0, 2))) if axis in changed else (1, 0)
        whole.append(shape[axis] * abs(step) + margin if step else 1)
        cuts.append((step, shape[axis] if step else 1))
    before, after = draw(st.integers(0, 9)), draw(st.sampled_from([0, 0, 1, 40]))

    def view(flat):
        block = flat[before : before + math.prod(whole)].reshape(whole)
        for axis, (step, length) in enumerate(cuts):
            block = np.moveaxis(np.moveaxis(block, axis, 0)[:: step or 1][:length], 0, axis)
        block = block.transpose(np.argsort(order))
        return block if block.shape == tuple(shape) else np.broadcast_to(block, shape)

    return before + math.prod(whole) + after, view


def in_range_values(count, src, dst, seed):
    """Values that both types hold, but for fractions, which every route truncates or rounds to nearest even."""
    signed = all(np.dtype(each).kind not in "ub" for each in (src, dst))
    return np.random.default_rng(seed).uniform(-120 * signed, 120, count).astype(src)


def faults_of(result):
    """What the full check of values, bounds and races finds in a launch's program."""
    gm = {tensor.name: np.zeros(tensor.nbytes, np.uint8) for tensor in result.program.tensors}
    return npusim.device(result.chip).launch(result.program, gm, checked=True).findings
