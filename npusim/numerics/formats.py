"""The 22 element types and the scale type of MX formats, each one record."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import numpy.typing as npt

from npusim.errors import UsageError, unknown_name

Array = npt.NDArray[Any]


class Truth(int):
    """True or false, which can also be called, since the kernel languages spell `is_float` as a method."""

    def __call__(self) -> bool:
        return bool(self)

    def __repr__(self) -> str:
        return repr(bool(self))


@dataclass(frozen=True, eq=False, repr=False)
class DType:
    """An element type. A "code" is an element's bit pattern, held in an unsigned integer."""

    name: str
    kind: Literal["float", "int", "uint", "bool", "complex"]
    bits: int
    native: Any = None  # NumPy's type, or the name of ml_dtypes'; without one, arrays hold codes
    mantissa_bits: int = 0  # the most, if the format tapers
    bias: int = 0
    max_code: int = 0
    inf_code: int | None = None
    nan_code: int | None = None
    tapered: bool = False
    part: "DType | None" = None  # of a complex number
    is_scale: bool = False  # only an exponent: it has no sign, no zero and no subnormals

    @cached_property
    def scalar(self) -> Any:
        """NumPy's or ml_dtypes' type, if there is one."""
        if not isinstance(self.native, str):
            return self.native
        import ml_dtypes  # it takes longer than all the other imports together

        return getattr(ml_dtypes, self.native)

    @cached_property
    def storage(self) -> np.dtype[Any]:
        """The NumPy type of one code."""
        return np.dtype(f"u{max(1, self.bits // 8)}" if self.bits <= 64 else np.complex128)

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        """The NumPy type of the arrays that users pass and get."""
        return np.dtype(self.scalar or self.storage)

    @cached_property
    def is_integer(self) -> bool:
        return self.kind in ("int", "uint")

    @cached_property
    def is_float(self) -> Any:
        return Truth(self.kind == "float")

    # The rest of what the kernel languages ask of a type.

    @property
    def bitwidth(self) -> int:
        return self.bits

    def is_int(self) -> bool:
        return self.is_integer or self.kind == "bool"

    def is_signed(self) -> bool:
        """Whether it is a signed integer."""
        return self.kind == "int"

    def is_unsigned(self) -> bool:
        return self.kind == "uint"

    def is_numeric(self) -> bool:
        return not self.is_void()

    def is_void(self) -> bool:
        return self.bits == 0

    @cached_property
    def limits(self) -> tuple[int, int]:
        """The least and greatest value of an integer type."""
        low = -(1 << self.bits - 1) if self.kind == "int" else 0
        return low, low + (1 << self.bits) - 1

    def nbytes(self, count: int) -> int:
        """The bytes that `count` elements take in GM or UB."""
        return (count * self.bits + 7) // 8

    def sizeof(self) -> int:
        return self.nbytes(1)

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return parse_type, (self.name,)  # types are compared by identity, also across processes


float64 = DType("float64", "float", 64, np.float64, 52, 1023, (0x7FF << 52) - 1, 0x7FF << 52, 2**63 - 1)
float32 = DType("float32", "float", 32, np.float32, 23, 127, 0x7F7FFFFF, 0x7F800000, 0x7FFFFFFF)
float16 = DType("float16", "float", 16, np.float16, 10, 15, 0x7BFF, 0x7C00, 0x7FFF)
bfloat16 = DType("bfloat16", "float", 16, "bfloat16", 7, 127, 0x7F7F, 0x7F80, 0x7FFF)
float8_e4m3fn = DType("float8_e4m3fn", "float", 8, "float8_e4m3fn", 3, 7, 0x7E, None, 0x7F)
float8_e5m2 = DType("float8_e5m2", "float", 8, "float8_e5m2", 2, 15, 0x7B, 0x7C, 0x7F)
hifloat8 = DType("hifloat8", "float", 8, None, 3, 0, 0x6E, 0x6F, 0x80, tapered=True)
float4_e2m1 = DType("float4_e2m1", "float", 4, "float4_e2m1fn", 1, 1, 0x7)
float4_e1m2 = DType("float4_e1m2", "float", 4, None, 2, 1, 0x7)
int4 = DType("int4", "int", 4, "int4")
int8 = DType("int8", "int", 8, np.int8)
int16 = DType("int16", "int", 16, np.int16)
int32 = DType("int32", "int", 32, np.int32)
int64 = DType("int64", "int", 64, np.int64)
uint8 = DType("uint8", "uint", 8, np.uint8)
uint16 = DType("uint16", "uint", 16, np.uint16)
uint32 = DType("uint32", "uint", 32, np.uint32)
uint64 = DType("uint64", "uint", 64, np.uint64)
bool_ = DType("bool", "bool", 8, np.bool_)
complex32 = DType("complex32", "complex", 32, "complex32", part=float16)
complex64 = DType("complex64", "complex", 64, np.complex64, part=float32)
complex128 = DType("complex128", "complex", 128, np.complex128, part=float64)

