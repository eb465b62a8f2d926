"""aclnnCast often wraps to an integer where the Cast instruction saturates. This runs a cast the other way too."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from npusim.errors import NpusimError
from npusim.numerics import decode
from npusim.operators import cast
from npusim.operators.launch import chosen_api
from npusim.operators.probes import show
from npusim.runtime import Result


@dataclass(frozen=True)
class OtherWay:
    """The other api's cast of the same data, and the first overflowing element on which the two differ."""

    api: str
    mode: str | None
    chain: list[str]
    cycles: int
    differing: int
    example_input: str
    example_output: str
    example_other_output: str


def other_way(
    result: Result, api: str | None, mode: str | None, saturate: bool | None, **tuning: Any
) -> OtherWay | None:
    """None unless the two differ on an overflow to an integer. The arguments are those that gave `result`."""
    if not (result.data and result.data.after.dtype.is_integer and result.statistics and result.statistics.overflowed):
        return None
    before, after = result.data
    api = "vector" if chosen_api(api, mode, saturate) == "aclnn" else "aclnn"
    mode = "trunc" if api == "vector" and before.dtype.is_float else None  # as aclnnCast rounds
    try:
        other = cast(before, after.dtype, chip=result.chip, api=api, mode=mode, **tuning | {"strict": False})
    except NpusimError:  # the chip has no other way, or none with this tuning
        return None
    assert other.data
    ours, theirs = after.flat_codes(), other.data.after.flat_codes()
    differing = np.flatnonzero(ours != theirs)
    inputs, (low, high) = before.flat_codes()[differing], after.dtype.limits
    values = decode(inputs, before.dtype).real
    overflowing = np.flatnonzero((values < low) | (values > high))
    if not overflowing.size:
        return None
    first = int(overflowing[0])
    outputs = (show(codes, int(differing[first]), after.dtype) for codes in (ours, theirs))
    return OtherWay(api, mode, other.chain, other.cycles, differing.size, show(inputs, first, before.dtype), *outputs)
