"""One operator of a project: what its arguments determine, and the launch of its kernel."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from npusim.cpp.calls import TYPES_BY_NUMBER
from npusim.cpp.compiling.builder import Recipe, build
from npusim.cpp.compiling.includes import reach_of
from npusim.cpp.compiling.rewriting import ENTRY, enlisting
from npusim.cpp.errors import BuildError
from npusim.cpp.memory import Region, SharedMemory
from npusim.cpp.project.definition import (
    NUMBERS_BY_TYPE,
    Definition,
    OperatorError,
    Parameter,
    cpp_name,
    template_arguments,
)
from npusim.cpp.project.host_side import Described, HostSide, Job, Report, Tiling
from npusim.cpp.project.layout import KernelSource, Layout, chips_for
from npusim.cpp.project.shared_headers import shared_headers
from npusim.cpp.serving import Address, launch_by_name
from npusim.cpp.toolchains import toolchain_of
from npusim.errors import FileError, Location, NpusimError, UsageError, unknown_name
from npusim.files.disk import PathLike
from npusim.runtime import Device, Result

Tensors = dict[str, list[Described]]  # by parameter; an absent one has none, and a dynamic one several
_FORMAT_ND = 2


class Project:
    def __init__(self, root: PathLike, options: Recipe, device: Device, memory: SharedMemory) -> None:
        self.options, self.device, self.memory = options, device, memory
        self.layout = Layout(Path(root), device.chip)
        self.host_side = HostSide(self.layout, options, device, memory)
        self.definitions = self.host_side.declared.operators
        if not self.definitions:
            raise FileError(f"No file in {self.layout.root / 'op_host'} defines an operator with OP_ADD.")


class Plan(NamedTuple):
    inputs: Tensors
    outputs: Tensors
    tiling: Tiling


class Operator:
    def __init__(self, project: Project, definition: Definition) -> None:
        self._project, self.definition, self.name = project, definition, definition.name
        chip = project.device.chip
        configuration = definition.on(toolchain_of(chip).project_names)
        if configuration is None:
            listed = ", ".join(filter(None, definition.configurations))
            choices = " or ".join(f"--chip {name}" for name in chips_for(definition.configurations))
            advice = f"Use {choices}." if choices else "npusim models none of those."
            raise UsageError(f"{self.name} is defined for {listed}, not for {chip.name}. {advice}")
        self.inputs, self.outputs, self._file, self._function = configuration

    def packed_attributes(self, given: Mapping[str, Any]) -> list[bytes | None]:
        attributes = self.definition.attributes
        for name in given.keys() - {each.name for each in attributes}:
            if not attributes:
                raise UsageError(f"{self.name} has no attributes, so it cannot take {name}.")
            raise unknown_name(f"attribute of {self.name}", name, [each.name for each in attributes])
        for each in attributes:
            if given.get(each.name) is None and each.default is None:
                raise UsageError(f"{self.name} needs its attribute {each.name}. Give it as --attr {each.name}=VALUE.")
        return [
            each.packed_default() if given.get(each.name) is None else each.packed(given[each.name])
            for each in attributes
        ]

    def _columns(self, tensors: Tensors) -> list[int]:
        """The combinations of types in the definition that these fit."""
        parameters = [*self.inputs, *self.outputs]
        typed = [(each, tensor.dtype) for each in parameters for tensor in tensors.get(each.name, []) if tensor.dtype]
        count = max((len(each.types) for each in parameters if not each.takes_any), default=0) or 1
        columns = [
            column
            for column in range(count)
            if all(not each.types or NUMBERS_BY_TYPE[dtype] in each.types_in(column) for each, dtype in typed)
        ]
        if not columns:
            named = list({each.name: each for each, _ in typed}.values())
            legal = dict.fromkeys(", ".join(_spelt(each.types_in(column)) for each in named) for column in range(count))
            given = ", ".join(dict.fromkeys(f"{each.name} of {dtype}" for each, dtype in typed))
            raise OperatorError(f"{self.name} does not take {given}. It takes: {'; '.join(legal)}.")
        return columns

    def _ask(self, job: Job, inputs: Tensors, outputs: Tensors, attributes: Sequence[bytes | None]) -> Report:
        sides = [inputs.get(each.name, []) for each in self.inputs], [outputs[each.name] for each in self.outputs]
        report = self._project.host_side.run(job, self.name, *sides, attributes)
        if report.has_failed:
            what = {Job.INFER_TYPE: "type inference", Job.INFER_SHAPE: "shape inference", Job.TILE: "tiling function"}
            raise OperatorError(f"The {what[job]} of {self.name} failed. Check the inputs and attributes against it.")
        return report

    def completed(self, inputs: Tensors, outputs: Tensors, attributes: Sequence[bytes | None]) -> Tensors:
        """The outputs, with the types and shapes that they lack."""
        self._columns(inputs | outputs)
        # Inference is written for graphs, where even an unwanted output has its place.
        asked = {name: tensors or [Described(None, None)] for name, tensors in outputs.items()}
        flat = [(each, tensor) for each in self.outputs for tensor in asked[each.name]]
        wanted = [tensor for tensors in outputs.values() for tensor in tensors]
        types = shapes = [Described(None, None) for _ in flat]
        if self.definition.infers_types and any(tensor.dtype is None for tensor in wanted):
            types = self._ask(Job.INFER_TYPE, inputs, asked, attributes).outputs
        if self.definition.infers_shapes and any(tensor.shape is None for tensor in wanted):
            shapes = self._ask(Job.INFER_SHAPE, inputs, asked, attributes).outputs
        done: Tensors = {each.name: [] for each in self.outputs}
        for (parameter, tensor), with_type, with_shape in zip(flat, types, shapes, strict=True):
            if not outputs[parameter.name]:
                continue
            dtype = tensor.dtype or self._output_type(parameter, inputs | outputs | _given(done), with_type)
            shape = self._output_shape(parameter, inputs, with_shape) if tensor.shape is None else tensor.shape
            done[parameter.name].append(Described(dtype, shape, tensor.place))
        return done

    def _output_type(self, output: Parameter, known: Tensors, inferred: Described) -> Any:
        if known.get(output.type_follows):
            return known[output.type_follows][0].dtype
        legal = list(dict.fromkeys(number for column in self._columns(known) for number in output.types_in(column)))
        if inferred.dtype and (NUMBERS_BY_TYPE[inferred.dtype] in legal or not legal):
            return inferred.dtype
        if len(legal) == 1 and legal[0] in TYPES_BY_NUMBER:
            return TYPES_BY_NUMBER[legal[0]]
        choices = f", which may be {_spelt(legal)}" if legal else ""
        raise self._undetermined(f"the type of {output.name}{choices}. Give --type {output.name}=TYPE.")

    def _undetermined(self, what: str) -> NpusimError:
        if error := self._project.host_side.inference_error:
            return BuildError(f"{error}\nWithout its inference, {self.name} does not determine {what}")
        return UsageError(f"{self.name} does not determine {what}")

    def _output_shape(self, output: Parameter, inputs: Tensors, inferred: Described) -> tuple[int, ...]:
        followed = inputs.get(output.shape_follows)
        shape = followed[0].shape if followed else inferred.shape
        # An inference that does nothing leaves the shape of a scalar.
        is_untouched = shape == () and all(tensor.shape for tensors in inputs.values() for tensor in tensors)
        if shape is None or min(shape, default=0) < 0 or (is_untouched and not self._sets_shapes()):
            raise self._undetermined(f"the shape of {output.name}. Give --shape {output.name}=4x8.")
        return shape

    def _sets_shapes(self) -> bool:
        return any("GetOutputShape" in reach_of(path, []).text for path in self._project.layout.host_sources())

    def plan(self, inputs: Tensors, outputs: Tensors, attributes: Sequence[bytes | None]) -> Plan:
        for each in self.inputs:
            if not inputs.get(each.name) and not each.is_optional:
                raise UsageError(f"{self.name} needs its input {each.name}. Give it as --input {each.name}=FILE.")
        if not self.definition.has_tiling:
            raise OperatorError(f"No file in op_host gives {self.name} a tiling function for this chip.")
        outputs = self.completed(inputs, outputs, attributes)
        self._columns(inputs | outputs)
        tiling = self._ask(Job.TILE, inputs, outputs, attributes).tiling
        assert tiling is not None
        if not tiling.blocks:
            raise OperatorError(f"The tiling function of {self.name} launches no block. It must call SetBlockDim.")
        return Plan(inputs, outputs, tiling)

    def _type_macros(self, tensors: Tensors) -> dict[str, str]:
        column = self._columns(tensors)[0]
        macros: dict[str, str] = {}
        for each in [*self.inputs, *self.outputs]:
            listed = [TYPES_BY_NUMBER[number] for number in each.types_in(column) if number in TYPES_BY_NUMBER]
            dtype = tensors[each.name][0].dtype if tensors.get(each.name) else next(iter(listed), None)
            if dtype and re.fullmatch(r"\w+", each.name, re.ASCII):
                name = each.name.upper()
                macros |= {f"DTYPE_{name}": cpp_name(dtype), f"ORIG_DTYPE_{name}": str(NUMBERS_BY_TYPE[dtype])}
                macros[f"FORMAT_{name}"] = str(_FORMAT_ND)
        return macros

    def _tiling_structs(self, kernel_text: str, key: int) -> str:
        """The plain twins of the structs that the host defines by macros, unless the kernel has its own."""
        declared = self._project.host_side.declared
        lines = ['#include "npusim/library_tilings.h"', f"constexpr uint64_t npusim_tiling_key = {key}ULL;"]
        has_own = "REGISTER_TILING_DEFAULT" in kernel_text  # otherwise any is just for its CPU tests
        for name, fields in declared.structs.items():
            if has_own and re.search(rf"\b(struct|class)\s+{name}\s*\{{", kernel_text):
                lines.append(f"struct {name};")
            else:
                lines.append(f"struct alignas(8) {name} {{ {' '.join(each.declaration() for each in fields)} }};")
        default = declared.registered.get(f"{self.name}_{key}") or declared.registered.get(self.name)
        selected = re.search(r"ASCENDC_TPL_TILING_STRUCT_SEL\(\s*(\w+)\s*\)", kernel_text)
        if default:
            lines.append(f"using npusim_default_tiling = {default};")
        elif selected:
            lines.append(f"using npusim_default_tiling = struct {selected[1]};")
        return "\n".join(lines)

    def _recipe(self, plan: Plan, kernel: KernelSource) -> Recipe:
        project, key, source = self._project, plan.tiling.key, Path(kernel.where.file).resolve()
        own_folders = (*project.options.include, *project.layout.include("op_kernel"))
        include = shared_headers(project.layout.root, "op_kernel", [source], own_folders).include
        reach = reach_of(source, include)
        parameters = project.host_side.template_parameters(reach.files) if kernel.is_template else []
        arguments = template_arguments(parameters, key)
        macros = self._type_macros(plan.inputs | plan.outputs) | {"TILING_KEY_VAR": f"{key}ULL"}
        return replace(
            project.options,
            sources=(source,),
            include=include,
            define={**macros, **project.options.define},
            prelude=self._tiling_structs(reach.text, key),
            ending=enlisting(ENTRY, f"{ENTRY}<{', '.join(arguments)}>" if arguments else ENTRY),
            entry=kernel.function,
            serves_launches=True,
        )

    def launch(self, plan: Plan, where: Location | None = None) -> Result:
        """Every tensor must have its place by now."""
        project, tiling = self._project, plan.tiling
        kernel = project.layout.kernel(self.name, self._file, self._function)
        executable = build(self._recipe(plan, kernel), project.device.chip)
        own: list[Region] = []

        def allocated(nbytes: int) -> Region:
            own.append(project.memory.require(project.memory.padded(max(nbytes, 1))))
            return own[-1]

        arguments: list[Any] = []
        for parameters, tensors in ((self.inputs, plan.inputs), (self.outputs, plan.outputs)):
            for each in parameters:
                given = tensors.get(each.name, [])
                if each.is_list:
                    arguments.append(_listed(given, allocated(8 * (2 + sum(2 + len(x.shape or ()) for x in given)))))
                else:
                    arguments.append(Address(given[0].place) if given else None)
        data = allocated(len(tiling.data))
        data.data[: len(tiling.data)] = np.frombuffer(tiling.data, np.uint8)
        arguments += [Address(allocated(tiling.workspace_bytes).start), Address(data.start)]
        try:
            files = [kernel.where.file]
            return launch_by_name(
                executable,
                files,
                project.memory,
                project.device,
                ENTRY,
                tiling.blocks,
                arguments,
                where or kernel.where,
            )
        finally:
            for region in own:
                project.memory.free(region)


def _given(tensors: Tensors) -> Tensors:
    return {name: each for name, each in tensors.items() if each}


def _spelt(numbers: list[int]) -> str:
    return " or ".join(str(TYPES_BY_NUMBER.get(number, f"type {number}")) for number in numbers)


def _listed(tensors: list[Described], region: Region) -> Address:
    """A list of tensors, as `ListTensorDesc` reads it."""
    shapes = [word for each in tensors for word in (len(tensors) << 32 | len(each.shape or ()), *(each.shape or ()))]
    words = region.data.view(np.uint64)
    words[: 1 + len(shapes)] = [8 * (1 + len(shapes)), *shapes]
    return Address(region.start, words[1 + len(shapes) :][: len(tensors)], [each.place for each in tensors])


def nbytes_of(tensor: Described) -> int:
    assert tensor.dtype is not None and tensor.shape is not None
    return tensor.dtype.nbytes(math.prod(tensor.shape))