TYPES: dict[str, DType] = {value.name: value for value in list(globals().values()) if isinstance(value, DType)}

# No Cast operator takes the scale type, so the chips' tables leave it out. Files and `convert` have it.
float8_e8m0fnu = DType("float8_e8m0fnu", "float", 8, "float8_e8m0fnu", 0, 127, 0xFE, None, 0xFF, is_scale=True)
STORED_TYPES = TYPES | {float8_e8m0fnu.name: float8_e8m0fnu}

_ALIASES = {
    float64: "double f64",
    float32: "float single f32",
    float16: "half f16",
    bfloat16: "bf16",
    float8_e4m3fn: "e4m3fn e4m3 f8_e4m3 fp8_e4m3",
    float8_e5m2: "e5m2 f8_e5m2",
    float8_e8m0fnu: "e8m0 e8m0fnu float8_e8m0 fp8_e8m0 f8_e8m0 ue8m0",
    hifloat8: "hif8 hifp8",
    float4_e2m1: "e2m1 float4_e2m1fn float4_e2m1fn_x2 fp4x2_e2m1",
    float4_e1m2: "e1m2 fp4x2_e1m2",
    int4: "int4b",
    int16: "short",
    int32: "int",
    int64: "long",
    complex32: "chalf",
    complex64: "cfloat",
    complex128: "cdouble",
}
_SPELLINGS = (
    STORED_TYPES
    | {name.replace("float", "fp"): dtype for name, dtype in STORED_TYPES.items() if name.startswith("float")}
    | {f"{dtype.kind[0]}{dtype.bits}": dtype for dtype in TYPES.values() if dtype.is_integer}
    | {alias: dtype for dtype, aliases in _ALIASES.items() for alias in aliases.split()}
)
_DECORATION = re.compile(r"^(torch\.|numpy\.|np\.|ml_dtypes\.|asc2?\.|dt_|acl_)|_t$|_$")


def parse_type(spec: object) -> DType:
    """The type that a name in any usual spelling, or a NumPy or torch type, stands for."""
    if isinstance(spec, DType):
        return spec
    name = spec.name if isinstance(spec, np.dtype) else spec.__name__ if isinstance(spec, type) else str(spec)
    plain = _DECORATION.sub("", name.strip().lower().replace("-", "_"))
    if plain in _SPELLINGS:
        return _SPELLINGS[plain]
    if width := re.fullmatch(r"(?:f|fp|float)([48])", plain):
        *others, last = (dtype.name for dtype in TYPES.values() if dtype.is_float and dtype.bits == int(width[1]))
        raise UsageError(f"{name!r} could be {', '.join(others)} or {last}. Name one.")
    if re.fullmatch(r"u?int[124]|float[46]_e\dm\d(fn)?", plain):  # such types exist, so this is no typing mistake
        raise UsageError(f"npusim has no type {name!r}. Choose from: {', '.join(STORED_TYPES)}.")
    raise unknown_name("type", name, STORED_TYPES)


def join_complex(part: DType) -> DType:
    """The complex type made of two `part`s."""
    return parse_type(f"complex{2 * part.bits}")
