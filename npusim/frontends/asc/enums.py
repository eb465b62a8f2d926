"""Ascend C's enumerations and parameter records."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, TypeVar

from npusim.isa import Stride
from npusim.jit.scalars import number_of, whole
from npusim.kernel.errors import KernelTypeError

Kind = TypeVar("Kind")


def expect(value: object, kind: type[Kind], what: str) -> Kind:
    if not isinstance(value, kind):
        raise KernelTypeError(f"{what} must be an asc.{kind.__name__}, not {value!r}.")
    return value


class RoundMode(IntEnum):
    CAST_NONE = 0
    CAST_RINT = 1
    CAST_FLOOR = 2
    CAST_CEIL = 3
    CAST_ROUND = 4
    CAST_TRUNC = 5
    CAST_ODD = 6
    CAST_HYBRID = 7


TPosition = IntEnum("TPosition", "GM A1 A2 B1 B2 C1 C2 CO1 CO2 VECIN VECOUT VECCALC", start=0)
Hardware = IntEnum("Hardware", "GM UB L1 L0A L0B L0C BIAS FIXBUF", start=0)
PipeID = IntEnum("PipeID", "PIPE_S PIPE_V PIPE_M PIPE_MTE1 PIPE_MTE2 PIPE_MTE3 PIPE_ALL PIPE_FIX", start=0)
HardEvent = IntEnum(
    "HardEvent",
    "MTE2_V V_MTE2 MTE3_V V_MTE3 MTE2_MTE3 MTE3_MTE2 S_V V_S S_MTE2 MTE2_S S_MTE3 MTE3_S "
    "MTE2_MTE1 MTE1_MTE2 MTE1_M M_MTE1 M_V V_M M_FIX FIX_M V_V",
    start=0,
)
MaskMode = IntEnum("MaskMode", "NORMAL COUNTER", start=0)
CacheMode = IntEnum("CacheMode", "CACHE_MODE_DISABLE CACHE_MODE_NORMAL CACHE_MODE_LAST CACHE_MODE_PERSISTENT", start=0)
SaturationMode = IntEnum("SaturationMode", "FLOAT CAST FLOAT8 INT", start=0)
PaddingMode = IntEnum("PaddingMode", "Normal Compact", start=0)

MASK_PLACEHOLDER = 0  # the mask to pass with is_set_mask=False


def strides(*pairs: tuple[Any, Any]) -> tuple[Stride, ...]:
    return tuple(Stride(whole(block, "A block stride"), whole(repeat, "A repeat stride")) for block, repeat in pairs)


class RepeatParams:
    """A record of strides."""


@dataclass
class UnaryRepeatParams(RepeatParams):
    """Start-to-start distances in 32-byte blocks. The defaults are dense only where both types are equally wide."""

    dst_blk_stride: Any = 1
    src_blk_stride: Any = 1
    dst_rep_stride: Any = 8
    src_rep_stride: Any = 8

    @property
    def strides(self) -> tuple[Stride, ...]:
        return strides((self.dst_blk_stride, self.dst_rep_stride), (self.src_blk_stride, self.src_rep_stride))


@dataclass
class BinaryRepeatParams(RepeatParams):
    dst_blk_stride: Any = 1
    src0_blk_stride: Any = 1
    src1_blk_stride: Any = 1
    dst_rep_stride: Any = 8
    src0_rep_stride: Any = 8
    src1_rep_stride: Any = 8

    @property
    def strides(self) -> tuple[Stride, ...]:
        return strides(
            (self.dst_blk_stride, self.dst_rep_stride),
            (self.src0_blk_stride, self.src0_rep_stride),
            (self.src1_blk_stride, self.src1_rep_stride),
        )


@dataclass
class BrcbRepeatParams(RepeatParams):
    dst_blk_stride: Any = 1
    dst_rep_stride: Any = 8

    @property
    def strides(self) -> tuple[Stride, ...]:
        return strides((self.dst_blk_stride, self.dst_rep_stride))


class GatherRepeatParams(BrcbRepeatParams):
    pass


@dataclass
class CopyRepeatParams(RepeatParams):
    """Block strides, then repeat strides. All are 0 by default."""

    dst_stride: Any = 0
    src_stride: Any = 0
    dst_repeat_size: Any = 0
    src_repeat_size: Any = 0

    @property
    def strides(self) -> tuple[Stride, ...]:
        return strides((self.dst_stride, self.dst_repeat_size), (self.src_stride, self.src_repeat_size))


@dataclass
class DataCopyParams:
    """`block_count` bursts. Their length and the gaps between them count 32-byte blocks."""

    block_count: Any = 1
    block_len: Any = 0
    src_stride: Any = 0
    dst_stride: Any = 0


@dataclass
class SliceInfo:
    """One axis of a copy by slices: runs of `burst_len` blocks, `stride` elements apart, up to `end_index` itself."""

    start_index: Any = 0
    end_index: Any = None
    stride: Any = 0
    burst_len: Any = None
    shape_value: Any = 0


@dataclass
class DataCopyExtParams:
    """`block_count` bursts of `block_len` bytes. A gap counts bytes in GM, and 32-byte blocks in UB."""

    block_count: Any = 1
    block_len: Any = 0
    src_stride: Any = 0
    dst_stride: Any = 0
    rsv: Any = 0


@dataclass
class DataCopyPadParams:
    is_pad: Any = False
    left_padding: Any = 0
    right_padding: Any = 0
    padding_value: Any = 0

    def __post_init__(self) -> None:
        if number_of(self.is_pad) is None:
            raise KernelTypeError(f"is_pad must be True or False, not {self.is_pad!r}.")


class DataCopyPadExtParams(DataCopyPadParams):
    def __init__(
        self, dtype: Any, is_pad: Any = False, left_padding: Any = 0, right_padding: Any = 0, padding_value: Any = 0
    ) -> None:
        super().__init__(is_pad, left_padding, right_padding, padding_value)
        self.dtype = dtype
