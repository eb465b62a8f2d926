"""Lets a script run on meta tensors, which have shapes and no values, although it mixes in others or reads values."""

from typing import Any

import torch

from npusim.pytorch.card import map_tensors

aten = torch.ops.aten


def read_as_zeros(operator: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The result of an operator that takes values out of a meta tensor. None for any other."""
    if operator is aten._local_scalar_dense.default:
        return torch.zeros((), dtype=args[0].dtype, device="cpu").item()
    if operator is aten.equal.default:
        return False
    if operator is aten._to_copy.default and kwargs.get("device", args[0].device).type == "cpu":
        return torch.zeros_like(args[0], dtype=kwargs.get("dtype"), device="cpu")
    if operator is aten.copy_.default and args[0].is_cpu:
        return args[0].zero_()
    return None


def run_on_meta(operator: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    args, kwargs = map_tensors(lambda tensor: tensor.to("meta") if tensor.dim() else tensor, (args, kwargs))
    return operator(*args, **kwargs)
