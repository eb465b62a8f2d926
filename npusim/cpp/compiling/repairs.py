"""Repairs what the vendor's compiler takes and the host's refuses. Only lines that have failed to compile prompt one.

- `half` is a class here, so a conditional expression cannot choose between it and a number. Both become numbers.
- A name of the program's may clash with one that our headers or the C library have, and its toolchain did not. The
  program's is renamed.
- Two overloads that differ only in an address space are one function here. It gets both bodies, and a pointer's value
  chooses between them.
"""

import re
from collections.abc import Callable, Collection, Iterator

from npusim.cpp.compiling.declarations import calls_by_name
from npusim.cpp.compiling.includes import HEADERS
from npusim.cpp.compiling.scanning import (
    Edit,
    Function,
    Stretch,
    code_of,
    edited,
    function_after,
    name_of,
    partner,
    statement_start,
    stretches,
)
from npusim.cpp.errors import CompileError, Line
from npusim.cpp.left_out import LEFT_OUT

_SPACE = re.compile(r"\b__(gm|ubuf)__\b")
_DEFINED = re.compile(
    r"\b(?:struct|class|enum|union)\s+(\w+)\s*(?:final\s*)?[:{]"
    r"|\b(?:using|constexpr|const)\s[\w\s:]*?\b(\w+)\s*(?:=|\[\w*\]\s*=)"
    r"|\btypedef\s[^;(){}]*?(\w+)\s*;"
    r"|\bnamespace\s+(\w+)\s*\{"
)
_ENUMERATION = re.compile(r"\benum\b[\w\s:]*(\{[^}]*)")
_NOT_OWN = re.compile(r"(AscendC|MicroAPI|Reg|\bstd)\s*::\s*$")
_LONGEST_QUALIFIER = 16


def compile_with_repairs(text: str, compile: Callable[[str], None]) -> None:
    """The text is preprocessed. If no repair is enough, the error is that of the attempt with the fewest faults."""
    failures: list[CompileError] = []
    attempt, previous = text, None
    while attempt != previous:
        try:
            return compile(attempt)
        except CompileError as failure:
            failures.append(failure)
        attempt, previous = _repaired(text, {line for each in failures for line in each.lines}), attempt
    raise min(failures, key=lambda failure: len(failure.lines))


def _repaired(text: str, faulty: Collection[Line]) -> str:
    """Every line keeps its number."""
    for repair in (_conditionals, _clashing_names, _overloads):
        program = _Program(text, faulty)
        text = edited(text, list(repair(program)))
    return text


class _Program:
    def __init__(self, text: str, faulty: Collection[Line]) -> None:
        self.text, self.code = text, code_of(text)
        self.own: list[Stretch] = []
        self.headers: list[Stretch] = []
        for stretch in stretches(text):
            # g++ also marks what a system header's macro expands to, in the program's own file.
            is_header = stretch.path.startswith((str(HEADERS), "/usr/include", "/usr/lib")) or (
                stretch.is_systems and all(stretch.file != each.file for each in self.own)
            )
            (self.headers if is_header else self.own).append(stretch)
        self.faulty = [span for stretch in self.own for line, span in self._lines(stretch) if line in faulty]

    def _lines(self, stretch: Stretch) -> Iterator[tuple[Line, tuple[int, int]]]:
        lines = re.compile(".*\n").finditer(self.text, stretch.start, stretch.stop)
        path = stretch.path
        for number, line in enumerate(lines, stretch.first_line):
            yield (path, number), line.span()

    def outermost(self, parts: list[Stretch]) -> str:
        """Their code, without the bodies of classes, functions and scoped enumerations."""
        code, kept, position = "".join(self.code[each.start : each.stop] for each in parts), [], 0
        for opening in re.finditer(r"(\b(?:(?:namespace|enum(?!\s+(?:class|struct)))\b[\w\s:]*|extern\s*))?\{", code):
            if opening.start() >= position and not opening[1]:
                kept.append(code[position : opening.end()])
                position = partner(code, opening.end() - 1)
        return "".join([*kept, code[position:]])

    def marker_at(self, position: int) -> str:
        """What gives the text that follows it the line of this position."""
        stretch = next(each for each in reversed(self.own) if each.start <= position)
        number = stretch.first_line + self.text.count("\n", stretch.start, position)
        return f"\n# {number} {stretch.file}\n"


