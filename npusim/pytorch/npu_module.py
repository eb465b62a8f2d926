"""`torch.npu`: one card, whose streams and events order nothing, because the CPU runs each call to its end."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from types import ModuleType, SimpleNamespace
from typing import Any

import torch

from npusim.pytorch.callers import owner
from npusim.pytorch.card import CardDevice, card

_NO_EFFECT = """init set_device synchronize empty_cache ipc_collect set_stream set_compile_mode set_option
    reset_peak_memory_stats reset_max_memory_allocated reset_max_memory_cached reset_accumulated_memory_stats
    set_per_process_memory_fraction"""
_ZERO = """current_device memory_allocated max_memory_allocated memory_reserved max_memory_reserved memory_cached
    max_memory_cached"""
_TENSOR_TYPES = {
    "FloatTensor": torch.float32,
    "HalfTensor": torch.float16,
    "BFloat16Tensor": torch.bfloat16,
    "DoubleTensor": torch.float64,
    "LongTensor": torch.int64,
    "IntTensor": torch.int32,
    "ShortTensor": torch.int16,
    "CharTensor": torch.int8,
    "ByteTensor": torch.uint8,
    "BoolTensor": torch.bool,
}


def _nothing(*args: Any, **kwargs: Any) -> None:
    return None


def _answer(value: Any) -> Any:
    return lambda *args, **kwargs: value


class Event:
    """Its times are the host's, and say nothing about a card."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._seconds = 0.0

    def record(self, stream: object = None) -> None:
        self._seconds = time.perf_counter()

    def elapsed_time(self, end_event: "Event") -> float:
        return 1000 * (end_event._seconds - self._seconds)

    wait = synchronize = _nothing
    query = _answer(True)


class Stream(nullcontext[None]):
    npu_stream = cuda_stream = 0

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record()
        return event

    wait_event = wait_stream = synchronize = _nothing
    query = _answer(True)


def _is_available() -> bool:
    """Libraries remember the answer, so they get yes only once the user's code has asked for the card."""
    if owner(sys._getframe(1)) == "user":
        card.expected = True
    return card.expected or card.in_use


def _has_bfloat16(including_emulation: bool = True) -> bool:
    return "bfloat16" in card.chip.aclnn.types.split()


def _capability(device: object = None) -> tuple[int, int]:
    """CUDA scripts choose bfloat16 from 8.0 on."""
    return (8, 0) if _has_bfloat16() else (7, 0)


def _properties(device: object = None) -> SimpleNamespace:
    chip = card.chip
    major, minor = _capability()
    return SimpleNamespace(
        name=chip.soc,
        total_memory=chip.gm_bytes,
        vector_core_num=chip.cores,
        multi_processor_count=chip.cores,
        L2_cache_size=chip.l2_bytes,
        major=major,
        minor=minor,
    )


def _seed(seed: int) -> None:
    torch.default_generator.manual_seed(seed)


class _LegacyType(str):
    """Such as `torch.npu.FloatTensor`, which makes tensors and is an argument of `Tensor.type`."""

    def __call__(self, *args: Any) -> torch.Tensor:
        if all(isinstance(each, int) for each in args):
            return torch.empty(args or 0, dtype=legacy_dtype(self), device=CardDevice("npu"))
        return torch.tensor(*args, dtype=legacy_dtype(self), device=CardDevice("npu"))


def legacy_dtype(argument: object) -> torch.dtype | None:
    """The element type, if the argument names one of the card's tensor types."""
    if not isinstance(argument, str):
        return None
    device, _, name = argument.removeprefix("torch.").partition(".")
    return _TENSOR_TYPES.get(name) if device in card.names else None


