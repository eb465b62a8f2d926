"""Watches the operators that torch dispatches, and logs each with the Casts that it would launch on a card."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from npusim.chips import Chip
from npusim.isa.views import Layout
from npusim.pytorch.autocast import adopting_cpu_autocast
from npusim.pytorch.callers import called_by_torch
from npusim.pytorch.card import call, card, device_of, put_on_card, setting, storage_of, tensors_in
from npusim.pytorch.damage import damage_of, not_finite
from npusim.pytorch.log import Cast, Cause, Condition, Log, Span, Step
from npusim.pytorch.memory import WORKSPACE, Memory
from npusim.pytorch.meta import involves_meta, run_on_meta
from npusim.pytorch.promotion import RULES, Inner, Operation, Rule, inner_casts
from npusim.pytorch.sites import Origin, Sites, is_hidden
from npusim.pytorch.stand_in import cuda_as_npu, in_every_thread, npu_stand_in

aten = torch.ops.aten
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_CONVERSIONS = {"to", "type", "type_as", "copy_", "_foreach_copy_", "tensor", "as_tensor", "asarray", "bool", "byte"}
_CONVERSIONS |= {"char", "short", "int", "long", "half", "bfloat16", "float", "double", "chalf", "cfloat", "cdouble"}
_LOOK_UPS = {"embedding", "index", "index_select", "gather"}  # they read no more than they write
_PRODUCTS = {"mm", "addmm", "bmm", "baddbmm", "convolution"}
_UNLESS_HOST_CONVERTS = Condition("host-converts-float8", present=False)

NO_DOUBLE = "double() and to(torch.float64) give float32 on a card, and did so here."
META_READ = "Values that meta tensors do not have were read as 0, so the script may have branched otherwise."
NO_META_DATA = "Meta tensors have no data to check."
COMPILED = "torch.compile was skipped. A compiled graph may fuse some of these casts away."
PRODUCT_OVERFLOW = "A float16 matrix product or convolution overflowed by itself, with no cast involved."


class _Facts(NamedTuple):
    """What follows from an operator alone."""

    name: str
    is_composite: bool
    moves_data: bool
    written: tuple[tuple[int, str], ...]  # the arguments that it changes, by position and name
    rule: Rule | None


@cache
def _facts(operator: Any) -> _Facts:
    name = operator.overloadpacket.__name__.removesuffix("_")
    arguments = enumerate(operator._schema.arguments)
    written = tuple((place, each.name) for place, each in arguments if each.alias_info and each.alias_info.is_write)
    is_view = operator.is_view or torch.Tag.inplace_view in operator.tags or name == "_unsafe_view"
    is_composite = torch._C._dispatch_has_kernel(operator.name())
    is_composite = is_composite and torch._C._dispatch_has_kernel_for_dispatch_key(operator.name(), _COMPOSITE)
    rule = RULES.get(name) if operator.namespace == "aten" else None
    return _Facts(name, is_composite, not is_view and "empty" not in name, written, rule)


def type_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _layout(tensor: torch.Tensor) -> Layout:
    shape = tuple(tensor.shape)
    return Layout.dense(shape) if tensor.is_contiguous() else Layout(shape, tuple(tensor.stride()))


def _is_weight(tensor: torch.Tensor) -> bool:
    return isinstance(tensor, torch.nn.Parameter) or isinstance(tensor._base, torch.nn.Parameter)


class _Mode(TorchDispatchMode):
    def __init__(self, recorder: "Recorder") -> None:
        super().__init__()
        self._recorder = recorder

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch would spend a second on importing its compiler

    def __torch_dispatch__(self, operator: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not self._recorder.logs:  # a thread that outlived the recording
            return operator(*args, **kwargs)
        if _facts(operator).is_composite:  # in inference mode, these arrive whole
            with self, torch.overrides.enable_reentrant_dispatch(), torch._C.DisableTorchFunction():
                return operator._op_dk(_COMPOSITE, *args, **kwargs)
        with torch._C.DisableTorchFunction():
            return self._recorder.run(operator, args, kwargs)


class Recorder:
    """There is one at a time. It writes to the log of every recording that is open."""

    def __init__(self) -> None:
        self.logs: list[Log] = []
        self.sites, self._memory = Sites(), Memory()
        self._casts: dict[Cast, Cast] = {}  # so that a loop's equal casts share one record

    def run(self, operator: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self.sites.before_operation()
        if not _facts(operator).moves_data or call.hidden:
            return operator(*args, **kwargs)
        inputs = tensors_in(*args, *kwargs.values())
        device = next(filter(None, map(device_of, inputs)), None) if call.place == "host" and card.has_tensors else None
        if device is None:
            return self._run(operator, args, kwargs, inputs)
        # TorchScript and vmap call operators without passing through torch's Python functions.
        with setting(call, place="card"):
            result = self._run(operator, args, kwargs, inputs)
        for each in tensors_in(result):
            put_on_card(storage_of(each), device)
        return result

    def _run(self, operator: Any, args: tuple[Any, ...], kwargs: dict[str, Any], inputs: list[torch.Tensor]) -> Any:
        facts = _facts(operator)
        if operator is aten._to_copy.default and self._loses_double(args[0], kwargs):
            kwargs = kwargs | {"dtype": torch.float32}
        if involves_meta(inputs, kwargs):
            result, is_guess = run_on_meta(operator, args, kwargs, inputs)
            if is_guess:
                self.note(META_READ)
        else:
            result = operator(*args, **kwargs)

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
        if not called_by_torch() and self.note(NO_DOUBLE) and where:  # as in GradScaler, which torch_npu replaces
            warnings.warn_explicit(NO_DOUBLE, UserWarning, where.file, where.line)
        return True

    def _copy(self, source: torch.Tensor, target: torch.Tensor, non_blocking: bool) -> None:
        is_dense = source.layout == target.layout == torch.strided and not source.is_nested
        if source.dtype != target.dtype and is_dense and target.numel():
            origin = self.sites.origin()
            is_transfer = origin.place == "transfer" or (source.is_cpu != target.is_cpu and not target.is_meta)
            if not origin.hidden and (non_blocking or not is_transfer):
                self._conversion(source, target, origin, is_transfer)
                return
        if call.place != "transfer":
            self._log(Step((self._memory.read(source),), (self._memory.write(target),), self._is_on_card(source)))
        else:
            self._memory.write(target)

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
        self._log_cast(cast, origin, source, target)

    def _operation(
        self, facts: _Facts, operation: Operation, inputs: list[torch.Tensor], outputs: list[torch.Tensor]
    ) -> None:
        if not inputs and not outputs:
            return
        inner = []
        if facts.rule and isinstance(operation.result, torch.Tensor) and self._may_cast(facts, operation, inputs):
            inner = inner_casts(facts.rule, operation)
        for each in inner:
            if not each.is_result:
                self._inner_cast(facts.name, each)
        most = sum(each.numel() for each in outputs) if facts.name in _LOOK_UPS else None
        reads = () if facts.name.endswith("_like") else tuple(self._memory.read(each, most) for each in inputs)
        self._log(Step(reads, tuple(map(self._memory.write, outputs)), self._is_on_card(*inputs, *outputs)))
        for each in inner:
            if each.is_result:
                self._inner_cast(facts.name, each)
        is_watched = facts.name in _PRODUCTS and self._checks_data and operation.result.dtype == torch.float16
        if is_watched and not_finite(operation.result) and not any(map(not_finite, inputs)):
            self.note(PRODUCT_OVERFLOW)

    @staticmethod
    def _may_cast(facts: _Facts, operation: Operation, inputs: list[torch.Tensor]) -> bool:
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
            self._log_cast(cast, origin, None, inner.tensor, inner.dtype.itemsize)
        else:
            cast = Cast(own, other, layout, dense, cause, operator, origin.site, condition=inner.condition)
            self._log_cast(cast, origin, inner.tensor, None, inner.dtype.itemsize)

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
            self._log_cast(cast, origin, source, target)

    def _log_cast(
        self, cast: Cast, origin: Origin, source: torch.Tensor | None, target: torch.Tensor | None, itemsize: int = 0
    ) -> None:
        """A side that is None is the operator's temporary, with elements of `itemsize` bytes."""
        sides = tensors_in(source, target)
        on_card = origin.place != "host" or self._is_on_card(*sides)
        if not (on_card or origin.site.line or origin.site.module):  # a library's thread that loads weights
            return
        read = written = Span(WORKSPACE, 0, cast.source.size * itemsize)
        waste = damage = None
        if source is not None:
            cast, read = cast._replace(of_weight=_is_weight(source)), self._memory.read(source)
            if not cast.site.backward and not cast.scheme:
                waste = self._memory.note_conversion(source, cast.dst, cast.of_weight)
            if self._checks_data and not cast.scheme and type_name(source.dtype) == cast.src:
                damage = damage_of(source, cast.dst)
                if source.is_meta:
                    self.note(NO_META_DATA)
        if target is not None:
            is_plain = source is not None and not cast.scheme
            written = self._memory.write(target, cast.src if is_plain else None)
        self._log(Step((read,), (written,), on_card, self._casts.setdefault(cast, cast), waste, damage))

    @staticmethod
    def _is_on_card(*tensors: torch.Tensor) -> bool:
        elsewhere = [each for each in tensors if not each.is_cpu]
        if not all(each.is_meta for each in elsewhere):  # a real card
            card.in_use = True
        return call.place == "card" or bool(elsewhere)

    @property
    def _checks_data(self) -> bool:
        return any(log.checks_data for log in self.logs)

    def _log(self, step: Step) -> None:
        for log in self.logs:
            log.steps.append(step)
            log.uses_card = card.in_use

    def note(self, text: str) -> bool:
        """Whether it is new."""
        lacking = [log for log in self.logs if text not in log.notes]
        for log in lacking:
            log.notes[text] = self.sites.origin().site
        return bool(lacking)

    def eager(self, model: Any = None, **options: Any) -> Any:
        """Stands in for `torch.compile`."""
        self.note(COMPILED)
        return self.eager if model is None else model


_recorders: list[Recorder] = []


@contextmanager
def recording(log: Log, chip: Chip | None = None) -> Iterator[None]:
    """Fills `log`. `chip` is the one whose bits and properties the code gets."""
    with ExitStack() as stack:
        if not _recorders:
            _start(stack)
        stack.enter_context(setting(card, chip=chip or card.chip))
        logs = _recorders[0].logs
        logs.append(log)
        try:
            yield
        finally:
            log.uses_card = card.in_use
            logs[:] = [each for each in logs if each is not log]


def _start(stack: ExitStack) -> None:
    _recorders.append(recorder := Recorder())
    stack.callback(_recorders.clear)
    stack.enter_context(npu_stand_in)
    stack.enter_context(cuda_as_npu)
    names = card.autocast_names | {"cpu", "meta", "cuda"}
    stack.enter_context(setting(card, autocast_names=names, in_use=False, listeners=[recorder.own_operator]))
    stack.enter_context(adopting_cpu_autocast())
    stack.enter_context(patch.object(torch, "compile", recorder.eager))
    stack.enter_context(recorder.sites.following_modules())
    stack.enter_context(in_every_thread(lambda: _Mode(recorder)))
