"""aclnnCast's two phases."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from numbers import Integral

from npusim.chips import Chip
from npusim.errors import Location, name_in
from npusim.frontends.aclnn.constants import (
    ACLNN_ERR_INNER_NULLPTR,
    ACLNN_ERR_PARAM_INVALID,
    ACLNN_ERR_PARAM_NULLPTR,
    ACLNN_SUCCESS,
    ELEMENT_TYPES,
    aclDataType,
    aclFormat,
)
from npusim.frontends.aclnn.rules import cast_failures
from npusim.frontends.aclnn.runtime import aclrtStream, stream_fault
from npusim.frontends.aclnn.status import Failure, failed
from npusim.frontends.aclnn.tensors import aclTensor, data_type_of
from npusim.jit.source import caller
from npusim.operators.lowering import Lowering
from npusim.operators.views import Allocation, Pointer, View, access_fault, meet
from npusim.runtime import Device, Result, active_device
from npusim.runtime.host import launch_device

_NULL = Pointer(Allocation(0))  # the first phase plans for a null address too, since it reads no data


@dataclass(eq=False, repr=False)
class aclOpExecutor:
    """A planned call. `results` holds the launches of its last run."""

    device: Device
    lowering: Lowering | None  # None for an empty tensor
    repeatable: bool = False
    destroyed: bool = False
    results: list[Result] = field(default_factory=list)


def aclnnCastGetWorkspaceSize(
    self: aclTensor | None, dtype: object, out: aclTensor | None
) -> tuple[int, int, aclOpExecutor | None]:
    """Checks and plans the cast. Returns the status, the workspace's size in bytes and the executor."""
    device = launch_device()
    if failure := next(_argument_failures(device.chip, self, dtype, out), None):
        return failed("aclnnCastGetWorkspaceSize", *failure), 0, None
    assert self is not None and out is not None
    if not self.layout.size:
        return ACLNN_SUCCESS, 0, aclOpExecutor(device, None)
    source, target = (View(each.address or _NULL, ELEMENT_TYPES[each.data_type], each.layout) for each in (self, out))
    lowering = Lowering(device.chip, source, target, out.storage)
    return ACLNN_SUCCESS, lowering.workspace_size, aclOpExecutor(device, lowering)


def _invalid(cause: str) -> Failure:
    return Failure(ACLNN_ERR_PARAM_INVALID, cause)


def _argument_failures(chip: Chip, self: aclTensor | None, dtype: object, out: aclTensor | None) -> Iterator[Failure]:
    """In the order of the checks. Each may assume that those before it passed."""
    if self is None or out is None:
        yield Failure(ACLNN_ERR_PARAM_NULLPTR, f"{'self' if self is None else 'out'} is a null pointer.")
        return
    tensors = {"self": self, "out": out}
    for name, tensor in tensors.items():
        yield from _tensor_failures(name, tensor)
    code = data_type_of(dtype)
    for name, each in (("The type of self", self.data_type), ("dtype", code)):
        if each not in ELEMENT_TYPES:
            yield _invalid(f"{name} is {name_in(aclDataType, each)}, which aclnnCast takes on no product.")
    if self.shape != out.shape:
        yield _invalid(f"self has the shape {list(self.shape)}, but out has {list(out.shape)}. They must be equal.")
    if out.data_type != code and self.layout.size:
        types = (name_in(aclDataType, each) for each in (code, out.data_type))
        yield _invalid("dtype is {}, but the type of out is {}. They must be equal.".format(*types))
    src, dst = ELEMENT_TYPES[self.data_type], ELEMENT_TYPES[code]
    yield from cast_failures(chip, src, dst, self.shape, self.layout.is_contiguous, out.layout.is_contiguous)
    for name, tensor in tensors.items():
        layout = tensor.layout
        if not layout.is_contiguous and not (layout.start >= 0 and layout.stop <= tensor.storage):
            yield Failure(
                ACLNN_ERR_INNER_NULLPTR,
                f"The view {name} reaches elements {layout.start:,} to {layout.stop - 1:,} of a storage of "
                f"{tensor.storage:,}. Correct its strides, offset or storageDims.",
            )


def _tensor_failures(name: str, tensor: object) -> Iterator[Failure]:
    if not isinstance(tensor, aclTensor):
        yield _invalid(f"{name} is a {type(tensor).__name__}, not an aclTensor. Use aclCreateTensor or from_numpy.")
    elif tensor.destroyed:
        yield _invalid(f"{name} has been destroyed by aclDestroyTensor.")
    elif tensor.format != aclFormat.ACL_FORMAT_ND:
        yield _invalid(f"The format of {name} is {name_in(aclFormat, tensor.format)}, but both must be ACL_FORMAT_ND.")
    elif min(tensor.shape, default=0) < 0:
        yield _invalid(f"{name} has the shape {list(tensor.shape)}, but no size may be negative.")


