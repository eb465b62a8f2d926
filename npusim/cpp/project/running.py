"""Runs an operator project on arrays."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from npusim.chips import ChipSpec
from npusim.cpp.compiling.recipe import Recipe
from npusim.cpp.memory import Region, SharedMemory
from npusim.cpp.project.host_side import Described
from npusim.cpp.project.layout import usual_chip
from npusim.cpp.project.operator import Operator, Tensors
from npusim.cpp.project.project import Project
from npusim.errors import UsageError, unknown_name
from npusim.files import parse_shape
from npusim.files.disk import PathLike
from npusim.numerics import TypedArray, parse_type, typed
from npusim.runtime import Device, Result


class ProjectRun(NamedTuple):
    """The launch, and each output's tensors: one, unless the output is a list."""

    results: list[Result]
    outputs: dict[str, list[TypedArray]]


def run_project(
    folder: PathLike,
    inputs: Mapping[str, Any],
    attributes: Mapping[str, Any] | None = None,
    *,
    types: Mapping[str, Any] | None = None,
    shapes: Mapping[str, Any] | None = None,
    wanted: Iterable[str] = (),
    lengths: Mapping[str, int] | None = None,
    operator: str | None = None,
    include: Iterable[PathLike] = (),
    define: Mapping[str, object] | None = None,
    chip: ChipSpec | None = None,
    overrides: Mapping[str, Any] | None = None,
    allow: Iterable[str] = (),
    strict: bool = False,
    cache: str = "auto",
    icache: str = "cold",
) -> ProjectRun:
    """Run the operator in a folder with op_host and op_kernel. An input is an array, or a list for a dynamic one.

    `types` and `shapes` are for outputs that the project does not determine. `wanted` names the optional outputs to
    make, and `lengths` gives the number of tensors in a dynamic one, unless that is a dynamic input's. `operator` picks
    one where the project has several. Without `chip`, it is one that the project lists.
    """
    types, shapes, lengths, wanted = types or {}, shapes or {}, lengths or {}, list(wanted)
    chip = chip or usual_chip(Path(folder))
    device = Device(chip, allow, strict=strict, cache=cache, icache=icache, overrides=overrides)
    with SharedMemory(device.chip) as memory:
        chosen = _chosen(Project(folder, Recipe.of([], include, define or {}), device, memory), operator)
        for what, names, parameters in (
            ("input", inputs, chosen.inputs),
            ("output", [*wanted, *types, *shapes, *lengths], chosen.outputs),
        ):
            for name in sorted(set(names) - {each.name for each in parameters}):
                raise unknown_name(f"{what} of {chosen.name}", name, [each.name for each in parameters])
        regions: dict[int, Region] = {}

        def placed(name: str, tensor: Described) -> Described:
            assert tensor.dtype is not None and tensor.shape is not None
            region = memory.room_for(tensor.dtype.nbytes(math.prod(tensor.shape)))
            region.name, region.dtype, region.shape = name, tensor.dtype, tensor.shape
            regions[region.start] = region
            return tensor._replace(place=region.start)

        given: Tensors = {name: [] for name in inputs}
        for name, arrays in inputs.items():
            for array in map(typed, arrays if isinstance(arrays, list) else [arrays]):
                given[name].append(placed(name, Described(array.dtype, array.shape)))
                data = array.to_bytes()
                regions[given[name][-1].place].data[: data.size] = data

        outputs: Tensors = {}
        list_length = max((len(given.get(each.name, [])) for each in chosen.inputs if each.is_list), default=1)
        for each in chosen.outputs:
            name = each.name
            stated = Described(
                parse_type(types[name]) if name in types else None,
                parse_shape(shapes[name]) if name in shapes else None,
            )
            is_made = not each.is_optional or name in wanted
            count = lengths.get(name, list_length) if each.is_list else int(is_made)
            outputs[name] = given.get(name) or [stated for _ in range(count)]

        plan = chosen.plan(given, outputs, chosen.packed_attributes(attributes or {}))
        for name, tensors in plan.outputs.items():
            tensors[:] = [each if each.place else placed(name, each) for each in tensors]
        result = chosen.launch(plan)
        return ProjectRun(
            [result], {name: [regions[x.place].read() for x in each] for name, each in plan.outputs.items()}
        )


def _chosen(project: Project, name: str | None) -> Operator:
    definitions = project.definitions
    if name is None and len(definitions) > 1:
        raise UsageError(f"{project.layout.root} defines {', '.join(definitions)}. Choose one with --operator.")
    if name is not None and name not in definitions:
        raise unknown_name("operator", name, definitions)
    return Operator(project, definitions[name or next(iter(definitions))])
