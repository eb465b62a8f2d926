"""Races and deadlocks: could the pipes and cores, at other speeds, give other bytes or hang?"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import filterfalse
from typing import Any

from npusim.chips import Chip
from npusim.errors import Finding
from npusim.isa import PIPES, Flag, GetValue, SetValue, SyncAll
from npusim.isa.instruction import VENDOR_PIPE_NAMES
from npusim.machine.aliases import Alias
from npusim.machine.core_order import CoreOrder
from npusim.machine.happens_before import BlockOrder, Event
from npusim.machine.ledger import Ledger
from npusim.program import Program
from npusim.program.conflicts import Conflict, Touch, conflicts, kind_of, space_of

_SCALAR_CACHE_LINE = 64
_VERBS = {"read": "reads", "write": "writes", "atomic": "updates"}

Follows = Callable[[Event, Event], bool]  # whether the first is ordered after the second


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
    orders: dict[int, BlockOrder] = {}
    for block, body in program.bodies():
        order = BlockOrder(block, body, chip, lambda finding: ledger.note(finding, fatal=finding.kind == "deadlock"))
        if order.hangs:
            continue
        orders[block] = order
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
        for race in races(ub):
            ledger.note(_describe(race, None))

    if len(orders) < program.blocks and any(order.waits for order in orders.values()):
        return  # whoever polls for a block that hangs would only echo that
    between_cores = CoreOrder(orders)
    syncs = [(block, order.syncs) for block, order in orders.items()]
    if stuck := _stuck_sync(syncs, program.blocks, chip) or between_cores.hang:
        ledger.note(stuck, fatal=True)
        return
    for tensor, touches in gm.items():
        touches = sorted(filterfalse(between_cores.is_poll, touches), key=between_cores.time_of)
        for race in races(touches, between_cores.follows):
            ledger.note(_describe(race, tensor))
        for finding in _shared_cache_lines(touches, between_cores.follows):
            ledger.note(finding)


def _stuck_sync(syncs: list[tuple[int, list[SyncAll]]], blocks: int, chip: Chip) -> Finding | None:
    if not any(calls for _, calls in syncs):
        return None
    (idle, fewest), (waiting, most) = (pick(syncs, key=lambda pair: len(pair[1])) for pick in (min, max))
    if hang := SyncAll.hang(blocks, chip):
        return hang.at(most[0].where, core=waiting)
    if len(fewest) < len(most):
        return Finding.of(
            "deadlock",
            "This {sync_all} waits forever, because block {block} ends after {reached} of them.",
            most[len(fewest)].where,
            advice="Make every block reach it.",
            core=waiting,
            block=idle,
            reached=len(fewest),
        )
    return None


def races(touches: list[Touch[Event]], follows: Follows = Event.follows) -> Iterator[Conflict[Event]]:
    """The conflicts in one address space that nothing orders."""
    # To follow a scalar load is not to follow the scalar store that it read, so those are kept, by the load.
    stores_read: dict[int, list[Conflict[Event]]] = defaultdict(list)
    for conflict in conflicts(touches):
        earlier, later = conflict.earlier, conflict.later
        if not follows(later.who, earlier.who):
            yield conflict
        elif isinstance(earlier.who.instruction, SetValue) and isinstance(later.who.instruction, GetValue):
            stores_read[id(later)].append(conflict)
        elif stores_read:
            for store, _, start, stop in stores_read.get(id(earlier), ()):
                if start < conflict.stop and conflict.start < stop and not follows(later.who, store.who):
                    yield Conflict(store, later, start, stop)


def _describe(conflict: Conflict[Event], tensor: str | None) -> Finding:
    """Addresses count from the start of `tensor`, or else of UB."""
    earlier, later, start, stop = conflict
    first, second = earlier.who, later.who
    operand = later.access.operand
    base = 0 if operand.in_gm else operand.address() - operand.offset
    place = "bytes {start:,} to {stop:,} of {memory} in {space}"
    facts: dict[str, Any] = {"start": start - base, "stop": stop - base}
    facts |= {"memory": tensor, "space": "GM"} if operand.in_gm else {"memory": operand.memory.name, "space": "UB"}
    locations = second.instruction.where, first.instruction.where
    crosses_cores = first.block != second.block
    if crosses_cores:
        facts |= {"earlier_core": first.block, "later_core": second.block}
    if crosses_cores and earlier.kind == "write" and later.restores:
        problem = "Cores {earlier_core} and {later_core} store identical values to " + place + "."
        advice = "Let one core do it."
        return Finding.of("redundant-write", problem, *locations, advice=advice, core=second.block, **facts)

    sides = {}
    for side, event in (("earlier", first), ("later", second)):
        facts |= {side: event.instruction.name, f"{side}_pipe": VENDOR_PIPE_NAMES[PIPES[event.pipe]]}
        sides[side] = f"{{{side}}} on {{{side}_pipe}}"
        if crosses_cores:
            sides[side] += f" of core {{{side}_core}}"
        if event.instruction.where:
            facts[f"{side}_at"] = event.instruction.where
            sides[side] += f" at {{{side}_at}}"
    facts["order"] = " after ".join("read" if touch.kind == "read" else "write" for touch in (later, earlier))
    problem = (
        f"Race, {{order}}: {sides['later']} {_VERBS[later.kind]} {place}, "
        f"which {sides['earlier']} {_VERBS[earlier.kind]}, and nothing orders them."
    )
    advice, named = _ordering_advice(first, second)
    return Finding.of("race", problem, *locations, advice=advice, core=second.block, **facts, **named)


def _ordering_advice(first: Event, second: Event) -> tuple[str, dict[str, Any]]:
    """The fix for a race, and the pipe or the event that it names."""
    if first.block != second.block:
        return "Give each core its own bytes, or put {sync_all} between them.", {}
    if first.pipe == second.pipe:
        return "Put {pipe_barrier} between them.", {"pipe": VENDOR_PIPE_NAMES[PIPES[first.pipe]]}
    advice = "Add {set_flag} after the {earlier} and {wait_flag} before the {later}."
    if first.instruction.name == second.instruction.name:
        advice = (
            "Add {set_flag} after the {earlier} on {earlier_pipe} and {wait_flag} before the {later} on {later_pipe}."
        )
    return advice, {"event": Flag(PIPES[first.pipe], PIPES[second.pipe]).event}


def _shared_cache_lines(touches: list[Touch[Event]], follows: Follows) -> Iterator[Finding]:
    """Scalar stores reach GM a whole line at a time, so they clash even on different bytes."""
    last_store: dict[int, Touch[Event]] = {}
    for touch in touches:
        if isinstance(touch.who.instruction, SetValue):
            line = touch.address // _SCALAR_CACHE_LINE
            other = last_store.setdefault(line, touch)
            if (
                other.who.block != touch.who.block
                and other.address != touch.address
                and not follows(touch.who, other.who)
            ):
                start = line * _SCALAR_CACHE_LINE
                yield Finding.of(
                    "race",
                    "Race, write after write: cores {earlier_core} and {later_core} both use {set_value} within bytes "
                    "{start:,} to {stop:,} of {memory} in GM. Each writes back that whole cache line, and one undoes "
                    "the other.",
                    touch.who.instruction.where,
                    other.who.instruction.where,
                    advice="Keep the cores 64 bytes apart, or store with DataCopyPad.",
                    core=touch.who.block,
                    earlier_core=other.who.block,
                    later_core=touch.who.block,
                    start=start,
                    stop=start + _SCALAR_CACHE_LINE,
                    memory=touch.access.operand.memory.name,
                )
            last_store[line] = touch
