"""Launching: the device, and what a launch gives."""

from npusim.runtime.launching import Device, active_device, device
from npusim.runtime.result import CastData, PipeUse, Result, Scaling, Tiling
from npusim.runtime.trust import Trust

__all__ = ["CastData", "Device", "PipeUse", "Result", "Scaling", "Tiling", "Trust", "active_device", "device"]
