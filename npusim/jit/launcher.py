"""`@jit` and `kernel[cores](...)`. Nothing is compiled: each block calls the function."""

import builtins
import inspect
import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from copy import copy
from functools import partial, update_wrapper
from types import FunctionType
from typing import Any

from npusim.errors import ProgramError, unknown_name
from npusim.jit.arguments import GlobalAddress, is_array, run_time_scalar
from npusim.jit.block import run_as, running_block
from npusim.jit.loops import Range
from npusim.jit.scalars import scalar_max, scalar_min, whole
from npusim.jit.source import caller, raised_at
from npusim.jit.structs import Struct
from npusim.jit.types import ConstExpr, unwrapped
from npusim.kernel import Launch, Options
from npusim.kernel.arrays import GlobalMemory
from npusim.kernel.errors import (
    CodegenError,
    KernelRuntimeError,
    KernelTypeError,
    LaunchError,
)
from npusim.kernel.launch import check_block_count
from npusim.numerics import TypedArray, typed
from npusim.runtime import Device, Result, active_device
from npusim.runtime.host import KernelWarning, announce, launch_device

KERNEL_BUILTINS: dict[str, Any] = {"range": Range, "min": scalar_min, "max": scalar_max}
_DEFAULTS = {"insert_sync": None, "auto_sync": True, "reuse_alloc": 0, "reuse_ub": False, "reuse_ub_in_out": False}
_WITHOUT_EFFECT = """always_compile auto_sync_log bisheng_options capture_exceptions core_num custom_builtins cv_ratio
    debug densify_load_store ir_multithreading kernel_type matmul_cube_only opt_level print_ir_before_all
    run_asc2_passes run_passes static_alloc stream strip_loc verify_sync vf_fusion vf_vec_len"""
_OPTIONS = (*_DEFAULTS, *_WITHOUT_EFFECT.split())


def _with_builtins(function: FunctionType, replacements: Mapping[str, Any]) -> FunctionType:
    """A twin with the same code and live globals. A function takes its built-ins from its globals when it is made."""
    namespace = function.__globals__
    usual = namespace.get("__builtins__", builtins)
    namespace["__builtins__"] = vars(builtins) | dict(replacements)
    try:
        twin = FunctionType(function.__code__, namespace, None, function.__defaults__, function.__closure__)
    finally:
        namespace["__builtins__"] = usual
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin


class Launcher:
    """The vendor's unit tests patch `run`, so that their kernels are only compiled."""

    def run(self, launch: Callable[[], Result]) -> Result:
        return launch()


class Kernel:
    """A `@jit` function. Launch it as `kernel[cores](...)`, or call it from another kernel."""

    def __init__(self, function: Any, options: Mapping[str, Any], replacements: Mapping[str, Any]) -> None:
        if not isinstance(function, FunctionType):
            raise KernelTypeError(f"@jit takes a function, not {function!r}. Give options by keyword.")
        self._signature = inspect.signature(function)
        for name in options.keys() - set(_OPTIONS):
            raise KernelRuntimeError(str(unknown_name("jit option", name, _OPTIONS)))
        for name in self._signature.parameters.keys() & set(_OPTIONS):
            raise KernelRuntimeError(f"The parameter {name} has the name of a jit option. Rename it.")
        self.fn, self._options = function, _DEFAULTS | dict(options)
        self._body = _with_builtins(function, {**replacements, **(options.get("custom_builtins") or {})})
        update_wrapper(self, function)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        function = self._body if running_block() else self.fn
        return function(*map(unwrapped, args), **{name: unwrapped(value) for name, value in kwargs.items()})

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else partial(self, instance)

    def __getitem__(self, configuration: Any) -> Callable[..., Result]:
        """Takes the number of blocks, and a stream, which is ignored."""
        blocks = whole(configuration[0] if isinstance(configuration, tuple) else configuration, "The core count")
        check_block_count(blocks)
        return lambda *args, **kwargs: Launcher().run(partial(self._launch, blocks, *args, **kwargs))

    def _launch(self, blocks: int, /, *args: Any, **kwargs: Any) -> Result:
        if running_block():
            raise KernelRuntimeError(f"A kernel cannot launch another. Call it as {self.fn.__name__}(...).")
        options = self._options | {name: kwargs.pop(name) for name in _OPTIONS if name in kwargs}
        device = launch_device()
        memory, call = self._bound(args, kwargs, device)
        launch = Launch(self.fn.__name__, blocks, device, memory, _compiled_with(options), caller())
        try:
            launch.run(lambda block: run_as(block, call))
            result = launch.finish()
        except ProgramError as error:
            raise LaunchError(error.findings).with_traceback(error.__traceback__) from None
        except CodegenError as error:
            error.args = (f"{raised_at(error)}: {error}",)
            raise
        announce(result)
        if active_device() is None:
            for finding in result.findings:
                warnings.warn(str(finding), KernelWarning, stacklevel=4)
        return result

    def _bound(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], device: Device
    ) -> tuple[GlobalMemory, Callable[[], object]]:
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise KernelTypeError(f"{self.fn.__name__}: {error}.") from None
        bound.apply_defaults()
        names = [name for name, each in self._signature.parameters.items() if each.kind <= each.POSITIONAL_OR_KEYWORD]
        names += [f"argument{position}" for position in range(len(names), len(bound.args))]
        given = dict(zip(names, bound.args, strict=True)) | bound.kwargs
        run_time = {name: value for name, value in given.items() if not self._is_constant(name, value)}
        arrays = {name: typed(value) for name, value in run_time.items() if is_array(value)}
        if os.environ.get("PYASC_DRY_RUN") == "1":  # the kernel is checked, but the arrays stay as they are
            arrays = {name: TypedArray(each.array.copy(), each.dtype) for name, each in arrays.items()}
        memory = GlobalMemory(arrays, device.allocations)
        values = {name: _read_again(unwrapped(value)) for name, value in given.items()}
        values |= {name: GlobalAddress(memory.operands[name], each.array.size) for name, each in arrays.items()}
        structs = [name for name, value in run_time.items() if isinstance(value, Struct)]
        numbers = [name for name in run_time if name not in arrays and name not in structs]
        values |= {name: run_time_scalar(name, run_time[name]) for name in numbers}

        def call() -> object:
            own = values | {name: copy(values[name]) for name in structs}
            return self._body(*[own.pop(name) for name in names], **own)

        return memory, call

    def _is_constant(self, name: str, value: object) -> bool:
        parameter = self._signature.parameters.get(name)
        return isinstance(value, ConstExpr) or bool(parameter and "ConstExpr" in str(parameter.annotation))


def _read_again(constant: Any) -> Any:
    """The compiler reads an iterator once, but here every block runs the function."""
    return tuple(constant) if isinstance(constant, Iterator) else constant


def _compiled_with(options: Mapping[str, Any]) -> Options:
    reuses = options["reuse_alloc"] or options["reuse_ub"] or options["reuse_ub_in_out"]
    return Options(options["insert_sync"], options["auto_sync"], 2 if reuses == 2 else int(bool(reuses)))


def jit_decorator(defaults: Mapping[str, Any], replacements: Mapping[str, Any]) -> Callable[..., Any]:
    def jit(fn: Any = None, **options: Any) -> Any:
        """Makes a function a kernel: `@jit`, or `@jit(**options)`."""
        if fn is None:
            return partial(jit, **options)
        return Kernel(fn, {**defaults, **options}, replacements)

    return jit
