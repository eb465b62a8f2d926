"""The arguments of aclnn operators, and aclnnCast."""

from typing import Any

import numpy as np

from npusim.cpp.calls import ON_HOST, Answer, type_of
from npusim.cpp.host.server import Host
from npusim.errors import Location
from npusim.frontends import aclnn
from npusim.frontends.aclnn import constants
from npusim.frontends.aclnn.cast import run_cast
from npusim.numerics import decode


@ON_HOST.named("aclCreateTensor")
def _create_tensor(host: Host, where: Location, address: int, *description: Any) -> int:
    dims, rank, dtype, strides, offset, format, storage, storage_rank = description
    pointer = host.pointer(address)
    return host.handle(
        aclnn.aclCreateTensor(dims, rank, dtype, strides, offset, format, storage, storage_rank, pointer)
    )


@ON_HOST.named("describe tensor")
def _describe_tensor(host: Host, where: Location, handle: int) -> Answer | int:
    tensor = host.held(handle, where)
    return Answer.numbers(tensor.data_type, *tensor.shape) if tensor else constants.ACLNN_ERR_PARAM_NULLPTR


@ON_HOST.named("aclCreateScalar")
def _create_scalar(host: Host, where: Location, data: bytes, number: int) -> int:
    dtype = type_of(number, where)
    return host.handle(decode(np.frombuffer(data, dtype.storage), dtype).item())


@ON_HOST.named("create list")
def _create_list(host: Host, where: Location, items: list[Any]) -> int:
    return host.handle(items)


@ON_HOST.named("aclDestroyTensor")
def _destroy_tensor(host: Host, where: Location, handle: int) -> int:
    return aclnn.aclDestroyTensor(host.held(handle, where))


@ON_HOST.named("aclSetAclOpExecutorRepeatable")
def _make_repeatable(host: Host, where: Location, handle: int) -> int:
    return aclnn.aclSetAclOpExecutorRepeatable(host.held(handle, where))


@ON_HOST.named("aclDestroyAclOpExecutor")
def _destroy_executor(host: Host, where: Location, handle: int) -> int:
    return aclnn.aclDestroyAclOpExecutor(host.held(handle, where))


@ON_HOST.named("plan cast")
def _plan_cast(host: Host, where: Location, source: int, dtype: int, target: int) -> Answer | int:
    status, size, executor = aclnn.aclnnCastGetWorkspaceSize(host.held(source, where), dtype, host.held(target, where))
    return status or Answer.numbers(size, host.handle(executor))


@ON_HOST.named("run cast")
def _run_cast(host: Host, where: Location, workspace: int, size: int, handle: int) -> int:
    return run_cast(host.pointer(workspace), size, host.held(handle, where), None, where)
