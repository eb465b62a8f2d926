"""Turns the vendor's extensions into C++, after preprocessing. No edit adds a line, so every line keeps its number.

As in CUDA, `k<<<n, ...>>>(a)` becomes a call that notes n and a plain call of k. The body of a `__global__` function
goes into a lambda, which the runtime calls for each block.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from npusim.cpp.compiling.declarations import constants, declarations

ENTRY = "npusim_entry"
_NOT_CODE = re.compile(r"""^\#.*|R"(\w*)\((?s:.*?)\)\1"|"(?:[^"\\\n]|\\.)*"|(?<!\w)'(?:[^'\\\n]|\\.)+'""", re.MULTILINE)
_DECLARATOR = re.compile(r"((?:\w+\s*::\s*)*(\w+))\s*(<[^(){};]*>\s*)?\(")
_ATTRIBUTES = ("__attribute__", "__mix__")
_MIX = re.compile(r"\b__mix__\s*\(\s*(\d)\s*,\s*(\d)\s*\)")
_TASK_TYPE = re.compile(r"npusim::task_type\(([^,;]*),\s*(?:\w+::)*KERNEL_TYPE_(\w+)\s*\)")
_CALLS_MARK = "struct npusim_vector_calls;"


class Kernel(NamedTuple):
    """A `__global__` function that a source file defines."""

    name: str
    parameters: list[str]
    is_template: bool


class Edit(NamedTuple):
    start: int
    stop: int
    text: str


class Rewritten(NamedTuple):
    text: str
    kernels: list[Kernel]
    has_main: bool


def rewrite(text: str, stubs: Collection[str] = (), entry: str = "") -> Rewritten:
    """`stubs` are the kernels whose aclrtlaunch_ function the program declares for itself.

    The kernel named `entry` is renamed, since an operator may well be called `abs` or `div`.
    """
    code = _NOT_CODE.sub(lambda match: " " * len(match[0]), text)
    definitions = list(_kernel_definitions(code))
    edits = [*_launches(text, code, entry), *_vector_functions(code), *_tiling_structs(text, code), *_calls(text, code)]
    edits += [Edit(*match.span(), "") for match in re.finditer(rf"__global__|__cube__|{_MIX.pattern}", code)]
    counts = Counter(each.kernel.name for each in definitions)
    for each in definitions:
        is_only = counts[each.kernel.name] == 1 and not each.kernel.is_template
        edits += _kernel_edits(each, code, is_only, each.kernel.name in stubs, each.kernel.name == entry)
    pieces, position = [], 0
    for start, stop, replacement in sorted(edits):
        pieces += [text[position:start], replacement]
        position = stop
    has_main = re.search(r"\smain\s*\([^()]*\)\s*(try\s*)?\{", code) is not None
    return Rewritten("".join([*pieces, text[position:]]), [each.kernel for each in definitions], has_main)


def _partner(code: str, position: int) -> int:
    """Where the bracket at `position` is closed."""
    opening, depth = code[position], 0
    for bracket in re.compile(r"[()]" if opening == "(" else r"[{}]").finditer(code, position):
        depth += 1 if bracket[0] == opening else -1
        if depth == 0:
            return bracket.start()
    return len(code) - 1


def _template_arguments_start(code: str, position: int) -> int:
    """From their last `>`. Within parentheses, that sign is an operator."""
    angles = parentheses = 0
    while position > 0:
        parentheses += {")": 1, "(": -1}.get(code[position], 0)
        angles += 0 if parentheses else {">": 1, "<": -1}.get(code[position], 0)
        if angles == 0:
            break
        position -= 1
    return position


def _launches(text: str, code: str, entry: str) -> Iterator[Edit]:
    for match in re.finditer(r"<<<([^;]*?)>>>\s*\(", code):
        start = len(code[: match.start()].rstrip())
        if code[start - 1] == ">":
            start = _template_arguments_start(code, start - 1)
        name = re.search(r"(::)?(\w+::)*\w+\s*$", code[max(start - 500, 0) : start])
        if name and name[0].strip() != "operator":
            start -= len(name[0])
            kernel, configuration = text[start : match.start()], text[match.start(1) : match.end(1)]
            if name[0].strip() == entry:
                kernel = kernel.replace(entry, ENTRY, 1)
            yield Edit(start, match.end(1) + 3, f"(npusim::configure({configuration}), {kernel}")
            end = _partner(code, match.end() - 1) + 1
            yield Edit(end, end, ")")


class _Definition(NamedTuple):
    kernel: Kernel
    qualified_name: str
    name_span: tuple[int, int]
    pointers: list[str]  # the parameters that are
    qualifiers: str
    body: tuple[int, int]  # its two braces


def _function_after(code: str, position: int) -> tuple[re.Match[str], str, int | None] | None:
    """The function that a qualifier belongs to: its declarator, its parameters, and its body's first brace."""
    while declarator := _DECLARATOR.search(code, position):
        position = _partner(code, declarator.end() - 1) + 1
        if declarator[2] not in _ATTRIBUTES:
            after = re.compile("[{;]").search(code, position)
            parameters = code[declarator.end() : position - 1]
            return declarator, parameters, after.start() if after and after[0] == "{" else None
    return None


def _parameters(listed: str) -> list[str]:
    while (plain := re.sub(r"<[^<>]*>|\([^()]*\)", " ", listed)) != listed:
        listed = plain
    return [each.partition("=")[0].strip() for each in listed.split(",") if each.strip() not in ("", "void")]


