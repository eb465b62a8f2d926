"""Builds an operator's kernel for what its tiling function chose, and launches it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from npusim.cpp.compiling.builder import Executable, build
from npusim.cpp.compiling.includes import reach_of
from npusim.cpp.compiling.rewriting import ENTRY
from npusim.cpp.memory import Region
from npusim.cpp.project.definition import Parameter
from npusim.cpp.project.host_side import Described, Report, Tiling
from npusim.cpp.project.layout import KernelSource
from npusim.cpp.project.project import Project
from npusim.cpp.project.shared_headers import shared_headers
from npusim.cpp.serving import Address, launch_by_name
from npusim.errors import Location
from npusim.runtime import Result


def build_kernel(
    project: Project, operator: str, kernel: KernelSource, tiling: Tiling, macros: Mapping[str, str]
) -> Executable:
    key, source = tiling.key, Path(kernel.where.file).resolve()
    own_folders = (*project.options.include, *project.layout.include("op_kernel"))
    include = shared_headers(project.layout.root, "op_kernel", [source], own_folders).include
    reach = reach_of(source, include)
    template = (tiling.template or project.host_side.template_in(reach.files)) if kernel.is_template else None
    prelude = [*_tiling_structs(project.host_side.declared, operator, reach.text, key)]
    if template and (selected := template.struct_for(key)):
        prelude.append(f'REGISTER_TILING_FOR_TILINGKEY("1", {selected})')
    recipe = replace(
        project.options,
        sources=(source,),
        include=include,
        define={**macros, "TILING_KEY_VAR": f"{key}ULL", **project.options.define},
        prelude="\n".join(prelude),
        entry=kernel.function,
        entry_arguments=template.arguments_for(key) if template else "",
        serves_launches=True,
    )
    return build(recipe, project.device.chip)


def _tiling_structs(declared: Report, operator: str, kernel_text: str, key: int) -> Iterator[str]:
    """The plain twins of the structs that the host defines by macros, unless the kernel has its own."""
    yield '#include "npusim/macros.h"\n#include "npusim/library_tilings.h"'
    yield f"constexpr uint64_t npusim_tiling_key = {key}ULL;"
    has_own = "REGISTER_TILING_DEFAULT" in kernel_text  # otherwise any is just for its CPU tests
    for name, fields in declared.structs.items():
        if has_own and re.search(rf"\b(struct|class)\s+{name}\s*\{{", kernel_text):
            yield f"struct {name};"
        else:
            yield f"struct alignas(8) {name} {{ {' '.join(each.declaration() for each in fields)} }};"
    default = declared.registered.get(f"{operator}_{key}") or declared.registered.get(operator)
    yield f"using npusim_default_tiling = {default or 'struct no_tiling_struct_is_registered'};"


def launch_kernel(
    project: Project,
    executable: Executable,
    kernel: KernelSource,
    tiling: Tiling,
    tensors: Sequence[tuple[Parameter, list[Described]]],
    where: Location,
) -> Result:
    memory = project.memory
    with ExitStack() as stack:

        def temporary(region: Region) -> Region:
            stack.callback(memory.free, region)
            return region

        arguments: list[Address | None] = []
        for parameter, given in tensors:
            if parameter.is_list:
                table = _list_table(given)
                region = temporary(memory.holding(table + bytes(8 * len(given))))
                addresses = region.data[len(table) :].view(np.uint64)[: len(given)]
                arguments.append(Address(region.start, addresses, [each.place for each in given]))
            else:
                arguments.append(Address(given[0].place) if given else None)
        arguments.append(Address(temporary(memory.room_for(tiling.workspace_bytes)).start))
        arguments.append(Address(temporary(memory.holding(tiling.data)).start))
        files = [kernel.where.file]
        return launch_by_name(executable, files, memory, project.device, ENTRY, tiling.blocks, arguments, where)


def _list_table(tensors: list[Described]) -> bytes:
    """What `ListTensorDesc` finds before the tensors' addresses."""
    words: list[int] = []
    for shape in (each.shape or () for each in tensors):
        words += [len(tensors) << 32 | len(shape), *shape]
    return np.array([8 * (1 + len(words)), *words], np.uint64).tobytes()
