"""Builds a project's op_host with `driver.cpp`, and runs it once for each question."""

import re
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

from npusim.cpp.calls import TYPES_BY_NUMBER, Answer, Calls
from npusim.cpp.compiling.builder import Executable, build
from npusim.cpp.compiling.includes import reach_of
from npusim.cpp.compiling.recipe import Recipe
from npusim.cpp.errors import BuildError, CrashError
from npusim.cpp.host import Host
from npusim.cpp.memory import UB_START, SharedMemory
from npusim.cpp.process import Child
from npusim.cpp.project.definition import (
    FORMAT_ND,
    NUMBERS_BY_TYPE,
    Attribute,
    Configuration,
    Definition,
    Parameter,
    TilingField,
)
from npusim.cpp.project.layout import Layout, only_infers
from npusim.cpp.project.shared_headers import shared_headers
from npusim.cpp.project.templates import Template, TemplateParameter
from npusim.errors import Location
from npusim.frontends.aclnn.constants import aclDataType
from npusim.numerics import DType
from npusim.runtime import Device

_DRIVER = Path(__file__).with_name("driver.cpp")
_UNDEFINED_TYPE = 28
_SIZE_IN_BITS = 1000  # added to the size of a type that is less than a byte
_CALLS = Calls()


class Job(IntEnum):
    DESCRIBE = 0
    INFER_TYPE = 1
    INFER_SHAPE = 2
    TILE = 3


class Described(NamedTuple):
    """A tensor as the host functions see it. `place` is in the shared memory, or 0 while it has no bytes."""

    dtype: DType | None
    shape: tuple[int, ...] | None
    place: int = 0
    format: int = FORMAT_ND


class Tiling(NamedTuple):
    blocks: int
    key: int
    workspace_bytes: int
    data: bytes
    template: Template | None  # that the key was made for


@dataclass
class Report:
    """What one run of the driver said."""

    operators: dict[str, Definition] = field(default_factory=dict)
    structs: dict[str, list[TilingField]] = field(default_factory=dict)  # each after those that it holds
    registered: dict[str, str] = field(default_factory=dict)  # the struct of OPERATOR or OPERATOR_KEY
    templates: list[Template] = field(default_factory=list)
    outputs: list[Described] = field(default_factory=list)
    tiling: Tiling | None = None
    has_failed: bool = False


class _Driver(Host):
    def __init__(self, child: Child, device: Device, job: Answer) -> None:
        super().__init__(child, device, _CALLS)
        self.job, self.report = job, Report()
        self.used_template: Template | None = None


class HostSide:
    def __init__(self, layout: Layout, options: Recipe, device: Device, memory: SharedMemory) -> None:
        self._layout, self._device, self._memory = layout, device, memory
        self._sources = layout.host_sources()
        # Inference is not needed where the outputs are given, so its failure to build waits until it is.
        self.inference_error: BuildError | None = None
        try:
            self._build(self._sources, options)
        except BuildError as error:
            others = [path for path in self._sources if not only_infers(path)]
            if len(others) in (0, len(self._sources)):
                raise
            self._build(others, options)
            self.inference_error = error
        self.declared = self.run(Job.DESCRIBE)

    def _build(self, paths: list[Path], options: Recipe) -> None:
        sources, own_folders = [path.resolve() for path in paths], (*options.include, *self._layout.include("op_host"))
        include, absent = shared_headers(self._layout.root, "op_host", sources, own_folders)
        define = {**_macros_for("".join(reach_of(source, include).text for source in sources)), **options.define}
        self._recipe = replace(options, sources=(*sources, _DRIVER), include=include, define=define, is_host_side=True)
        try:
            self._executable = build(self._recipe, self._device.chip)
        except BuildError as error:
            if not absent:
                raise
            advice = "If the code needs one, name its folder with -I."
            raise BuildError(f"{error}\nThese headers were not found: {', '.join(absent)}. {advice}") from None

    def template_in(self, files: Mapping[Path, str]) -> Template | None:
        """The one that a kernel's files declare. Host code may never include their header, so that is built alone."""
        headers = [path for path, text in files.items() if re.search(r"^\s*ASCENDC_TPL_ARGS_DECL", text, re.MULTILINE)]
        if not headers:
            return None
        templates = self.declared.templates
        if not templates or any(each != templates[0] for each in templates):
            define = {**self._recipe.define, **_macros_for(files[headers[0]])}
            alone = build(replace(self._recipe, sources=(headers[0], _DRIVER), define=define), self._device.chip)
            templates = self._serve(alone, Answer(Job.DESCRIBE)).templates
        return next(iter(templates), None)

    def run(
        self,
        job: Job,
        operator: str = "",
        inputs: Sequence[Sequence[Described]] = (),
        outputs: Sequence[Sequence[Described]] = (),
        attributes: Sequence[bytes | None] = (),
    ) -> Report:
        parts = [_text(operator.encode()), _tensors(inputs), _tensors(outputs), _words(len(attributes))]
        return self._serve(self._executable, Answer(job, b"".join([*parts, *map(_text, attributes)])))

    def _serve(self, executable: Executable, job: Answer) -> Report:
        with Child(executable, self._memory, self._sources) as child:
            driver = _Driver(child, self._device, job)
            if status := driver.serve():
                raise CrashError(f"The host code of {self._layout.root} called exit({status}).")
        return driver.report


