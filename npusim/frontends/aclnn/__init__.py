"""The aclnnCast operator and the runtime around it, under their C names. Out-parameters follow the status."""

from npusim.frontends.aclnn import constants
from npusim.frontends.aclnn.cast import (
    aclDestroyAclOpExecutor,
    aclnnCast,
    aclnnCastGetWorkspaceSize,
    aclOpExecutor,
    aclSetAclOpExecutorRepeatable,
)
from npusim.frontends.aclnn.constants import *  # noqa: F403
from npusim.frontends.aclnn.runtime import (
    aclFinalize,
    aclInit,
    aclrtCreateStream,
    aclrtDestroyStream,
    aclrtFree,
    aclrtMalloc,
    aclrtMemcpy,
    aclrtResetDevice,
    aclrtSetDevice,
    aclrtStream,
    aclrtSynchronizeStream,
)
from npusim.frontends.aclnn.status import aclGetRecentErrMsg
from npusim.frontends.aclnn.tensors import aclCreateTensor, aclDestroyTensor, aclTensor, from_numpy

__all__ = [
    "aclCreateTensor",
    "aclDestroyAclOpExecutor",
    "aclDestroyTensor",
    "aclFinalize",
    "aclGetRecentErrMsg",
    "aclInit",
    "aclOpExecutor",
    "aclSetAclOpExecutorRepeatable",
    "aclTensor",
    "aclnnCast",
    "aclnnCastGetWorkspaceSize",
    "aclrtCreateStream",
    "aclrtDestroyStream",
    "aclrtFree",
    "aclrtMalloc",
    "aclrtMemcpy",
    "aclrtResetDevice",
    "aclrtSetDevice",
    "aclrtStream",
    "aclrtSynchronizeStream",
    "from_numpy",
]
__all__ += constants.__all__
