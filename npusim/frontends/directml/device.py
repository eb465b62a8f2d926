"""The device, binding tables and the recorder: how each call succeeds, fails or removes the device."""

import warnings
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from npusim.errors import Location
from npusim.frontends.directml.constants import (
    DML_FEATURE,
    DML_FEATURE_LEVEL,
    DXGI_ERROR_DEVICE_REMOVED,
    DXGI_ERROR_UNSUPPORTED,
    E_INVALIDARG,
    S_OK,
)
from npusim.frontends.directml.descriptors import (
    DML_BINDING_DESC,
    DML_BINDING_TABLE_DESC,
    DML_FEATURE_DATA_FEATURE_LEVELS,
    DML_FEATURE_DATA_TENSOR_DATA_TYPE_SUPPORT,
    DML_FEATURE_QUERY_FEATURE_LEVELS,
    DML_FEATURE_QUERY_TENSOR_DATA_TYPE_SUPPORT,
    DML_OPERATOR_DESC,
)
from npusim.frontends.directml.levels import ELEMENT_TYPES, parse_level, type_refusal
from npusim.frontends.directml.operators import Addresses, IDMLCompiledOperator, IDMLOperator, IDMLOperatorInitializer
from npusim.frontends.directml.resources import CommandList
from npusim.frontends.directml.validation import Misuse, cast_tensors, counted_items, require, require_type, unsigned
from npusim.jit.source import caller
from npusim.runtime import Device, Result
from npusim.runtime.host import KernelWarning, launch_device

Made = TypeVar("Made")
Dispatchable = IDMLCompiledOperator | IDMLOperatorInitializer
_EXECUTION_FLAG_BITS = 3  # hints that make no difference here


def DMLCreateDevice(feature_level: object = None) -> tuple[int, "IDMLDevice"]:
    """A device on the chip of the `npusim.device` around this call, at the latest level or such as `"3_0"`."""
    return S_OK, IDMLDevice(launch_device(), parse_level(feature_level))


class IDMLDevice:
    """A method that makes something returns its HRESULT and that thing. `message` is the last failure's cause."""

    def __init__(self, simulated: Device, feature_level: DML_FEATURE_LEVEL) -> None:
        self.simulated, self.feature_level = simulated, feature_level
        self.message = ""
        self._removed = False

    def _attempt(self, call: str, action: Callable[[], Made], *, removes: bool = False) -> tuple[int, Made | None]:
        """Misuse of a method that has no HRESULT to return `removes` the device."""
        if self._removed:
            return DXGI_ERROR_DEVICE_REMOVED, None
        try:
            return S_OK, action()
        except Misuse as error:
            self.message = f"{call} {'removed the device' if removes else 'returned E_INVALIDARG'}: {error}"
            self._removed = removes
            if removes:  # as the debug layer would, or the only sign is an output that nothing wrote
                where = caller()
                warnings.warn_explicit(self.message, KernelWarning, where.file, where.line)
            return E_INVALIDARG, None

    def _own(self, name: str, child: Any, *expected: type) -> Any:
        if not isinstance(child, expected):
            require_type(name, child, expected[0])
        require(child.owner is self, f"{name} belongs to another device.")
        return child

    def GetDeviceRemovedReason(self) -> int:
        return E_INVALIDARG if self._removed else S_OK

    def CheckFeatureSupport(self, feature: int, query: object) -> tuple[int, Any]:
        """Returns the HRESULT and the feature's DML_FEATURE_DATA structure."""
        if feature not in list(DML_FEATURE):
            self.message = f"CheckFeatureSupport returned DXGI_ERROR_UNSUPPORTED: {feature!r} is no DML_FEATURE."
            return DXGI_ERROR_UNSUPPORTED, None
        answer = self._best_level if feature == DML_FEATURE.DML_FEATURE_FEATURE_LEVELS else self._type_support
        return self._attempt("CheckFeatureSupport", lambda: answer(query))

    def _type_support(self, query: object) -> DML_FEATURE_DATA_TENSOR_DATA_TYPE_SUPPORT:
        asked = require_type("query", query, DML_FEATURE_QUERY_TENSOR_DATA_TYPE_SUPPORT)
        dtype = ELEMENT_TYPES.get(unsigned("DataType", asked.DataType))
        supported = dtype is not None and not type_refusal(self.simulated.chip, self.feature_level, dtype)
        return DML_FEATURE_DATA_TENSOR_DATA_TYPE_SUPPORT(supported)

    def _best_level(self, query: object) -> DML_FEATURE_DATA_FEATURE_LEVELS:
        asked = require_type("query", query, DML_FEATURE_QUERY_FEATURE_LEVELS)
        name, count = "RequestedFeatureLevels", asked.RequestedFeatureLevelCount
        requested = counted_items(name, asked.RequestedFeatureLevels, "RequestedFeatureLevelCount", count)
        levels = [level for level in DML_FEATURE_LEVEL if level in requested and level <= self.feature_level]
        require(levels, f"{name} has no level up to the device's own, {self.feature_level.name}. Add a lower one.")
        return DML_FEATURE_DATA_FEATURE_LEVELS(max(levels))

    def CreateOperator(self, desc: DML_OPERATOR_DESC) -> tuple[int, IDMLOperator | None]:
        chip, level = self.simulated.chip, self.feature_level
        return self._attempt("CreateOperator", lambda: IDMLOperator(*cast_tensors(chip, level, desc), self))

    def CompileOperator(self, op: IDMLOperator, flags: int = 0) -> tuple[int, IDMLCompiledOperator | None]:
        def compiled() -> IDMLCompiledOperator:
            unsigned("flags", flags, _EXECUTION_FLAG_BITS)
            return IDMLCompiledOperator(self._own("op", op, IDMLOperator))

        return self._attempt("CompileOperator", compiled)

    def CreateOperatorInitializer(
        self, operators: Iterable[IDMLCompiledOperator]
    ) -> tuple[int, IDMLOperatorInitializer | None]:
        def initialiser() -> IDMLOperatorInitializer:
            own = [self._own("An operator", op, IDMLCompiledOperator) for op in _listed("operators", operators)]
            return IDMLOperatorInitializer(own, self)

        return self._attempt("CreateOperatorInitializer", initialiser)

    def CreateBindingTable(self, desc: DML_BINDING_TABLE_DESC | None = None) -> tuple[int, "IDMLBindingTable | None"]:
        table = IDMLBindingTable(self)
        return self._attempt("CreateBindingTable", lambda: table._point_at(desc))

    def CreateCommandRecorder(self) -> tuple[int, "IDMLCommandRecorder | None"]:
        return self._attempt("CreateCommandRecorder", lambda: IDMLCommandRecorder(self))


