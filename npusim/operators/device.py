"""The device as users hold it, which can also run npusim's operators."""

from typing import Any

from npusim import runtime
from npusim.operators.launch import cast
from npusim.operators.quantisers import quantize
from npusim.runtime import Result


class Device(runtime.Device):
    __doc__ = runtime.Device.__doc__

    def cast(self, x: object, to: object, **options: Any) -> Result:
        """`npusim.cast` on this device: with its chip, caches and settings. The result is added to `results`."""
        return cast(x, to, chip=self.chip, device=self, **options)

    def quantize(self, x: object, to: object, **options: Any) -> Result:
        """`npusim.quantize` on this device, likewise."""
        return quantize(x, to, chip=self.chip, device=self, **options)


device = Device  # as users write it: `with npusim.device("atlas-a3") as device:`
