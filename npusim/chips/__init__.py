"""Chips as data: the record, the shipped catalogue, users' files and overrides."""

from npusim.chips.catalogue import DEFAULT_CHIP, products, socs
from npusim.chips.loading import ChipSpec, load_chip, products_where
from npusim.chips.record import BLOCK_BYTES, REPEAT_BYTES, Chip
from npusim.chips.routes import Route
from npusim.chips.validation import PARAMETERS

__all__ = [
    "BLOCK_BYTES",
    "DEFAULT_CHIP",
    "PARAMETERS",
    "REPEAT_BYTES",
    "Chip",
    "ChipSpec",
    "Route",
    "load_chip",
    "products",
    "products_where",
    "socs",
]