def aclnnCast(
    workspace: Pointer | None, workspaceSize: int, executor: aclOpExecutor | None, stream: aclrtStream | None
) -> int:
    """Reads the data and runs the cast. That ends the executor, unless it is repeatable; a failure does not."""
    return run_cast(workspace, workspaceSize, executor, stream, caller())


def run_cast(
    workspace: Pointer | None,
    workspaceSize: int,
    executor: aclOpExecutor | None,
    stream: aclrtStream | None,
    where: Location,
) -> int:
    """aclnnCast, called from a line in any language."""
    if failure := next(_run_failures(workspace, workspaceSize, executor, stream), None):
        return failed("aclnnCast", *failure)
    assert executor is not None
    if executor.lowering:
        executor.results = executor.lowering.run(active_device() or executor.device, workspace, where)
    executor.destroyed = not executor.repeatable
    return ACLNN_SUCCESS


def _executor_failures(executor: object) -> Iterator[Failure]:
    if executor is None:
        yield Failure(ACLNN_ERR_PARAM_NULLPTR, "executor is a null pointer. Check the status of the first phase.")
    elif not isinstance(executor, aclOpExecutor):
        yield _invalid(f"executor is a {type(executor).__name__}, not what aclnnCastGetWorkspaceSize returned.")
    elif executor.destroyed:
        yield _invalid(
            "The executor has been used or destroyed. Call aclnnCastGetWorkspaceSize again, or call "
            "aclSetAclOpExecutorRepeatable before its first use."
        )


def _run_failures(workspace: object, size: int, executor: aclOpExecutor | None, stream: object) -> Iterator[Failure]:
    yield from _executor_failures(executor)
    assert executor is not None
    if not isinstance(size, Integral) or size < 0:
        yield _invalid(f"workspaceSize must be a whole number of bytes, not {size!r}.")
    if size > 0 and (workspace is None or (isinstance(workspace, int) and workspace == 0)):
        yield Failure(ACLNN_ERR_PARAM_NULLPTR, f"workspace is a null pointer, but workspaceSize is {size:,}.")
    if fault := stream_fault(stream):
        yield _invalid(fault)
    planned, chip = executor.device.chip, (active_device() or executor.device).chip
    if (chip.soc, chip.overrides) != (planned.soc, planned.overrides):
        yield _invalid(
            f"The executor was made for {planned.name}, not this {chip.name}. Run both phases on one device."
        )
    if lowering := executor.lowering:
        views = {"self": lowering.source, "out": lowering.out}
        for name, view in views.items():
            yield from _memory_failures(name, view)
        if lowering.workspace_size:
            yield from _workspace_failures(workspace, size, lowering.workspace_size, views)


def _memory_failures(name: str, view: View) -> Iterator[Failure]:
    if view.address is _NULL:
        yield Failure(ACLNN_ERR_PARAM_NULLPTR, f"The address of {name} is a null pointer. Use aclrtMalloc.")
    if fault := access_fault(name, view.allocation, view.bytes):
        yield _invalid(fault)
    if view.address.offset % (size := (view.dtype.part or view.dtype).sizeof()):
        yield _invalid(f"The address of {name} lies inside an element. Move a pointer by multiples of {size} bytes.")


def _workspace_failures(workspace: object, size: int, needed: int, views: dict[str, View]) -> Iterator[Failure]:
    if size < needed:
        yield _invalid(f"workspaceSize is {size:,}, but this call needs a workspace of {needed:,} bytes.")
    if not isinstance(workspace, Pointer):
        yield _invalid(f"workspace must be a device pointer from aclrtMalloc, not a {type(workspace).__name__}.")
        return
    used = range(workspace.offset, workspace.offset + needed)
    if fault := access_fault("workspace", workspace.allocation, used):
        yield _invalid(fault)
    for name, view in views.items():
        if meet(workspace.allocation, used, view.allocation, view.bytes):
            yield _invalid(f"workspace overlaps {name}. Give it memory of its own.")


def aclSetAclOpExecutorRepeatable(executor: aclOpExecutor | None) -> int:
    """Lets aclnnCast run it again and again, on whatever its tensors then hold."""
    if failure := next(_executor_failures(executor), None):
        return failed("aclSetAclOpExecutorRepeatable", *failure)
    assert executor is not None
    executor.repeatable = True
    return ACLNN_SUCCESS


def aclDestroyAclOpExecutor(executor: aclOpExecutor | None) -> int:
    if failure := next(_executor_failures(executor), None):
        return failed("aclDestroyAclOpExecutor", *failure)
    assert executor is not None
    executor.destroyed = True
    return ACLNN_SUCCESS
