"""The instruction cache, as a state: a kernel's code is there if the same kernel was one of the last few to run."""

from collections.abc import Hashable
from typing import NamedTuple, Self

from npusim.errors import unknown_name
from npusim.isa import Copy
from npusim.program import Program, written_out
from npusim.program.program import ICACHE_STATES as ICACHE_STATES

_KERNELS_HELD = 3  # in profiles of Atlas A2, a cast hit when it had run within so many kernels


class InstructionCache(NamedTuple):
    """`assumed` is the state for a kernel that is not among the `recent` ones."""

    assumed: str = "cold"
    recent: tuple[Hashable, ...] = ()

    @classmethod
    def starting(cls, state: str) -> Self:
        name = str(state).strip().lower()
        if name not in ICACHE_STATES:
            raise unknown_name("state of the instruction cache", state, ICACHE_STATES)
        return cls(name)

    def state_for(self, kernel: Hashable) -> str:
        return "warm" if kernel in self.recent else self.assumed

    def after(self, kernel: Hashable) -> Self:
        return self._replace(recent=(*self.recent, kernel)[-_KERNELS_HELD:])


def kernel_of(program: Program) -> Hashable:
    """What makes two launches run the same code on the same cores: the name, the types copied, and the blocks."""
    body = program.groups[0].body if program.groups else ()
    copies = (each for each, _ in written_out(body) if isinstance(each, Copy))
    types = frozenset((copy.pipe, copy.dst.dtype) for copy in copies)
    return program.name, types, program.blocks
