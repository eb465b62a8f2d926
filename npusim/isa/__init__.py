"""The instruction set: what each instruction does, touches and costs."""

from npusim.isa.casts import CpuCast
from npusim.isa.copies import Copy, CopyPad, Padding
from npusim.isa.instruction import PIPES, Control, Instruction, Pipe
from npusim.isa.lanes import Extent, Repeats, Stride
from npusim.isa.operands import Access, Buffer, Operand, Tensor, round_up
from npusim.isa.ordering import Barrier, Flag, SetFlag, SyncAll, WaitFlag, WaitForStore
from npusim.isa.raw import RawLoad, RawStore
from npusim.isa.registers import VectorFunction
from npusim.isa.scalar import GetValue, ScalarWork, SetControl, SetDeqScale, SetValue
from npusim.isa.table import TABLE, vector_instruction
from npusim.isa.vector import VectorInstruction
from npusim.isa.views import CopyView

__all__ = [
    "PIPES",
    "TABLE",
    "Access",
    "Barrier",
    "Buffer",
    "Control",
    "Copy",
    "CopyPad",
    "CopyView",
    "CpuCast",
    "Extent",
    "Flag",
    "GetValue",
    "Instruction",
    "Operand",
    "Padding",
    "Pipe",
    "RawLoad",
    "RawStore",
    "Repeats",
    "ScalarWork",
    "SetControl",
    "SetDeqScale",
    "SetFlag",
    "SetValue",
    "Stride",
    "SyncAll",
    "Tensor",
    "VectorFunction",
    "VectorInstruction",
    "WaitFlag",
    "WaitForStore",
    "round_up",
    "vector_instruction",
]
