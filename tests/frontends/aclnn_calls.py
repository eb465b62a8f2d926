"""Short ways for tests to call aclnnCast."""

import numpy as np

import npusim
from npusim.frontends import aclnn as acl
from npusim.numerics import TYPES

A2 = ["atlas-a2", "atlas-a3"]
OLD = ["atlas-inference", "atlas-training"]
NEW = ["atlas-350", "ascend-950pr", "ascend-950dt"]
FAMILIES = ["atlas-a2", "ascend-950", *OLD]
FLOATS, FLOAT4 = ["float32", "float16", "bfloat16"], ["float4_e2m1", "float4_e1m2"]
FLOAT8 = ["hifloat8", "float8_e5m2", "float8_e4m3fn"]
SPECIAL = ["complex32", *FLOAT8, *FLOAT4, "int4"]
ND = acl.ACL_FORMAT_ND


def described(dtype, shape=(2, 4), strides=None, offset=0, format=ND, storage=64, address=None):
    return acl.aclCreateTensor(shape, len(shape), dtype, strides, offset, format, [storage], 1, address)


def first_phase(src, dst, chip="atlas-a2", self=None, out=None, shape=(2, 4)):
    """The status, for tensors that differ from plain ones by `self` and `out`."""
    with npusim.device(chip):
        source, target = (described(t, **{"shape": shape, **(extra or {})}) for t, extra in ((src, self), (dst, out)))
        return acl.aclnnCastGetWorkspaceSize(source, dst, target)[0]


def planned(source, target):
    status, size, executor = acl.aclnnCastGetWorkspaceSize(source, target.data_type, target)
    assert status == 0, acl.aclGetRecentErrMsg()
    return acl.aclrtMalloc(size)[1] if size else None, size, executor


def run(source, target, chip="atlas-a2", **options):
    with npusim.device(chip, **options) as device:
        assert acl.aclnnCast(*planned(source, target), None) == 0, acl.aclGetRecentErrMsg()
    return device.results


def cast(values, src, dst, chip="atlas-a2"):
    """The output, and the kinds of the findings."""
    x = npusim.codes(np.array(values, TYPES[src].numpy), src)
    target = acl.from_numpy(npusim.codes(np.zeros(x.shape, TYPES[dst].numpy), dst))
    results = run(acl.from_numpy(x), target, chip)
    return target.numpy(), [finding.kind for result in results for finding in result.findings]


def uploaded(data):
    _, address = acl.aclrtMalloc(data.nbytes, acl.ACL_MEM_MALLOC_HUGE_FIRST)
    assert acl.aclrtMemcpy(address, data.nbytes, data, data.nbytes, acl.ACL_MEMCPY_HOST_TO_DEVICE) == 0
    return address


def downloaded(address, count, dtype=np.uint8):
    data = np.zeros(count, dtype)
    assert acl.aclrtMemcpy(data, data.nbytes, address, data.nbytes, acl.ACL_MEMCPY_DEVICE_TO_HOST) == 0
    return data
