#include "kernel_operator.h"
#include "tiling.h"

extern "C" __global__ __aicore__ void shift(GM_ADDR x, GM_ADDR y, Tiling tiling, int32_t times) {
    AscendC::GlobalTensor<float> source;
    AscendC::GlobalTensor<int32_t> target;
    source.SetGlobalBuffer((__gm__ float*)x + tiling.count * AscendC::GetBlockIdx());
    target.SetGlobalBuffer((__gm__ int32_t*)y + tiling.count * AscendC::GetBlockIdx());
    AscendC::LocalTensor<float> values(AscendC::TPosition::VECCALC, 0, tiling.count);
    AscendC::DataCopy(values, source, tiling.count);
    AscendC::PipeBarrier<PIPE_ALL>();
    if (TILING_KEY_IS(2)) times *= 2;
    AscendC::Adds(values, values, tiling.offset * times, tiling.count);
    AscendC::Cast(values.ReinterpretCast<int32_t>(), values, AscendC::RoundMode::ROUNDING, tiling.count);
    AscendC::PipeBarrier<PIPE_ALL>();
    AscendC::DataCopy(target, values.ReinterpretCast<int32_t>(), tiling.count);
}

template <class T, int FACTOR>
__global__ __aicore__ void times(GM_ADDR y, Tiling tiling) {
    ((__gm__ T*)y)[2 * tiling.count - 1] *= FACTOR;
}

#ifndef ASCENDC_CPU_DEBUG
void shift_do(uint32_t blocks, void* l2ctrl, void* stream, uint8_t* x, uint8_t* y, Tiling tiling) {
    shift<<<blocks, l2ctrl, stream>>>(x, y, tiling,
                                      1);
}
#endif
