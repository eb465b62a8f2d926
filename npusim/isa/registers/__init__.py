"""The register-level vector API. A vector function is one instruction, whose steps are operations on registers."""

from npusim.isa.registers.function import Body, VectorFunction
from npusim.isa.registers.operation import Step
from npusim.isa.registers.table import OPERATIONS

__all__ = ["OPERATIONS", "Body", "Step", "VectorFunction"]
