"""DirectML's cast under its C names: its own validation, then the aclnnCast path. That mapping is npusim's own."""

from npusim.frontends.directml import constants, descriptors
from npusim.frontends.directml.constants import *  # noqa: F403
from npusim.frontends.directml.descriptors import *  # noqa: F403
from npusim.frontends.directml.device import DMLCreateDevice, IDMLBindingTable, IDMLCommandRecorder, IDMLDevice
from npusim.frontends.directml.operators import IDMLCompiledOperator, IDMLOperator, IDMLOperatorInitializer
from npusim.frontends.directml.resources import Buffer, CommandList
from npusim.frontends.directml.validation import DMLCalcBufferTensorSize

__all__ = [
    "Buffer",
    "CommandList",
    "DMLCalcBufferTensorSize",
    "DMLCreateDevice",
    "IDMLBindingTable",
    "IDMLCommandRecorder",
    "IDMLCompiledOperator",
    "IDMLDevice",
    "IDMLOperator",
    "IDMLOperatorInitializer",
]
__all__ += constants.__all__
__all__ += descriptors.__all__
