"""What orders the work of two blocks: SyncAll, and polling for a store.

Each `WaitForStore` begins a new stage of its block. A stage knows how far each pipe of each other block had come
before the stores that it has waited for, directly or through a third block.
"""

from bisect import bisect_left
from collections import deque
from collections.abc import Hashable, Mapping
from typing import NamedTuple

from npusim.errors import Finding
from npusim.isa import GetValue, WaitForStore
from npusim.machine.happens_before import SCALAR, BlockOrder, Event
from npusim.program.conflicts import Touch

Place = tuple[str, int]  # a tensor, and an offset in it


class _Stage(NamedTuple):
    position: int  # of the wait that begins it
    time: int  # later than that of every stage that it waited for
    complete: dict[tuple[int, Hashable], int]  # a position, by block and by pipe, "loads" or the place of a store


def _stored_place(event: Event) -> Place | None:
    for access in event.instruction.accesses():
        if access.writes and access.operand.in_gm and len(access.spans):
            return access.operand.memory.name, access.operand.address(event.block, event.iterations)
    return None


class CoreOrder:
    """`hang` is the finding for a wait that no store can end."""

    def __init__(self, orders: Mapping[int, BlockOrder]) -> None:
        self._stages = {block: [_Stage(-1, 0, {})] for block in orders}
        self._polls: set[tuple[Place, int]] = set()
        self.hang: Finding | None = None
        if any(order.waits for order in orders.values()):
            self._resolve(orders)

    def _resolve(self, orders: Mapping[int, BlockOrder]) -> None:
        stores = {block: list(filter(_stored_place, order.events)) for block, order in orders.items()}
        waits = {block: deque(order.waits) for block, order in orders.items()}

        def awaited(event: Event, wait: WaitForStore) -> Event | None:
            """The store, once all the waits before it are resolved."""
            if not 1 <= wait.store <= len(stores.get(wait.block, ())):
                return None
            store, before = stores[wait.block][wait.store - 1], waits[wait.block]
            is_held_up = store.epoch > event.epoch or (before and before[0][0].position < store.position)
            return None if is_held_up else store

        moved = True
        while moved:
            moved = False
            for queue in waits.values():
                while queue and (store := awaited(*queue[0])):
                    self._begin_stage(*queue.popleft(), store)
                    moved = True
        if stuck := next((queue[0] for queue in waits.values() if queue), None):
            event, wait = stuck
            self.hang = wait.hang(event.block)

    def _begin_stage(self, event: Event, wait: WaitForStore, store: Event) -> None:
        own, theirs = self._stages[event.block][-1], self._stage_of(store)
        news: dict[tuple[int, Hashable], int] = {(store.block, pipe): done for pipe, done in enumerate(store.clock)}
        news |= {(store.block, "loads"): store.position, (store.block, _stored_place(store)): store.position}
        if store.pipe == SCALAR:
            news[store.block, SCALAR] = store.position
        complete = dict(own.complete)
        for key, position in (*theirs.complete.items(), *news.items()):
            complete[key] = max(position, complete.get(key, -1))
        self._stages[event.block].append(_Stage(event.position, max(own.time, theirs.time) + 1, complete))
        place = wait.polled.memory.name, wait.polled.address(event.block, event.iterations)
        self._polls.add((place, wait.length))

    def _stage_of(self, event: Event) -> _Stage:
        stages = self._stages[event.block]
        if len(stages) == 1:
            return stages[0]
        return stages[bisect_left(stages, event.position, key=lambda stage: stage.position) - 1]

    def time_of(self, touch: Touch[Event]) -> tuple[int, int]:
        """Sorting by this puts each access after those of other blocks that it follows."""
        return touch.who.epoch, self._stage_of(touch.who).time

    def is_poll(self, touch: Touch[Event]) -> bool:
        """Whether it loads a place that some block polls. Such loads are meant to race with stores."""
        if not self._polls or touch.kind != "read":
            return False
        operand, event = touch.access.operand, touch.who
        place = operand.memory.name, operand.address(event.block, event.iterations)
        return (place, touch.access.reach) in self._polls

    def follows(self, later: Event, earlier: Event) -> bool:
        if later.follows(earlier):
            return True
        if later.block == earlier.block or not (complete := self._stage_of(later).complete):
            return False
        kind = "loads" if isinstance(earlier.instruction, GetValue) else _stored_place(earlier)
        return any(complete.get((earlier.block, key), -1) >= earlier.position for key in (earlier.pipe, kind))
