"""The instruction set: what each instruction does, touches and costs."""

from npusim.isa.arithmetic import Elementwise, ReduceMax
from npusim.isa.casts import Cast, CpuCast, Routine
from npusim.isa.copies import Copy, CopyPad, Padding
from npusim.isa.instruction import PIPES, Control, Instruction, Pipe
from npusim.isa.lanes import Extent, Repeats, Stride
from npusim.isa.operands import Access, Buffer, Operand, Tensor, round_up
from npusim.isa.ordering import Barrier, Flag, SetFlag, SyncAll, WaitFlag
from npusim.isa.scalar import GetValue, ScalarWork, SetControl, SetDeqScale, SetValue
from npusim.isa.tiles import Broadcast, Compare, Reduce, Select
from npusim.isa.views import CopyView

__all__ = [
    "PIPES",
    "Access",
    "Barrier",
    "Broadcast",
    "Buffer",
    "Cast",
    "Compare",
    "Control",
    "Copy",
    "CopyPad",
    "CopyView",
    "CpuCast",
    "Elementwise",
    "Extent",
    "Flag",
    "GetValue",
    "Instruction",
    "Operand",
    "Padding",
    "Pipe",
    "Reduce",
    "ReduceMax",
    "Repeats",
    "Routine",
    "ScalarWork",
    "Select",
    "SetControl",
    "SetDeqScale",
    "SetFlag",
    "SetValue",
    "Stride",
    "SyncAll",
    "Tensor",
    "WaitFlag",
    "round_up",
]
