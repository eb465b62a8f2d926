"""`explain --value`: one number under every mode and on every product."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from npusim.chips import ChipSpec
from npusim.errors import UsageError
from npusim.numerics import Array, DType, encode_scalar, parse_type
from npusim.studies.explain.apis import ApiDifference, api_difference
from npusim.studies.explain.elements import Element
from npusim.studies.explain.rules import Rule, modes_of, rounding, stock, vector
from npusim.studies.explain.search import chips_to_try

_TIMED_ELEMENTS = 1 << 20  # one element would time the launch alone


class Outcome(NamedTuple):
    rule: Rule
    output: Element


@dataclass(frozen=True)
class ValueTable:
    """`input` is the number as `src` holds it. An api that lacks the pair or mode on a chip has no outcome."""

    src: DType
    dst: DType
    input: Element
    chips: list[str]
    outcomes: list[Outcome]
    ways: ApiDifference | None

    def to_dict(self) -> dict[str, Any]:
        rows = [rule.to_dict() | output._asdict() for rule, output in self.outcomes]
        asked = {"src": self.src.name, "dst": self.dst.name, "input": self.input._asdict()}
        return asked | {"rows": rows, "ways": self.ways and self.ways.to_dict()}


def explain_value(
    value: object, to: object, *, src: object = "float32", chip: ChipSpec | Sequence[ChipSpec] | None = None
) -> ValueTable:
    """What each mode and each chip makes of `value`: a number, or its bits as text such as `"0x3fc00000"`."""
    source, dst, chips = parse_type(src), parse_type(to), chips_to_try(chip)
    code, modes = _code(str(value).strip(), source), modes_of(source, dst)
    rules: list[Rule | None] = [rounding(source, dst, mode, saturate) for mode in modes for saturate in (True, False)]
    for each in chips:
        rules += [stock(each, source, dst), *(vector(each, source, dst, mode) for mode in modes)]
    outcomes = [Outcome(rule, Element.of(rule.apply(code), 0, dst)) for rule in rules if rule]
    ways = api_difference(chips, source, dst, code, _TIMED_ELEMENTS)
    return ValueTable(source, dst, Element.of(code, 0, source), [each.name for each in chips], outcomes, ways)


def _code(text: str, dtype: DType) -> Array:
    try:
        if text.lower().startswith(("0x", "0b")):
            return _from_bits(int(text, 0), text, dtype)
        if dtype.is_float or dtype.part:
            return encode_scalar(complex(text) if dtype.part else float(text), dtype)
        exact = Decimal({"true": "1", "false": "0"}.get(text.lower(), text))
    except UsageError:
        raise
    except (ValueError, ArithmeticError):
        raise UsageError(
            f"{text!r} is not a {dtype} number. Write one such as -2.5, 1e6, inf or nan, or bits such as 0x3c00."
        ) from None
    low, high = dtype.limits if dtype.is_integer else (0, 1)
    if not (exact.is_finite() and low <= exact <= high and exact == exact.to_integral_value()):
        raise UsageError(f"{dtype} holds the whole numbers from {low:,} to {high:,}, not {text}. Change --from.")
    return encode_scalar(int(exact), dtype)


def _from_bits(bits: int, text: str, dtype: DType) -> Array:
    if bits >> dtype.bits:
        raise UsageError(f"{text} has more than the {dtype.bits} bits of {dtype}. Change --from.")
    return np.frombuffer(bits.to_bytes(dtype.sizeof(), "little"), dtype.storage).copy()