def _kernel_definitions(code: str) -> Iterator[_Definition]:
    for mark in re.finditer(r"__global__\b", code):
        function = _function_after(code, mark.end())
        if function is None or function[2] is None:
            continue
        declarator, listed, brace = function
        qualifiers = code[max(code.rfind(each, 0, mark.start()) for each in ";{}") + 1 : declarator.start()]
        names, pointers = [], []
        for position, parameter in enumerate(_parameters(listed)):
            named = re.fullmatch(r"[^.]*[\s*&](?!const$)(\w+)", parameter)
            names.append(named[1] if named else f"argument{position}")
            if named and "*" in parameter:
                pointers.append(named[1])
        kernel = Kernel(declarator[2], names, re.search(r"\btemplate\b", qualifiers) is not None)
        assert brace is not None
        body = brace, _partner(code, brace)
        yield _Definition(kernel, declarator[1], declarator.span(2), pointers, qualifiers, body)


def _cores_per_block(definition: _Definition, code: str) -> str:
    """An expression for the vector cores that each block starts. A kernel for the matrix unit has none."""
    if mix := _MIX.search(definition.qualifiers):
        return mix[2]
    cores = "0" if "__cube__" in definition.qualifiers else "1"
    for key, kind in sorted(_TASK_TYPE.findall(code, *definition.body), key=lambda found: found[0] != "true"):
        count = {"MIX_AIC_1_2": 2, "AIC_ONLY": 0, "MIX_AIC_1_0": 0}.get(kind, 1)
        cores = f"(({' '.join(key.split())}) ? {count} : {cores})"
    return cores


def _kernel_edits(definition: _Definition, code: str, is_only: bool, has_stub: bool, renames: bool) -> Iterator[Edit]:
    kernel, (first, last) = definition.kernel, definition.body
    function = ENTRY if renames else " ".join(definition.qualified_name.split())
    if renames:
        yield Edit(*definition.name_span, ENTRY)
    pointers = ", ".join(f'{{"{name}", {name}}}' for name in definition.pointers)
    cores = _cores_per_block(definition, code)
    opening = f'npusim::kernel("{kernel.name}", {cores}, {{{pointers}}}, [=]() mutable {{'
    if renames and len(definition.pointers) > 1:  # an operator's last two are its workspace and its tiling data
        opening = f"npusim::system_workspace = (uint8_t*){definition.pointers[-2]}; {opening}"
    yield Edit(first, first + 1, f"{{ {opening}")
    ending = "}); }"
    if is_only and not renames:
        ending += f" {enlisting(kernel.name, function)}"
    if is_only and has_stub:
        ending += f" {_stub(kernel, function)}"
    yield Edit(last, last + 1, ending)


def enlisting(name: str, function: str) -> str:
    """The definition that lets a kernel be launched by name."""
    variable = re.sub(r"\W", "_", name)
    return f'static const npusim::NamedKernel npusim_kernel_{variable}("{name}", &{function});'


def _stub(kernel: Kernel, function: str) -> str:
    numbers = range(len(kernel.parameters))
    parameters = "".join(f", npusim::StubParameter<decltype({function}), {n}>::Type a{n}" for n in numbers)
    arguments = "".join(f", a{n}" for n in numbers)
    head = f"uint32_t npusim_stub_{kernel.name}(uint32_t blocks, void*{parameters})"
    body = f'return npusim::launch_stub("{kernel.name}", blocks{arguments});'
    return f'{head} asm("aclrtlaunch_{kernel.name}"); {head} {{ {body} }}'


def _vector_functions(code: str) -> Iterator[Edit]:
    for mark in re.finditer(r"__simd_vf__\b", code):
        yield Edit(*mark.span(), "")
        function = _function_after(code, mark.end())
        if function and function[2] is not None:
            yield Edit(function[2], function[2] + 1, "{ npusim::VectorScope npusim_scope;")


def _tiling_structs(text: str, code: str) -> Iterator[Edit]:
    """A struct may be registered after its use, and in another function."""
    chosen = "npusim_default_tiling"  # where nothing is registered, a project's host side says what that is
    conditional = []
    for mark in re.finditer(r"npusim_register_tiling\(", code):
        end = _partner(code, mark.end() - 1)
        comma = code.index(",", mark.end())
        condition, struct = text[mark.end() : comma].strip().strip('"'), " ".join(code[comma + 1 : end].split())
        if condition == "true":
            chosen = struct
        else:
            conditional.append((condition, struct))
        yield Edit(mark.start(), end + 1, ";")
    for condition, struct in conditional:
        condition = condition.replace("TILING_KEY_VAR", "npusim_tiling_key")
        chosen = f"std::conditional_t<({condition}), {struct}, {chosen}>"
    for mark in re.finditer(r"npusim_tiling_struct\b", code):
        yield Edit(*mark.span(), chosen)


def _calls(text: str, code: str) -> Iterator[Edit]:
    start = code.find(_CALLS_MARK)
    if start >= 0:
        names = set(re.findall(r"\b(?!asc_)[A-Za-z]\w+(?=\s*[(<,>;)])|\basc_\w+(?=\s*[(<])", code[start:]))
        yield Edit(start, start + len(_CALLS_MARK), constants(code[start:]) + declarations(names))
