// Launches one kernel in each style, and ends with the status that it is given.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <tiling.h>

#ifndef ASCENDC_CPU_DEBUG
#include "acl/acl.h"
#include "aclrtlaunch_shift.h"
#include "aclrtlaunch_times.h"
extern void shift_do(uint32_t blocks, void* l2ctrl, void* stream, uint8_t* x, uint8_t* y, Tiling tiling);
void by_hand(void* x, void* y, Tiling* tiling);
#else
#include "tikicpulib.h"
extern "C" __global__ __aicore__ void shift(GM_ADDR x, GM_ADDR y, Tiling tiling, int32_t times);
#endif

int main(int argc, char** argv) {
    Tiling tiling{8, 0.75f};
    float x[16];
    int32_t y[16];
    for (int i = 0; i < 16; i++) x[i] = i;
#ifdef ASCENDC_CPU_DEBUG
    uint8_t *xs = (uint8_t*)AscendC::GmAlloc(sizeof x), *ys = (uint8_t*)AscendC::GmAlloc(sizeof y);
    memcpy(xs, x, sizeof x);
    AscendC::SetKernelMode(KernelMode::AIV_MODE);
    ICPU_SET_TILING_KEY(2);
    ICPU_RUN_KF(shift, 2, xs, ys, tiling, 4);
    printf("cpu %d\n", ((int32_t*)ys)[15]);
    AscendC::GmFree(xs);
#else
    aclrtContext context;
    aclrtStream stream = nullptr;
    aclrtEvent start, end;
    aclInit(nullptr);
    aclrtCreateContext(&context, 0);
    aclrtCreateStream(&stream);
    aclrtCreateEvent(&start);
    aclrtCreateEvent(&end);
    void *xs, *ys, *huge;
    aclrtMalloc(&xs, sizeof x, ACL_MEM_MALLOC_HUGE_FIRST);
    aclrtMalloc(&ys, sizeof y, ACL_MEM_MALLOC_NORMAL_ONLY);
    aclrtMemcpy(xs, sizeof x, x, sizeof x, ACL_MEMCPY_HOST_TO_DEVICE);
    auto show = [&](const char* style) {
        aclrtMemcpy(y, sizeof y, ys, sizeof y, ACL_MEMCPY_DEVICE_TO_HOST);
        printf("%s %d\n", style, y[15]);
    };
    aclrtRecordEvent(start, stream);
    shift_do(2, nullptr, stream, (uint8_t*)xs, (uint8_t*)ys, tiling);
    aclrtRecordEvent(end, stream);
    show("chevrons");
    ACLRT_LAUNCH_KERNEL(shift)(2, stream, xs, ys, &tiling, 2);
    show("macro");
    by_hand(xs, ys, &tiling);
    show("by hand");
    ACLRT_LAUNCH_KERNEL(times)<int32_t, -2>(1, stream, ys, tiling);
    show("template");
    float milliseconds;
    aclrtEventElapsedTime(&milliseconds, start, end);
    printf("%.3f us on %s\n", milliseconds * 1000, aclrtGetSocName());

    printf("%d", aclInit(nullptr));
    printf(" %d", aclrtSetDevice(-1));
    printf(" %d", aclrtMalloc(&huge, 1ull << 40, ACL_MEM_MALLOC_HUGE_FIRST));
    printf(" %d", aclrtMemcpy(xs, 4, x, 8, ACL_MEMCPY_HOST_TO_DEVICE));
    printf(" %d", aclrtMemcpy(nullptr, 0, nullptr, 0, ACL_MEMCPY_HOST_TO_DEVICE));
    printf(" %d", aclrtMemset(xs, 4096, 0, 4096));
    printf(" %d", aclGetRecentErrMsg() != nullptr);
    printf(" %d\n", aclGetRecentErrMsg() != nullptr);
#endif
    exit(argc > 1 ? atoi(argv[1]) : 0);
}