def _macros_for(text: str) -> dict[str, str]:
    """The vendor has dozens that are named after their complaint, so those that the project uses are made for it."""
    macros = {
        f"{macro}(...)": f'npusim::log_items("{complaint.replace("_", " ").lower()}", __VA_ARGS__)'
        for macro, complaint in sorted(re.findall(r"\b(OP_LOGE_(?:FOR|WITH)_(\w+))", text, re.ASCII))
    }
    if "ASCENDC_TPL_TILING_STRUCT_SEL" in text:
        macros["NPUSIM_SELECTS_STRUCTS"] = "1"
    return macros


def _words(*numbers: int) -> bytes:
    return struct.pack(f"<{len(numbers)}q", *numbers)


def _text(data: bytes | None) -> bytes:
    """Its length, then it and at least one zero, in whole words."""
    return _words(-1) if data is None else _words(len(data)) + data + bytes(8 - len(data) % 8)


def _tensors(parameters: Sequence[Sequence[Described]]) -> bytes:
    numbers = [len(parameters)]
    for tensors in parameters:
        numbers.append(len(tensors))
        for dtype, shape, place, format in tensors:
            numbers += [NUMBERS_BY_TYPE[dtype] if dtype else _UNDEFINED_TYPE, format, len(shape or ()), *(shape or ())]
            numbers.append(place and place - UB_START)
    return _words(*numbers)


@_CALLS.named("job")
def _job(driver: _Driver, where: Location) -> Answer:
    return driver.job


@_CALLS.named("operator")
def _operator(driver: _Driver, where: Location, name: str, attributes: list[Any], *functions: bool) -> None:
    infers_types, infers_shapes, has_tiling = functions
    listed = [Attribute(*each) for each in attributes]
    driver.report.operators[name] = Definition(name, listed, infers_types, infers_shapes, has_tiling)


@_CALLS.named("configuration")
def _configuration(
    driver: _Driver, where: Location, name: str, chip: str, inputs: list[Any], outputs: list[Any], *kernel: str
) -> None:
    parameters = [Parameter(*each) for each in inputs], [Parameter(*each) for each in outputs]
    driver.report.operators[name].configurations[chip] = Configuration(*parameters, *kernel)


@_CALLS.named("tiling struct")
def _struct(driver: _Driver, where: Location, name: str, fields: list[Any]) -> None:
    driver.report.structs[name] = [TilingField(*each) for each in fields]


@_CALLS.named("register tiling struct")
def _register(driver: _Driver, where: Location, operator: str, name: str) -> None:
    driver.report.registered[operator] = name


@_CALLS.named("template")
def _template(driver: _Driver, where: Location, items: list[Any]) -> int:
    driver.report.templates.append(Template([TemplateParameter(*each) for each in items]))
    return len(driver.report.templates) - 1


@_CALLS.named("selection")
def _selection(driver: _Driver, where: Location, number: int, items: list[Any]) -> None:
    driver.report.templates[number].selections.append([TemplateParameter(*each) for each in items])


@_CALLS.named("pack tiling key")
def _pack_key(driver: _Driver, where: Location, number: int, *values: int) -> int:
    driver.used_template = driver.report.templates[number]
    return driver.used_template.key_of(values)


@_CALLS.named("output")
def _output(driver: _Driver, where: Location, number: int, shape: list[int]) -> None:
    driver.report.outputs.append(Described(TYPES_BY_NUMBER.get(number), tuple(shape)))


@_CALLS.named("tiling")
def _tiling(driver: _Driver, where: Location, blocks: int, key: int, workspace_bytes: int, data: bytes) -> None:
    driver.report.tiling = Tiling(blocks, key, workspace_bytes, data, driver.used_template)


@_CALLS.named("status")
def _status(driver: _Driver, where: Location, status: int) -> None:
    driver.report.has_failed = status != 0


@_CALLS.named("size of type")
def _size_of_type(driver: _Driver, where: Location, number: int) -> int:
    if number not in TYPES_BY_NUMBER:
        return -1
    bits = TYPES_BY_NUMBER[number].bits
    return bits // 8 or _SIZE_IN_BITS + bits


@_CALLS.named("name of type")
def _name_of_type(driver: _Driver, where: Location, number: int) -> Answer:
    name = aclDataType(number).name.removeprefix("ACL_") if number in TYPES_BY_NUMBER else "UNDEFINED"
    return Answer(0, f"DT_{name}".encode())
