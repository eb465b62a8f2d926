"""Random generators that a module's tests share. Each test finds them at their start, whatever ran before it."""

import numpy as np

_STARTS = []


def shared_generator(seed):
    generator = np.random.default_rng(seed)
    _STARTS.append((generator.bit_generator, generator.bit_generator.state))
    return generator


def restart_generators():
    for bit_generator, state in _STARTS:
        bit_generator.state = state
