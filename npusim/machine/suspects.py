"""The warnings that follow values through UB, as one object that a checked core tells of each instruction."""

from collections.abc import Callable, Hashable

from npusim.isa import Access, Buffer, Copy, Instruction, VectorFunction
from npusim.isa.registers.execution import Registers
from npusim.machine.core import Core
from npusim.machine.in_place import InPlaceCasts
from npusim.machine.non_finite import NonFinite, Origin
from npusim.machine.register_trails import RegisterTrails
from npusim.machine.trails import Trails
from npusim.numerics import Array


class Suspects:
    def __init__(self, core: Core, unset: Core, new_shadow: Callable[[int], Core], in_gm: dict[str, Origin]) -> None:
        self.trails = Trails(core, unset, new_shadow)
        self.non_finite = NonFinite(core, self.trails, in_gm)
        self._in_place: InPlaceCasts | None = None
        self._core, self._new_shadow, self._in_gm = core, new_shadow, in_gm

    def follow(self, instruction: Instruction, casts_in_place: bool) -> None:
        """Called before an instruction that may write UB. Most kernels give it nothing to do."""
        if casts_in_place and self._in_place is None:
            self._in_place = InPlaceCasts(self.trails, self._new_shadow(0))
        if self._in_place:
            self._in_place.before(instruction)
        if self.trails.shadows:
            self.trails.follow(instruction)
        if self._in_place and not isinstance(instruction, VectorFunction):
            self._in_place.after(instruction)
        if self._in_gm and isinstance(instruction, Copy) and instruction.src.in_gm:
            self.non_finite.loaded(*instruction.accesses())

    def follow_function(self, function: VectorFunction, values: Registers) -> None:
        """Marks go through a vector function only once it has run, since they depend on its registers."""
        RegisterTrails(function, values, self._core, self.trails, self.non_finite).follow()
        if self._in_place:
            self._in_place.after(function)

    def stored(self, read: Access, store: Access) -> None:
        if self.trails.shadows:
            self.non_finite.stored(store, self.trails.leaving(read))

    def scalar_loaded(self, read: Access, code: Array) -> None:
        self.non_finite.scalar_loaded(read, code, [] if read.operand.in_gm else self.trails.leaving(read))

    def restore(self, buffer: Buffer, saved: dict[Hashable, Array]) -> None:
        self.trails.restore(buffer, saved)
        if self._in_place:
            self._in_place.forget(buffer)
