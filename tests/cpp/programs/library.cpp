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

constexpr AscendQuantConfig WITH_OFFSET{true, -1};
constexpr AscendQuantPolicy QUANT_TOKEN = AscendQuantPolicy::PER_TOKEN;
constexpr AscendDeQuantConfig NO_OFFSET{false, -1};
constexpr AscendDeQuantPolicy DEQUANT_TOKEN = AscendDeQuantPolicy::PER_TOKEN;
KERNEL(quant_by_token, int8_t, float, float,
       AscendQuant<int8_t, float, float, false, WITH_OFFSET, QUANT_TOKEN>(out, in, spare, given, 1.0f, {8, 32, 256}))
KERNEL(dequant_by_token, float, int32_t, float,
       AscendDequant<float, int32_t, float, NO_OFFSET, DEQUANT_TOKEN>(out, in, given, given, spare, {8, 32, 256}))
KERNEL(dequant_counted, float, int32_t, float, AscendDequant(out, in, given, spare, 32))

#define FLOATS(name, ...) KERNEL(name, float, float, float, Duplicate(out, 0.0f, 256); __VA_ARGS__)
FLOATS(rows_times_vector, Mul(out, in, given, 32, 8, BinaryRepeatParams{1, 1, 1, 4, 4, 0}))
FLOATS(rows_less_vector, uint64_t bits[2] = {0xFFFFFFFF, 0}; Sub(out, in, given, bits, 8, {1, 1, 1, 4, 4, 0}))
FLOATS(block_sums, BlockReduceSum(out, in, 4, 64, 1, 1, 8))
FLOATS(repeat_sums, RepeatReduceSum<float>(out, in, 8, 32, 0, 1, 1, 4))
FLOATS(least, ReduceMin(out, in, spare.template ReinterpretCast<float>(), 256))
FLOATS(ceiling, Muls(in, in, 0.25f, 256); Ceil(out, in, spare, 256))
FLOATS(rectified, Relu(out, in, 256))
FLOATS(tanh_of, Tanh(out, in, 256))
FLOATS(positive_or_one, Compares(spare, in, 0.0f, CMPMODE::GT, 256);
       Select(out, spare, in, 1.0f, SELMODE::VSEL_TENSOR_SCALAR_MODE, 256))
constexpr BinaryConfig SCALAR_FIRST{0};
FLOATS(element_less_each, Subs<BinaryDefaultType, true, SCALAR_FIRST>(out, given[3], in, 256))
FLOATS(odd_elements, uint64_t kept = 0; GatherMask(out, in, 2, false, 0, GatherMaskParams{1, 4, 8, 0}, kept))
FLOATS(repeated_vector, Copy(out, given, 32, 8, CopyRepeatParams{1, 1, 4, 0}))
FLOATS(copied_rows, DataCopy(out, in, DataCopyParams(4, 4, 4, 0)))
KERNEL(bits, int16_t, int16_t, int16_t, ShiftRight(out, in, int16_t(1), 256); Not(out, out, 256); And(out, out, in, 256))
