"""Flags and barriers by the vendor's names, such as the event MTE2_V, and the ids that each event has."""

from collections import defaultdict
from functools import lru_cache

from npusim.errors import Location
from npusim.isa import PIPES, Barrier, Flag, SetFlag, WaitFlag
from npusim.isa.instruction import VENDOR_PIPE_NAMES
from npusim.kernel.block import Block
from npusim.kernel.errors import NotModelledError
from npusim.kernel.flags import flag_instruction

_ALL_TAKEN, _RELEASE_ONE = "All {ids} ids of {event} are taken.", "Release one first."

_PIPE_OF = {VENDOR_PIPE_NAMES[pipe]: pipe for pipe in PIPES}


@lru_cache(maxsize=256)
def _flag(event: str, event_id: int) -> Flag:
    source, target = event.split("_")
    if source not in _PIPE_OF or target not in _PIPE_OF:
        raise NotModelledError(f"npusim does not model HardEvent.{event}, which belongs to the matrix unit.")
    return Flag(_PIPE_OF[source], _PIPE_OF[target], event_id)


def set_flag(block: Block, event: str, event_id: int, where: Location) -> None:
    if event != "V_V":  # its wait is a barrier, and all there is to it
        block.issue(flag_instruction(SetFlag, _flag(event, event_id), where))


def wait_flag(block: Block, event: str, event_id: int, where: Location) -> None:
    if event == "V_V":
        pipe_barrier(block, "V", where)
    else:
        block.issue(flag_instruction(WaitFlag, _flag(event, event_id), where))


def pipe_barrier(block: Block, pipe: str, where: Location) -> None:
    """`pipe` is a name such as MTE2, or ALL."""
    if pipe != "ALL" and pipe not in _PIPE_OF:
        raise NotModelledError(f"npusim does not model PipeID.PIPE_{pipe}, which belongs to the matrix unit.")
    block.issue(Barrier(_PIPE_OF.get(pipe), where=where))


class EventIds:
    """The ids that a TPipe has handed out, to the kernel and to its queues."""

    def __init__(self, block: Block) -> None:
        self._block = block
        self._held: dict[str, set[int]] = defaultdict(set)
        self._made: dict[tuple[type, str, int, str, int], SetFlag | WaitFlag] = {}
        self._ids = range(block.chip.event_ids)
        # Queues that are really mutexes take no id, so the flags that stand for them keep clear of the low ones.
        self._queue_ids = self._ids[::-1] if block.chip.mutex_queues else self._ids

    def _first_free(self, event: str, order: range, where: Location) -> int:
        held = self._held[event]
        for event_id in order:
            if event_id not in held:
                return event_id
        self._block.refuse("queue-misuse", _ALL_TAKEN, where, advice=_RELEASE_ONE, ids=len(order), event=event)

    def fetch(self, event: str, where: Location) -> int:
        """The lowest free id, without reserving it."""
        return self._first_free(event, self._ids, where)

    def allocate(self, event: str, where: Location) -> int:
        event_id = self.fetch(event, where)
        self._held[event].add(event_id)
        return event_id

    def release(self, event: str, event_id: int) -> None:
        self._held[event].discard(event_id)

    def release_all(self) -> None:
        self._held.clear()

    def signal(self, event: str, where: Location) -> tuple[str, int] | None:
        """Sets a flag for a queue, and holds its id until `consume`. With no id left, a barrier takes its place."""
        if len(self._held[event]) == len(self._ids):
            self._block.report("queue-misuse", _ALL_TAKEN, where, advice=_RELEASE_ONE, ids=len(self._ids), event=event)
            pipe_barrier(self._block, "ALL", where)
            return None
        event_id = self._first_free(event, self._queue_ids, where)
        self._held[event].add(event_id)
        self._issue(SetFlag, event, event_id, where)
        return event, event_id

    def consume(self, event: str, event_id: int, where: Location) -> None:
        self._issue(WaitFlag, event, event_id, where)
        self._held[event].discard(event_id)

    def _issue(self, kind: type[SetFlag | WaitFlag], event: str, event_id: int, where: Location) -> None:
        """A queue issues eight flags a tile, so they are looked up by a key that is quick to hash."""
        key = kind, event, event_id, where.file, where.line
        flag, block = self._made.get(key), self._block
        if flag is None or block.scalar_operations:
            flag = self._made[key] = flag or flag_instruction(kind, _flag(event, event_id), where)
            block.issue(flag)
        else:  # it was checked the first time, and changes no byte
            block.instructions.append(flag)
