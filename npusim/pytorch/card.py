"""Which tensors are on the card, and where the running call takes place.

Every tensor really lives on the CPU. One that is "on the card" has a mark on its storage, which its views share.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

import torch

from npusim.chips import Chip, load_chip
from npusim.chips.catalogue import DEFAULT_CHIP

Place = Literal["host", "card", "transfer"]


class CardDevice(str):
    """What `torch.device("npu")` gives. It is a string, because torch's argument parser lets only those through."""

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return torch.device  # for isinstance

    @property
    def type(self) -> str:
        return self.partition(":")[0]

    @property
    def index(self) -> int | None:  # type: ignore[override]
        number = self.partition(":")[2]
        return int(number) if number else None

    def __repr__(self) -> str:
        index = "" if self.index is None else f", index={self.index}"
        return f"device(type={self.type!r}{index})"

    def __reduce__(self) -> tuple[Any, ...]:
        return CardDevice, (str(self),)

    def __enter__(self) -> "CardDevice":
        self._context = torch.utils._device.DeviceContext(self)
        self._context.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._context.__exit__(*exception)


# What torch's own Python code is told about a tensor on the card, so that it takes its CPU paths. It equals any
# other CPU device, and is recognised by its identity when it comes back.
CARD_AS_CPU = torch.device("cpu")


@dataclass
class Card:
    """There is one, since torch's state is the process's."""

    names: frozenset[str] = frozenset()  # the device types that mean this card
    autocast_names: frozenset[str] = frozenset()  # those whose autocast follows the card's lists
    chip: Chip = field(default_factory=lambda: load_chip(DEFAULT_CHIP))  # whose bits and properties the script gets
    has_tensors: bool = False  # whether any storage was ever marked
    expected: bool = False  # the user's code has asked for torch_npu or torch.npu
    in_use: bool = False  # some call took place on it. Until then, every tensor is treated as if it were there
    thread_contexts: list[Callable[[], AbstractContextManager[Any]]] = field(default_factory=list)
    listeners: list[Callable[..., None]] = field(default_factory=list)  # told of torch_npu's own operators


class Call(threading.local):
    """The torch function that this thread is in."""

    name = ""
    place: Place = "host"
    autocasting = ""  # the operator that autocast is converting arguments for
    hidden = False  # what runs now stands in for a single kernel, or launches nothing


card, call = Card(), Call()


@contextmanager
def setting(target: object, **values: object) -> Iterator[None]:
    """Sets attributes for a while."""
    before = {name: getattr(target, name) for name in values}
    for name, value in values.items():
        setattr(target, name, value)
    try:
        yield
    finally:
        for name, value in before.items():
            setattr(target, name, value)


def card_device(spec: object) -> CardDevice | None:
    """The device that an argument names, if that is the card."""
    if type(spec) is CardDevice:
        return spec
    if isinstance(spec, str):
        return CardDevice(spec) if spec.partition(":")[0] in card.names else None
    if "npu" not in card.names:
        return None
    if type(spec) is int:
        return CardDevice(f"npu:{spec}")
    if isinstance(spec, torch.device):
        return CardDevice("npu:0") if spec is CARD_AS_CPU else card_device(str(spec))
    return None


def storage_of(tensor: torch.Tensor) -> Any:
    """None for the tensors that have none, such as sparse ones and those inside vmap."""
    try:
        return tensor.untyped_storage()
    except RuntimeError:
        return None


def device_of(tensor: torch.Tensor) -> CardDevice | None:
    return getattr(storage_of(tensor), "npusim_device", None)


def put_on_card(storage: Any, device: CardDevice) -> None:
    card.has_tensors = card.in_use = True
    if storage is not None:
        storage.npusim_device = device if ":" in device else CardDevice(f"{device}:0")


def mark_host_scalar(tensor: torch.Tensor) -> None:
    """For a 0-d host tensor that is an operand on the card, which torch allows."""
    if (storage := storage_of(tensor)) is not None:
        storage.npusim_host_scalar = True


def is_host_scalar(tensor: torch.Tensor) -> bool:
    return hasattr(storage_of(tensor), "npusim_host_scalar")


def tensors_in(*values: object) -> list[torch.Tensor]:
    """Also those in lists and tuples."""
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, list | tuple) and value and not isinstance(value[0], float):
            found += tensors_in(*value)
    return found


def map_tensors(function: Callable[[torch.Tensor], torch.Tensor], value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return function(value)
    if type(value) in (list, tuple):
        return type(value)(map_tensors(function, each) for each in value)
    if type(value) is dict:
        return {name: map_tensors(function, each) for name, each in value.items()}
    return value
