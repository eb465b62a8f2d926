"""Moved to npusim.kernel.errors."""

from npusim.kernel.errors import *  # noqa: F403
