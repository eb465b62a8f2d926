"""Lets a script that was written for a card make its tensors on `"npu"`."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any


def _on_host(value: Any) -> Any:
    return "cpu" if isinstance(value, str) and value.partition(":")[0] == "npu" else value


def npu_as_cpu() -> AbstractContextManager[Any]:
    """Within it, torch takes the device name `npu` for the CPU. It does nothing unless torch is imported."""
    torch = sys.modules.get("torch")
    if torch is None:
        return nullcontext()

    def redirect(mode: Any, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        return function(*map(_on_host, args), **{name: _on_host(value) for name, value in (kwargs or {}).items()})

    return type("NpuAsCpu", (torch.overrides.TorchFunctionMode,), {"__torch_function__": redirect})()
