"""The options that every operator takes."""

from typing import Any

from npusim.chips import ChipSpec
from npusim.errors import unknown_name
from npusim.runtime import Device

_TILING_OPTIONS = ("cores", "tile", "buffers")
_DEVICE_OPTIONS = ("cache", "shortcuts", "strict", "allow")


def device_and_tiling(chip: ChipSpec, tuning: dict[str, Any]) -> tuple[Device, dict[str, Any], bool]:
    """A fresh device, the tiler's options, and whether the program is to be checked."""
    known = (*_TILING_OPTIONS, *_DEVICE_OPTIONS, "checked")
    for name in tuning.keys() - known:
        raise unknown_name("tuning option", name, known)
    device = Device(chip, **{name: tuning[name] for name in _DEVICE_OPTIONS if tuning.get(name) is not None})
    return device, {name: tuning.get(name) for name in _TILING_OPTIONS}, bool(tuning.get("checked"))
