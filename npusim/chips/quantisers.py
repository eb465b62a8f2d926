"""A chip's stock quantisers: what each takes, and whose arithmetic it follows."""

from typing import Literal

from msgspec import Struct

Operator = Literal["dynamic", "block", "mx", "static", "reciprocal", "anti"]
TITLES: dict[Operator, str] = {
    "dynamic": "DynamicQuant",
    "block": "DynamicBlockQuant",
    "mx": "DynamicMxQuant",
    "static": "Quantize",
    "reciprocal": "AscendQuant",
    "anti": "AntiQuant",
}


class Quantiser(Struct, frozen=True, forbid_unknown_fields=True):
    """Its lists are words with spaces between."""

    sources: str
    targets: str
    scales: str = ""  # for DynamicQuant: among row, group, tensor and column
    scale_axes: int = 8  # for given scales: how many axes from the end they may run along
    block_rows: str = ""
    block_columns: str = ""
    # The family of kernels: those that divide by the scale, multiply by its reciprocal, or do so in float16.
    arithmetic: Literal["divide", "multiply", "half"] = "multiply"
