"""The C++ declarations of the vector calls, made from the instruction table, and of the calls that are left out.

Each call takes any arguments after its first tensor, and any of the template lists that the vendor uses. The
simulator matches them to a row. So branches that never run compile, whatever their types, and a new row needs no C++.
"""

import re
from collections import defaultdict
from collections.abc import Collection
from functools import cache

from npusim.cpp.compiling.constants import constants_for
from npusim.cpp.left_out import LEFT_OUT, is_c_api, is_raw_intrinsic
from npusim.isa import TABLE
from npusim.isa.calls import Call

_MOST_ARGUMENTS = 10  # after the first
_MOST_IGNORED_ARGUMENTS = 14
# Calls whose records and template arguments are no row's parameters. See `device.adapting`.
ADAPTED = """AntiQuantize AscendAntiQuant AscendDequant BroadCast Broadcast Dequantize LayerNorm Quantize
    ReduceDataBlock ReducePairElem ReduceRepeat RmsNorm SoftMax Sum"""
_IS_RECORD = "std::enable_if_t<std::is_class_v<std::decay_t<decltype(C)>>, int> = 0"
_CONFIG = f"const auto& C, {_IS_RECORD}"
_POLICY = f"const auto& C, const auto& P, {_IS_RECORD}"
_T, _U, _W = (f"npusim::TypeArgument<{name}>()" for name in "TUW")
# Each list of template parameters, with what is sent for it.
_TEMPLATES = {
    "class T = void, auto... V": f"{_T}, V...",
    "class T, class U, auto... V": f"{_T}, {_U}, V...",
    "class T, class U, class W, auto... V": f"{_T}, {_U}, {_W}, V...",
    "auto F, class T = void, class U = void, auto... V": f"F, {_T}, {_U}, V...",
    _CONFIG: "npusim::config(C), npusim::TypeArgument<void>()",  # braces around one record would make no list
    f"class T, class U, class W, {_POLICY}": f"{_T}, {_U}, {_W}, npusim::config(C), P",
    f"class T, class U, class W, bool F, {_POLICY}": f"{_T}, {_U}, {_W}, npusim::config(C), P",
    f"class T, {_CONFIG}": f"{_T}, npusim::config(C)",
    f"class T, auto F, {_CONFIG}": f"{_T}, F, npusim::config(C)",
    f"class T, auto F, auto G, {_CONFIG}": f"{_T}, F, G, npusim::config(C)",
    f"class T, class U, auto F, {_CONFIG}": f"{_T}, {_U}, F, npusim::config(C)",
}
_SCRATCH_SIZES = {
    "MaxMinTmpSize": "npusim::set_last_two(npusim::SCRATCH_BYTES, npusim::SCRATCH_BYTES, arguments...); return true;",
    "TmpBufferFactorSize": "npusim::set_last_two(1, 0, arguments...);",
    "TmpSize": "return npusim::SCRATCH_BYTES;",
    "MaxTmpSize": "return npusim::SCRATCH_BYTES;",
    "MinTmpSize": "return npusim::SCRATCH_BYTES;",
}


@cache
def calls_by_name() -> dict[str, list[Call]]:
    calls: dict[str, list[Call]] = defaultdict(list, {name: [] for name in ADAPTED.split()})
    for row in TABLE.values():
        for name in filter(None, (row.cpp, *row.cpp_aliases)):
            calls[name].append(Call(row))
    return dict(calls)


def declarations_for(code: str) -> str:
    """Of all that a program's code names and the headers leave out, on one line."""
    names = set(re.findall(r"\b(?!asc_)[A-Za-z]\w+(?=\s*[(<,>;)])|\basc_\w+(?=\s*[(<])", code))
    names -= {name for name in names if is_raw_intrinsic(name) and re.search(rf"\bvoid\s+{name}\b", code)}
    of_threads = sorted(set(re.findall(r"\bSimt::(\w+)\s*[(<]", code)) - {"Dim3", "VF_CALL"})
    simt = " ".join(_left_out(name, "SIMT") for name in of_threads)
    return constants_for(code) + declarations(names) + (simt and f" namespace AscendC::Simt {{ {simt} }}")


def scratch_sizes_for(code: str) -> str:
    """The vendor has such functions for every library call, so those that host code names are made for it."""
    named = set(re.findall(r"\bGet\w+Size\b", code))
    functions = [
        f"template <class... A> auto Get{call}{ending}(A&&... arguments) {{ {body} }}"
        for call in sorted({*calls_by_name(), *LEFT_OUT})
        for ending, body in _SCRATCH_SIZES.items()
        if f"Get{call}{ending}" in named
    ]
    return f"namespace AscendC {{ {' '.join(functions)} }}"


def declarations(names: Collection[str]) -> str:
    """For those of `names` that are calls."""
    modelled = calls_by_name()
    inside = [_modelled(name, modelled[name]) for name in sorted(modelled) if name in names]
    inside += [_left_out(name) for name in sorted(LEFT_OUT) if name in names and name not in modelled]
    outside = [_left_out(name) for name in sorted(names) if is_raw_intrinsic(name) or is_c_api(name)]
    return f"namespace AscendC {{ {' '.join(inside)} }} {' '.join(outside)}"


def _modelled(name: str, calls: list[Call]) -> str:
    numbers = range(_MOST_ARGUMENTS)
    parameters = ", ".join(f"const npusim::Argument& a{n} = npusim::absent" for n in numbers)
    arguments = ", ".join(f"a{n}" for n in numbers)
    functions = [
        f"template <{head}> void {name}(npusim::Tensor first, {parameters}) "
        f'{{ npusim::tell("{name}", {{{{{sent}}}, first, {arguments}}}); }}'
        for head, sent in _TEMPLATES.items()
    ]
    return " ".join([*functions, *dict.fromkeys(_count_form(name, call) for call in calls)])


def _count_form(name: str, call: Call) -> str:
    """The vendor's exact signature, for programs that pass the function itself as a template argument."""
    row = call.row
    is_library_call = not row.mask_forms and call.operands[-1] == "shared_tmp_buffer"
    roles = row.roles[:-1] if is_library_call else row.roles
    operands = call.operands[: len(roles)]
    leading = (*operands, "scalar") if row.has_scalar else operands
    is_plain = all(role.dtype == "shared" and not role.optional for role in roles)
    if not is_plain or not any(required == (*leading, "count") for required, _ in call.overloads):
        return ""
    types = ["const T&" if parameter == "scalar" else "const LocalTensor<T>&" for parameter in leading]
    count = "uint32_t" if is_library_call else "const int32_t&"
    parameters = ", ".join(f"{each} a{n}" for n, each in enumerate([*types, count]))
    arguments = ", ".join(f"a{n}" for n in range(len(types) + 1))
    return f'template <class T> void {name}({parameters}) {{ npusim::tell("{name}", {{{{}}, {arguments}}}); }}'


def _left_out(name: str, family: str = "") -> str:
    parameters = ", ".join("npusim::Ignored = {}" for _ in range(_MOST_IGNORED_ARGUMENTS))
    body = f'{{ npusim::refuse("unmodelled", {{"{family or name}"}}); }}'
    return " ".join(f"template <{head}> int64_t {name}({parameters}) {body}" for head in _TEMPLATES)
