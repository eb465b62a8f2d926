"""The quantisers: a scheme, a plan for a chip and a shape, a tiling, and the program that runs them."""

from npusim.operators.quantisers.launch import anti_quantize, estimate_scaled, quantize
from npusim.operators.quantisers.scheme import Scheme

__all__ = ["Scheme", "anti_quantize", "estimate_scaled", "quantize"]
