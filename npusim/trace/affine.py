"""Numbers that move evenly with the core index and a loop's turn, so that loops can stay loops."""

from typing import NamedTuple


class Varies(Exception):
    """A value was needed that is not the same for all the cores, or all the turns, in hand."""

    def __init__(self, with_turn: bool) -> None:
        self.with_turn = with_turn


class Affine(NamedTuple):
    """`constant + per_core * core + per_turn * turn`, for any core in `cores` and any turn below `turns`."""

    constant: int
    per_core: int = 0
    per_turn: int = 0
    cores: range = range(1)
    turns: int = 1

    @property
    def bounds(self) -> tuple[int, int]:
        by_core = self.per_core * self.cores[0], self.per_core * self.cores[-1]
        by_turn = 0, self.per_turn * (self.turns - 1)
        return self.constant + min(by_core) + min(by_turn), self.constant + max(by_core) + max(by_turn)

    def varies(self) -> Varies:
        return Varies(with_turn=bool(self.per_turn) and self.turns > 1)

    def plus(self, other: "Affine") -> "Affine":
        return Affine(
            self.constant + other.constant,
            self.per_core + other.per_core,
            self.per_turn + other.per_turn,
            self.cores if self.per_core else other.cores,
            self.turns if self.per_turn else other.turns,
        )

    def times(self, factor: int) -> "Affine":
        return Affine(self.constant * factor, self.per_core * factor, self.per_turn * factor, self.cores, self.turns)

    def floor_divided(self, divisor: int) -> "Affine":
        if self.per_core % divisor == self.per_turn % divisor == 0:
            constant, per_core, per_turn = (part // divisor for part in self[:3])
            return Affine(constant, per_core, per_turn, self.cores, self.turns)
        low, high = self.bounds
        if low // divisor == high // divisor:
            return Affine(low // divisor)
        raise Varies(with_turn=bool(self.per_turn % divisor) and self.turns > 1)


Number = int | float | Affine


def fixed(value: Number) -> int | float:
    if not isinstance(value, Affine):
        return value
    low, high = value.bounds
    if low != high:
        raise value.varies()
    return low


def affine(value: int | Affine) -> Affine:
    return value if isinstance(value, Affine) else Affine(value)


def is_less(left: Number, right: Number) -> bool:
    """Raises `Varies` unless the answer is the same throughout."""
    if isinstance(left, float) or isinstance(right, float):
        return fixed(left) < fixed(right)
    difference = affine(left).plus(affine(right).times(-1))
    low, high = difference.bounds
    if low < 0 <= high:
        raise difference.varies()
    return high < 0


def calculate(operator: str, left: Number, right: Number) -> Number:
    """`+ - * / // %`. Whole numbers stay whole, unless `/` leaves a remainder."""
    symbolic = isinstance(left, Affine) or isinstance(right, Affine)
    if symbolic and operator != "/" and not isinstance(left, float) and not isinstance(right, float):
        return _calculate_affine(operator, affine(left), affine(right))
    left, right = fixed(left), fixed(right)
    match operator:
        case "+":
            return left + right
        case "-":
            return left - right
        case "*":
            return left * right
        case "%":
            return left % right
    return left // right if operator == "//" or left % right == 0 else left / right


def _calculate_affine(operator: str, left: Affine, right: Affine) -> Affine:
    if operator in ("+", "-"):
        return left.plus(right if operator == "+" else right.times(-1))
    if operator == "*":
        if not left.per_turn and (right.per_turn or len(set(left.bounds)) == 1):
            left, right = right, left
        return left.times(int(fixed(right)))
    quotient = left.floor_divided(int(fixed(right)))
    return quotient if operator == "//" else left.plus(quotient.times(-int(fixed(right))))
