"""The cast operator: a plan for the pair, a tiling for the shape, and the program that runs them."""

from npusim.operators.launch import cast, estimate, plan_cast, run_plan

__all__ = ["cast", "estimate", "plan_cast", "run_plan"]
