"""Ascend C in Python, as PyAsc spells it, for the vector unit."""

from npusim.frontends.asc import adv, codegen, experimental, lib, runtime, vector, vector_records
from npusim.frontends.asc.copies import data_copy, data_copy_pad
from npusim.frontends.asc.enums import (
    MASK_PLACEHOLDER,
    BinaryRepeatParams,
    BrcbRepeatParams,
    CacheMode,
    CopyRepeatParams,
    DataCopyExtParams,
    DataCopyPadExtParams,
    DataCopyPadParams,
    DataCopyParams,
    GatherRepeatParams,
    HardEvent,
    Hardware,
    MaskMode,
    PaddingMode,
    PipeID,
    RoundMode,
    SaturationMode,
    TPosition,
    UnaryRepeatParams,
)
from npusim.frontends.asc.ordering import data_cache_clean_and_invalid, pipe_barrier, set_flag, sync_all, wait_flag
from npusim.frontends.asc.queues import TBuf, TPipe, TQue, TQueBind, get_tpipe_ptr
from npusim.frontends.asc.registers import (
    get_ctrl_spr,
    init_soc_state,
    reset_mask,
    set_atomic_add,
    set_atomic_max,
    set_atomic_min,
    set_atomic_none,
    set_ctrl_spr,
    set_mask_count,
    set_mask_norm,
    set_pad_value,
    set_saturation_flag,
    set_vector_mask,
)
from npusim.frontends.asc.scalar import number, printf, scalar_cast
from npusim.frontends.asc.shape_info import DataFormat, ShapeInfo, get_shape_size
from npusim.frontends.asc.tensors import GlobalTensor, LocalMemAllocator, LocalTensor, LocalTensorAuto
from npusim.jit.arguments import GlobalAddress
from npusim.jit.intrinsics import block_idx as get_block_idx
from npusim.jit.intrinsics import block_num as get_block_num
from npusim.jit.launcher import KERNEL_BUILTINS, jit_decorator
from npusim.jit.loops import Range as range
from npusim.jit.loops import StaticRange as static_range
from npusim.jit.platform import Backend, KernelType, Platform, set_platform
from npusim.jit.scalars import PlainValue, ceildiv
from npusim.jit.structs import ScalarArray as array
from npusim.jit.types import ConstExpr, DataType
from npusim.jit.unmodelled import stand_ins
from npusim.kernel.errors import CodegenError
from npusim.numerics.formats import (
    bfloat16,
    bool_,
    complex32,
    complex64,
    float4_e1m2,
    float4_e2m1,
    float8_e4m3fn,
    float8_e5m2,
    float16,
    float32,
    float64,
    hifloat8,
    int4,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)

jit = jit_decorator({}, KERNEL_BUILTINS)
half, float_, int_ = float16, float32, int32

__all__ = [
    "MASK_PLACEHOLDER",
    "Backend",
    "BinaryRepeatParams",
    "BrcbRepeatParams",
    "CacheMode",
    "CodegenError",
    "ConstExpr",
    "CopyRepeatParams",
    "DataCopyExtParams",
    "DataCopyPadExtParams",
    "DataCopyPadParams",
    "DataCopyParams",
    "DataFormat",
    "DataType",
    "GatherRepeatParams",
    "GlobalAddress",
    "GlobalTensor",
    "HardEvent",
    "Hardware",
    "KernelType",
    "LocalMemAllocator",
    "LocalTensor",
    "LocalTensorAuto",
    "MaskMode",
    "PaddingMode",
    "PipeID",
    "PlainValue",
    "Platform",
    "RoundMode",
    "SaturationMode",
    "ShapeInfo",
    "TBuf",
    "TPipe",
    "TPosition",
    "TQue",
    "TQueBind",
    "UnaryRepeatParams",
    "adv",
    "array",
    "bfloat16",
    "bool_",
    "ceildiv",
    "codegen",
    "complex32",
    "complex64",
    "data_cache_clean_and_invalid",
    "data_copy",
    "data_copy_pad",
    "experimental",
    "float4_e1m2",
    "float4_e2m1",
    "float8_e4m3fn",
    "float8_e5m2",
    "float16",
    "float32",
    "float64",
    "float_",
    "get_block_idx",
    "get_block_num",
    "get_ctrl_spr",
    "get_shape_size",
    "get_tpipe_ptr",
    "half",
    "hifloat8",
    "init_soc_state",
    "int4",
    "int8",
    "int16",
    "int32",
    "int64",
    "int_",
    "jit",
    "lib",
    "number",
    "pipe_barrier",
    "printf",
    "range",
    "reset_mask",
    "runtime",
    "scalar_cast",
    "set_atomic_add",
    "set_atomic_max",
    "set_atomic_min",
    "set_atomic_none",
    "set_ctrl_spr",
    "set_flag",
    "set_mask_count",
    "set_mask_norm",
    "set_pad_value",
    "set_platform",
    "set_saturation_flag",
    "set_vector_mask",
    "static_range",
    "sync_all",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "wait_flag",
]
_GATHERED = vector.NAMES | {name: getattr(vector_records, name) for name in vector_records.__all__}
__all__ += _GATHERED
globals().update(_GATHERED)
__getattr__ = stand_ins("asc", __all__)