def _conditionals(program: _Program) -> Iterator[Edit]:
    for span in program.faulty:
        for question in re.compile(r"\?").finditer(program.code, *span):
            if colon := _colon_of(program.code, question.end()):
                yield Edit(question.end(), question.end(), "+(")
                yield Edit(colon, colon + 1, "):+ ")


def _colon_of(code: str, position: int) -> int | None:
    pending = 1
    for sign in re.compile(r"::|[?:;]").finditer(code, position):
        pending += {"?": 1, ":": -1}.get(sign[0], 0)
        if sign[0] == ";" or not pending:
            return None if pending else sign.start()
    return None


def _clashing_names(program: _Program) -> Iterator[Edit]:
    if not program.faulty:
        return
    used = {word for span in program.faulty for word in re.findall(r"\w+", program.code[slice(*span)])}
    own, headers = program.outermost(program.own), program.outermost(program.headers)
    defined = {match[match.lastindex or 0] for match in _DEFINED.finditer(own)}
    defined |= {name for body in _ENUMERATION.findall(own) for name in re.findall(r"[{,]\s*(\w+)", body)}
    taken = {*re.findall(r"\w\w+", headers), *calls_by_name(), *LEFT_OUT}
    names = used & defined & taken - set(re.findall(r"\bnamespace\s+(\w+)", headers))
    for stretch in program.own:
        for word in re.compile(r"\w+").finditer(program.code, stretch.start, stretch.stop):
            if word[0] in names and not _NOT_OWN.search(
                program.code, max(word.start() - _LONGEST_QUALIFIER, 0), word.start()
            ):
                yield Edit(word.end(), word.end(), "_own")


def _overloads(program: _Program) -> Iterator[Edit]:
    code = program.code
    for start, stop in program.faulty:
        later = function_after(code, start)
        if later and later.body and later.declarator.start() < stop and (earlier := _same_but_for_spaces(code, later)):
            yield from _merged(program, earlier, later)


def _types(function: Function) -> list[list[str]]:
    unnamed = [each.removesuffix(name_of(each) or "") for each in function.parameters]
    return [re.findall(r"\w+|\S", _SPACE.sub("", each)) for each in unnamed]


def _spaces(function: Function) -> list[str]:
    return [next(iter(_SPACE.findall(each)), "stack") for each in function.parameters]


def _same_but_for_spaces(code: str, later: Function) -> Function | None:
    """The first such definition in the same scope."""
    end = later.declarator.start()
    for name in re.compile(rf"\b{later.declarator[2]}\s*\(").finditer(code, 0, end):
        earlier = function_after(code, name.start())
        if earlier is None or earlier.body is None or _types(earlier) != _types(later):
            continue
        between = code[earlier.body[0] : end]
        is_plain = code[partner(code, name.end() - 1) + 1 : earlier.body[0]].strip() in ("", "const")
        if is_plain and between.count("{") == between.count("}") and _spaces(earlier) != _spaces(later):
            return earlier
    return None


def _merged(program: _Program, earlier: Function, later: Function) -> Iterator[Edit]:
    assert earlier.body is not None and later.body is not None
    names = [name_of(each) for each in earlier.parameters]
    spaces = zip(names, _spaces(earlier), _spaces(later), strict=True)
    tests = [f"npusim::lies_in_{space}({name})" for name, other, space in spaces if space != other]
    renamed = zip(map(name_of, later.parameters), names, strict=True)
    aliases = "".join(f"auto& {theirs} = {name}; " for theirs, name in renamed if theirs and theirs != name)
    (opening, closing), (first, last) = earlier.body, later.body
    body = program.marker_at(first) + program.text[first : last + 1] + program.marker_at(opening)
    yield Edit(opening + 1, opening + 1, f" if ({' && '.join(tests)}) {{ {aliases}{body} }} else {{")
    yield Edit(closing, closing, "}")
    start = statement_start(program.code, later.declarator.start())
    label = re.compile(r"\s*(public|protected|private)\s*:").match(program.code, start)
    yield Edit(label.end() if label else start, last + 1, program.marker_at(last))
