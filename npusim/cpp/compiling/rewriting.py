"""Turns the vendor's extensions into C++, after preprocessing. No edit adds a line, so every line keeps its number.

As in CUDA, `k<<<n, ...>>>(a)` becomes a call that notes n and a plain call of k. The body of a `__global__` function
goes into a lambda, which the runtime calls for each block.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from npusim.cpp.compiling.declarations import declarations_for, scratch_sizes_for
from npusim.cpp.compiling.scanning import Edit, code_of, edited, function_after, name_of, partner, statement_start

ENTRY = "npusim_entry"

_WITHOUT_MEANING = re.compile(r"__gm__|__ubuf__|\[ ?(?:host, ?)?aicore(?:, ?host)? ?\](?=\s*[\w~])")
_MIX = re.compile(r"\b__mix__\s*\(\s*(\d)\s*,\s*(\d)\s*\)")
_TASK_TYPE = re.compile(r"npusim::task_type\(([^,;]*),\s*(?:\w+::)*KERNEL_TYPE_(\w+)\s*\)")
_TEMPLATE_STUB = re.compile(r"aclrtlaunch_(\w+\s*<[^;(){}]*>)(?=\s*\()")
_MARKS = {"struct npusim_vector_calls;": declarations_for, "struct npusim_scratch_sizes;": scratch_sizes_for}
_LONGEST_NAME = 500


class Kernel(NamedTuple):
    """A `__global__` function that a source file defines."""

    name: str
    parameters: list[str]
    is_template: bool


class Facts(NamedTuple):
    """What a source file holds. `instances` are those of template kernels that it launches through stubs."""

    kernels: list[Kernel]
    has_main: bool
    instances: list[str]


class _Definition(NamedTuple):
    kernel: Kernel
    qualified_name: str
    name_span: tuple[int, int]
    pointers: list[str]  # the parameters that are
    qualifiers: str
    body: tuple[int, int]  # its two braces


def rewrite(text: str, stubs: Collection[str] = (), entry: str = "") -> tuple[str, Facts]:
    """`stubs` are the kernels whose aclrtlaunch_ function the program declares for itself.

    The kernel named `entry` is renamed, since an operator may well be called `abs` or `div`.
    """
    code = code_of(text)
    blanks = [Edit(*match.span(), " " * len(match[0])) for match in _WITHOUT_MEANING.finditer(code)]
    text, code = edited(text, blanks), edited(code, blanks)

    definitions = list(_kernel_definitions(code))
    edits = [*_launches(text, code, entry), *_vector_functions(code), *_tiling_structs(text, code), *_calls(code)]
    edits += [Edit(*match.span(), "") for match in re.finditer(rf"__global__|__cube__|{_MIX.pattern}", code)]
    edits += _block_locals(code)
    counts = Counter(each.kernel.name for each in definitions)
    for each in definitions:
        is_only = counts[each.kernel.name] == 1 and not each.kernel.is_template
        edits += _kernel_edits(each, code, is_only, each.kernel.name in stubs, each.kernel.name == entry)
    instances = {match.span(): " ".join(match[1].split()) for match in _TEMPLATE_STUB.finditer(code)}
    edits += [Edit(*span, f'npusim::Stub{{"{instance}"}}') for span, instance in instances.items()]
    has_main = re.search(r"\smain\s*\([^()]*\)\s*(try\s*)?\{", code) is not None
    return edited(text, edits), Facts([each.kernel for each in definitions], has_main, list(instances.values()))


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
        name = re.search(r"(::)?(\w+::)*\w+\s*$", code[max(start - _LONGEST_NAME, 0) : start])
        if name and name[0].strip() != "operator":
            start -= len(name[0])
            kernel, configuration = text[start : match.start()], text[match.start(1) : match.end(1)]
            if name[0].strip() == entry:
                kernel = kernel.replace(entry, ENTRY, 1)
            yield Edit(start, match.end(1) + len(">>>"), f"(npusim::configure({configuration}), {kernel}")
            end = partner(code, match.end() - 1) + 1
            yield Edit(end, end, ")")


def _kernel_definitions(code: str) -> Iterator[_Definition]:
    for mark in re.finditer(r"__global__\b", code):
        function = function_after(code, mark.end())
        if function is None or function.body is None:
            continue
        declarator, parameters, body = function.declarator, function.parameters, function.body
        qualifiers = code[statement_start(code, mark.start()) : declarator.start()]
        names = [name_of(each) or f"argument{position}" for position, each in enumerate(parameters)]
        pointers = [name for each in parameters if "*" in each and (name := name_of(each))]
        kernel = Kernel(declarator[2], names, re.search(r"\btemplate\b", qualifiers) is not None)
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
    return f'static const npusim::NamedKernel npusim_kernel_{name.encode().hex()}("{name}", &{function});'


def _stub(kernel: Kernel, function: str) -> str:
    numbers = range(len(kernel.parameters))
    parameters = "".join(f", npusim::StubParameter<decltype({function}), {n}>::Type a{n}" for n in numbers)
    arguments = "".join(f", a{n}" for n in numbers)
    head = f"uint32_t npusim_stub_{kernel.name}(uint32_t blocks, void* stream{parameters})"
    body = f'return npusim::Stub{{"{kernel.name}"}}(blocks, stream{arguments});'
    return f'{head} asm("aclrtlaunch_{kernel.name}"); {head} {{ {body} }}'


def _block_locals(code: str) -> list[Edit]:
    """Each block has a thread."""
    return [Edit(*match.span(), "thread_local") for match in re.finditer(r"\[\[ ?block_local ?\]\]", code)]


def _vector_functions(code: str) -> Iterator[Edit]:
    for mark in re.finditer(r"__simd_vf__\b", code):
        yield Edit(*mark.span(), "")
        function = function_after(code, mark.end())
        if function and function.body:
            yield Edit(function.body[0], function.body[0] + 1, "{ npusim::VectorScope npusim_scope;")


def _tiling_structs(text: str, code: str) -> Iterator[Edit]:
    """A struct may be registered after its use, and in another function."""
    chosen = "npusim_default_tiling"  # where nothing is registered, a project's host side says what that is
    conditional = []
    for mark in re.finditer(r"npusim_register_tiling\(", code):
        end = partner(code, mark.end() - 1)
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


def _calls(code: str) -> Iterator[Edit]:
    for mark, declare in _MARKS.items():
        if (start := code.find(mark)) >= 0:
            yield Edit(start, start + len(mark), declare(code[start:]))
