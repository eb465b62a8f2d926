"""Races and deadlocks: could the pipes and cores, at other speeds, give other bytes or hang?"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from npusim.chips import Chip
from npusim.errors import Finding
from npusim.isa import PIPES, Flag, SetValue, SyncAll
from npusim.isa.instruction import VENDOR_PIPE_NAMES
from npusim.machine.aliases import Alias
from npusim.machine.happens_before import BlockOrder, Event
from npusim.machine.ledger import Ledger
from npusim.program import Program
from npusim.program.conflicts import Conflict, Touch, conflicts, kind_of, space_of

_SCALAR_CACHE_LINE = 64
_VERBS = {"read": "reads", "write": "writes", "atomic": "updates"}


def check_hazards(
    program: Program,
    chip: Chip,
    ledger: Ledger,
    changed_earlier: Collection[tuple[int, int]] | None = None,
    aliases: Mapping[str, Alias] | None = None,
) -> None:
    """Note every hazard. Without the values' `changed_earlier`, no store counts as merely redundant."""
    if ledger.failed:
        return  # an illegal access, or one out of bounds, would show up again as a race
    gm: dict[str, list[Touch[Event]]] = defaultdict(list)
    syncs = []
    for block, body in program.bodies():
        order = BlockOrder(block, body, chip, lambda finding: ledger.note(finding, fatal=finding.kind == "deadlock"))
        if order.hangs:
            continue
        syncs.append((block, order.syncs))
        ub: list[Touch[Event]] = []
        stores = 0
        for event in order.events:
            for access in filter(lambda access: len(access.spans), event.instruction.accesses()):
                kind, space, restores = kind_of(event.instruction, access), space_of(access), False
                if space is not None and access.writes:
                    stores += 1
                    restores = kind == "write" and not (changed_earlier is None or (block, stores) in changed_earlier)
                address = access.operand.address(block, event.iterations)
                if aliases and space is not None and space in aliases:
                    alias, restores = aliases[space], False  # the values kept no record across two tensors
                    spans = alias.spans(access.spans + address)
                    if not len(spans):
                        continue
                    space, address = alias.space, int(spans[0, 0])
                    access = access._replace(spans=spans - address)
                touch = Touch(event, (block, event.pipe), kind, access, address, restores)
                (ub if space is None else gm[space]).append(touch)
        _note_races(ub, ledger)

    if stuck := _stuck_sync(syncs, program.blocks, chip):
        ledger.note(stuck, fatal=True)
        return
    for tensor, touches in gm.items():
        touches.sort(key=lambda touch: touch.who.epoch)  # the order in which the values ran
        _note_races(touches, ledger, tensor)
        for finding in _shared_cache_lines(touches):
            ledger.note(finding)


def _stuck_sync(syncs: list[tuple[int, list[SyncAll]]], blocks: int, chip: Chip) -> Finding | None:
    if not any(calls for _, calls in syncs):
        return None
    (idle, fewest), (waiting, most) = (pick(syncs, key=lambda pair: len(pair[1])) for pick in (min, max))
    if reason := SyncAll.refusal(blocks, chip):
        return Finding.of("deadlock", reason, most[0].where, core=waiting)
    if len(fewest) < len(most):
        message = f"This sync_all waits for ever, because block {idle} ends after {len(fewest)} of them. "
        return Finding.of("deadlock", message + "Make every block reach it.", most[len(fewest)].where, core=waiting)
    return None


def _note_races(touches: list[Touch[Event]], ledger: Ledger, tensor: str | None = None) -> None:
    """Addresses count from the start of `tensor`, or else of UB."""
    for conflict in conflicts(touches):
        if not conflict.later.who.follows(conflict.earlier.who):
            ledger.note(_describe(conflict, tensor))


def _describe(conflict: Conflict[Event], tensor: str | None) -> Finding:
    earlier, later, start, stop = conflict
    first, second = earlier.who, later.who
    operand = later.access.operand
    base = 0 if operand.in_gm else operand.address() - operand.offset
    memory = f"{tensor} in GM" if operand.in_gm else f"{operand.memory.name} in UB"
    place = f"bytes {start - base:,} to {stop - base:,} of {memory}"
    locations = second.instruction.where, first.instruction.where
    crosses_cores = first.block != second.block
    if crosses_cores and earlier.kind == "write" and later.restores:
        message = f"Cores {first.block} and {second.block} store identical values to {place}. Let one core do it."
        return Finding.of("redundant-write", message, *locations, core=second.block)

    def side(event: Event) -> str:
        at = f" at {event.instruction.where}" if event.instruction.where else ""
        core = f" of core {event.block}" if crosses_cores else ""
        return f"{event.instruction.name} on {VENDOR_PIPE_NAMES[PIPES[event.pipe]]}{core}{at}"

    if crosses_cores:
        fix = "Give each core its own bytes, or put sync_all() between them."
    elif first.pipe == second.pipe:
        fix = f"Put pipe_barrier(PIPE_{VENDOR_PIPE_NAMES[PIPES[first.pipe]]}) between them."
    else:
        event = Flag(PIPES[first.pipe], PIPES[second.pipe]).event
        producer, consumer = first.instruction.name, second.instruction.name
        if producer == consumer:
            producer, consumer = [f"{first.instruction.name} on {pipe}" for pipe in event.split("_")]
        fix = f"Add set_flag({event}) after the {producer} and wait_flag({event}) before the {consumer}."
    order = " after ".join("read" if touch.kind == "read" else "write" for touch in (later, earlier))
    message = (
        f"Race, {order}: {side(second)} {_VERBS[later.kind]} {place}, which {side(first)} {_VERBS[earlier.kind]}, "
        f"and nothing orders them. {fix}"
    )
    return Finding.of("race", message, *locations, core=second.block)


def _shared_cache_lines(touches: list[Touch[Event]]) -> Iterator[Finding]:
    """Scalar stores reach GM a whole line at a time, so they clash even on different bytes."""
    last_store: dict[int, Touch[Event]] = {}
    for touch in touches:
        if isinstance(touch.who.instruction, SetValue):
            line = touch.address // _SCALAR_CACHE_LINE
            other = last_store.setdefault(line, touch)
            if (
                other.who.block != touch.who.block
                and other.address != touch.address
                and not touch.who.follows(other.who)
            ):
                start = line * _SCALAR_CACHE_LINE
                message = (
                    f"Race, write after write: cores {other.who.block} and {touch.who.block} both use set_value within "
                    f"bytes {start:,} to {start + _SCALAR_CACHE_LINE:,} of {touch.access.operand.memory.name} in GM. "
                    "Each writes back that whole cache line, and one undoes the other. Keep the cores 64 bytes "
                    "apart, or store with DataCopyPad."
                )
                locations = touch.who.instruction.where, other.who.instruction.where
                yield Finding.of("race", message, *locations, core=touch.who.block)
            last_store[line] = touch
