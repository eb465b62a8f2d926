// Library calls whose C++ form has records and template arguments. Each kernel works on 8 rows of 32 elements.
#include "kernel_operator.h"

using namespace AscendC;

// Loads x and the parameters p, runs `work`, and stores its result.
template <class Out, class In, class Parameter, class Work>
__aicore__ inline void Through(GM_ADDR x, GM_ADDR p, GM_ADDR y, Work work) {
    GlobalTensor<In> source;
    GlobalTensor<Parameter> given;
    GlobalTensor<Out> target;
    source.SetGlobalBuffer((__gm__ In*)x);
    given.SetGlobalBuffer((__gm__ Parameter*)p);
    target.SetGlobalBuffer((__gm__ Out*)y);
    LocalTensor<In> in(TPosition::VECIN, 0, 256);
    LocalTensor<Parameter> parameters(TPosition::VECIN, 1024, 32);
    LocalTensor<Out> out(TPosition::VECOUT, 2048, 256);
    LocalTensor<uint8_t> spare(TPosition::VECCALC, 4096, 8192);
    DataCopy(in, source, 256);
    DataCopy(parameters, given, 32);
    PipeBarrier<PIPE_ALL>();
    work(out, in, parameters, spare);
    PipeBarrier<PIPE_ALL>();
    DataCopy(target, out, 256);
}

#define KERNEL(name, Out, In, Parameter, ...)                                                               \
    __global__ __aicore__ void name(GM_ADDR x, GM_ADDR p, GM_ADDR y) {                                      \
        Through<Out, In, Parameter>(x, p, y, [](auto out, auto in, auto given, auto spare) { __VA_ARGS__; }); \
    }

KERNEL(quant_by_channel, int8_t, half, half, AscendQuant(out, in, spare, given, half(1)))
KERNEL(quant_counted, int8_t, half, half, AscendQuant(out, in, given, given, 32, 32, 256))
KERNEL(dequant, half, int32_t, float, AscendDequant(out, in, given, spare, DequantParams{8, 32, 32}))
KERNEL(dequant_by_one, float, int32_t, float, AscendDequant(out, in, 0.5f, {8, 32, 32}))
KERNEL(anti_quant, half, int8_t, half, AscendAntiQuant<int8_t, half, false>(out, in, given, given, spare, 8))
KERNEL(anti_quant_by_one, half, int8_t, half, AscendAntiQuant<int8_t, half, false>(out, in, half(3), half(0.5), 8))
KERNEL(transpose, half, half, half, Transpose(out, in))
KERNEL(rms_norm, float, float, float, RmsNormTiling tiling; tiling.bLength = 1; tiling.sLength = 8;
       tiling.hLength = tiling.originalHLength = 32; RmsNorm(out, in, given, spare, 1e-6f, tiling))

constexpr QuantizeConfig BY_TOKEN{QuantizePolicy::PER_TOKEN, true};
constexpr DequantizeConfig BY_CHANNEL{DequantizePolicy::PER_CHANNEL, false};
constexpr AntiQuantizeConfig BY_GROUP{AntiQuantizePolicy::PER_GROUP, false};
KERNEL(quantize, int8_t, float, float, Quantize<BY_TOKEN>(out, in, spare, given, 1.0f, QuantizeParams{8, 32}))
KERNEL(dequantize, float, int32_t, float, Dequantize<BY_CHANNEL>(out, in, given, 0.0f, spare, {8, 32}))
KERNEL(anti_quantize, half, int8_t, half, AntiQuantize<BY_GROUP>(out, in, given, half(0), spare, {4, 64, 32}))
