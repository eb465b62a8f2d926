"""Formats as records, one rounding routine, and arrays in and out."""

from npusim.numerics.arrays import TypedArray, codes, pack, typed, unpack
from npusim.numerics.conversion import convert, convert_codes, encode_scalar
from npusim.numerics.formats import TYPES, Array, DType, parse_type
from npusim.numerics.modes import MODES, Saturation, effective_mode, parse_mode
from npusim.numerics.rounding import decode, largest
from npusim.numerics.sizes import ceil_div

__all__ = [
    "MODES",
    "TYPES",
    "Array",
    "DType",
    "Saturation",
    "TypedArray",
    "ceil_div",
    "codes",
    "convert",
    "convert_codes",
    "decode",
    "effective_mode",
    "encode_scalar",
    "largest",
    "pack",
    "parse_mode",
    "parse_type",
    "typed",
    "unpack",
]
