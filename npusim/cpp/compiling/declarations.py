"""The C++ declarations of the vector calls, made from the instruction table, and of the calls that are left out.

Each call takes any arguments after its first tensor, and any of the template lists that the vendor uses. The
simulator matches them to a row. So branches that never run compile, whatever their types, and a new row needs no C++.
"""

import re
from collections import defaultdict
from collections.abc import Collection
from functools import cache

from npusim.cpp.left_out import LEFT_OUT, RAW_INTRINSICS, is_c_api
from npusim.isa import TABLE
from npusim.isa.calls import Call

_MOST_ARGUMENTS = 10  # after the first
# Calls whose records and template arguments are no row's parameters. `device.library` adapts them to rows.
ADAPTED = """AntiQuantize AscendAntiQuant AscendDequant BroadCast Broadcast Dequantize LayerNorm Quantize
    ReduceDataBlock ReducePairElem ReduceRepeat RmsNorm SoftMax Sum"""
# Constants that the vendor's headers have beyond the documented ones. Other programs use these names for their own.
_UNDOCUMENTED = {
    "B16_BYTE_SIZE": 2,
    "B32_BYTE_SIZE": 4,
    "B64_BYTE_SIZE": 8,
    "B8_DATA_NUM_PER_BLOCK": 32,
    "BLOCK_CUBE": 16,
    "BYTE_PER_FRACTAL": 512,
    "DEFAULT_BLOCK_SIZE": 256,
    "DEFAULT_C0_SIZE": 32,
    "DEFAULT_DATA_COPY_NBURST": 1,
    "DEFAULT_DATA_COPY_STRIDE": 0,
    "K_MAX_SHAPE_DIM": 8,
    "MAX_REPEAT_FLOAT_SIZE": 64 * 255,
    "MAX_REPEAT_HALF_SIZE": 128 * 255,
    "ONE_BLK_HALF_NUM": 16,
    "ONE_BLOCK_SIZE": 32,
    "ONE_BYTE_BIT_SIZE": 8,
    "ONE_REPEAT_FLOAT_SIZE": 64,
    "ONE_REPEAT_HALF_SIZE": 128,
}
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


@cache
def calls_by_name() -> dict[str, list[Call]]:
    calls: dict[str, list[Call]] = defaultdict(list, {name: [] for name in ADAPTED.split()})
    for row in TABLE.values():
        for name in filter(None, (row.cpp, *row.cpp_aliases)):
            calls[name].append(Call(row))
    return dict(calls)


def constants(code: str) -> str:
    """The undocumented ones that the code uses and does not define."""
    wanted = [name for name in _UNDOCUMENTED if name in code and not re.search(rf"\b{name}\s*(=[^=]|\{{)", code)]
    return "".join(f"namespace AscendC {{ constexpr int32_t {name} = {_UNDOCUMENTED[name]}; }} " for name in wanted)


def declarations(names: Collection[str]) -> str:
    """For those of `names` that are calls, on one line."""
    modelled = calls_by_name()
    inside = [_modelled(name, modelled[name]) for name in sorted(modelled) if name in names]
    inside += [_left_out(name) for name in sorted(LEFT_OUT) if name in names and name not in modelled]
    outside = [_left_out(name) for name in sorted(names) if name in RAW_INTRINSICS or is_c_api(name)]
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


def _left_out(name: str) -> str:
    parameters = ", ".join("npusim::Ignored = {}" for _ in range(_MOST_ARGUMENTS + 4))
    body = f'{{ npusim::refuse("unmodelled", {{"{name}"}}); }}'
    return " ".join(f"template <{head}> npusim::Anything {name}({parameters}) {body}" for head in _TEMPLATES)
