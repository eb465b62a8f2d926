"""The two aclnn calls of each of a project's operators, for the project's own test program."""

import re
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from npusim.cpp.calls import TYPES_BY_NUMBER, Answer
from npusim.cpp.host import Host
from npusim.cpp.project.definition import Definition, OperatorError, Parameter
from npusim.cpp.project.host_side import Described
from npusim.cpp.project.layout import snake_case
from npusim.cpp.project.operator import Operator, Plan, Tensors
from npusim.cpp.project.project import Project
from npusim.errors import Location, UsageError
from npusim.frontends import aclnn
from npusim.frontends.aclnn import constants
from npusim.frontends.aclnn.status import failed
from npusim.numerics import encode_scalar

_ATTRIBUTE_TYPES = {"int": "int64_t", "float": "double", "bool": "bool", "string": "const char*"}
_HEADER = """#pragma once
#include "npusim/aclnn.h"
inline aclnnStatus aclnn{name}GetWorkspaceSize({parameters}uint64_t* size, aclOpExecutor** executor) {{
    return npusim::plan_operator("plan operator", {{"{name}"{arguments}}}, size, executor);
}}
inline aclnnStatus aclnn{name}(void*, uint64_t, aclOpExecutor* executor, aclrtStream) {{
    return npusim::ask("run operator", {{npusim::address_of(executor)}});
}}
"""


@dataclass(eq=False, repr=False, kw_only=True)
class _Executor(aclnn.aclOpExecutor):
    operator: Operator
    plan: Plan


def _own_outputs(inputs: list[Parameter], outputs: list[Parameter]) -> list[Parameter]:
    """An output with an input's name is that input, changed in place."""
    return [each for each in outputs if each.name not in {other.name for other in inputs}]


def _tensor_type(parameter: Parameter) -> str:
    if parameter.host_form == "list":
        return "const void*"  # an array of integers, floats or bools
    kind = "aclTensorList" if parameter.is_list else "aclScalar" if parameter.host_form == "scalar" else "aclTensor"
    return f"const {kind}*"


def _header(definition: Definition) -> str:
    inputs, outputs, _, _ = definition.configurations[""]
    types = [_tensor_type(each) for each in inputs]
    types += [_ATTRIBUTE_TYPES.get(each.kind, "const void*") for each in definition.attributes]
    types += [_tensor_type(each) for each in _own_outputs(inputs, outputs)]
    parameters = "".join(f"{each} a{n}, " for n, each in enumerate(types))
    arguments = "".join(
        f", a{n}" if each in _ATTRIBUTE_TYPES.values() else f", npusim::address_of(a{n})"
        for n, each in enumerate(types)
    )
    return _HEADER.format(name=definition.name, parameters=parameters, arguments=arguments)


def headers_of(project: Project) -> dict[str, str]:
    definitions = [each for each in project.definitions.values() if re.fullmatch(r"\w+", each.name, re.ASCII)]
    headers = {f"aclnn_{snake_case(each.name)}.h": _header(each) for each in definitions}
    return headers | {f"aclnnop/{name}": f'#include "../{name}"\n' for name in headers}


def calls_of(projects: list[Project]) -> dict[str, Any]:
    return {"plan operator": partial(_plan, projects), "run operator": _run}


def _described(host: Host, parameter: Parameter, handle: int, where: Location) -> list[Described]:
    given = host.held(handle, where)
    if given is None:
        return []
    if parameter.host_form != "tensor":
        dtype, values = TYPES_BY_NUMBER[parameter.types[0]], np.atleast_1d(given).tolist()
        data = b"".join(encode_scalar(value, dtype).tobytes() for value in values)
        return [Described(dtype, (len(values),), host.memory.holding(data).start)]
    tensors = []
    for tensor in [host.held(each, where) for each in given] if parameter.is_list else [given]:
        if not isinstance(tensor, aclnn.aclTensor) or tensor.data_type not in TYPES_BY_NUMBER:
            raise OperatorError(f"{parameter.name} is no tensor of a known type.")
        if not tensor.layout.is_contiguous:
            raise OperatorError(f"{parameter.name} is not contiguous, and npusim does not copy it for an operator.")
        dtype, place = TYPES_BY_NUMBER[tensor.data_type], host.memory.place_of(tensor.address)
        tensors.append(Described(dtype, tensor.shape, place and place + dtype.nbytes(tensor.layout.offset)))
    return tensors


def _plan(projects: list[Project], host: Host, where: Location, name: str, *arguments: Any) -> Answer | int:
    project = next(each for each in projects if name in each.definitions)
    operator, call = Operator(project, project.definitions[name]), f"aclnn{name}GetWorkspaceSize"
    given = iter(arguments)
    try:
        inputs: Tensors = {each.name: _described(host, each, next(given), where) for each in operator.inputs}
        attributes = {
            each.name: host.held(next(given), where) if each.kind.startswith("list") else next(given)
            for each in operator.definition.attributes
        }
        own = _own_outputs(operator.inputs, operator.outputs)
        tensors = inputs | {each.name: _described(host, each, next(given), where) for each in own}
        for each in [*operator.inputs, *operator.outputs]:
            if not tensors[each.name] and not each.is_optional:
                return failed(call, constants.ACLNN_ERR_PARAM_NULLPTR, f"{each.name} is a null pointer.")
        outputs = {each.name: tensors[each.name] for each in operator.outputs}
        plan = operator.plan(inputs, outputs, operator.packed_attributes(attributes))
    except (OperatorError, UsageError) as error:
        return failed(call, constants.ACLNN_ERR_PARAM_INVALID, str(error))
    executor = _Executor(host.device, None, operator=operator, plan=plan)
    return Answer.numbers(plan.tiling.workspace_bytes, host.handle(executor))


def _run(host: Host, where: Location, handle: int) -> int:
    executor = host.held(handle, where)
    if not isinstance(executor, _Executor) or executor.destroyed:
        return failed("The operator", constants.ACLNN_ERR_PARAM_INVALID, "Its executor is null, or has been used.")
    executor.operator.launch(executor.plan, where)
    executor.destroyed = not executor.repeatable
    return constants.ACLNN_SUCCESS
