// Each kernel has one fault. Tests find its lines by the comments.
#include <cassert>

#include "kernel_operator.h"
#include "lib/matmul_intf.h"

using namespace AscendC;

struct Buffers {
    TPipe pipe;
    TBuf<> first, second;
    LocalTensor<float> wide;
    LocalTensor<half> narrow;
    GlobalTensor<float> source;
    GlobalTensor<half> target;

    __aicore__ Buffers(GM_ADDR x, GM_ADDR y, uint64_t declared = 0) {
        pipe.InitBuffer(first, 256);
        pipe.InitBuffer(second, 128);
        wide = first.Get<float>();
        narrow = second.Get<half>();
        source.SetGlobalBuffer((__gm__ float*)x, declared);
        target.SetGlobalBuffer((__gm__ half*)y);
        DataCopy(wide, source, 64);  // load
        PipeBarrier<PIPE_ALL>();
    }
};

#define KERNEL(name) extern "C" __global__ __aicore__ void name(GM_ADDR x, GM_ADDR y)

KERNEL(no_flag) {
    Buffers b(x, y);
    Cast(b.narrow, b.wide, RoundMode::CAST_RINT, 64);  // cast
    DataCopy(b.target, b.narrow, 64);                  // store
}

KERNEL(too_long) {
    Buffers b(x, y);
    Cast(b.narrow, b.wide, RoundMode::CAST_RINT, 80);  // too long
}

KERNEL(declared_too_short) { Buffers b(x, y, 32); }

KERNEL(raw_overrun) {
    ((__gm__ half*)y)[64] = 1;  // raw overrun
}

KERNEL(raw_race) {
    ((__gm__ int16_t*)y)[0] = GetBlockIdx() + 1;  // raw race
}

KERNEL(raw_ub_store_then_cast) {
    Buffers b(x, y);
    ((__ubuf__ float*)b.wide.GetPhyAddr())[0] = 2;     // raw store
    Cast(b.narrow, b.wide, RoundMode::CAST_RINT, 64);  // cast after it
}

KERNEL(element_store_then_cast) {
    Buffers b(x, y);
    b.wide.SetValue(0, 2);
    b.wide(1) = b.wide(0) + 1;
    Cast(b.narrow, b.wide, RoundMode::CAST_RINT, 64);
    *(__gm__ half*)y = b.narrow.GetValue(1);
}

KERNEL(raw_ub_overrun) {
    Buffers b(x, y);
    volatile float beyond = ((__ubuf__ half*)b.narrow.GetPhyAddr())[64];  // raw ub overrun
}

struct Big {
    float values[65];
};
KERNEL(struct_overrun) {
    Big copy = *(__gm__ Big*)x;  // struct overrun
}

KERNEL(never_freed) {
    TPipe pipe;
    TQue<TPosition::VECIN, 1> inputs;
    pipe.InitBuffer(inputs, 1, 256);
    for (int i = 0; i < 2; i++) inputs.AllocTensor<float>();  // never freed
}

KERNEL(odd_allocation) {
    LocalMemAllocator<> ub;
    auto odd = ub.Alloc<float>(3), next = ub.Alloc<float>(8);
    Duplicate(next, 0.0f, 8);  // odd allocation
}

KERNEL(too_much_ub) {
    TPipe pipe;
    TBuf<> huge;
    pipe.InitBuffer(huge, 200 * 1024);  // too much
}

KERNEL(no_such_cast) {
    Buffers b(x, y);
    Cast(b.narrow.ReinterpretCast<int8_t>(), b.wide, RoundMode::CAST_RINT, 64);  // no such cast
}

KERNEL(atomic_type) {
    SetAtomicAdd<int64_t>();  // atomic type
}

KERNEL(control_bit) {
    SetCtrlSpr<60, 60>(0);  // control bit
}

KERNEL(reinterprets) {
    Buffers b(x, y);
    b.source.ReinterpretCast<int16_t>();  // reinterprets
}

KERNEL(sorts) {
    Buffers b(x, y);
    Sort<float, true>(b.wide, b.wide, b.wide, b.wide, 1);  // sorts
}

KERNEL(multiplies) {
    using Matrix = matmul::MatmulType<TPosition::GM, CubeFormat::ND, half>;
    matmul::Matmul<Matrix, Matrix, Matrix, Matrix, CFG_MDL> product;
    REGIST_MATMUL_OBJ(GetTPipePtr(), GetSysWorkSpacePtr(), product);
    product.IterateAll<false>(Buffers(x, y).target);  // multiplies
}

__simt_vf__ LAUNCH_BOUND(64) inline void EachThread(__gm__ uint8_t* y) { y[Simt::GetThreadIdx<0>() + 1] = threadIdx.x; }
KERNEL(threads) {
    Simt::VF_CALL<EachThread>(Simt::Dim3{64}, y);  // threads
}

KERNEL(view_too_long) {
    Buffers(x, y).first.Get<float>(256);  // long view
}

KERNEL(adds_too_much) {
    Buffers b(x, y);
    Add(b.wide, b.wide, b.wide, 80);  // adds too much
}

KERNEL(no_address) {
    GlobalTensor<float> unset;
    unset.GetValue(0);  // no address
}

KERNEL(waits_for_ever) {
    while (*(volatile __gm__ int16_t*)y == 0) continue;  // waits for ever
}

KERNEL(crashes) {
    volatile int* nowhere = nullptr;
    *nowhere = 1;  // crashes
}

KERNEL(asserts) {
    assert(GetBlockNum() == 3, "there are %d\n", (int)GetBlockNum());  // asserts
}

KERNEL(exits) { exit(3); }
