"""What can be dispatched: a compiled cast, and the initialiser that must run before it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from npusim.errors import Location
from npusim.frontends.directml.constants import DML_BINDING_TYPE, DML_MINIMUM_BUFFER_TENSOR_ALIGNMENT
from npusim.frontends.directml.descriptors import (
    DML_BINDING_DESC,
    DML_BINDING_PROPERTIES,
    DML_BUFFER_ARRAY_BINDING,
    DML_BUFFER_BINDING,
)
from npusim.frontends.directml.resources import Buffer
from npusim.frontends.directml.validation import TensorSpec, counted_items, require, require_type, unsigned
from npusim.operators.lowering import Lowering
from npusim.operators.views import Allocation, Pointer, View
from npusim.runtime import Device, Result

Addresses = Sequence[Pointer | None]


@dataclass(frozen=True, eq=False)
class IDMLOperator:
    source: TensorSpec
    out: TensorSpec
    owner: object  # the device that made it


class IDMLCompiledOperator:
    """It keeps its own workspace, so it asks for no temporary or persistent resource."""

    def __init__(self, op: IDMLOperator) -> None:
        self.source, self.out, self.owner = op.source, op.out, op.owner
        self.initialised = False
        self.owned_input: Pointer | None = None
        self._workspace = Pointer(Allocation(0))

    def GetBindingProperties(self) -> DML_BINDING_PROPERTIES:
        return DML_BINDING_PROPERTIES(RequiredDescriptorCount=2)

    def inputs_at(self, bindings: Sequence[object]) -> Addresses:
        require(len(bindings) == 1, f"A cast has one input, not {len(bindings)}.")
        if self.source.owned:
            require(is_unbound(bindings[0]), "InputTensor is owned by DirectML, so only the initialiser binds it.")
            return [None]
        return [_address("InputTensor", _described(bindings[0], "BUFFER", DML_BUFFER_BINDING), self.source)]

    def outputs_at(self, bindings: Sequence[object]) -> Addresses:
        require(len(bindings) == 1, f"A cast has one output, not {len(bindings)}.")
        return [_address("OutputTensor", _described(bindings[0], "BUFFER", DML_BUFFER_BINDING), self.out)]

    def require_bound(self, inputs: Addresses, outputs: Addresses) -> None:
        require(inputs or self.source.owned, "The input is not bound. Call BindInputs before RecordDispatch.")
        require(outputs, "The output is not bound. Call BindOutputs before RecordDispatch.")

    def run(self, device: Device, inputs: Addresses, outputs: Addresses, where: Location) -> list[Result]:
        require(self.initialised, "The operator is not initialised. Dispatch an IDMLOperatorInitializer for it first.")
        source, out = self.owned_input or inputs[0], outputs[0]
        assert source and out
        views = (View(address, spec.dtype, spec.layout) for address, spec in ((source, self.source), (out, self.out)))
        storage = (out.allocation.size - out.offset) // self.out.dtype.sizeof()
        lowering = Lowering(device.chip, next(views), next(views), storage)
        if self._workspace.allocation.size < lowering.workspace_size:
            self._workspace = Pointer(Allocation(lowering.workspace_size))
        return lowering.run(device, self._workspace, where)


class IDMLOperatorInitializer:
    """Its inputs are an array for each operator, which holds the input if DirectML is to own it."""

    def __init__(self, operators: Sequence[IDMLCompiledOperator], owner: object) -> None:
        self.operators, self.owner = list(operators), owner

    def GetBindingProperties(self) -> DML_BINDING_PROPERTIES:
        return DML_BINDING_PROPERTIES(RequiredDescriptorCount=sum(op.source.owned for op in self.operators))

    def inputs_at(self, bindings: Sequence[object]) -> Addresses:
        count = len(self.operators)
        require(len(bindings) in (0, count), f"The initialiser takes one input for each of its {count} operators.")
        return [_owned_address(binding, op.source) for binding, op in zip(bindings, self.operators, strict=False)]

    def outputs_at(self, bindings: Sequence[object]) -> Addresses:
        return []  # persistent resources, of which a cast needs none

    def require_bound(self, inputs: Addresses, outputs: Addresses) -> None:
        owns = any(op.source.owned for op in self.operators)
        require(inputs or not owns, "An InputTensor is owned by DirectML, so the initialiser needs BindInputs.")

    def run(self, device: Device, inputs: Addresses, outputs: Addresses, where: Location) -> list[Result]:
        for op, address in zip(self.operators, inputs, strict=False):
            if address:
                data = address.allocation.data[address.offset :][: op.source.total_bytes].copy()
                op.owned_input = Pointer(Allocation(data.size, data))
        for op in self.operators:
            op.initialised = True
        return []


def is_unbound(binding: object) -> bool:
    return binding is None or (isinstance(binding, DML_BINDING_DESC) and not binding.Type)


def _described(binding: object, kind: str, expected: type) -> Any:
    outer, wanted = require_type("The binding", binding, DML_BINDING_DESC), DML_BINDING_TYPE[f"DML_BINDING_TYPE_{kind}"]
    require(outer.Type == wanted, f"The binding's Type must be {wanted.name}.")
    return require_type("The binding's Desc", outer.Desc, expected)


def _owned_address(binding: object, spec: TensorSpec) -> Pointer | None:
    if not spec.owned and is_unbound(binding):
        return None
    array = _described(binding, "BUFFER_ARRAY", DML_BUFFER_ARRAY_BINDING)
    buffers = counted_items("Bindings", array.Bindings, "BindingCount", array.BindingCount)
    require(len(buffers) == 1, f"A cast has one input, not {len(buffers)}.")
    buffer = require_type("Bindings[0]", buffers[0], DML_BUFFER_BINDING)
    require(spec.owned or buffer.Buffer is None, "The initialiser binds only an input that is owned by DirectML.")
    return _address("InputTensor", buffer, spec) if spec.owned else None


def _address(name: str, binding: DML_BUFFER_BINDING, spec: TensorSpec) -> Pointer:
    buffer = require_type(f"The Buffer of {name}", binding.Buffer, Buffer)
    offset, size = unsigned("Offset", binding.Offset, 64), unsigned("SizeInBytes", binding.SizeInBytes, 64)
    alignment = max(DML_MINIMUM_BUFFER_TENSOR_ALIGNMENT, spec.alignment)
    require(offset % alignment == 0, f"{name} is bound at Offset {offset:,}, which is no multiple of {alignment}.")
    require(
        size >= spec.total_bytes,
        f"{name} is bound with a SizeInBytes of {size:,}, less than its TotalTensorSizeInBytes, {spec.total_bytes:,}.",
    )
    require(
        offset + size <= buffer.size,
        f"{name} is bound to bytes {offset:,} to {offset + size:,} of a buffer of {buffer.size:,}.",
    )
    return Pointer(buffer.allocation, offset)
