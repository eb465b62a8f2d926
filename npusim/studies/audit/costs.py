"""What one recorded cast costs on a chip: its gather, its Cast, and its broadcast or scatter.

Each distinct launch is simulated with L2 warm and with L2 full of other dirty data, as far as those are needed. With
part of its input in L2, it takes their weighted mean. So a model costs a few simulations a shape, however deep it is.
The instruction cache is warm for a cast whose kernel was among the last few to run.
"""

from functools import cache
from typing import Any, NamedTuple

from npusim.chips import Chip, products_where
from npusim.chips.quantisers import TITLES
from npusim.errors import NpusimError
from npusim.isa import Tensor, round_up
from npusim.isa.instruction import offered_by
from npusim.isa.views import Layout
from npusim.numerics import TYPES, DType
from npusim.operators import estimate
from npusim.operators.moving import move_program
from npusim.operators.quantisers import Scheme
from npusim.operators.quantisers.support import scheme_refusal
from npusim.operators.stock import MOST_DIMENSIONS
from npusim.operators.views import Allocation, Pointer, View
from npusim.pytorch.log import Cast
from npusim.runtime import Device, Result
from npusim.timing import InstructionCache


class Cost(NamedTuple):
    cast_us: float
    moves_us: float


class Refusal(NamedTuple):
    reason: str
    lacking: str = ""  # the type that the chip has no operators for, if that is why


class Costs:
    def __init__(self, chip: Chip) -> None:
        self.chip = chip
        self._estimate, self._move_us = cache(self._simulate_cast), cache(self._time_move)
        self._icache = InstructionCache()
        self._pair_refusal = cache(self._find_pair_refusal)

    def refusal(self, cast: Cast, warmth: float) -> Refusal | None:
        """Why the chip cannot launch it."""
        if cast.scheme:
            refusal = self._scheme_refusal(TYPES[cast.src], cast.scheme)
        else:
            refusal = self._pair_refusal(cast.src, cast.dst)
        if refusal:
            return refusal
        if len(cast.source.shape) > MOST_DIMENSIONS:
            return Refusal(f"The operator takes at most {MOST_DIMENSIONS} dimensions. Merge some axes first.")
        try:
            self._cost(cast, warmth, "cold")
        except NpusimError as error:  # such as a tensor that is larger than the chip's memory
            return Refusal(str(error))
        return None

    def _scheme_refusal(self, src: DType, scheme: Scheme) -> Refusal | None:
        if reason := scheme_refusal(self.chip, scheme, src):
            return Refusal(reason)
        if src.name not in self.chip.quantisers[scheme.operator].sources.split():
            return Refusal(f"{TITLES[scheme.operator]} on {self.chip.name} takes no {src}. Convert to 16 bits first.")
        return None

    def _find_pair_refusal(self, src: str, dst: str) -> Refusal | None:
        chip = self.chip
        for name in (src, dst):
            if name not in TYPES:
                return Refusal(f"No chip casts {name}.", name)
        pair = TYPES[src], TYPES[dst]
        if chip.aclnn.route(*pair):
            return None
        if not chip.aclnn.types:
            return Refusal(f"{chip.name} has no aclnnCast, which torch_npu needs.")
        others = offered_by(products_where(lambda other: other.aclnn.route(*pair)))
        for dtype in pair:
            if not chip.aclnn.takes(dtype, as_output=True):
                return Refusal(f"{chip.name} has no {dtype}. {others}", dtype.name)
        return Refusal(f"{chip.name} has no kernel from {src} to {dst}. {others}")

    def engine(self, cast: Cast) -> str:
        route = self.chip.aclnn.route(TYPES[cast.src], TYPES[cast.dst])
        return route.engine if route and not cast.scheme else "aicore"

    def other_kernel_ran(self) -> None:
        self._icache = self._icache.after(None)

    def launch(self, cast: Cast, warmth: float) -> Cost:
        """The next cast, which has no refusal."""
        if not cast.source.is_contiguous:
            self.other_kernel_ran()
        cores = self._estimate("warm", "cold", cast.src, *_work(cast)).cores
        kernel = cast.src, cast.dst, cast.scheme, cores
        icache = self._icache.state_for(kernel) if cores > 1 else "cold"  # a lone block may get any core
        self._icache = self._icache.after(kernel)
        if not cast.target.is_contiguous:
            self.other_kernel_ran()
        return self._cost(cast, warmth, icache)

    def _cost(self, cast: Cast, warmth: float, icache: str) -> Cost:
        src, dst, source, target = TYPES[cast.src], TYPES[cast.dst], cast.source, cast.target
        dense, moves_us = Layout.dense(source.shape), 0.0
        if not source.is_contiguous:
            moves_us += _weighted(warmth, self._move_us, src, source, dense)
            warmth = self._just_written(src.nbytes(source.size))
        cast_us = _weighted(warmth, lambda state: self._estimate(state, icache, cast.src, *_work(cast)).time_us)
        warmth = self._just_written(dst.nbytes(source.size))
        if target.size > source.size:
            moves_us += _weighted(warmth, self._move_us, dst, _broadcast(dense, target), Layout.dense(target.shape))
        if not target.is_contiguous:
            moves_us += _weighted(warmth, self._move_us, dst, Layout.dense(target.shape), target)
        return Cost(cast_us, moves_us)

    def _just_written(self, nbytes: int) -> float:
        """The warmth of a temporary, which came in along with as many bytes again."""
        return float(2 * nbytes <= self.chip.l2_bytes)

    def _simulate_cast(self, state: str, icache: str, src: str, to: str | Scheme, shape: tuple[int, ...]) -> Result:
        return estimate(src, to, shape, chip=self.chip, cache=state, icache=icache)

    def _time_move(self, state: str, dtype: DType, source: Layout, target: Layout) -> float:
        sides: list[Any] = []
        for name, layout in (("x", source), ("y", target)):
            nbytes = round_up(dtype.nbytes(layout.stop))
            sides += [View(Pointer(Allocation(nbytes)), dtype, layout), Tensor(name, dtype, (layout.stop,), nbytes)]
        program = move_program("move", self.chip, *sides)
        return Device(self.chip, cache=state).launch(program, checked=False).time_us


def _work(cast: Cast) -> tuple[str | Scheme, tuple[int, ...]]:
    """The target and the shape. Only a quantiser cares how the elements are arranged."""
    return (cast.scheme, cast.source.shape) if cast.scheme else (cast.dst, (cast.source.size,))


def _weighted(warmth: float, time_us: Any, *launch: object) -> float:
    weights = {"warm": warmth, "dirty": 1 - warmth}
    return sum(weight * time_us(state, *launch) for state, weight in weights.items() if weight)


def _broadcast(source: Layout, target: Layout) -> Layout:
    strides = [stride if length > 1 else 0 for stride, length in zip(source.strides, source.shape, strict=True)]
    added = [0 for _ in target.shape[len(source.shape) :]]
    return Layout(target.shape, (*added, *strides))
