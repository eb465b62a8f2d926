"""C++ kernels that are launched from Python."""

import ctypes
import os
import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from npusim.chips import Chip, ChipSpec, load_chip
from npusim.cpp.compiling.builder import Executable, build
from npusim.cpp.compiling.recipe import Recipe
from npusim.cpp.memory import SharedMemory
from npusim.cpp.serving import Address, launch_by_name
from npusim.errors import UsageError, unknown_name
from npusim.files.disk import PathLike
from npusim.jit.arguments import is_array
from npusim.jit.scalars import whole
from npusim.jit.source import caller
from npusim.kernel.arrays import GlobalMemory
from npusim.kernel.launch import check_block_count
from npusim.numerics import typed
from npusim.runtime import Device, Result, active_device
from npusim.runtime.host import KernelWarning, launch_device


class UnknownKernelError(UsageError, AttributeError):
    pass


class Kernels:
    """The kernels of some source files. Each is an attribute, and an instance of a template is `kernels["k<half>"]`."""

    def __init__(self, files: list[PathLike], recipe: Recipe, chip: Chip | None) -> None:
        self._files, self._recipe, self._chip = files, recipe, chip
        self._built: dict[tuple[Chip, str], Executable] = {}
        self._kernels = {each.name: each for each in self._executable(chip or launch_device().chip).kernels}

    def _executable(self, chip: Chip, instance: str = "") -> Executable:
        if (chip, instance) not in self._built:
            recipe = replace(self._recipe, instances=(instance,) if instance else ())
            self._built[chip, instance] = build(recipe, chip)
        return self._built[chip, instance]

    def __dir__(self) -> list[str]:
        return list(self._kernels)

    def __getattr__(self, name: str) -> "CppKernel":
        if name.startswith("__") or "_kernels" not in vars(self):
            raise AttributeError(name)
        return self[name]

    def __getitem__(self, name: str) -> "CppKernel":
        match = re.fullmatch(r"(?:\w+::)*(\w+)(<[\w:<>, -]*>)?", name, re.ASCII)
        if not self._kernels:
            raise UnknownKernelError(f"{self._files[0]} defines no __global__ function.")
        if match is None or match[1] not in self._kernels:
            raise UnknownKernelError(str(unknown_name("kernel", name, self._kernels)))
        if self._kernels[match[1]].is_template and not match[2]:
            raise UnknownKernelError(f'{name} is a template. Give its arguments, as in kernels["{name}<half>"].')
        return CppKernel(partial(self._launch, name if match[2] else match[1], self._kernels[match[1]].parameters))

    def _device(self) -> Device:
        device = active_device()
        if device and self._chip and device.chip.name != self._chip.name:
            raise UsageError(
                f"These kernels were loaded for {self._chip.name}, but the device is {device.chip.name}. "
                "Leave out `chip`, and they are built for each device that launches them."
            )
        return device or (Device(self._chip) if self._chip else launch_device())

    def _launch(self, name: str, parameters: list[str], blocks: int, *arguments: Any) -> Result:
        device, where = self._device(), caller()
        executable = self._executable(device.chip, name if "<" in name else "")
        names = [*parameters, *(f"argument{position}" for position in range(len(parameters), len(arguments)))]
        values = dict(zip(names, map(_plain, arguments), strict=False))
        arrays = GlobalMemory({each: typed(x) for each, x in values.items() if is_array(x)}, device.allocations)
        with SharedMemory(device.chip) as memory:
            regions = {tensor.name: memory.mirror(tensor, arrays.bytes[tensor.name]) for tensor in arrays.tensors}
            memory.aliases = arrays.aliases
            values |= {each: Address(regions[x.memory.name].start + x.offset) for each, x in arrays.operands.items()}
            result = launch_by_name(executable, self._files, memory, device, name, blocks, list(values.values()), where)
            for tensor, region in regions.items():
                arrays.bytes[tensor][:] = region.data
        arrays.copy_back()
        if active_device() is None:
            for finding in result.findings:
                warnings.warn(str(finding), KernelWarning, stacklevel=2)
        return result


class CppKernel:
    """Launch it as `kernel[blocks](...)`."""

    def __init__(self, launch: Callable[..., Result]) -> None:
        self._launch = launch

    def __getitem__(self, configuration: Any) -> Callable[..., Result]:
        blocks = whole(configuration[0] if isinstance(configuration, tuple) else configuration, "The core count")
        check_block_count(blocks)
        return partial(self._launch, blocks)

    def __call__(self, *arguments: Any) -> None:
        raise UsageError("A kernel needs its number of blocks. Launch it as kernel[8](...).")


def _plain(value: Any) -> Any:
    if isinstance(value, bytearray | memoryview | ctypes.Structure) or (
        isinstance(value, np.void) and value.dtype.names
    ):
        return bytes(memoryview(value))  # type: ignore[arg-type]
    return value.item() if hasattr(value, "item") and not is_array(value) else value


def load_kernels(
    sources: PathLike | Iterable[PathLike],
    *more: PathLike,
    include: Iterable[PathLike] = (),
    define: Mapping[str, object] | None = None,
    chip: ChipSpec | None = None,
) -> Kernels:
    """Build the `__global__` functions of C++ files, to be launched as `kernels.name[blocks](arguments...)`.

    A pointer takes a NumPy array or a torch tensor, which the kernel changes in place, and a struct takes its bytes.
    `include` and `define` are the compiler's -I and -D. Without `chip`, it is that of the device around the launch.
    """
    files = [sources, *more] if isinstance(sources, str | os.PathLike) else [*sources, *more]
    if not files:
        raise UsageError("load_kernels needs a source file.")
    recipe = replace(Recipe.of(files, include, define or {}), serves_launches=True)
    return Kernels(files, recipe, None if chip is None else load_chip(chip))
