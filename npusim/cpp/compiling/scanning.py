"""Finds the way around preprocessed C++, without parsing it."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

_NOT_CODE = re.compile(r"""^\#.*|R"(\w*)\((?s:.*?)\)\1"|"(?:[^"\\\n]|\\.)*"|(?<!\w)'(?:[^'\\\n]|\\.)+'""", re.MULTILINE)
_LINE_MARKER = re.compile(r'^# (\d+) ("(?:[^"\\]|\\.)*")(.*)\n', re.MULTILINE)
_DECLARATOR = re.compile(r"((?:\w+\s*::\s*)*(\w+))\s*(<[^(){};]*>\s*)?\(")
_ATTRIBUTES = ("__attribute__", "__mix__", "__launch_bounds__")


class Edit(NamedTuple):
    start: int
    stop: int
    text: str


class Stretch(NamedTuple):
    """Consecutive lines of one file. Its name is a string literal, as in a line marker."""

    file: str
    first_line: int
    start: int
    stop: int
    is_systems: bool

    @property
    def path(self) -> str:
        """A marker has escapes for quotes, and for bytes that are not ASCII."""
        return os.fsdecode(os.fsencode(self.file[1:-1]).decode("unicode_escape").encode("latin-1"))


class Function(NamedTuple):
    declarator: re.Match[str]  # its groups are the qualified name and the plain one
    parameters: list[str]
    body: tuple[int, int] | None  # its two braces


def edited(text: str, edits: list[Edit]) -> str:
    pieces, position = [], 0
    for start, stop, replacement in sorted(edits):
        pieces += [text[position:start], replacement]
        position = stop
    return "".join([*pieces, text[position:]])


def code_of(text: str) -> str:
    """With spaces in place of its directives, strings and characters, so that every position is the same."""
    return _NOT_CODE.sub(lambda match: " " * len(match[0]), text)


def stretches(text: str) -> Iterator[Stretch]:
    markers = list(_LINE_MARKER.finditer(text))
    stops = [*(marker.start() for marker in markers[1:]), len(text)]
    for marker, stop in zip(markers, stops, strict=True):
        yield Stretch(marker[2], int(marker[1]), marker.end(), stop, "3" in marker[3])


def partner(code: str, position: int) -> int:
    """Where the bracket at `position` is closed."""
    opening, depth = code[position], 0
    for bracket in re.compile(r"[()]" if opening == "(" else r"[{}]").finditer(code, position):
        depth += 1 if bracket[0] == opening else -1
        if depth == 0:
            return bracket.start()
    return len(code) - 1


def statement_start(code: str, position: int) -> int:
    return max(code.rfind(each, 0, position) for each in ";{}") + 1


def function_after(code: str, position: int) -> Function | None:
    """The function that a qualifier belongs to."""
    while declarator := _DECLARATOR.search(code, position):
        position = partner(code, declarator.end() - 1) + 1
        if declarator[2] not in _ATTRIBUTES:
            after = re.compile("[{;]").search(code, position)
            body = (after.start(), partner(code, after.start())) if after and after[0] == "{" else None
            return Function(declarator, _parameters(code[declarator.end() : position - 1]), body)
    return None


def _parameters(listed: str) -> list[str]:
    """Without template arguments or defaults."""
    while (plain := re.sub(r"<[^<>]*>|\([^()]*\)", " ", listed)) != listed:
        listed = plain
    return [each.partition("=")[0].strip() for each in listed.split(",") if each.strip() not in ("", "void")]


def name_of(parameter: str) -> str | None:
    named = re.fullmatch(r"[^.]*[\s*&](?!const$)(\w+)", parameter)
    return named[1] if named else None
