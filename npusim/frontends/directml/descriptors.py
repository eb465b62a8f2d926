"""The structures of DirectML.h, with their fields in order."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass
class DML_BUFFER_TENSOR_DESC:
    """`Strides` count elements, and None means packed."""

    DataType: int = 0
    Flags: int = 0
    DimensionCount: int = 0
    Sizes: Sequence[int] | None = None
    Strides: Sequence[int] | None = None
    TotalTensorSizeInBytes: int = 0
    GuaranteedBaseOffsetAlignment: int = 0


@dataclass
class DML_TENSOR_DESC:
    Type: int = 0
    Desc: DML_BUFFER_TENSOR_DESC | None = None


@dataclass
class DML_CAST_OPERATOR_DESC:
    InputTensor: DML_TENSOR_DESC | None = None
    OutputTensor: DML_TENSOR_DESC | None = None


@dataclass
class DML_OPERATOR_DESC:
    Type: int = 0
    Desc: DML_CAST_OPERATOR_DESC | None = None


@dataclass
class DML_BUFFER_BINDING:
    Buffer: Any = None
    Offset: int = 0
    SizeInBytes: int = 0


@dataclass
class DML_BUFFER_ARRAY_BINDING:
    BindingCount: int = 0
    Bindings: Sequence[DML_BUFFER_BINDING] = ()


@dataclass
class DML_BINDING_DESC:
    Type: int = 0
    Desc: DML_BUFFER_BINDING | DML_BUFFER_ARRAY_BINDING | None = None


@dataclass
class DML_BINDING_TABLE_DESC:
    """Descriptor heaps are not modelled, so only `Dispatchable` matters."""

    Dispatchable: Any = None
    CPUDescriptorHandle: Any = None
    GPUDescriptorHandle: Any = None
    SizeInDescriptors: int = 0


@dataclass
class DML_BINDING_PROPERTIES:
    RequiredDescriptorCount: int = 0
    TemporaryResourceSize: int = 0
    PersistentResourceSize: int = 0


@dataclass
class DML_FEATURE_QUERY_TENSOR_DATA_TYPE_SUPPORT:
    DataType: int = 0


@dataclass
class DML_FEATURE_DATA_TENSOR_DATA_TYPE_SUPPORT:
    IsSupported: bool = False


@dataclass
class DML_FEATURE_QUERY_FEATURE_LEVELS:
    RequestedFeatureLevelCount: int = 0
    RequestedFeatureLevels: Sequence[int] = ()


@dataclass
class DML_FEATURE_DATA_FEATURE_LEVELS:
    MaxSupportedFeatureLevel: int = 0


__all__ = [name for name in list(globals()) if name.startswith("DML_")]
