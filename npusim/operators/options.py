"""The options that every operator takes."""

import warnings
from typing import Any

from npusim.chips import DEFAULT_CHIP, Chip, ChipSpec
from npusim.errors import UsageError, unknown_name
from npusim.runtime import Device, active_device

_TILING_OPTIONS = ("cores", "tile", "buffers")
_DEVICE_OPTIONS = ("cache", "icache", "shortcuts", "strict", "allow")


def device_and_tiling(chip: ChipSpec, tuning: dict[str, Any]) -> tuple[Device, dict[str, Any], bool]:
    """A fresh device unless `tuning` has one, the tiler's options, and whether the program is to be checked."""
    known = (*_TILING_OPTIONS, *_DEVICE_OPTIONS, "checked")
    for name in tuning.keys() - {*known, "device"}:
        raise unknown_name("tuning option", name, known)
    settings = {name: tuning[name] for name in _DEVICE_OPTIONS if tuning.get(name) is not None}
    device = tuning.get("device") or Device(chip, **settings)
    if settings and "device" in tuning:
        raise UsageError(f"{' and '.join(settings)} must be set on the device: npusim.device(chip, ...).")
    if chip is DEFAULT_CHIP and (around := active_device()) and not _are_alike(around.chip, device.chip):
        message = f"No chip was named, so this runs on {chip}, not on the {around.chip.name} device around it."
        warnings.warn(f"{message} Pass chip=, or call device.cast or device.quantize.", stacklevel=4)
    return device, {name: tuning.get(name) for name in _TILING_OPTIONS}, bool(tuning.get("checked"))


def _are_alike(one: Chip, other: Chip) -> bool:
    return (one.soc, one.overrides) == (other.soc, other.overrides)
