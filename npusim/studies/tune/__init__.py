"""The fastest cores, tile and buffers for a cast, and the hardware that would help it most."""

from npusim.studies.tune.levers import Lever
from npusim.studies.tune.tuning import Tuning, tune

__all__ = ["Lever", "Tuning", "tune"]
