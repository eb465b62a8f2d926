"""Follows a source file's includes without a compiler, and stands in for the vendor's headers that it names.

Conditions are ignored, so the files found are all that the compiler may read, and perhaps more.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from npusim.files.disk import reading

HEADERS = Path(__file__).parents[1] / "include"

_INCLUDE = re.compile(r'^(?:\xef\xbb\xbf)?[ \t]*#[ \t]*include[ \t]*(?:"([^"\n]+)"|<([^>\n]+)>|(\w))', re.MULTILINE)
# The vendor splits its API over many headers. Each name that matches a pattern gives one of ours.
_STAND_INS = {
    r"(.*/)?(aclnn_base|acl_meta|aclnn_util)\.h|aclnn/opdev/op_errno\.h": "aclnn/acl_meta.h",
    r"aclnnop/level2/aclnn_cast\.h": "aclnnop/aclnn_cast.h",
    r"acl/.*|acl(_\w+)?\.h": "acl/acl.h",
    r"cpu_debug_launch\.h|stub_def\.h": "tikicpulib.h",
    r"(.*/)?template_argument\.h": "npusim/host/template_arguments.h",
    r"(.*/)?platform_ascendc\.h|platform/(platform_info\w*|soc_spec)\.h": "npusim/host/platform.h",
    r"(.*/)?kernel_tiling\.h": "npusim/library_tilings.h",
    r"(.*/)?tiling_api\.h|(lib|adv_api|tiling)/.*_tiling(data|_intf|_base)?\.h": "npusim/host/library_tiling.h",
    r"(.*/)?tilingdata_base\.h": "npusim/host/library_tiling.h",
    r"(.*/)?securec\.h": "npusim/host/securec.h",
    r"graph/(c_types|types)\.h": "npusim/host/graph.h",
    r"op_kernel/(math|platform)_util\.h": "npusim/arithmetic.h",
    r"(.*/)?atvoss/.*": "npusim/left_out/atvoss.h",
    r"(.*/)?tiling_(base\w*|templates_registry|util)\.h|tiling_base/.*": "npusim/host/tiling_base.h",
    r"(register|graph|exe_graph|log|err|util|op_host|op_common|toolchain|platform)/.*": "npusim/host/operators.h",
    r"runtime/(\w+_context|storage_shape|continuous_vector)\.h": "npusim/host/operators.h",
    r"(error|op|ops)_log\.h|infershape_\w+_util\.h": "npusim/host/operators.h",
    r"((basic|adv|micro|c|simt)_api|lib|impl|utils|interface|dav_\w+)/.*|kernel_\w+\.h": "kernel_operator.h",
}
_LAUNCH_HEADER = re.compile(r"aclrtlaunch_(\w+)\.h", re.ASCII)
_LAUNCH_STUB = """#pragma once
#include "acl/acl.h"
#include "npusim/stubs.h"
template <class... Arguments>
uint32_t aclrtlaunch_{0}(uint32_t blocks, aclrtStream stream, const Arguments&... arguments) {{
    return npusim::Stub{{"{0}"}}(blocks, stream, arguments...);
}}
"""


@dataclass
class Reach:
    """The user's files that one source may read."""

    files: dict[Path, str] = field(default_factory=dict)
    missing: set[str] = field(default_factory=set)  # the system's headers among them
    has_computed_include: bool = False

    @cached_property
    def text(self) -> str:
        return "\n".join(self.files.values())


def source_text(path: Path) -> str:
    """Only ASCII matters here, and comments come in any encoding."""
    with reading(path):
        return path.read_bytes().decode("latin-1")


def reach_of(source: Path, folders: Sequence[Path]) -> Reach:
    from_environment = [os.environ.get(name, "") for name in ("CPATH", "CPLUS_INCLUDE_PATH")]
    searched = [*folders, *map(Path, filter(None, ":".join(from_environment).split(":")))]
    reach, pending = Reach(), [source]
    while pending:
        path = pending.pop()
        if path in reach.files:
            continue
        reach.files[path] = source_text(path)
        for quoted, angled, computed in _INCLUDE.findall(reach.files[path]):
            name = os.fsdecode((quoted or angled).encode("latin-1"))
            candidates = (folder / name for folder in ([path.parent, *searched] if quoted else searched))
            if computed:
                reach.has_computed_include = True
            elif found := next(filter(os.path.isfile, candidates), None):
                pending.append(found.resolve())
            else:
                reach.missing.add(name)
    return reach


def stand_ins(names: Iterable[str], given: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """The name and text of a header for each of these names that is the vendor's, or that its build generates."""
    for name in sorted(names):
        is_plain = re.fullmatch(r"\w[\w-]*(/\w[\w-]*)*\.h", name, re.ASCII)
        if not is_plain or name in given or (HEADERS / name).exists():
            continue
        if launch := _LAUNCH_HEADER.fullmatch(name):
            yield name, _LAUNCH_STUB.format(launch[1])
        elif ours := stand_in_for(name):
            yield name, f'#include "{ours}"\n'


def stand_in_for(name: str) -> str | None:
    return next((header for pattern, header in _STAND_INS.items() if re.fullmatch(pattern, name)), None)
