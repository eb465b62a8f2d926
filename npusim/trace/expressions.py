"""The values in a line: arithmetic, words, lists and operands. Nothing here can reach Python."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from npusim.errors import UsageError
from npusim.files import parse_size
from npusim.trace.affine import Affine, Number, calculate, fixed, is_less
from npusim.trace.limits import MOST_DEPTH, MOST_FIELD, MOST_NUMBER
from npusim.trace.tokens import Mistake, Token, Tokens, unknown

Variables = Mapping[str, Number]

_PRECEDENCE = {"or": 1, "and": 2, "+": 4, "-": 4} | dict.fromkeys(("==", "!=", "<", "<=", ">", ">="), 3)
_PRECEDENCE |= dict.fromkeys(("*", "/", "//", "%"), 5)
_FUNCTIONS = ("min", "max", "ceildiv", "roundup")
CONSTANTS: dict[str, Number] = {"true": 1, "false": 0, "inf": math.inf, "nan": math.nan}


@dataclass(slots=True)
class Expression:
    column: int

    def number(self, variables: Variables) -> Number:
        raise Mistake(self.column, "Expected a number.")

    def whole(self, variables: Variables) -> int | Affine:
        value = self.number(variables)
        if isinstance(value, float):
            if not value.is_integer():
                raise Mistake(self.column, f"Expected a whole number, but this is {value:g}. Use // or ceildiv().")
            return int(value)
        return value

    def integer(self, variables: Variables, least: int = -MOST_FIELD, most: int = MOST_FIELD, what: str = "") -> int:
        value = int(fixed(self.whole(variables)))
        if not least <= value <= most:
            raise Mistake(self.column, f"Expected {what or 'a number'} from {least:,} to {most:,}, not {value:,}.")
        return value

    def word(self, what: str) -> str:
        raise Mistake(self.column, f"Expected {what}.")

    def items(self, what: str, count: int | None = None) -> tuple["Expression", ...]:
        raise Mistake(self.column, f"Expected {what}.")


@dataclass(slots=True)
class Literal(Expression):
    value: int | float

    def number(self, variables: Variables) -> Number:
        return self.value


@dataclass(slots=True)
class Name(Expression):
    """A variable, a word such as a mode, or a whole tensor or buffer. Its place in the line says which."""

    name: str

    def number(self, variables: Variables) -> Number:
        for spelling in (self.name, self.name.lower()):
            if spelling in variables:
                return variables[spelling]
        raise unknown(self.column, "name", self.name, list(variables))

    def word(self, what: str) -> str:
        return self.name


@dataclass(slots=True)
class Reference(Expression):
    """Part of a tensor or buffer: `x[elements]` or `x@bytes`, then `as TYPE`, `until BYTES` and `bypass`."""

    name: str
    index: Expression | None = None
    byte: Expression | None = None
    view: Token | None = None
    until: Expression | None = None
    bypass: bool = False


@dataclass(slots=True)
class Listing(Expression):
    parts: tuple[Expression, ...]

    def items(self, what: str, count: int | None = None) -> tuple[Expression, ...]:
        if count not in (None, len(self.parts)):
            raise Mistake(self.column, f"Expected {what}, but the list has {len(self.parts)} items.")
        return self.parts


@dataclass(slots=True)
class Operation(Expression):
    operator: str
    left: Expression
    right: Expression

    def number(self, variables: Variables) -> Number:
        left = self.left.number(variables)
        if self.operator in ("and", "or"):
            settled = bool(fixed(left)) == (self.operator == "or")
            return left if settled else self.right.number(variables)
        try:
            value = _operate(self.operator, left, self.right.number(variables))
        except ZeroDivisionError:
            raise Mistake(self.right.column, "Expected a divisor other than 0.") from None
        parts = value.numbers if isinstance(value, Affine) else [value]
        if any(isinstance(part, int) and abs(part) > MOST_NUMBER for part in parts):
            raise Mistake(self.column, "Expected a number of at most 2^128.")
        return value


def _operate(operator: str, left: Number, right: Number) -> Number:
    match operator:
        case "<" | ">=":
            return int(is_less(left, right) == (operator == "<"))
        case ">" | "<=":
            return int(is_less(right, left) == (operator == ">"))
        case "==" | "!=":
            return int((is_less(left, right) or is_less(right, left)) == (operator == "!="))
        case "min" | "max":
            return right if _operate(">" if operator == "min" else "<", left, right) else left
        case "ceildiv":
            return calculate("*", calculate("//", calculate("*", left, -1), right), -1)
        case "roundup":
            return calculate("*", _operate("ceildiv", left, right), right)
    return calculate(operator, left, right)


def parse_expression(tokens: Tokens, depth: int = 0, above: int = 0) -> Expression:
    left = _primary(tokens, depth)
    while (precedence := _PRECEDENCE.get(tokens.peek().word, 0)) > above:
        operator = tokens.take().word
        left = Operation(left.column, operator, left, parse_expression(tokens, depth, precedence))
    return left


def _primary(tokens: Tokens, depth: int) -> Expression:
    token = tokens.peek()
    if depth > MOST_DEPTH:
        raise Mistake(token.column, f"Brackets nest at most {MOST_DEPTH} deep. Split the expression with let.")
    if token.kind == "number":
        return Literal(token.column, _number(tokens.take()))
    if token.kind in ("name", "string"):
        return _named(tokens, depth)
    if tokens.accept("-"):
        return Operation(token.column, "*", Literal(token.column, -1), _primary(tokens, depth + 1))
    if tokens.accept("["):
        return Listing(token.column, _listed(tokens, "]", depth + 1))
    if not tokens.accept("("):
        tokens.fail("a number or a name")
    inner = parse_expression(tokens, depth + 1)
    tokens.expect(")")
    return inner


def _listed(tokens: Tokens, closer: str, depth: int) -> tuple[Expression, ...]:
    parts: list[Expression] = []
    while not tokens.accept(closer):
        if parts and not tokens.accept(","):
            tokens.fail(f"',' or '{closer}'")
        parts.append(parse_expression(tokens, depth))
    return tuple(parts)


def _named(tokens: Tokens, depth: int) -> Expression:
    token = tokens.take()
    if tokens.accept("("):
        if token.word not in _FUNCTIONS:
            raise unknown(token.column, "function", token.text, _FUNCTIONS)
        arguments = Listing(token.column, _listed(tokens, ")", depth + 1)).items("two arguments", 2)
        return Operation(token.column, token.word, *arguments)
    if tokens.peek().word not in ("[", "@", "as", "until", "bypass"):
        return Name(token.column, token.name)
    reference = Reference(token.column, token.name)
    if tokens.accept("["):
        reference.index = parse_expression(tokens, depth + 1)
        tokens.expect("]")
    elif tokens.accept("@"):
        reference.byte = _offset(tokens, depth + 1)
    if tokens.accept("as"):
        reference.view = tokens.expect_name("a type")
    if tokens.accept("until"):
        reference.until = _offset(tokens, depth + 1)
    reference.bypass = tokens.accept("bypass")
    return reference


def _offset(tokens: Tokens, depth: int) -> Expression:
    """A bare name here must not take the `as` or `bypass` that follows it."""
    if tokens.peek().kind == "name":
        return Name(tokens.peek().column, tokens.take().text)
    return _primary(tokens, depth)


def _number(token: Token) -> int | float:
    for read in (lambda text: int(text, 0), int, float, parse_size):
        try:
            value: int | float = read(token.text)
        except (ValueError, UsageError):
            continue
        if isinstance(value, float) or value <= MOST_NUMBER:
            return value
    raise Mistake(token.column, f"Expected a number such as 4096, 16M, 0xFF or 0.5, but found {token.text[:40]!r}.")
