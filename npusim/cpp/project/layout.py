"""Finds an operator project's source files."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from npusim.chips import DEFAULT_CHIP, Chip, products_where
from npusim.cpp.compiling.includes import source_text
from npusim.cpp.toolchains import toolchain_of
from npusim.errors import FileError, Location

_SUFFIXES = (".cpp", ".cc", ".asc")
_NOT_HOST_SIDE = re.compile(r"op_api|config|tests?|ut|examples?|build\w*|(aclnn|test)_.*|main\.\w+")
_ACLNN_OR_PLUGIN = re.compile(r'#\s*include\s*"opdev/|namespace\s+(l0op|fallback|domi)\b')
_KERNEL = re.compile(r"^[^/\n]*?__global__\b[^;{}]*?\bvoid\b[\s\w]*?\b(\w+)\s*\(", re.MULTILINE)
_COMMENT = re.compile(r"//.*|/\*(?s:.*?)\*/")


class KernelSource(NamedTuple):
    function: str
    where: Location
    is_template: bool


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def only_infers(source: Path) -> bool:
    text = source_text(source)
    return re.search("InferShape|InferDataType", text) is not None and not re.search("OP_ADD|Tiling", text)


def chips_for(project_names: Collection[str]) -> list[str]:
    """The products that these names in AddConfig stand for, the default first."""
    return products_where(lambda chip: set(toolchain_of(chip).project_names) & set(project_names))


def usual_chip(root: Path) -> str:
    """The host side is built for a chip, so its definition cannot be run to choose one."""
    sources = [path for path in (root / "op_host").rglob("*") if path.suffix in _SUFFIXES]
    text = "".join(_COMMENT.sub("", source_text(path)) for path in sources)
    return next(iter(chips_for(re.findall(r'AddConfig\s*\(\s*"(\w+)"', text))), DEFAULT_CHIP)


class Layout:
    def __init__(self, root: Path, chip: Chip) -> None:
        self.root, self._own_folder = root, toolchain_of(chip).project_folder
        for name in ("op_host", "op_kernel"):
            if not (root / name).is_dir():
                raise FileError(
                    f"{root} is no operator project, because it has no {name} folder. Name the folder that holds "
                    "op_host and op_kernel, or a source file."
                )

    def include(self, side: str) -> list[Path]:
        other = "op_kernel" if side == "op_host" else "op_host"
        folders = self.root / side, self.root / other, self.root, self.root / "op_kernel" / self._own_folder
        return [folder.resolve() for folder in folders if folder.is_dir()]

    def _for_this_chip(self, side: str) -> list[Path]:
        """Files for one architecture have its name in their path. Those for the register-based one are only for it."""
        found = sorted(path for path in (self.root / side).rglob("*") if path.suffix in _SUFFIXES)
        marks = {path: set(re.findall(r"arch\d\d", str(path.relative_to(self.root)))) for path in found}
        if self._own_folder and any(self._own_folder in each for each in marks.values()):
            own = [path for path in found if marks[path] == {self._own_folder}]
            return own + [path for path in found if not marks[path]]
        return [path for path in found if "arch35" not in marks[path]]

    def host_sources(self) -> list[Path]:
        def is_host_side(path: Path) -> bool:
            is_elsewhere = any(map(_NOT_HOST_SIDE.fullmatch, path.relative_to(self.root).parts))
            return not is_elsewhere and not _ACLNN_OR_PLUGIN.search(source_text(path))

        # Of two registrations the later holds, and this chip's own files come first.
        if sources := list(filter(is_host_side, reversed(self._for_this_chip("op_host")))):
            return sources + self._type_inference(sources)
        raise FileError(f"{self.root / 'op_host'} has no source file for this chip. Try another with --chip.")

    def _type_inference(self, host_sources: list[Path]) -> list[Path]:
        """Newer projects keep it with the graph's files. Those that need the graph's prototypes cannot be built."""
        if any("InferDataType" in source_text(path) for path in host_sources):
            return []
        texts = {path: source_text(path) for path in sorted(self.root.glob("op_graph/*infer*.cpp"))}
        return [path for path, text in texts.items() if "InferDataType" in text and "proto.h" not in text]

    def kernel(self, operator: str, file: str, function: str) -> KernelSource:
        """`file` and `function` are what the definition says, if anything. Each defaults to the operator's name."""
        usual = snake_case(operator)
        kernels = list(_kernels_in(self._for_this_chip("op_kernel")))
        named = [each for each in kernels if each.function == (function or usual)]
        in_file = [each for each in kernels if Path(each.where.file).stem == (file or usual)]
        only = kernels if len(kernels) == 1 else []
        for candidates in ([each for each in named if each in in_file], named, in_file, only):
            if candidates:
                # Conditions are ignored here, so a file may define it twice, and once as a template.
                alike = [each for each in candidates if each.where.file == candidates[0].where.file]
                return candidates[0]._replace(is_template=any(each.is_template for each in alike))
        raise FileError(f"No file in {self.root / 'op_kernel'} has a __global__ function called {function or usual}.")


def _kernels_in(paths: Iterable[Path]) -> Iterable[KernelSource]:
    for path in paths:
        text = source_text(path)
        for match in _KERNEL.finditer(text):
            before = text[: match.start(1)]
            declaration = re.split("[;{}]", _COMMENT.sub("", before))[-1]
            is_template = re.search(r"\btemplate\s*<", declaration) is not None
            yield KernelSource(match[1], Location(str(path), before.count("\n") + 1, "cpp"), is_template)
