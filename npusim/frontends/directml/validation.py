"""The rules for a cast's descriptors."""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from npusim.chips import Chip
from npusim.errors import UsageError, name_in
from npusim.frontends.directml.constants import (
    DML_FEATURE_LEVEL,
    DML_OPERATOR_TYPE,
    DML_TENSOR_DATA_TYPE,
    DML_TENSOR_FLAGS,
    DML_TENSOR_TYPE,
)
from npusim.frontends.directml.descriptors import (
    DML_BUFFER_TENSOR_DESC,
    DML_CAST_OPERATOR_DESC,
    DML_OPERATOR_DESC,
    DML_TENSOR_DESC,
)
from npusim.frontends.directml.levels import ELEMENT_TYPES, cast_refusal
from npusim.isa import round_up
from npusim.isa.views import Layout
from npusim.numerics import DType

_MOST_ELEMENTS = 2**32 - 1


class Misuse(UsageError):
    """Caught at the edge of each method, which then fails as DirectML's does."""


class TensorSpec(NamedTuple):
    """A valid descriptor, copied so that later changes to the caller's do not reach it."""

    dtype: DType
    layout: Layout
    total_bytes: int
    alignment: int
    owned: bool


def require(condition: object, cause: str) -> None:
    if not condition:
        raise Misuse(cause)


def require_type(name: str, value: object, expected: type) -> Any:
    given = "null" if value is None else f"a {type(value).__name__}"
    require(isinstance(value, expected), f"{name} is {given}, but must be a {expected.__name__}.")
    return value


def unsigned(name: str, value: Any, bits: int = 32) -> int:
    number = operator.index(value) if hasattr(value, "__index__") else -1
    require(0 <= number < 2**bits, f"{name} must be an unsigned {bits}-bit number, not {value!r}.")
    return number


def counted_items(name: str, items: Any, count_name: str, count: object) -> list[Any]:
    """The items behind a pointer and its count."""
    wanted = unsigned(count_name, count)
    given = list(items) if hasattr(items, "__iter__") else []
    require(len(given) >= wanted, f"{name} has {len(given)} items, but {count_name} is {wanted}.")
    return given[:wanted]


def _element_type(name: str, data_type: object) -> DType:
    require(data_type in list(ELEMENT_TYPES), f"{name} is {name_in(DML_TENSOR_DATA_TYPE, data_type)}, not a data type.")
    return ELEMENT_TYPES[unsigned(name, data_type)]


def _layout(prefix: str, count: object, sizes: object, strides: object) -> Layout:
    def numbers(name: str, items: object) -> tuple[int, ...]:
        given = counted_items(prefix + name, items, "DimensionCount", count)
        return tuple(unsigned(f"Each of {prefix}{name}", each) for each in given)

    shape = numbers("Sizes", sizes)
    return Layout.dense(shape) if strides is None else Layout(shape, numbers("Strides", strides))


def _least_bytes(dtype: DType, layout: Layout) -> int:
    return round_up(dtype.nbytes(layout.stop), 4)


def DMLCalcBufferTensorSize(
    dataType: int, dimensionCount: int, sizes: Sequence[int], strides: Sequence[int] | None = None
) -> int:
    """The least `TotalTensorSizeInBytes`: up to the last element, rounded up to 4 bytes."""
    layout = _layout("", dimensionCount, sizes, strides)
    return _least_bytes(_element_type("dataType", dataType), layout) if layout.size else 0


def _tensor(name: str, tensor: object) -> TensorSpec:
    outer = require_type(name, tensor, DML_TENSOR_DESC)
    require(outer.Type == DML_TENSOR_TYPE.DML_TENSOR_TYPE_BUFFER, f"{name}.Type must be DML_TENSOR_TYPE_BUFFER.")
    desc = require_type(f"{name}.Desc", outer.Desc, DML_BUFFER_TENSOR_DESC)
    dtype = _element_type(f"{name}.DataType", desc.DataType)
    layout = _layout(f"{name}.", desc.DimensionCount, desc.Sizes, desc.Strides)
    require(desc.Flags in list(DML_TENSOR_FLAGS), f"{name}.Flags is {desc.Flags!r}, which is no DML_TENSOR_FLAGS.")
    require(layout.size, f"{name}.Sizes is {list(layout.shape)}, but no size may be 0.")
    span = max(layout.size, layout.stop)
    require(span <= _MOST_ELEMENTS, f"{name} spans {span:,} elements, but the most is {_MOST_ELEMENTS:,}. Split it.")

    total = unsigned(f"{name}.TotalTensorSizeInBytes", desc.TotalTensorSizeInBytes, 64)
    require(
        total >= (least := _least_bytes(dtype, layout)),
        f"{name}.TotalTensorSizeInBytes is {total:,}, but its sizes and strides need {least:,}, rounded up to a "
        "multiple of 4. Use DMLCalcBufferTensorSize.",
    )
    alignment = unsigned(f"{name}.GuaranteedBaseOffsetAlignment", desc.GuaranteedBaseOffsetAlignment)
    require(
        alignment == 0 or (alignment.bit_count() == 1 and alignment >= dtype.sizeof()),
        f"{name}.GuaranteedBaseOffsetAlignment is {alignment}, but must be 0, or a power of two of at least "
        f"{dtype.sizeof()}.",
    )
    return TensorSpec(dtype, layout, total, alignment, bool(desc.Flags))


def cast_tensors(chip: Chip, level: DML_FEATURE_LEVEL, desc: object) -> tuple[TensorSpec, TensorSpec]:
    """The input and output of a valid operator."""
    outer = require_type("desc", desc, DML_OPERATOR_DESC)
    require(
        outer.Type == DML_OPERATOR_TYPE.DML_OPERATOR_CAST, "desc.Type must be DML_OPERATOR_CAST, the only one here."
    )
    cast = require_type("desc.Desc", outer.Desc, DML_CAST_OPERATOR_DESC)
    source, out = _tensor("InputTensor", cast.InputTensor), _tensor("OutputTensor", cast.OutputTensor)
    shapes = [list(each.layout.shape) for each in (source, out)]
    require(
        shapes[0] == shapes[1],
        "A cast keeps DimensionCount and Sizes, but InputTensor is {} and OutputTensor {}.".format(*shapes),
    )
    if refusal := cast_refusal(chip, level, source.dtype, out.dtype, len(shapes[0])):
        raise Misuse(refusal)
    require(not out.owned, "OutputTensor has DML_TENSOR_FLAG_OWNED_BY_DML, which is for inputs only.")
    require(
        not out.layout.overlaps_itself,
        f"With OutputTensor.Strides of {list(out.layout.strides)}, its elements overlap. Only an input may broadcast.",
    )
    return source, out
