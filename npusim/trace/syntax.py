"""A trace's text as a tree of statements."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from npusim.errors import Location
from npusim.trace.expressions import Expression, Name, parse_expression
from npusim.trace.limits import MOST_DEPTH, VERSION
from npusim.trace.scope import Arguments
from npusim.trace.spelling import MNEMONICS
from npusim.trace.tokens import Mistake, Token, Tokens, TraceError, unknown

_HEADER = re.compile(r"npusim[-_ ]trace\s+(\d{1,9})\s*(#.*)?", re.IGNORECASE)
_OUTSIDE_LAUNCH = ("chip", "set", "cache", "icache", "shortcuts", "param", "tensor", "host_copy", "launch")
_AT_TOP_OF_LAUNCH = ("buffer", "cores")
_BLOCKS = ("launch", "cores", "for", "if")
_KEYWORDS = (*_OUTSIDE_LAUNCH, *_AT_TOP_OF_LAUNCH, "let", "for", "if", "else", "end")


class Line(NamedTuple):
    keyword: str
    column: int
    name: Token
    arguments: Arguments


@dataclass(slots=True)
class Statement:
    line: Line
    where: Location
    text: str
    body: list["Statement"] = field(default_factory=list)
    otherwise: list["Statement"] | None = None

    def error(self, mistake: Mistake) -> TraceError:
        return TraceError(self.where.file, self.where.line, mistake.column, mistake.message, self.text)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except Mistake as mistake:
            raise self.error(mistake) from None

    def holds(self, *keywords: str) -> bool:
        inner = self.body + (self.otherwise or [])
        return any(each.line.keyword in keywords or each.holds(*keywords) for each in inner)


def parse(text: str, file: str) -> list[Statement]:
    numbered = ((number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()[:1] not in ("", "#"))
    _check_header(file, *next(numbered, (1, "")))
    statements: list[Statement] = []
    open_blocks: list[Statement] = []
    known: dict[str, Line] = {}  # a recorded kernel repeats most of its lines
    for number, source in numbered:
        try:
            line = known.get(source) or known.setdefault(source, _parse_line(Tokens(source)))
            _place(Statement(line, Location(file, number, "trace"), source), statements, open_blocks)
        except Mistake as mistake:
            raise TraceError(file, number, mistake.column, mistake.message, source) from None
    if open_blocks:
        block = open_blocks[-1]
        raise block.error(Mistake(block.line.column, f"Expected 'end' to close this {block.line.keyword}."))
    return statements


def _check_header(file: str, number: int, line: str) -> None:
    header = _HEADER.fullmatch(line.strip())
    if not header:
        message = f"Expected 'npusim-trace {VERSION}' as the first line. Only comments, from #, may come before it."
        raise TraceError(file, number, 1, message, line)
    if int(header[1]) != VERSION:
        message = f"Expected a trace of version {VERSION}, not {header[1]}. A later version needs a later npusim."
        raise TraceError(file, number, line.index(header[1]) + 1, message, line)


def _place(statement: Statement, top: list[Statement], open_blocks: list[Statement]) -> None:
    keyword, column = statement.line[:2]
    parent = open_blocks[-1] if open_blocks else None
    if keyword == "end" and parent:
        open_blocks.pop()
        return
    if keyword == "else" and parent and parent.line.keyword == "if" and parent.otherwise is None:
        parent.otherwise = []
        return
    if keyword in ("end", "else"):
        raise Mistake(column, f"Expected a statement, but found an '{keyword}' with no block to belong to.")
    if parent and keyword in _OUTSIDE_LAUNCH:
        raise Mistake(column, f"Expected 'end' first: {keyword} belongs outside a launch.")
    if not parent and keyword not in (*_OUTSIDE_LAUNCH, "let"):
        raise Mistake(column, f"Expected a line such as 'launch kernel, blocks=8' first: {keyword} belongs in one.")
    if keyword in _AT_TOP_OF_LAUNCH and len(open_blocks) > 1:
        raise Mistake(column, f"Expected 'end' first: {keyword} belongs directly in a launch.")
    siblings = top
    if parent:
        siblings = parent.body if parent.otherwise is None else parent.otherwise
    if siblings and siblings[-1].line.keyword == "cores" and keyword != "cores":
        raise Mistake(column, "Expected 'cores' or 'end'. What all cores share goes before the first 'cores'.")
    siblings.append(statement)
    if keyword in _BLOCKS:
        if len(open_blocks) == MOST_DEPTH:
            raise Mistake(column, f"Blocks nest at most {MOST_DEPTH} deep. Merge some loops.")
        open_blocks.append(statement)


def _parse_line(tokens: Tokens) -> Line:
    name = first = tokens.expect_name("a statement")
    keyword = first.word
    if keyword not in MNEMONICS and keyword not in _KEYWORDS:
        raise unknown(first.column, "statement", first.text, [*_KEYWORDS, *MNEMONICS])
    values: list[Expression] = []
    match keyword:
        case "chip":
            name = tokens.rest() if tokens.peek().kind != "end" else tokens.fail("a chip, such as atlas-a2")
        case "cache" | "shortcuts":
            name = tokens.expect_name("an L2 state, such as cold" if keyword == "cache" else "on or off")
        case "icache":
            name = tokens.expect_name("cold or warm")
        case "set" | "param" | "let":
            name = tokens.expect_name("a name")
            tokens.expect("=")
            values = [parse_expression(tokens)]
        case "tensor" | "buffer":
            name = tokens.expect_name(f"the {keyword}'s name", quoted=True)
            dtype = tokens.expect_name("a type")
            if tokens.peek().text != "[":
                tokens.fail("a size in brackets, such as [4096]")
            values = [Name(dtype.column, dtype.text), parse_expression(tokens)]
        case "launch":
            name = tokens.expect_name("the kernel's name", quoted=True)
        case "for":
            name = tokens.expect_name("the loop's variable")
            tokens.expect("in")
            values = _range(tokens) + ([parse_expression(tokens)] if tokens.accept("step") else [])
        case "cores":
            values = _range(tokens)
        case "if":
            values = [parse_expression(tokens)]
    arguments = Arguments(first.column, values, {})
    takes_operands = keyword in MNEMONICS or keyword == "host_copy"
    if takes_operands or keyword in ("tensor", "buffer", "launch"):
        _parse_arguments(tokens, arguments, is_first=takes_operands)
    if tokens.peek().kind != "end":
        tokens.fail("the line to end")
    return Line(keyword, first.column, name, arguments)


def _range(tokens: Tokens) -> list[Expression]:
    start = parse_expression(tokens)
    tokens.expect("..")
    return [start, parse_expression(tokens)]


def _parse_arguments(tokens: Tokens, arguments: Arguments, is_first: bool) -> None:
    only_named = not is_first
    while tokens.peek().kind != "end":
        if not is_first and not tokens.accept(","):
            tokens.fail("',' or the end of the line")
        is_first = False
        if tokens.peek().kind == "name" and tokens.peek(1).text == "=":
            key, _ = tokens.take(), tokens.take()
            if key.word in arguments.named:
                raise Mistake(key.column, f"Expected {key.word}= only once.")
            arguments.named[key.word] = parse_expression(tokens)
            only_named = True
        elif only_named:
            is_number = tokens.peek().kind == "number"
            tokens.fail("NAME=VALUE (a decimal takes a point, not a comma)" if is_number else "NAME=VALUE")
        else:
            arguments.values.append(parse_expression(tokens))
