"""Installs the stand-in for torch_npu, and takes it away again. With the real one installed, "npu" is left to it."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from types import FrameType, ModuleType
from typing import Any
from unittest.mock import patch

import torch

from npusim.pytorch import torch_npu_module
from npusim.pytorch.autocast import autocast_in_thread, autocast_settings
from npusim.pytorch.callers import Owner, owner
from npusim.pytorch.card import CardDevice, card, card_device, device_of, put_on_card, setting
from npusim.pytorch.importing import has_real_torch_npu, torch_npu_importable
from npusim.pytorch.npu_module import accelerator_functions, cuda_functions, npu_modules
from npusim.pytorch.placement import Placement


class _Shared:
    """A context that is set up for its first user and taken down after its last."""

    def __init__(self, set_up: Callable[[ExitStack], None]) -> None:
        self._set_up, self._users, self._stack = set_up, 0, ExitStack()

    def __enter__(self) -> None:
        if not self._users:
            with ExitStack() as stack:
                self._set_up(stack)
                self._stack = stack.pop_all()
        self._users += 1

    def __exit__(self, *exception: object) -> None:
        self._users -= 1
        if not self._users:
            self._stack.close()


def _set_up_npu(stack: ExitStack) -> None:
    names = frozenset() if has_real_torch_npu() else frozenset({"npu"})
    stack.enter_context(setting(card, names=names, autocast_names=names, expected=False, in_use=False))
    stack.enter_context(autocast_settings())
    stack.enter_context(patch.object(threading.Thread, "start", _starting_in_contexts(threading.Thread.start)))
    for context in (autocast_in_thread, Placement):
        stack.enter_context(in_every_thread(context))
    stack.callback(_forget_default_device)
    if not names:
        return
    stack.enter_context(torch_npu_importable(installs=False))
    npu, amp = npu_modules()
    for module in (npu, amp):
        sys.modules[module.__name__] = module
        stack.callback(sys.modules.pop, module.__name__, None)
    patches = [
        (torch, "npu", npu),
        (torch, "Generator", _generator_class(torch.Generator)),
        (torch.serialization, "default_restore_location", _restoring(torch.serialization.default_restore_location)),
        (torch.Tensor, "npu", _mover("npu")),
        (torch.Tensor, "is_npu", property(lambda tensor: device_of(tensor) is not None)),
        (torch.Tensor, "record_stream", lambda tensor, stream: None),
        (torch.nn.Module, "npu", lambda module, device=None: module._apply(lambda tensor: tensor.npu(device))),
    ]
    if not torch.accelerator.is_available():
        patches.append((torch.Tensor, "pin_memory", lambda tensor, device=None: tensor.clone()))
    for target, name, value in patches:
        stack.enter_context(patch.object(target, name, value, create=True))


def _set_up_cuda(stack: ExitStack) -> None:
    if "npu" not in card.names or torch.cuda.is_available():
        return
    stack.enter_context(setting(card, names=card.names | {"cuda"}, autocast_names=card.autocast_names | {"cuda"}))
    construct_scaler = torch.amp.GradScaler.__init__

    def construct_on_cpu(scaler: Any, device: str = "cuda", *args: Any, **kwargs: Any) -> None:
        construct_scaler(scaler, "cpu" if card_device(device) else device, *args, **kwargs)

    stack.enter_context(_overlaid(torch.cuda, cuda_functions(), lambda asker: asker == "user"))
    stack.enter_context(_overlaid(torch.accelerator, accelerator_functions(), _sees_the_card))
    stack.enter_context(patch.object(torch.Tensor, "cuda", _mover("cuda")))
    stack.enter_context(patch.object(torch.amp.GradScaler, "__init__", construct_on_cpu))


def _sees_the_card(asker: Owner) -> bool:
    return asker == "user" or (asker == "library" and (card.expected or card.in_use))


def _overlaid(module: Any, members: dict[str, Any], applies: Callable[[Owner], bool]) -> AbstractContextManager[None]:
    """Replaces members of a module for some callers only. torch itself must go on seeing that there is no device."""

    class Overlaid(ModuleType):
        def __getattribute__(self, name: str) -> Any:
            if name in members and applies(owner(sys._getframe(1))):
                return members[name]
            return super().__getattribute__(name)

    return setting(module, __class__=Overlaid)


npu_stand_in = _Shared(_set_up_npu)
cuda_as_npu = _Shared(_set_up_cuda)  # only within `npu_stand_in`


@contextmanager
def in_every_thread(context: Callable[[], AbstractContextManager[Any]]) -> Iterator[None]:
    """Enters a context here, and in each thread that starts meanwhile: torch's modes belong to one thread."""
    card.thread_contexts.append(context)
    try:
        with context():
            yield
    finally:
        card.thread_contexts.remove(context)


def _starting_in_contexts(start: Any) -> Any:
    def start_in_contexts(thread: Any) -> None:
        run, contexts = thread.run, list(card.thread_contexts)

        def run_in_contexts() -> None:
            with ExitStack() as stack:
                for context in contexts:
                    stack.enter_context(context())
                run()

        thread.run = run_in_contexts
        start(thread)

    return start_in_contexts


def _forget_default_device() -> None:
    if type(torch.utils._device.CURRENT_DEVICE) is CardDevice:
        torch.set_default_device(None)


def _mover(name: str) -> Any:
    def move(tensor: torch.Tensor, device: Any = None, non_blocking: bool = False, **options: Any) -> torch.Tensor:
        if device is None or isinstance(device, int):
            device = CardDevice(f"{name}:{device or 0}")
        return tensor.to(device, non_blocking=non_blocking, **options)

    return move


def _restoring(restore: Any) -> Any:
    """For `torch.load(map_location="npu")`."""

    def restore_on_card(storage: Any, location: str) -> Any:
        if device := card_device(location):
            put_on_card(storage, device)
            return storage
        return restore(storage, location)

    return restore_on_card


def _generator_class(real: Any) -> type:
    class LikeReal(type):
        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, real)

    class Generator(metaclass=LikeReal):
        def __new__(cls, device: Any = "cpu") -> Any:
            return real("cpu" if card_device(device) else device)

    return Generator


def fill_module(module: ModuleType, stack: ExitStack, importer: FrameType) -> None:
    """Gives `torch_npu`, or one of its submodules, its contents."""
    if module.__name__ == "torch_npu":
        card.expected |= owner(importer) == "user"
        submodules = torch_npu_module.submodules()
        vars(module).update(torch_npu_module.members(), **submodules)
        for name, operator in torch_npu_module.operators().items():
            stack.enter_context(patch.object(torch.ops.npu, name, operator, create=True))
        for name, submodule in (submodules | {"npu.amp": torch.npu.amp}).items():
            sys.modules[f"torch_npu.{name}"] = submodule
            stack.callback(sys.modules.pop, f"torch_npu.{name}", None)
    elif module.__name__.endswith(".transfer_to_npu") and "cuda" not in card.names:
        stack.enter_context(cuda_as_npu)
