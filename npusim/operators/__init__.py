"""The programs that npusim writes: the cast and the quantisers, with their planners and tilers."""

from npusim.operators.launch import cast, estimate, plan_cast, run_plan
from npusim.operators.quantisers import anti_quantize, quantize

__all__ = ["anti_quantize", "cast", "estimate", "plan_cast", "quantize", "run_plan"]
