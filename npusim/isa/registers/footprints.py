"""Which bytes of UB each step of a vector function touches, as far as that is known before it runs.

Masks that come from counts and patterns are worked out here. Loads have no mask, so the last of a loop reads past its
data as a matter of course. Going backwards from the stores tells how much of each register matters, and only those
bytes count as read. Where a mask or an index depends on data, a step is taken to touch all that it could.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from npusim.isa.operands import round_up, spans_at
from npusim.isa.registers.operation import REGISTER_BYTES, Batch, Kind, Step
from npusim.numerics import Array, ceil_div
from npusim.numerics.formats import uint8

Run = tuple[int, int]
_ALL = b"\1" * REGISTER_BYTES


class Footprint(NamedTuple):
    runs: tuple[Run, ...]  # from the step's address
    is_exact: bool = True


def _batch_of_one(kind: Kind, number: int) -> Batch:
    nothing: Any = None  # neither masks nor places depend on the core
    return Batch(kind, np.array([number], np.uint64), nothing, nothing)


def _rows(values: Sequence[bytes]) -> list[Array]:
    return [np.frombuffer(each, np.uint8)[None, :] for each in values]


@lru_cache(maxsize=4096)
def _computed_masks(kind: Kind, number: int, inputs: tuple[bytes, ...]) -> list[bytes]:
    results = kind.operation.function(_batch_of_one(kind, number), *_rows(inputs))
    return [each.tobytes() for each in (results if isinstance(results, tuple) else [results])]


def constant_masks(steps: Sequence[Step]) -> dict[int, bytes]:
    masks: dict[int, bytes] = {}
    for kind, outputs, inputs, number, *_ in steps:
        operation = kind.operation
        if "r" not in operation.signature and outputs and not operation.access and all(x in masks for x in inputs):
            masks.update(zip(outputs, _computed_masks(kind, number, tuple(masks[x] for x in inputs)), strict=True))
    return masks


@lru_cache(maxsize=4096)
def _runs_under(kind: Kind, number: int, mask: bytes) -> tuple[Run, ...]:
    """Those of a store, or of a load by blocks."""
    operation, batch = kind.operation, _batch_of_one(kind, number)
    inputs = _rows([mask for _ in operation.takes])
    if operation.places:
        places, chosen = operation.places(batch, *inputs)
    else:
        data, chosen = operation.function(batch, *inputs)
        places = np.arange(data.size)[None, :]
    return tuple(map(tuple, spans_at(places.ravel() if chosen is None else places[chosen], uint8).tolist()))


@lru_cache(maxsize=4096)
def _extent(mask: bytes, lane_bytes: int) -> int:
    """The bytes up to the end of the last enabled lane."""
    return round_up(len(mask.rstrip(b"\0")), lane_bytes)


def footprints(steps: Sequence[Step], masks: dict[int, bytes]) -> tuple[dict[int, Footprint], dict[int, int]]:
    """For each load and store by its position; and for each value, how many of its first bytes matter."""
    found: dict[int, Footprint] = {}
    needed: dict[int, int] = defaultdict(int)
    for position in reversed(range(len(steps))):
        kind, outputs, inputs, number, buffer, offset, _, _ = steps[position]
        operation = kind.operation
        has_mask = operation.takes[-1:] == "m" and operation.name != "store_mask"
        mask = masks.get(inputs[-1]) if has_mask else _ALL
        wanted = max([needed[each] for each in outputs], default=0)
        if buffer is None:
            by_lane = operation.flow == "lanes" or operation.name == "select"
            lane = kind.independent_bytes
            wanted = round_up(wanted, lane) if by_lane or not wanted else REGISTER_BYTES
            if operation.is_gated and mask is not None:
                wanted = min(wanted, _extent(mask, lane))
        elif operation.is_indexed:
            found[position], wanted = Footprint(((0, buffer.nbytes - offset),), False), REGISTER_BYTES
        elif operation.access == "store" or operation.places:
            runs = _runs_under(kind, number, mask or _ALL)
            found[position] = Footprint(runs, mask is not None)
            wanted = _stored_extent(kind, runs)
        else:
            assert operation.window is not None
            length, _, is_stretched = operation.window(kind)
            used = ceil_div(wanted * length, REGISTER_BYTES) if is_stretched else length
            found[position] = Footprint(((0, round_up(used, kind.lane_bytes)),) if wanted else ())
        for each in inputs:
            needed[each] = max(needed[each], wanted)
    return found, needed


def _stored_extent(kind: Kind, runs: tuple[Run, ...]) -> int:
    if not runs or kind.operation.window is None:
        return REGISTER_BYTES if runs else 0
    if kind.modes == ("first",):
        return kind.lane_bytes
    return ceil_div(runs[-1][1] * REGISTER_BYTES, kind.operation.window(kind).length)
