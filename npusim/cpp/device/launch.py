"""One launch of a C++ kernel: each block's calls arrive in batches, and are made on its `Block`."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from npusim.cpp.calls import ANYWHERE, IN_KERNEL, Answer
from npusim.cpp.device.tensors import LOCAL_VIEW, Global, LaunchMemory, Local, local_view
from npusim.cpp.errors import CrashError
from npusim.cpp.memory import SIZE
from npusim.cpp.process import Child
from npusim.errors import Location, refusal
from npusim.isa import Buffer, VectorFunction
from npusim.kernel import Block, Launch, Options
from npusim.kernel.errors import CodegenError
from npusim.numerics import Array
from npusim.runtime import Device, Result

_MOST_REMEMBERED = 8192
_OPTIONS = Options(insert_sync=False)  # the vendor's C++ compiler adds only the scalar unit's flags

Prepared = tuple[Callable[..., Any], Location, Sequence[Any]]
# For calls that are worth more work when they are first seen. Each takes the call's name, line and arguments.
PREPARERS: dict[str, Callable[..., Prepared]] = {}


class _UbWindow:
    """The program sees one UB, so a block's bytes are put aside while another runs."""

    def __init__(self, window: Array, ub_bytes: int) -> None:
        self._window, self._ub = window, window[:ub_bytes]
        self._aside: dict[int, Array] = {}
        self._holder: int | None = None
        self._thread = threading.local()

    def take_back(self) -> None:
        """For the block on this thread, after others have run."""
        self.give_to(self._thread.block)

    def give_to(self, index: int) -> Array:
        self._thread.block = index
        if self._holder != index:
            if self._holder is not None:
                self._aside[self._holder] = self._ub.copy()
            if index in self._aside:
                self._ub[:] = self._aside.pop(index)
            self._holder = index
        return self._ub

    def show(self, block: Block) -> None:
        """A UB that has overflowed has moved out of the window."""
        if block.core.ub is not self._ub:
            self._window[: block.core.ub.size] = block.core.ub

    def release(self) -> None:
        self._holder = None


class RunningLaunch:
    def __init__(self, child: Child, device: Device) -> None:
        self.child = child
        self.memory = LaunchMemory(child, device.allocations)
        self.window = _UbWindow(child.memory.ub, device.chip.ub_bytes)
        self.calls = ANYWHERE | IN_KERNEL
        # Most calls come again and again, in every block, so they are decoded once.
        self.prepared: dict[bytes, Prepared] = {}
        self.functions: dict[object, VectorFunction] = {}


class RunningBlock:
    """What a handler in a kernel is given."""

    def __init__(self, launch: RunningLaunch, block: Block) -> None:
        self.launch, self.block, self.child = launch, block, launch.child
        self.buffers: dict[int, Buffer] = {}
        self.has_ended = False
        self._where = launch.child.sites[0]
        self._decode = msgspec.msgpack.Decoder(tuple[str, int, msgspec.Raw]).decode
        self._decode_arguments = msgspec.msgpack.Decoder(ext_hook=self._tensor).decode

    def _tensor(self, kind: int, data: memoryview) -> Local | Global:
        if kind == LOCAL_VIEW:
            return local_view(bytes(data), self.buffers, self._where)
        return self.launch.memory.global_view(bytes(data), self._where)

    def _prepare(self, message: bytes) -> Prepared:
        name, site, encoded = self._decode(message)
        where = self._where = self.child.sites[site]
        arguments = self._decode_arguments(encoded)
        if name in PREPARERS:
            prepared = PREPARERS[name](name, where, *arguments)
        elif name in self.launch.calls:
            prepared = self.launch.calls[name], where, arguments
        else:
            raise refusal("unsupported", "{call} works only on the host, but a kernel calls it.", where, call=name)
        if len(self.launch.prepared) < _MOST_REMEMBERED and Global not in map(type, arguments):
            self.launch.prepared[message] = prepared
        return prepared

    def serve(self) -> None:
        """The answer that starts a block is the one that the block before it, or the host, is waiting for."""
        remembered, answer = self.launch.prepared, Answer()
        while not self.has_ended:
            self.launch.window.show(self.block)
            self.child.answer(self.block.index, *answer)
            batch = self.child.receive()
            if batch is None:
                raise CrashError(f"{self.child.name} ended inside a kernel, with status {self.child.status()}.")
            returned = None
            for message in batch:
                handler, where, arguments = remembered.get(message) or self._prepare(message)
                try:
                    returned = handler(self, where, *arguments)
                except CodegenError as error:
                    self.block.refuse("unsupported", "{reason}", where, reason=str(error))
            answer = Answer.of(returned)
        self.launch.window.release()

    def buffer_at(self, address: int, where: Location) -> Buffer:
        """The latest that holds a raw address, or else the nearest below it."""
        placed = list(self.buffers.values())
        for buffer in reversed(placed):
            if 0 <= address - buffer.address < buffer.nbytes:
                return buffer
        below = [buffer for buffer in placed if buffer.address <= address]
        nearest = max(below or placed, key=lambda buffer: buffer.address, default=None)
        if nearest is None:  # the kernel manages UB by itself
            nearest = self.block.layout.place("UB", 0, self.block.chip.ub_bytes, None, where)
        return nearest


@IN_KERNEL.named("end")
def _end(run: RunningBlock, where: Location) -> None:
    run.has_ended = True


@IN_KERNEL.named("parameters")
def _parameters(run: RunningBlock, where: Location, parameters: Sequence[tuple[str, int]]) -> None:
    run.launch.memory.name_parameters(parameters)


def _report_blind_spots(block: Block, child: Child, parameters: Sequence[tuple[str, int]], where: Location) -> None:
    if not child.executable.sees_raw_accesses:
        problem = "Any accesses through raw pointers went unchecked, because the compiler lacks -fsanitize=thread."
        block.report("portability", problem, where, advice="Use g++ or clang++.")
    for name, address in parameters:
        if address and not 0 <= address - child.origin < SIZE:
            problem = "The argument {parameter} points to the host's memory, which a card cannot reach."
            block.report("portability", problem, where, advice="Pass memory from aclrtMalloc.", parameter=name)


def run_launch(
    child: Child, device: Device, name: str, blocks: int, parameters: Sequence[tuple[str, int]], where: Location
) -> Result:
    running = RunningLaunch(child, device)
    running.memory.name_parameters(parameters)
    try:
        launch = Launch(name, blocks, device, running.memory, _OPTIONS, where)
    except CodegenError as error:
        raise refusal("unsupported", "{reason}", where, reason=str(error)) from None

    def run_block(block: Block) -> None:
        if block.index == 0:
            _report_blind_spots(block, child, parameters, where)
        RunningBlock(running, block).serve()

    launch.run(run_block, running.window.give_to, running.window.take_back)
    return launch.finish()
