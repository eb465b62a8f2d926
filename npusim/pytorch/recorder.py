"""Runs each operator that torch dispatches, and works out the Casts that it would launch on a card."""

import warnings
from typing import Any

import torch

from npusim.isa.views import Layout
from npusim.pytorch.callers import called_by_torch
from npusim.pytorch.card import call, card, device_of, put_on_card, setting, storage_of, tensors_in
from npusim.pytorch.damage import could_overflow, not_finite, overflow_note
from npusim.pytorch.log import Cast, Cause, Condition
from npusim.pytorch.log_writer import LogWriter
from npusim.pytorch.meta import involves_meta, run_on_meta
from npusim.pytorch.operator_facts import Facts, facts_of
from npusim.pytorch.promotion import Inner, Operation, inner_casts
from npusim.pytorch.sites import Origin, Sites, is_hidden
from npusim.pytorch.tensor_types import type_name

aten = torch.ops.aten
_CONVERSIONS = {"to", "type", "type_as", "copy_", "_foreach_copy_", "tensor", "as_tensor", "asarray", "bool", "byte"}
_CONVERSIONS |= {"char", "short", "int", "long", "half", "bfloat16", "float", "double", "chalf", "cfloat", "cdouble"}
_LOOK_UPS = {"embedding", "index", "index_select", "gather"}  # they read no more than they write
_UNLESS_HOST_CONVERTS = Condition("host-converts-float8", present=False)

NO_DOUBLE = "double() and to(torch.float64) give float32 on a card, and did so here."
META_READ = "Values that meta tensors do not have were read as 0, so the script may have branched otherwise."


def _layout(tensor: torch.Tensor) -> Layout:
    shape = tuple(tensor.shape)
    return Layout.dense(shape) if tensor.is_contiguous() else Layout(shape, tuple(tensor.stride()))


def _is_legacy_constructors_data(tensor: torch.Tensor) -> bool:
    """The array in `torch.FloatTensor(array)`, which is converted outside any of torch's Python functions."""
    storage = storage_of(tensor)
    return not call.name and call.place == "host" and storage is not None and not storage.resizable()


def _most_read(facts: Facts, outputs: list[torch.Tensor]) -> int | None:
    """The elements that an operator reads of each input, if not all."""
    if facts.name.endswith("_like"):
        return 0
    return sum(each.numel() for each in outputs) if facts.name in _LOOK_UPS else None


