"""A simulated card: it owns GM's allocations, launches programs, and carries the caches' state between them."""

import threading
from collections.abc import Iterable, Mapping
from contextvars import ContextVar, Token
from functools import partial
from typing import Any, Self

from npusim.chips import DEFAULT_CHIP, Chip, ChipSpec, load_chip
from npusim.errors import UsageError
from npusim.machine import Ledger, Machine, check_hazards, is_hazard_free
from npusim.machine.aliases import Alias, overlapping_tensors
from npusim.numerics import Array
from npusim.program import Program, written_out
from npusim.runtime.allocations import allocations_for_device
from npusim.runtime.result import Result, Start
from npusim.timing import L2, InstructionCache, Timing, kernel_of, time_launch

_active: ContextVar["Device | None"] = ContextVar("npusim_device", default=None)
_open: dict[threading.Thread, list[tuple["Device", Token["Device | None"]]]] = {}  # `with` blocks, the innermost last
_timing = threading.Lock()  # launches from several threads use a device's caches one at a time


class Device:
    """Kernels launched inside `with device:` run on it, and each adds to `results`.

    `cache` is what to assume about L2 before any launch. `icache` is what a kernel finds in the instruction cache
    unless it was one of the last three to run here: `cold`, as inside a model, or `warm`, as in a benchmark's loop.
    """

    def __init__(
        self,
        chip: ChipSpec = DEFAULT_CHIP,
        allow: Iterable[str] = (),
        *,
        strict: bool = False,
        cache: str = "auto",
        icache: str = "cold",
        shortcuts: bool = True,
        overrides: Mapping[str, Any] | None = None,
    ) -> None:
        self.chip = load_chip(chip, overrides)
        self.allow, self.strict, self.shortcuts = Ledger(allow).allow, strict, shortcuts
        self.l2 = L2(self.chip, cache)
        self.icache = InstructionCache.starting(icache)
        self._start = Start(self.l2.state, shortcuts, self.icache.assumed)
        self.results: list[Result] = []
        self.allocations = allocations_for_device()

    def __enter__(self) -> Self:
        _open.setdefault(threading.current_thread(), []).append((self, _active.set(self)))
        return self

    def __exit__(self, *exception: object) -> None:
        blocks = _open[threading.current_thread()]
        own = max(index for index, (device, _) in enumerate(blocks) if device is self)  # tasks may end in any order
        _active.reset(blocks.pop(own)[1])
        if not blocks:
            del _open[threading.current_thread()]

    def ledger(self) -> Ledger:
        """An empty record of findings for a new launch."""
        return Ledger(self.allow, self.strict)

    def launch(
        self,
        program: Program,
        gm: dict[str, Array] | None = None,
        ledger: Ledger | None = None,
        checked: bool = True,
    ) -> Result:
        """Run a program on the bytes in `gm`, which it changes in place. Without them, only time it."""
        machine = Machine(self.chip, gm or {}, ledger or self.ledger(), checked)
        if gm is not None:
            machine.run(program)
        elif checked:
            for group in program.groups:
                for instruction, _ in written_out(group.body):
                    for fault in instruction.faults(self.chip):
                        machine.ledger.report(fault)
        return self.finish(program, machine)

    def finish(self, program: Program, machine: Machine, aliases: Mapping[str, Alias] | None = None) -> Result:
        """Check and time a program whose values `machine` has already worked out.

        `aliases` are for tensors that share bytes in a way that their places do not show.
        """
        self.check_fits(sum(tensor.nbytes for tensor in program.tensors))
        if machine.gm:
            program = self._placed(program, machine.gm)
        if machine.checked and not machine.ledger.failed:
            aliases = aliases or overlapping_tensors(program)
            if aliases or not (self.shortcuts and is_hazard_free(program, self.chip)):
                changed_earlier = machine.stores.changed_earlier if machine.gm else None
                check_hazards(program, self.chip, machine.ledger, changed_earlier, aliases)
        machine.ledger.raise_errors()
        with _timing:
            return self._timed(program, machine)

    def _timed(self, program: Program, machine: Machine) -> Result:
        # A report draws a user's only launch, so that one is recorded as it is timed. Others are, on request.
        record = machine.checked and not self.results
        icache = self.icache.state_for(kernel := kernel_of(program))
        timeline = partial(_recorded, program, self.chip, self.l2, icache, self.shortcuts)
        timing, self.l2 = time_launch(program, self.chip, self.l2, self.shortcuts, record, icache=icache)
        if program.engine == "aicore" and program.blocks:
            self.icache = self.icache.after(kernel)
        findings = machine.ledger.findings
        self.results.append(Result(self.chip, program, timing, findings, timeline, self._start))
        return self.results[-1]

    def _placed(self, program: Program, gm: Mapping[str, Array]) -> Program:
        names = [tensor.name for tensor in program.tensors if tensor.name in gm]
        return program.placed({name: self.allocations.place(gm[name], name) for name in names})

    def check_fits(self, nbytes: int) -> None:
        if nbytes > self.chip.gm_bytes:
            raise UsageError(
                f"The tensors need {nbytes:,} bytes of GM, but {self.chip.name} has {self.chip.gm_bytes:,}. "
                "Split the work, or raise the chip parameter gm_bytes."
            )


def _recorded(program: Program, chip: Chip, l2: L2, icache: str, fast_paths: bool) -> Timing:
    return time_launch(program, chip, l2, fast_paths, record=True, icache=icache)[0]


device = Device  # as users write it: `with npusim.device("atlas-a3") as device:`


def active_device() -> Device | None:
    """The device of the innermost `with` block.

    A worker thread that is in none takes the main thread's, or else that of the only thread that has one.
    """
    own, main = _active.get(), threading.main_thread()
    if own or threading.current_thread() is main:
        return own
    others = {thread: blocks[:] for thread, blocks in _open.copy().items()}
    blocks = others.get(main) or (others.popitem()[1] if len(others) == 1 else [])
    return blocks[-1][0] if blocks else None
