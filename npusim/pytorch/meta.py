"""Lets a script run on meta tensors, which have shapes and no values, although it mixes in others or reads values.

Models branch on their masks, positions and counters, and loops end by them. So small tensors of integers and booleans
keep their values in a shadow on the CPU. Every other value reads as 0, and what follows from one is marked as a guess.
"""

from contextlib import suppress
from typing import Any, NamedTuple

import torch

from npusim.pytorch.card import map_tensors, storage_of, tensors_in

aten = torch.ops.aten
_MOST_SHADOW_BYTES = 1 << 24
_READERS = aten._local_scalar_dense.default, aten.equal.default, aten.allclose.default


class Outcome(NamedTuple):
    result: Any
    is_guess: bool = False  # the script is given values that nobody computed


def involves_meta(inputs: list[torch.Tensor], kwargs: dict[str, Any]) -> bool:
    return any(each.is_meta for each in inputs) or getattr(kwargs.get("device"), "type", None) == "meta"


def _has_shadow(tensor: torch.Tensor) -> bool:
    is_integral = not (tensor.is_floating_point() or tensor.is_complex())
    return is_integral and _is_small(tensor)


def _is_small(tensor: torch.Tensor) -> bool:
    storage = storage_of(tensor)
    return storage is not None and storage.nbytes() <= _MOST_SHADOW_BYTES


def _is_known(tensor: torch.Tensor) -> bool:
    return not tensor.is_meta or getattr(storage_of(tensor), "npusim_known", False)


def _values(tensor: torch.Tensor) -> torch.Tensor:
    if not tensor.is_meta:
        return tensor
    if not _has_shadow(tensor):
        return torch.zeros(tensor.shape, dtype=tensor.dtype, device="cpu")
    storage = storage_of(tensor)
    if not hasattr(storage, "npusim_shadow") or storage.npusim_shadow.nbytes() != storage.nbytes():
        storage.npusim_shadow = torch.UntypedStorage(storage.nbytes(), device="cpu").fill_(0)
    view = torch.empty(0, dtype=tensor.dtype, device="cpu")
    return view.set_(storage.npusim_shadow, tensor.storage_offset(), tensor.shape, tensor.stride())


def _on_values(operator: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    args, kwargs = map_tensors(_values, (args, kwargs))
    return operator(*args, **kwargs | ({"device": torch.device("cpu")} if "device" in kwargs else {}))


def _to_meta(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.to("meta") if tensor.dim() else tensor


def _leaves_meta(operator: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    if operator is aten._to_copy.default:
        return kwargs.get("device", args[0].device).type == "cpu"
    return operator in _READERS or (operator is aten.copy_.default and args[0].is_cpu)


def run_on_meta(operator: Any, args: tuple[Any, ...], kwargs: dict[str, Any], inputs: list[torch.Tensor]) -> Outcome:
    is_known = all(map(_is_known, inputs))
    if _leaves_meta(operator, args, kwargs):
        return Outcome(_on_values(operator, args, kwargs), not is_known)
    meta_args, meta_kwargs = map_tensors(_to_meta, (args, kwargs))
    try:
        result, is_guess = operator(*meta_args, **meta_kwargs), False
    except RuntimeError:
        if torch.Tag.dynamic_output_shape not in operator.tags:
            raise
        # Such as nonzero, whose shape depends on the values.
        result = map_tensors(lambda tensor: tensor.to("meta"), _on_values(operator, args, kwargs))
        is_guess = not is_known
    outputs = tensors_in(result)
    if not any(each.is_meta and _has_shadow(each) for each in outputs):
        return Outcome(result, is_guess)
    computed = []
    if all(map(_is_small, inputs)):
        with suppress(RuntimeError, IndexError):  # zeros are no valid input to some, such as multinomial
            computed = tensors_in(_on_values(operator, args, kwargs))
    for place, output in enumerate(outputs):
        if output.is_meta and _has_shadow(output):
            is_changed_in_place = any(output is each for each in inputs)
            if computed and not is_changed_in_place:
                _values(output).copy_(computed[place])
            storage_of(output).npusim_known = is_known and bool(computed)
    return Outcome(result, is_guess)
