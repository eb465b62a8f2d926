"""GM and UB as real bytes: execution, and the checks on what a program does to them."""

from npusim.machine.core import Core
from npusim.machine.hazards import check_hazards
from npusim.machine.ledger import Ledger
from npusim.machine.machine import Machine
from npusim.machine.quick_proof import is_hazard_free

__all__ = ["Core", "Ledger", "Machine", "check_hazards", "is_hazard_free"]
