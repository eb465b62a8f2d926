// The project's own test program. Run it with: npusim run examples/cpp/scale_cast examples/cpp/scale_cast/test.cpp
#include <cstdio>

#include "acl/acl.h"
#include "aclnn_scale_cast.h"

int main() {
    int64_t shape[] = {2, 2};
    int32_t x[] = {1, 2, 3, 4};
    aclFloat16 y[4];
    void *xDevice, *yDevice;
    aclInit(nullptr);
    aclrtSetDevice(0);
    aclrtMalloc(&xDevice, sizeof x, ACL_MEM_MALLOC_HUGE_FIRST);
    aclrtMalloc(&yDevice, sizeof y, ACL_MEM_MALLOC_HUGE_FIRST);
    aclrtMemcpy(xDevice, sizeof x, x, sizeof x, ACL_MEMCPY_HOST_TO_DEVICE);
    aclTensor* source = aclCreateTensor(shape, 2, ACL_INT32, nullptr, 0, ACL_FORMAT_ND, shape, 2, xDevice);
    aclTensor* target = aclCreateTensor(shape, 2, ACL_FLOAT16, nullptr, 0, ACL_FORMAT_ND, shape, 2, yDevice);

    uint64_t workspaceSize;
    aclOpExecutor* executor;
    if (aclnnScaleCastGetWorkspaceSize(source, 0.25, target, &workspaceSize, &executor) != ACLNN_SUCCESS) {
        puts(aclGetRecentErrMsg());
        return 1;
    }
    aclnnScaleCast(nullptr, workspaceSize, executor, nullptr);
    aclrtMemcpy(y, sizeof y, yDevice, sizeof y, ACL_MEMCPY_DEVICE_TO_HOST);
    for (aclFloat16 each : y) printf("%g\n", aclFloat16ToFloat(each));
    return aclFinalize();
}
