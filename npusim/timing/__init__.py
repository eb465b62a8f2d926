"""The SimPy model: launch, scalar issue, queues, DMA, L2 and memory. It never reads data."""

from npusim.timing.icache import ICACHE_STATES, InstructionCache, kernel_of
from npusim.timing.l2 import CACHE_STATES, L2
from npusim.timing.launch import Timing, time_launch
from npusim.timing.pipes import Span, work_cycles
from npusim.timing.steady_state import Skip

__all__ = [
    "CACHE_STATES",
    "ICACHE_STATES",
    "L2",
    "InstructionCache",
    "Skip",
    "Span",
    "Timing",
    "kernel_of",
    "time_launch",
    "work_cycles",
]