def _listed(name: str, items: Any) -> list[Any]:
    require(items is None or isinstance(items, Iterable), f"{name} must be a list, not a {type(items).__name__}.")
    return list(items or ())


class IDMLBindingTable:
    """The buffers of one dispatchable."""

    def __init__(self, owner: IDMLDevice) -> None:
        self.owner = owner
        self._target: Dispatchable | None = None
        self._inputs: Addresses = ()
        self._outputs: Addresses = ()

    def _point_at(self, desc: DML_BINDING_TABLE_DESC | None) -> "IDMLBindingTable":
        target = None
        if desc is not None:
            target = require_type("desc", desc, DML_BINDING_TABLE_DESC).Dispatchable
            self.owner._own("Dispatchable", target, IDMLCompiledOperator, IDMLOperatorInitializer)
        self._target, self._inputs, self._outputs = target, (), ()
        return self

    def _dispatchable(self) -> Dispatchable:
        if self._target is None:
            raise Misuse("The binding table has no Dispatchable. Give it one with Reset.")
        return self._target

    def Reset(self, desc: DML_BINDING_TABLE_DESC | None) -> int:
        return self.owner._attempt("Reset", lambda: self._point_at(desc))[0]

    def BindInputs(self, bindings: Iterable[DML_BINDING_DESC] | None) -> None:
        def bind() -> None:
            self._inputs = self._dispatchable().inputs_at(_listed("bindings", bindings))

        self.owner._attempt("BindInputs", bind, removes=True)

    def BindOutputs(self, bindings: Iterable[DML_BINDING_DESC] | None) -> None:
        def bind() -> None:
            self._outputs = self._dispatchable().outputs_at(_listed("bindings", bindings))

        self.owner._attempt("BindOutputs", bind, removes=True)

    def BindTemporaryResource(self, binding: DML_BINDING_DESC | None) -> None:
        """Nothing here asks for one, so it goes unused."""

    def BindPersistentResource(self, binding: DML_BINDING_DESC | None) -> None:
        """Nothing here asks for one, so it goes unused."""


class IDMLCommandRecorder:
    def __init__(self, owner: IDMLDevice) -> None:
        self.owner = owner

    def RecordDispatch(self, commandList: CommandList, dispatchable: Dispatchable, bindings: IDMLBindingTable) -> None:
        """Adds a dispatch, with the buffers that are bound now, to the list."""
        owner, where = self.owner, caller()

        def record() -> None:
            require_type("commandList", commandList, CommandList)
            table = owner._own("bindings", bindings, IDMLBindingTable)
            require(table._dispatchable() is dispatchable, "The binding table is for another dispatchable. Reset it.")
            inputs, outputs = table._inputs, table._outputs
            dispatchable.require_bound(inputs, outputs)
            commandList.commands.append(lambda: self._dispatch(dispatchable, inputs, outputs, where))

        owner._attempt("RecordDispatch", record, removes=True)

    def _dispatch(self, what: Dispatchable, inputs: Addresses, outputs: Addresses, where: Location) -> list[Result]:
        device = self.owner.simulated
        _, results = self.owner._attempt("A dispatch", lambda: what.run(device, inputs, outputs, where), removes=True)
        return results or []
