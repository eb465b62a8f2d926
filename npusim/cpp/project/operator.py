"""One operator of a project: what its definition and host functions make of its arguments."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from npusim.cpp.calls import TYPES_BY_NUMBER
from npusim.cpp.compiling.includes import reach_of
from npusim.cpp.errors import BuildError
from npusim.cpp.project.definition import FORMAT_ND, NUMBERS_BY_TYPE, Definition, OperatorError, Parameter, cpp_name
from npusim.cpp.project.host_side import Described, Job, Report, Tiling
from npusim.cpp.project.kernel_side import build_kernel, launch_kernel
from npusim.cpp.project.layout import chips_for
from npusim.cpp.project.project import Project
from npusim.cpp.toolchains import toolchain_of
from npusim.errors import Location, NpusimError, UsageError, unknown_name
from npusim.runtime import Result

Tensors = dict[str, list[Described]]  # by parameter; an absent one has none, and a dynamic one several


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
        """The combinations of types in the definition that these fit, those in the format ND first."""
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
        return sorted(columns, key=lambda column: any(each.format_in(column) != FORMAT_ND for each in parameters))

    def _ask(self, job: Job, inputs: Tensors, outputs: Tensors, attributes: Sequence[bytes | None]) -> Report:
        column = self._columns(inputs | outputs)[0]

        def formatted(parameter: Parameter, tensors: Tensors) -> list[Described]:
            return [each._replace(format=parameter.format_in(column)) for each in tensors.get(parameter.name, [])]

        sides = [formatted(each, inputs) for each in self.inputs], [formatted(each, outputs) for each in self.outputs]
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
                macros[f"FORMAT_{name}"] = str(each.format_in(column))
        return macros

    def launch(self, plan: Plan, where: Location | None = None) -> Result:
        """Every tensor must have its place by now."""
        kernel = self._project.layout.kernel(self.name, self._file, self._function)
        macros = self._type_macros(plan.inputs | plan.outputs)
        arguments = [(each, plan.inputs.get(each.name, [])) for each in self.inputs]
        arguments += [(each, plan.outputs[each.name]) for each in self.outputs]
        executable = build_kernel(self._project, self.name, kernel, plan.tiling, macros)
        return launch_kernel(self._project, executable, kernel, plan.tiling, arguments, where or kernel.where)


def _given(tensors: Tensors) -> Tensors:
    return {name: each for name, each in tensors.items() if each}


def _spelt(numbers: list[int]) -> str:
    return " or ".join(str(TYPES_BY_NUMBER.get(number, f"type {number}")) for number in numbers)
