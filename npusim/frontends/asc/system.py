"""What a kernel of vector cores alone can ask about its core, and the aids that change no data."""

from enum import IntEnum
from typing import Any, NoReturn

from npusim.chips import BLOCK_BYTES
from npusim.frontends.asc.enums import expect
from npusim.frontends.asc.tensors import amount, values_of
from npusim.jit.block import current_block
from npusim.jit.intrinsics import sub_block_idx as get_sub_block_idx
from npusim.jit.intrinsics import sub_block_num as get_sub_block_num
from npusim.jit.scalars import PlainValue, whole
from npusim.kernel.errors import KernelRuntimeError, KernelValueError, NotModelledError
from npusim.numerics.formats import int16, int32, int64

__all__ = [
    "DEFAULT_C0_SIZE",
    "ONE_BLK_SIZE",
    "TOTAL_L0C_SIZE",
    "TOTAL_L1_SIZE",
    "CacheLine",
    "CacheRwMode",
    "DcciDst",
    "MemDsbT",
    "ascend_is_aic",
    "ascend_is_aiv",
    "count_bits_cnt_same_as_sign_bit",
    "data_cache_preload",
    "data_sync_barrier",
    "dump_tensor",
    "get_data_block_size_in_bytes",
    "get_sub_block_idx",
    "get_sub_block_num",
    "get_system_cycle",
    "get_task_ratio",
    "icache_preload",
    "metrics_prof_start",
    "metrics_prof_stop",
    "print_time_stamp",
    "property",
    "scalar_count_leading_zero",
    "scalar_get_count_of_value",
    "scalar_get_sff_value",
    "trap",
]

CacheLine = IntEnum("CacheLine", "SINGLE_CACHE_LINE ENTIRE_DATA_CACHE", start=0)
CacheRwMode = IntEnum("CacheRwMode", "READ WRITE RW")
DcciDst = IntEnum("DcciDst", "CACHELINE_ALL CACHELINE_UB CACHELINE_OUT CACHELINE_ATOMIC", start=0)
MemDsbT = IntEnum("MemDsbT", "ALL DDR UB SEQ", start=0)
Property = IntEnum("Property", "ONE_BLK_SIZE DEFAULT_C0_SIZE TOTAL_L1_SIZE TOTAL_L0C_SIZE")
ONE_BLK_SIZE, DEFAULT_C0_SIZE, TOTAL_L1_SIZE, TOTAL_L0C_SIZE = Property

_WORD = 2**64 - 1
get_task_ratio = get_sub_block_num


def property(p: Property) -> PlainValue:
    if expect(p, Property, "A property") in (TOTAL_L1_SIZE, TOTAL_L0C_SIZE):
        raise NotModelledError(f"npusim does not model {p.name}, which belongs to the matrix unit.")
    return PlainValue(BLOCK_BYTES, int16 if p is ONE_BLK_SIZE else int32)


def ascend_is_aiv() -> bool:
    return True


def ascend_is_aic() -> bool:
    return False


def get_data_block_size_in_bytes() -> PlainValue:
    return PlainValue(BLOCK_BYTES, int16)


def get_system_cycle() -> PlainValue:
    """Only a counter that grows: the instructions issued so far. A launch is timed after it has run."""
    return PlainValue(len(current_block().instructions), int64)


def _without_effect(*args: Any, **named: Any) -> None:
    """It changes no data, and is not timed."""
    current_block()


data_sync_barrier = data_cache_preload = icache_preload = _without_effect
metrics_prof_start = metrics_prof_stop = print_time_stamp = _without_effect


def dump_tensor(tensor: Any, desc: Any, dump_size: Any, shape_info: Any = None) -> None:
    """Prints the first `dump_size` elements under the number `desc`."""
    values = values_of(tensor, amount(dump_size, "dump_size"))
    print(f"DumpTensor: desc={desc}, block={current_block().index}, data_type={tensor.dtype}\n{values.tolist()}")


def trap() -> NoReturn:
    raise KernelRuntimeError(f"Block {current_block().index} called trap().")


def _with_ones_for(value_in: Any, count_value: Any) -> int:
    """A 64-bit word whose ones are the bits that equal `count_value`."""
    if (bit := whole(count_value, "count_value")) not in (0, 1):
        raise KernelValueError(f"count_value must be 0 or 1, not {bit}.")
    word = whole(value_in, "value_in")
    return (word if bit else ~word) & _WORD


def scalar_get_count_of_value(value_in: Any, count_value: Any) -> PlainValue:
    """How many of the 64 bits equal `count_value`."""
    return PlainValue(_with_ones_for(value_in, count_value).bit_count(), int64)


def scalar_get_sff_value(value_in: Any, count_value: Any) -> PlainValue:
    """The place of the lowest bit that equals `count_value`, or -1."""
    word = _with_ones_for(value_in, count_value)
    return PlainValue((word & -word).bit_length() - 1, int64)


def scalar_count_leading_zero(value_in: Any) -> PlainValue:
    return PlainValue(64 - _with_ones_for(value_in, 1).bit_length(), int64)


def count_bits_cnt_same_as_sign_bit(value_in: Any) -> PlainValue:
    """How many bits after the sign bit equal it, without a break. -1 if all of them do."""
    differing = _with_ones_for(value_in, 1 - (whole(value_in, "value_in") >> 63 & 1))
    return PlainValue(63 - differing.bit_length() if differing else -1, int64)
