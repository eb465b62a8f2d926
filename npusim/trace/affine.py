"""Numbers that move evenly with the core index and with loops' iterations, so that loops can stay loops."""

from typing import NamedTuple

CORE = 0  # the level of the core index; the outermost loop has level 1


class Varies(Exception):
    """A value was needed that is not the same for all the cores, or all the iterations of the loop at `level`."""

    def __init__(self, level: int) -> None:
        self.level = level


class Variable(NamedTuple):
    level: int
    first: int
    last: int


class Affine(NamedTuple):
    """`constant`, plus each variable times its factor. No factor is 0, and the variables are in order of level."""

    constant: int
    terms: tuple[tuple[Variable, int], ...] = ()

    @classmethod
    def over(cls, level: int, values: range) -> "Affine":
        """The variable that takes these values, of which there are at least two."""
        return cls(0, ((Variable(level, values[0], values[-1]), 1),))

    @property
    def bounds(self) -> tuple[int, int]:
        ends = [(factor * variable.first, factor * variable.last) for variable, factor in self.terms]
        return self.constant + sum(map(min, ends)), self.constant + sum(map(max, ends))

    @property
    def numbers(self) -> list[int]:
        """The constant and the factors."""
        return [self.constant, *(factor for _, factor in self.terms)]

    @property
    def level(self) -> int:
        """That of its innermost variable, or -1 if it is constant."""
        return self.terms[-1][0].level if self.terms else -1

    def factor_at(self, level: int) -> int:
        return sum(factor for variable, factor in self.terms if variable.level == level)

    def varies(self) -> Varies:
        return Varies(self.level)

    def plus(self, other: "Affine") -> "Affine":
        factors = dict(self.terms)
        for variable, factor in other.terms:
            factors[variable] = factors.get(variable, 0) + factor
        return Affine(self.constant + other.constant, tuple(sorted(term for term in factors.items() if term[1])))

    def times(self, multiplier: int) -> "Affine":
        terms = tuple((variable, factor * multiplier) for variable, factor in self.terms)
        return Affine(self.constant * multiplier, terms if multiplier else ())

    def floor_divided(self, divisor: int) -> "Affine":
        uneven = [variable for variable, factor in self.terms if factor % divisor]
        if not uneven:
            terms = tuple((variable, factor // divisor) for variable, factor in self.terms)
            return Affine(self.constant // divisor, terms)
        low, high = self.bounds
        if low // divisor == high // divisor:
            return Affine(low // divisor)
        raise Varies(uneven[-1].level)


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
        if left.level < right.level:  # fixing the outer variable keeps the inner loop
            left, right = right, left
        return left.times(int(fixed(right)))
    quotient = left.floor_divided(int(fixed(right)))
    return quotient if operator == "//" else left.plus(quotient.times(-int(fixed(right))))
