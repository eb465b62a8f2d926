"""float32 to float64 through aclnnCast: the example of the vendor's API page, call for call.

    npusim run examples/aclnn_cast.py --chip atlas-350

What C returns through a pointer follows the status here. This pair runs on the AI CPU on every product.
"""

import math
import sys

import numpy as np

from npusim.frontends import aclnn as acl


def check(status):
    if status != acl.ACL_SUCCESS:
        sys.exit(acl.aclGetRecentErrMsg())


def init(device_id):
    check(acl.aclInit(None))
    check(acl.aclrtSetDevice(device_id))
    status, stream = acl.aclrtCreateStream()
    check(status)
    return stream


def create_acl_tensor(host_data, shape, data_type):
    size = math.prod(shape) * host_data.itemsize
    status, address = acl.aclrtMalloc(size, acl.ACL_MEM_MALLOC_HUGE_FIRST)
    check(status)
    check(acl.aclrtMemcpy(address, size, host_data, size, acl.ACL_MEMCPY_HOST_TO_DEVICE))

    strides = [1] * len(shape)
    for i in range(len(shape) - 2, -1, -1):
        strides[i] = shape[i + 1] * strides[i + 1]
    rank, nd = len(shape), acl.aclFormat.ACL_FORMAT_ND
    return address, acl.aclCreateTensor(shape, rank, data_type, strides, 0, nd, shape, rank, address)


def main():
    # 1. A device and a stream.
    device_id = 0
    stream = init(device_id)

    # 2. The two tensors.
    self_shape, out_shape = [4, 2], [4, 2]
    self_host_data = np.array([0.1, 1.1, 2.1, 3.1, 4.1, 5.1, 6.1, 7.1], np.float32)
    out_host_data = np.zeros(8, np.float64)
    self_address, self = create_acl_tensor(self_host_data, self_shape, acl.aclDataType.ACL_FLOAT)
    out_address, out = create_acl_tensor(out_host_data, out_shape, acl.aclDataType.ACL_DOUBLE)

    # 3. The two phases, with the workspace that the first asks for.
    status, workspace_size, executor = acl.aclnnCastGetWorkspaceSize(self, acl.aclDataType.ACL_DOUBLE, out)
    check(status)
    workspace = None
    if workspace_size > 0:
        status, workspace = acl.aclrtMalloc(workspace_size, acl.ACL_MEM_MALLOC_HUGE_FIRST)
        check(status)
    check(acl.aclnnCast(workspace, workspace_size, executor, stream))

    # 4. Wait for it.
    check(acl.aclrtSynchronizeStream(stream))

    # 5. Fetch the result.
    result = np.zeros(math.prod(out_shape), np.float64)
    check(acl.aclrtMemcpy(result, result.nbytes, out_address, result.nbytes, acl.ACL_MEMCPY_DEVICE_TO_HOST))
    for i, value in enumerate(result):
        print(f"result[{i}] is: {value:f}")

    # 6. Release the tensors, and 7. everything else.
    acl.aclDestroyTensor(self)
    acl.aclDestroyTensor(out)
    acl.aclrtFree(self_address)
    acl.aclrtFree(out_address)
    if workspace_size > 0:
        acl.aclrtFree(workspace)
    acl.aclrtDestroyStream(stream)
    acl.aclrtResetDevice(device_id)
    acl.aclFinalize()


if __name__ == "__main__":
    main()
