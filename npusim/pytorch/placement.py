"""Follows tensors to the card and back, at the level of torch's Python functions.

Each call is run on the CPU. Its results are on the card if it named the card, or if it named no device and had an
argument there. Meanwhile `call.place` says where it takes place, for the layers below.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.utils._device
from torch import Tensor
from torch.overrides import TorchFunctionMode

from npusim.pytorch.callers import Owner, owner
from npusim.pytorch.card import (
    CARD_AS_CPU,
    CardDevice,
    Place,
    call,
    card,
    card_device,
    device_of,
    mark_host_scalar,
    put_on_card,
    setting,
    storage_of,
    tensors_in,
)
from npusim.pytorch.npu_module import legacy_dtype

Arguments = tuple[Any, ...]


def _shown_device(device: CardDevice, asker: Owner) -> Any:
    """A library is never told of CUDA, or it would call CUDA's kernels."""
    if asker == "internal":
        return CARD_AS_CPU
    return device if asker == "user" else CardDevice(f"npu:{device.index}")


# What a tensor on the card answers, by its device and by who asks.
_ANSWERS: dict[Any, Callable[[CardDevice, Owner], Any]] = {
    Tensor.device.__get__: _shown_device,
    Tensor.is_cpu.__get__: lambda device, asker: asker == "internal",
    Tensor.is_cuda.__get__: lambda device, asker: asker == "user" and device.type == "cuda",
    Tensor.get_device: lambda device, asker: -1 if asker == "internal" else device.index,
}
_QUERIES = {Tensor.shape.__get__, Tensor.dtype.__get__, Tensor.ndim.__get__, Tensor.size, Tensor.dim}
_QUERIES |= {Tensor.untyped_storage}
# These run Python code whose own calls matter: hooks and recomputation, or a fused attention.
_TRANSPARENT = {Tensor.backward, torch.autograd.backward, torch.autograd.grad}
_TRANSPARENT |= {torch.nn.functional.multi_head_attention_forward}
_TAKE_OTHERS_DEVICE = {Tensor.to, Tensor.type_as}
_WRITE_TO_FIRST = {Tensor.copy_, Tensor.__setitem__}
_MAY_SHARE_MEMORY = {torch.as_tensor, torch.asarray}
# By the position of their data. An array or a list is converted on the host, and then uploaded.
_FROM_DATA = {torch.tensor: 0, torch.as_tensor: 0, torch.asarray: 0, Tensor.new_tensor: 1}


