"""Launching: the device, and what a launch gives."""

from npusim.runtime.launching import Device, active_device, device
from npusim.runtime.result import CastData, PipeUse, Result, Tiling

__all__ = ["CastData", "Device", "PipeUse", "Result", "Tiling", "active_device", "device"]
