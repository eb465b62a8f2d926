"""What torch_npu's own operators share. Each is one kernel on the card, however it is worked out here."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

import torch

from npusim.chips import Chip, load_chip, products
from npusim.numerics import DType
from npusim.operators.quantisers import Scheme
from npusim.pytorch.card import call, card, setting
from npusim.pytorch.tensor_types import element_shape

Parameters = ParamSpec("Parameters")
Returned = TypeVar("Returned")


def one_kernel(function: Callable[Parameters, Returned]) -> Callable[Parameters, Returned]:
    """The torch calls inside are not recorded, and autocast leaves them alone."""

    @wraps(function)
    def run(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Returned:
        with setting(call, hidden=True):
            return function(*args, **kwargs)

    return run


def able_chip(is_able: Callable[[Chip], object]) -> Chip | None:
    """The chosen chip, or else the first product that has an operation, so that the script can go on."""
    if is_able(card.chip):
        return card.chip
    return next(filter(is_able, map(load_chip, products())), None)


def announce(name: str, x: torch.Tensor, y: torch.Tensor, src: DType, dst: DType, scheme: Scheme | None = None) -> None:
    for listener in card.listeners:
        listener(name, x, y, src.name, dst.name, element_shape(x, src), scheme)