class Placement(TorchFunctionMode):
    def __torch_function__(self, function: Any, types: Any, args: Arguments = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function in _QUERIES:
            return function(*args, **kwargs)
        if function in _ANSWERS:
            device = device_of(args[0])
            return _ANSWERS[function](device, owner(sys._getframe(1))) if device else function(*args)
        if function is torch.device:
            return _make_device(*args, **kwargs)
        if function is torch._C._nn._parse_to:
            return _parse_to(args, kwargs)
        if function is Tensor.type and len(args) > 1 and (dtype := legacy_dtype(args[1])):
            function, args = Tensor.to, (args[0], CardDevice("npu"), dtype, *args[2:])
        if kwargs.get("pin_memory") and "npu" in card.names:  # the CPU's build has no pinned memory
            kwargs = kwargs | {"pin_memory": False}
        outer = call.name, call.place
        call.name = getattr(function, "__name__", "")
        try:
            if function in _TRANSPARENT:
                return _placed_call(function, self._staying_active(function, types), args, kwargs)
            if _takes_host_data(function, args, kwargs):
                return _placed_call(function, partial(_upload, function), args, kwargs)
            return _placed_call(function, function, args, kwargs)
        finally:
            call.name, call.place = outer

    def _staying_active(self, function: Any, types: Any) -> Any:
        def run(*args: Any, **kwargs: Any) -> Any:
            with self:
                return torch.overrides.redispatch_function(function, types, args, kwargs)

        return run if hasattr(torch.overrides, "redispatch_function") else function


def _takes_host_data(function: Any, args: Arguments, kwargs: dict[str, Any]) -> bool:
    position = _FROM_DATA.get(function)
    if position is None:
        return False
    data = args[position] if position < len(args) else kwargs.get("data", kwargs.get("obj"))
    return not isinstance(data, Tensor)


def _upload(constructor: Any, *args: Any, **kwargs: Any) -> Any:
    with setting(call, place="transfer"):
        result = constructor(*args, **kwargs)
        if result.is_meta and not (result.is_floating_point() or result.is_complex()):
            return constructor(*args, **kwargs | {"device": "cpu"}).to("meta")  # so that `meta` sees the values
        return result


def _make_device(*args: Any, **kwargs: Any) -> Any:
    given = dict(zip(("type", "index"), args, strict=False)) | kwargs
    device = card_device(given.get("type", given.get("device")))
    if device is None:
        return torch.device(*args, **kwargs)
    return device if given.get("index") is None else CardDevice(f"{device.type}:{given['index']}")


def _parse_to(args: Arguments, kwargs: dict[str, Any]) -> Any:
    """How `Module.to` reads its arguments."""
    named = kwargs.get("device", args[0] if args else None)
    device = device_of(named) if isinstance(named, Tensor) else card_device(named)
    if device is None:
        return torch._C._nn._parse_to(*args, **kwargs)
    if "device" in kwargs:
        kwargs = kwargs | {"device": "cpu"}
    elif not isinstance(named, Tensor):
        args = "cpu", *args[1:]
    return device, *torch._C._nn._parse_to(*args, **kwargs)[1:]


def _named_device(function: Any, args: Arguments, kwargs: dict[str, Any]) -> Any:
    """The device that a call asks for, or the tensor whose device it takes, or None."""
    if kwargs.get("device") is not None:
        return kwargs["device"]
    if function in _TAKE_OTHERS_DEVICE:
        first = args[1] if len(args) > 1 else kwargs.get("other", kwargs.get("tensor"))
        return None if isinstance(first, torch.dtype) else first
    if function is Tensor.cpu:
        return "cpu"
    if function in _WRITE_TO_FIRST:
        return args[0]
    default = torch.utils._device.CURRENT_DEVICE
    return default if default is not None and function in torch.utils._device._device_constructors() else None


def _placed_call(function: Any, run: Any, args: Arguments, kwargs: dict[str, Any]) -> Any:
    named = _named_device(function, args, kwargs)
    target = device_of(named) if isinstance(named, Tensor) else card_device(named)
    if target is None and not card.has_tensors:
        return run(*args, **kwargs)

    inputs = [each for each in tensors_in(*args, *kwargs.values()) if named is None or each is not named]
    devices = [device_of(each) for each in inputs]
    source = next(filter(None, devices), None)
    if source or target:
        card.in_use = True
    if named is None:
        target = source
    elif target and not isinstance(named, Tensor):
        args, kwargs = _with_real_device(function, args, kwargs)
    on_host = [each for each, device in zip(inputs, devices, strict=True) if device is None]
    call.place = _place(source, target, any(each.is_cpu for each in on_host))
    if source and named is None:
        for each in on_host:
            if each.dim() == 0:
                mark_host_scalar(each)

    result = run(*args, **kwargs)
    if function in _WRITE_TO_FIRST:
        return result
    if call.place == "transfer" and isinstance(result, Tensor) and result.is_cpu:
        if any(storage_of(result) is storage_of(each) for each in inputs):
            result = result.clone()
    elif target and function in _MAY_SHARE_MEMORY and not inputs:
        result = result.clone()
    if target:
        staying = [storage_of(each) for each in on_host]
        for each in tensors_in(result):
            storage = storage_of(each)
            if each.is_cpu and not any(storage is other for other in staying):
                put_on_card(storage, target)
    return result


def _place(source: CardDevice | None, target: CardDevice | None, has_host_input: bool) -> Place:
    if source:
        return "card" if target else "transfer"
    if target:
        return "transfer" if has_host_input else "card"
    return call.place  # within a backward pass, gradients carry no mark


def _with_real_device(function: Any, args: Arguments, kwargs: dict[str, Any]) -> tuple[Arguments, dict[str, Any]]:
    """A meta tensor stays one, since it has no data to move."""
    real = "meta" if function is Tensor.to and args[0].is_meta else "cpu"
    if function is Tensor.to and kwargs.get("device") is None:
        return (args[0], real, *args[2:]), kwargs
    return args, kwargs | {"device": real}