class Recorder:
    def __init__(self) -> None:
        self.sites = Sites()
        self.writer = LogWriter(self.sites)

    def run(self, operator: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self.sites.before_operation()
        if not facts_of(operator).moves_data or call.hidden:
            return operator(*args, **kwargs)
        inputs = tensors_in(*args, *kwargs.values())
        device = None
        if call.place == "host" and card.has_tensors:
            device = next(filter(None, map(device_of, inputs)), None)
        if device is None:
            return self._run(operator, args, kwargs, inputs)
        # TorchScript and vmap call operators without passing through torch's Python functions.
        with setting(call, place="card"):
            result = self._run(operator, args, kwargs, inputs)
        for each in tensors_in(result):
            put_on_card(storage_of(each), device)
        return result

    def _run(self, operator: Any, args: tuple[Any, ...], kwargs: dict[str, Any], inputs: list[torch.Tensor]) -> Any:
        facts = facts_of(operator)
        if operator is aten._to_copy.default and self._loses_double(args[0], kwargs):
            kwargs = kwargs | {"dtype": torch.float32}
        is_watched = self.writer.checks_data and could_overflow(facts.name, args)
        if involves_meta(inputs, kwargs):
            result, is_guess = run_on_meta(operator, args, kwargs, inputs)
            if is_guess:
                self.writer.note(META_READ)
        else:
            result = operator(*args, **kwargs)
        if is_watched and result.dtype == torch.float16 and not_finite(result):
            self.writer.note(overflow_note(facts.name))

        if operator is aten._to_copy.default:
            self._copy(args[0], result, kwargs.get("non_blocking", False))
        elif facts.name in ("copy", "_foreach_copy") and facts.written:
            for target, source in zip(tensors_in(args[0]), tensors_in(args[1]), strict=False):
                self._copy(source, target, args[2] if len(args) > 2 else kwargs.get("non_blocking", False))
        elif facts.name == "npu_dtype_cast":  # the real torch_npu's
            self._copy(args[0], result, non_blocking=False)
        else:
            changed = [args[place] if place < len(args) else kwargs.get(name) for place, name in facts.written]
            self._operation(facts, Operation(args, kwargs, result), inputs, tensors_in(*changed or [result]))
        return result

    def _loses_double(self, tensor: torch.Tensor, kwargs: dict[str, Any]) -> bool:
        if kwargs.get("dtype") != torch.float64 or "device" in kwargs or "layout" in kwargs:
            return False
        if is_hidden() or torch._C._current_autograd_node() is not None:
            return False
        if call.place != "card" and tensor.is_cpu and (card.in_use or card.expected):
            return False
        if call.name not in _CONVERSIONS:  # the CPU's own way to compute something
            return False
        site = self.sites.origin().site
        where = site.library_line or site.line
        if called_by_torch():  # as in GradScaler, which torch_npu replaces
            return True
        is_first = self.writer.note(NO_DOUBLE)
        if is_first and where:
            warnings.warn_explicit(NO_DOUBLE, UserWarning, where.file, where.line)
        return True

    def _copy(self, source: torch.Tensor, target: torch.Tensor, non_blocking: bool) -> None:
        is_dense = source.layout == target.layout == torch.strided and not source.is_nested
        if source.dtype != target.dtype and is_dense and target.numel():
            origin = self.sites.origin()
            is_transfer = origin.place == "transfer" or (source.is_cpu != target.is_cpu and not target.is_meta)
            is_transfer = is_transfer or _is_legacy_constructors_data(source)
            if not origin.hidden and (non_blocking or not is_transfer):
                self._conversion(source, target, origin, is_transfer)
                return
        self.writer.copy(source, target)

    def _conversion(self, source: torch.Tensor, target: torch.Tensor, origin: Origin, is_transfer: bool) -> None:
        src, dst = type_name(source.dtype), type_name(target.dtype)
        cause: Cause = "explicit" if origin.function in _CONVERSIONS else "promotion"
        condition = None
        if is_transfer:
            cause = "transfer"
            if any(name.startswith("float8") or name == "complex32" for name in (src, dst)):
                condition = _UNLESS_HOST_CONVERTS
        elif origin.autocasting:
            cause = "autocast"
        operator = origin.autocasting or origin.function
        cast = Cast(src, dst, _layout(source), _layout(target), cause, operator, origin.site, condition=condition)
        self.writer.cast(cast, origin, source, target)

    def _operation(
        self, facts: Facts, operation: Operation, inputs: list[torch.Tensor], outputs: list[torch.Tensor]
    ) -> None:
        if not inputs and not outputs:
            return
        inner = []
        if facts.rule and isinstance(operation.result, torch.Tensor) and self._may_cast(facts, operation, inputs):
            inner = inner_casts(facts.rule, operation)
        for each in inner:
            if not each.is_result:
                self._inner_cast(facts.name, each)
        self.writer.operation(inputs, outputs, _most_read(facts, outputs))
        for each in inner:
            if each.is_result:
                self._inner_cast(facts.name, each)

    @staticmethod
    def _may_cast(facts: Facts, operation: Operation, inputs: list[torch.Tensor]) -> bool:
        """A quick way past the usual case, where all is of one type."""
        if any(each.layout != torch.strided or each.is_nested for each in inputs):
            return False
        dtype = operation.result.dtype
        return any(each.dtype != dtype for each in inputs) or (facts.name == "add" and dtype.itemsize == 2)

    def _inner_cast(self, operator: str, inner: Inner) -> None:
        origin = self.sites.origin()
        if origin.hidden:
            return
        own, other = type_name(inner.tensor.dtype), type_name(inner.dtype)
        layout, dense = _layout(inner.tensor), Layout.dense(tuple(inner.tensor.shape))
        cause: Cause = "autocast" if origin.autocasting else "promotion"
        if inner.is_result:
            cast = Cast(other, own, dense, layout, cause, operator, origin.site, condition=inner.condition)
            self.writer.cast(cast, origin, None, inner.tensor, inner.dtype.itemsize)
        else:
            cast = Cast(own, other, layout, dense, cause, operator, origin.site, condition=inner.condition)
            self.writer.cast(cast, origin, inner.tensor, None, inner.dtype.itemsize)

    def own_operator(
        self, name: str, source: torch.Tensor, target: torch.Tensor, src: str, dst: str, shape: Any, scheme: Any
    ) -> None:
        """One of torch_npu's. Its tensors may be packed, so their types and their shape in elements are given."""
        if not source.numel():
            return
        origin, dense = self.sites.origin()._replace(place="card"), Layout.dense(shape)
        layout = _layout(source) if source.shape == shape else dense
        cast = Cast(src, dst, layout, dense, "quantiser" if scheme else "explicit", name, origin.site, scheme=scheme)
        with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
            self.writer.cast(cast, origin, source, target)
