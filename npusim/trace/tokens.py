"""One line of a trace as tokens, and the errors that point into it."""

import json
import re
from typing import NamedTuple, NoReturn

from npusim.errors import FileError, unknown_name
from npusim.trace.limits import MOST_TOKENS

NAME = r"[^\W\d]\w*(?:\.\w+)*"
_TOKEN = re.compile(
    rf"""\s*(?:
        (?P<comment>\#.*)
      | (?P<number>\d(?:[eE][+-]\d|\.(?!\.)|\w)*)
      | (?P<name>{NAME})
      | (?P<string>"(?:[^"\\]|\\.)*")
      | (?P<symbol>\.\.|//|[<>=!]=|\S)
    )""",
    re.VERBOSE,
)


class Mistake(Exception):
    """Something wrong at a column of the line in hand. Whoever knows the line turns it into a `TraceError`."""

    def __init__(self, column: int, message: str) -> None:
        self.column, self.message = column, message


class TraceError(FileError):
    """A trace that cannot be read. `line` and `column` count from 1."""

    def __init__(self, file: str, line: int, column: int, message: str, text: str) -> None:
        super().__init__(file, line, column, message, text)
        self.file, self.line, self.column, self.message = file, line, column, message

    def __str__(self) -> str:
        file, line, column, message, text = self.args
        start = max(0, column - 60)
        shown = "".join(c if c.isprintable() else " " for c in text[start : column + 60])
        pointer = f"\n  {shown.rstrip()}\n  {' ' * (column - 1 - start)}^" if shown.strip() else ""
        return f"{file}:{line}:{column}: {message}{pointer}"


def unknown(column: int, what: str, name: str, choices: "list[str] | tuple[str, ...]") -> Mistake:
    if not choices:
        return Mistake(column, f"Unknown {what} {name[:60]!r}. None is declared above this line.")
    return Mistake(column, str(unknown_name(what, name[:60], choices)))


class Token(NamedTuple):
    kind: str
    text: str
    column: int

    @property
    def word(self) -> str:
        """For comparing with keywords and symbols, which have no letter case."""
        return self.text.lower()

    @property
    def name(self) -> str:
        """A name may be quoted, and can then be any text."""
        if self.kind != "string":
            return self.text
        try:
            return json.loads(self.text)
        except ValueError:
            raise Mistake(self.column, r"Expected quoted text as in JSON, where a backslash is written \\.") from None


class Tokens:
    """A cursor over a line."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._tokens: list[Token] = []
        for match in _TOKEN.finditer(text.rstrip()):
            kind = match.lastgroup or ""
            if kind == "comment":
                break
            if len(self._tokens) == MOST_TOKENS:
                raise Mistake(match.start(kind) + 1, f"A line has at most {MOST_TOKENS} tokens. Split it with let.")
            self._tokens.append(Token(kind, match[kind], match.start(kind) + 1))
        last = self._tokens[-1] if self._tokens else Token("", "", 1)
        self._tokens += [Token("end", "", last.column + len(last.text))] * 2
        self._position = 0

    def peek(self, ahead: int = 0) -> Token:
        return self._tokens[self._position + ahead]

    def take(self) -> Token:
        token = self.peek()
        if token.kind != "end":
            self._position += 1
        return token

    def accept(self, word: str) -> bool:
        if self.peek().word != word:
            return False
        self.take()
        return True

    def expect(self, word: str) -> None:
        if not self.accept(word):
            self.fail(f"'{word}'")

    def expect_name(self, what: str, quoted: bool = False) -> Token:
        if self.peek().kind != "name" and not (quoted and self.peek().kind == "string"):
            self.fail(what)
        return self.take()

    def rest(self) -> Token:
        """All that is left of the line, as one token."""
        first, last = self.peek(), self._tokens[-1]
        self._position = len(self._tokens) - 2
        return first._replace(text=self.text[first.column - 1 : last.column - 1])

    def fail(self, expected: str) -> NoReturn:
        token = self.peek()
        found = "the line ends" if token.kind == "end" else f"found {token.text[:40]!r}"
        raise Mistake(token.column, f"Expected {expected}, but {found}.")
