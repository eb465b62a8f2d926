"""What the names in a line stand for, and a line's arguments."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from npusim.errors import UsageError
from npusim.isa.operands import Buffer, Operand, Tensor
from npusim.numerics import DType, parse_type
from npusim.trace.affine import CORE, Affine, Number, affine, fixed
from npusim.trace.expressions import Expression, Name, Reference
from npusim.trace.limits import MOST_FIELD
from npusim.trace.tokens import Mistake, unknown

Parsed = TypeVar("Parsed")


class Arguments(NamedTuple):
    column: int  # of the statement
    values: list[Expression]
    named: dict[str, Expression]

    def allow_only(self, *keys: str) -> None:
        for key, value in self.named.items():
            if key not in keys:
                column = max(1, value.column - len(key) - 1)
                raise unknown(column, "argument", key, keys) if keys else Mistake(column, f"Expected no {key}= here.")

    def require(self, key: str) -> Expression:
        if key not in self.named:
            raise Mistake(self.column, f"Expected {key}=... on this line.")
        return self.named[key]


def parsed(column: int, parse: Callable[[str], Parsed], text: str) -> Parsed:
    """A type, a mode or the like, with any complaint about it placed at its column."""
    try:
        return parse(text)
    except UsageError as error:
        raise Mistake(column, str(error)) from None


@dataclass(frozen=True)
class Scope:
    variables: dict[str, Number]
    memories: dict[str, tuple[Tensor | Buffer, DType]]
    depth: int = 0  # the loops around it that are kept as loops

    def inner(self, name: str = "", value: Number = 0) -> "Scope":
        """A block's own scope, with its variable if it has one. What it defines ends with it."""
        return Scope(self.variables | ({name: value} if name else {}), self.memories, self.depth)

    def in_loop(self, name: str, value: Number) -> "Scope":
        return Scope(self.variables | {name: value}, self.memories, self.depth + 1)

    def operand(self, expression: Expression) -> Operand:
        if isinstance(expression, Name):
            expression = Reference(expression.column, expression.name)
        if not isinstance(expression, Reference):
            raise Mistake(expression.column, "Expected a tensor or a buffer, such as x or x[64].")
        if expression.name not in self.memories:
            raise unknown(expression.column, "tensor or buffer", expression.name, list(self.memories))
        memory, dtype = self.memories[expression.name]
        offset = self._byte_offset(expression, dtype)
        if isinstance(memory, Buffer):
            offset = Affine(int(fixed(offset)))
        view, until = expression.view, expression.until
        operand = Operand(
            memory,
            parsed(view.column, parse_type, view.text) if view else dtype,
            offset.constant,
            core_step=offset.factor_at(CORE),
            bypass_l2=expression.bypass,
            end=until.integer(self.variables, 0) if until else None,
        )
        return operand.with_steps([offset.factor_at(level) for level in range(self.depth, CORE, -1)])

    def _byte_offset(self, reference: Reference, dtype: DType) -> Affine:
        given = reference.index or reference.byte
        if given is None:
            return Affine(0)
        bits = affine(given.whole(self.variables)).times(dtype.bits if reference.index else 8)
        offset = bits.floor_divided(8)
        if fixed(bits.plus(offset.times(-8))):
            raise Mistake(given.column, f"Expected an even index, since two {dtype} elements share a byte.")
        if max(map(abs, (*offset.bounds, *offset.numbers))) > MOST_FIELD:
            raise Mistake(given.column, f"Expected an offset of at most {MOST_FIELD:,} bytes.")
        return offset