def device_functions() -> dict[str, Any]:
    """What `torch.npu` and `torch.cuda` have in common."""
    stream = Stream()
    return {
        **dict.fromkeys(_NO_EFFECT.split(), _nothing),
        **dict.fromkeys(_ZERO.split(), _answer(0)),
        **{name: _LegacyType(f"torch.npu.{name}") for name in _TENSOR_TYPES},
        "is_available": _is_available,
        "is_initialized": _answer(True),
        "is_current_stream_capturing": _answer(False),
        "is_bf16_supported": _has_bfloat16,
        "device_count": _answer(1),
        "device": Stream,
        "get_device_name": lambda device=None: card.chip.soc,
        "get_device_properties": _properties,
        "mem_get_info": lambda device=None: (card.chip.gm_bytes, card.chip.gm_bytes),
        "memory_stats": lambda device=None: {},
        "memory_summary": _answer("npusim does not count the card's memory."),
        "manual_seed": _seed,
        "manual_seed_all": _seed,
        "initial_seed": torch.initial_seed,
        "get_rng_state": lambda device=None: torch.get_rng_state(),
        "get_rng_state_all": lambda: [torch.get_rng_state()],
        "set_rng_state": lambda state, device=None: torch.set_rng_state(state),
        "set_rng_state_all": lambda states: torch.set_rng_state(states[0]),
        "Event": Event,
        "Stream": Stream,
        "stream": Stream,
        "current_stream": _answer(stream),
        "default_stream": _answer(stream),
    }


def cuda_functions() -> dict[str, Any]:
    markers = dict.fromkeys(["range_push", "range_pop", "range_start", "range_end", "mark"], _nothing)
    nvtx = module_of("torch.cuda.nvtx", markers | {"range": contextmanager(_no_range)})
    return device_functions() | {"get_device_capability": _capability, "nvtx": nvtx}


def _no_range(*args: Any, **kwargs: Any) -> Iterator[None]:
    yield


def accelerator_functions() -> dict[str, Any]:
    """Those of `torch.accelerator`, which names no device."""
    return device_functions() | {
        "current_accelerator": lambda check_available=False: CardDevice("npu"),
        "current_device_index": _answer(0),
        "set_device_index": _nothing,
        "device_index": Stream,
        "random": module_of("torch.accelerator.random", device_functions()),
    }


class autocast(torch.autocast):
    def __init__(self, enabled: bool = True, dtype: Any = torch.float16, cache_enabled: bool = True) -> None:
        super().__init__("npu", dtype, enabled, cache_enabled)


class GradScaler(torch.amp.GradScaler):
    def __init__(
        self,
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        dynamic: bool = True,
        enabled: bool = True,
    ) -> None:
        super().__init__("cpu", init_scale, growth_factor, backoff_factor, growth_interval, enabled)
        self._dynamic = dynamic

    def update(self, new_scale: Any = None) -> None:
        super().update(new_scale if self._dynamic or new_scale is not None else self.get_scale())


def module_of(name: str, members: dict[str, Any]) -> ModuleType:
    module = ModuleType(name)
    vars(module).update(members, __path__=[])
    return module


def npu_modules() -> tuple[ModuleType, ModuleType]:
    """`torch.npu` and `torch.npu.amp`."""
    decorators = {name: partial(getattr(torch.amp, name), device_type="npu") for name in ("custom_fwd", "custom_bwd")}
    amp = module_of("torch.npu.amp", {"autocast": autocast, "GradScaler": GradScaler, **decorators})
    members = {
        "amp": amp,
        "random": module_of("torch.npu.random", device_functions()),
        "config": SimpleNamespace(allow_internal_format=False),
        "matmul": SimpleNamespace(allow_hf32=False),
        "conv": SimpleNamespace(allow_hf32=True),
        "get_amp_supported_dtype": lambda: [torch.float16, torch.bfloat16],
        "is_autocast_enabled": lambda: torch.is_autocast_enabled("npu"),
        "get_autocast_dtype": lambda: torch.get_autocast_dtype("npu"),
        "is_jit_compile_false": _answer(True),
    }
    return module_of("torch.npu", device_functions() | members), amp
