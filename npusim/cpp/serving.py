"""Launches a kernel that has no host program, in a process whose `main` is the runtime's."""

import struct
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

from npusim.cpp.calls import TYPES_BY_NUMBER, Answer
from npusim.cpp.compiling.builder import Executable
from npusim.cpp.device import run_launch
from npusim.cpp.errors import CrashError
from npusim.cpp.host import Host
from npusim.cpp.memory import SharedMemory
from npusim.cpp.process import Child
from npusim.errors import Location
from npusim.files.disk import PathLike
from npusim.kernel.errors import KernelTypeError, KernelValueError, described
from npusim.numerics import Array
from npusim.runtime import Device, Result
from npusim.runtime.host import announce

_LOOSE = struct.Struct("<Qd?7x")  # npusim::Loose


class Address(NamedTuple):
    """A place in the shared memory. `table` is to hold the addresses of `listed` places, once those are known."""

    place: int
    table: Array | None = None
    listed: Sequence[int] = ()


def launch_by_name(
    executable: Executable,
    files: Sequence[PathLike],
    memory: SharedMemory,
    device: Device,
    name: str,
    blocks: int,
    arguments: Sequence[Any],
    where: Location,
) -> Result:
    """Each argument is an `Address`, None, a number or the bytes of a struct."""
    results = []
    kernel = next((each for each in executable.kernels if each.name == name.partition("<")[0]), executable.kernels[0])

    def give_arguments(host: Host, site: Location, parameters: list[list[Any]]) -> Answer:
        if len(parameters) != len(arguments):
            listed = ", ".join(kernel.parameters)
            raise KernelTypeError(f"{kernel.name} takes {len(parameters)} arguments ({listed}), not {len(arguments)}.")
        names = [*kernel.parameters, *(f"argument{position}" for position in range(len(parameters)))]
        triples = zip(names, arguments, parameters, strict=False)
        return Answer(0, b"".join(_loose(host, name, value, *parameter) for name, value, parameter in triples))

    def launch(host: Host, site: Location, title: str, count: int, parameters: list[tuple[str, int]]) -> None:
        results.append(run_launch(host.child, device, title, count, parameters, where))

    calls = {"which kernel": lambda *_: Answer(blocks, name.encode()), "arguments": give_arguments, "launch": launch}
    with Child(executable, memory, files) as child:
        status = Host(child, device, calls).serve()
    if not results:
        raise CrashError(f"{files[0]} ended with status {status} before it could launch {kernel.name}.")
    announce(results[0])
    return results[0]


def _loose(host: Host, name: str, value: Any, kind: str, type_number: int, size: int) -> bytes:
    origin = host.child.origin
    if kind == "pointer" and value is None:
        return _LOOSE.pack(0, 0, False)
    if kind == "pointer" and isinstance(value, Address):
        if value.table is not None:
            value.table[:] = [origin + place for place in value.listed]
        return _LOOSE.pack(origin + value.place, 0, False)
    if kind != "number" and isinstance(value, bytes):
        if kind == "struct" and len(value) != size:
            raise KernelValueError(f"The struct {name} has {size} bytes, not {len(value)}. Check its padding.")
        return _LOOSE.pack(origin + host.memory.holding(value).start, 0, False)
    dtype = TYPES_BY_NUMBER.get(type_number)
    if kind == "number" and dtype and dtype.is_float and isinstance(value, Real):
        return _LOOSE.pack(0, float(value), True)
    if kind == "number" and dtype and isinstance(value, Integral):
        if dtype.is_integer and not dtype.limits[0] <= int(value) <= dtype.limits[1]:
            raise KernelValueError(f"The parameter {name} is {dtype}, which cannot hold {int(value):,}.")
        return _LOOSE.pack(int(value) % 2**64, 0, False)
    wanted = {"pointer": "an array", "struct": f"the {size} bytes of a struct", "number": f"a number of {dtype}"}[kind]
    given = "an array" if isinstance(value, Address) else described(value)
    raise KernelTypeError(f"The parameter {name} takes {wanted}, not {given}.")
