// Vector functions on the 950, in the new spellings and the old.
#include "kernel_operator.h"

using namespace AscendC;
using namespace AscendC::MicroAPI;

// Loads 1024 bytes, gives the work their address and that of 1024 zeros, and stores those.
template <typename IN, typename OUT = IN, typename Work>
__aicore__ inline void Through(GM_ADDR x, GM_ADDR y, Work work) {
    GlobalTensor<uint8_t> source, target;
    source.SetGlobalBuffer(x);
    target.SetGlobalBuffer(y);
    LocalTensor<uint8_t> in(TPosition::VECIN, 0, 1024);
    LocalTensor<uint8_t> out(TPosition::VECOUT, 1024, 1024);
    DataCopy(in, source, 1024);
    Duplicate(out.ReinterpretCast<uint32_t>(), 0, 256);
    PipeBarrier<PIPE_ALL>();
    __VEC_SCOPE__ { work((__local_mem__ IN*)in.GetPhyAddr(), (__ubuf__ OUT*)out.GetPhyAddr()); }
    PipeBarrier<PIPE_ALL>();
    DataCopy(target, out, 1024);  // leaves UB
}

#define KERNEL(name, IN, OUT)                                                             \
    __aicore__ inline void name##_work(__ubuf__ IN* in, __ubuf__ OUT* out);               \
    __global__ __vector__ void name(GM_ADDR x, GM_ADDR y) { Through<IN, OUT>(x, y, name##_work); } \
    __aicore__ inline void name##_work(__ubuf__ IN* in, __ubuf__ OUT* out)

// Two registers in, one out.
#define BINARY(name, T, ...)                \
    KERNEL(name, T, T) {                    \
        RegTensor<T> a, b, c;               \
        MaskReg all = CreateMask<T>();      \
        LoadAlign(a, in);                   \
        DataCopy(b, in + 256 / sizeof(T));  \
        __VA_ARGS__;                        \
        StoreAlign(out, c, all);            \
    }

constexpr DivSpecificMode EXACT_DIV = {MaskMergeMode::ZEROING, false, DivAlgo::PRECISION_0ULP_FTZ_FALSE};
constexpr SqrtSpecificMode EXACT_SQRT = {MaskMergeMode::ZEROING, false, SqrtAlgo::PRECISION_0ULP_FTZ_FALSE};
constexpr ExpSpecificMode GRADUAL_EXP = {MaskMergeMode::ZEROING, ExpAlgo::PRECISION_1ULP_FTZ_FALSE};

BINARY(Div_float32_PRECISION_0ULP_FTZ_FALSE, float, Div<float, &EXACT_DIV>(c, a, b, all))
BINARY(Div_float32_INTRINSIC, float, Div(c, a, b, all))
BINARY(Sqrt_float32_PRECISION_0ULP_FTZ_FALSE, float, Sqrt<float, &EXACT_SQRT>(c, a, all))
BINARY(Exp_float32_PRECISION_1ULP_FTZ_FALSE, float, Exp<float, &GRADUAL_EXP>(c, a, all))
BINARY(Exp_float16_PRECISION_1ULP_FTZ_FALSE, half, Exp<half, &GRADUAL_EXP>(c, a, all))
BINARY(Abs_int8, int8_t, Abs(c, a, all))
BINARY(Max_float32, float, Max(c, a, b, all))
BINARY(Min_float32, float, Min(c, a, b, all))
BINARY(Arange_int16_DECREASE_ORDER, int16_t, Arange<int16_t, IndexOrder::DECREASE_ORDER>(c, 10))
BINARY(LoadAlign_uint8_DIST_UNPACK_B8, uint8_t, LoadAlign<uint8_t, LoadDist::DIST_UNPACK_B8>(c, in))
BINARY(LoadAlign_uint16_DIST_UNPACK_B16, uint16_t, LoadAlign<uint16_t, LoadDist::DIST_UNPACK_B16>(c, in))
BINARY(LoadAlign_uint8_DIST_UNPACK4_B8, uint8_t, LoadAlign<uint8_t, LoadDist::DIST_UNPACK4_B8>(c, in))
BINARY(StoreAlign_uint16_DIST_PACK_B16, uint16_t, return StoreAlign<uint16_t, StoreDist::DIST_PACK_B16>(out, a, all))
BINARY(StoreAlign_uint8_DIST_INTLV_B8, uint8_t, return StoreAlign<uint8_t, StoreDist::DIST_INTLV_B8>(out, a, b, all))
BINARY(Compare_float16_NE, half, MaskReg differs; Compare<half, CMPMODE::NE>(differs, a, b, all); Duplicate(c, 1, differs))

KERNEL(Gather_int8, int8_t, int16_t) {
    RegTensor<uint16_t> indices;
    RegTensor<int16_t> found;
    MaskReg all = CreateMask<int16_t>();
    LoadAlign(indices, (__ubuf__ uint16_t*)(in + 256));
    DataCopyGather(found, in, indices, all);
    StoreAlign(out, found, all);
}

__global__ __vector__ void unaligned_stores(GM_ADDR x, GM_ADDR y, int calls, bool ends) {
    Through<uint32_t>(x, y, [=](auto in, auto out) {
        RegTensor<uint32_t> values;
        UnalignRegForStore stream;
        out += 12;
        for (uint16_t i = 0; i < calls; i++) {
            DataCopy<uint32_t, PostLiteral::POST_MODE_UPDATE>(values, in, 64);
            StoreUnAlign(out, values, stream, 64);
        }
        if (ends) DataCopyUnAlignPost(out, stream, 0);
    });
}

constexpr CastTrait EVEN = {RegLayout::ZERO, SatMode::SAT, MaskMergeMode::ZEROING, RoundMode::CAST_RINT};
constexpr CastTrait ODD = {RegLayout::ONE, SatMode::SAT, MaskMergeMode::ZEROING, RoundMode::CAST_RINT};
constexpr CastTrait FLOOR = {RegLayout::ZERO, SatMode::NO_SAT, MaskMergeMode::ZEROING, RoundMode::CAST_FLOOR};

#define CAST(name, IN, OUT, WIDE, LOAD, STORE)            \
    KERNEL(name, IN, OUT) {                               \
        RegTensor<IN> from;                               \
        RegTensor<OUT> to;                                \
        MaskReg all = CreateMask<WIDE>();                 \
        LoadAlign<IN, LoadDist::LOAD>(from, in);          \
        Cast<OUT, IN, EVEN>(to, from, all);               \
        StoreAlign<OUT, StoreDist::STORE>(out, to, all);  \
    }
CAST(bfloat16_to_float8_e8m0, bfloat16_t, fp8_e8m0_t, half, DIST_NORM, DIST_PACK_B16)
CAST(float8_e8m0_to_bfloat16, fp8_e8m0_t, bfloat16_t, half, DIST_UNPACK_B8, DIST_NORM)
CAST(bfloat16_to_float4, bfloat16_t, fp4x2_e2m1_t, half, DIST_NORM, DIST_PACK4_B32)
CAST(float4_to_bfloat16, fp4x2_e2m1_t, bfloat16_t, half, DIST_UNPACK4_B8, DIST_NORM)
CAST(int8_to_int32, int8_t, int32_t, int32_t, DIST_UNPACK4_B8, DIST_NORM)
CAST(float32_to_float16, float, half, float, DIST_NORM, DIST_PACK_B32)
CAST(no_such_cast, int32_t, half, float, DIST_NORM, DIST_PACK_B32)  // no such cast

__global__ __vector__ void saturating(GM_ADDR x, GM_ADDR y) {
    SetCtrlSpr<60, 60>(0);
    Through<float, half>(x, y, float32_to_float16_work);
}

// Widens a whole register through both layouts, doubles it, and merges the halves again.
KERNEL(both_layouts, half, half) {
    RegTensor<half> x, low, high;
    RegTensor<float> even, odd;
    MaskReg all = CreateMask<uint8_t, MaskPattern::ALL>();
    DataCopy(x, in);
    Cast<float, half, EVEN>(even, x, all);
    Cast<float, half, ODD>(odd, x, all);
    Muls(even, even, 2, all);
    Add(odd, odd, odd, all);
    Cast<half, float, EVEN>(low, even, all);
    Cast<half, float, ODD>(high, odd, all);
    Or((RegTensor<uint16_t>&)x, (RegTensor<uint16_t>&)low, (RegTensor<uint16_t>&)high, all);
    DataCopy(out, x, all);
}

KERNEL(to_int64, float, int64_t) {
    RegTensor<float> x;
    RegTensor<int64_t, RegTraitNumTwo> whole;
    uint32_t count = 50;
    MaskReg mask = UpdateMask<int64_t, RegTraitNumTwo>(count);
    LoadAlign(x, in);
    Cast<int64_t, float, FLOOR>(whole, x, mask);
    Muls(whole, whole, 1LL << 33, mask);
    StoreAlign(out, whole, mask);
}

// Gathers 64 elements backwards, and stores 40 of them and then their largest and its index.
KERNEL(moves_int64, int64_t, int64_t) {
    RegTensor<int64_t, RegTraitNumTwo> indices, values, largest;
    MaskReg all = CreateMask<int64_t, MaskPattern::ALL, RegTraitNumTwo>();
    UnalignReg stream;
    Arange<int64_t, IndexOrder::DECREASE_ORDER>(indices, 0);
    Gather(values, in, indices, all);
    ReduceMax(largest, values, all);
    StoreUnAlign(out, values, stream, 40);
    StoreUnAlign(out, largest, stream, 2);
    StoreUnAlignPost(out, stream, 0);
    Load(values, in + 1);
    Store(out + 1, values, 63);
}

// Divides 200 values by the largest size among them, which goes through UB.
__global__ __vector__ void normalise(GM_ADDR x, GM_ADDR y, bool hasBarrier) {
    Through<float>(x, y, [=](auto in, auto out) {
        RegTensor<float> values, largest, divisor;
        MaskReg all = CreateMask<float>(), mask;
        Duplicate(largest, 0.0f);
        uint32_t left = 200;
        for (uint16_t i = 0; i < 4; i++) {
            mask = UpdateMask<float>(left);
            LoadAlign(values, in, CreateAddrReg<float>(i, 64));
            Abs(values, values, mask);
            Max<float, MaskMergeMode::MERGING>(largest, largest, values, mask);
        }
        ReduceMax(largest, largest, all);
        StoreAlign<float, StoreDist::DIST_FIRST_ELEMENT_B32>(out + 255, largest, all);  // stores the largest
        if (hasBarrier) LocalMemBar<MemType::VEC_STORE, MemType::VEC_LOAD>();
        LoadAlign<float, LoadDist::DIST_BRC_B32>(divisor, out + 255);  // loads it
        left = 200;
        for (uint16_t i = 0; i < 4; i++) {
            mask = UpdateMask<float>(left);
            LoadAlign(values, in + 64 * i);
            Div(values, values, divisor, mask);
            StoreAlign(out + 64 * i, values, mask);
        }
    });
}

__global__ __vector__ void others(GM_ADDR x, GM_ADDR y, int which) {
    SetVectorMask<int32_t>(5);
    Through<int32_t>(x, y, [=](auto in, auto out) {
        RegTensor<int32_t> a, b, c, d;
        MaskReg all = CreateMask<int32_t>(), mask, other;
        UnalignReg stream;
        LoadAlign(a, in);
        LoadAlign(b, in + 64);
        CompareScalar<int32_t, CMPMODE::GT>(mask, a, 0, all);
        switch (which) {
            case 0: Select(c, a, b, mask); break;
            case 1: Reduce<ReduceType::SUM>(c, a, mask); break;
            case 2: Reduce<ReduceType::MIN, int32_t>(c, a, all); break;
            case 3: ReduceDataBlock<ReduceType::MAX>(c, a, all); break;
            case 4: Interleave(d, c, a, b); break;
            case 5: DeInterleave(d, c, a, b); break;
            case 6: LoadAlign<int32_t, LoadDist::DIST_DINTLV_B32>(c, d, in); break;
            case 7: ShiftRights(c, a, (int16_t)2, all); break;
            case 8: Squeeze(c, a, mask); break;
            case 9: MaskNot(other, mask, all), MaskAnd(other, other, CreateMask<int32_t, MaskPattern::H>(), all), Neg(c, a, other); break;
            case 10: LoadUnAlignPre(stream, in + 3), LoadUnAlign(c, stream, in + 3); break;
            case 11: LoadAlign<int32_t, DataCopyMode::DATA_BLOCK_COPY>(c, in, 2, all); break;
            case 12: Move(c, a), MulAddDst(c, a, b, all); break;
            case 13: Pack((RegTensor<uint16_t>&)d, a), UnPack(c, (RegTensor<int16_t>&)d); break;
            case 14: Duplicate(c, a, all), Adds(c, c, in[5], all); break;
            case 15: Arange<int32_t, IndexOrder::DECREASE_ORDER>(d, 0); return Scatter(out, a, (RegTensor<uint32_t>&)d, all);
            case 16: StoreAlign(in + 128, mask), LocalMemBar<MemType::VEC_ALL, MemType::VEC_ALL>(), LoadAlign(other, in + 128), Abs(c, b, other); break;
            case 17: Maxs(c, a, 5, all), Mins<int32_t, int32_t, MaskMergeMode::ZEROING>(c, c, 500, all), ShiftLefts(c, c, (int16_t)3, all); break;
            case 18: Duplicate(d, 1 << 30, all), Mull(d, c, a, d, all); break;
            case 19: Add(other, d, a, b, all), Duplicate<int32_t, MaskMergeMode::ZEROING>(c, 1, other); break;
            case 20: Gather(c, a, (RegTensor<uint32_t>&)b); break;
            case 21: Unsqueeze(c, mask); break;
            case 22: LoadAlign<int32_t, LoadDist::DIST_E2B_B32>(c, in); break;
            case 23: LoadAlign<int32_t, LoadDist::DIST_BLK>(c, in); break;
            case 24: LoadAlign<int32_t, LoadDist::DIST_US_B16>(c, in); break;
            case 25: LoadAlign<int32_t, LoadDist::DIST_DS_B16>(c, in); break;
            case 26: return StoreAlign<int32_t, DataCopyMode::DATA_BLOCK_COPY, PostLiteral::POST_MODE_UPDATE>(out, a, 2, 1, mask);
            case 27: Arange(d, 0), Muls(d, d, 64, all), GatherB(c, in, (RegTensor<uint32_t>&)d, all); break;
            case 28: StoreUnAlign(out, mask, stream); return StoreUnAlignPost(out, stream, 0);
            case 29: MaskGenWithRegTensor<int32_t, 1>(other, a), Duplicate(c, 1, other); break;
            case 30: MaskDeInterleave<int32_t>(other, mask, mask, all), Duplicate(c, 1, other); break;
            case 31: Duplicate(c, 1, CreateMask<int32_t, MaskPattern::M3>()); break;
            case 32: Duplicate(c, 1, MoveMask<int32_t>()); break;
            case 33: Load(c, in + 1); return Store(out + 1, c, 5);
        }
        StoreAlign(out, c, all);
    });
}

BINARY(floor_of, float, Truncate<float, RoundMode::CAST_FLOOR, MaskMergeMode::ZEROING>(c, a, all))
BINARY(pairs_of, float, PairReduceSum(c, a, all))
BINARY(axpy_of, float, Copy(c, b), Axpy(c, a, 2.0f, all))
BINARY(exp_sub_of, float, FusedExpSub(c, a, b, all), Log(c, c, all))
BINARY(muls_cast_of, float, RegTensor<half> h; MulsCast(h, a, 0.5f, all); Cast<float, half, EVEN>(c, h, all))
BINARY(in_place, float, Add(c, a, b, all); StoreAlign(in, c, all))
BINARY(misaligned, float, LoadAlign(c, in + 1))       // misaligned
BINARY(overruns, float, StoreAlign(out + 200, a, all); c = b)  // overruns
BINARY(wrong_type, bfloat16_t, Abs(c, a, all))        // wrong type
BINARY(never_written, float, Add(c, c, a, all))
BINARY(masks_the_rest, float, LoadAlign(a, in + 248); Adds(c, a, 1, CreateMask<float, MaskPattern::VL8>()))
BINARY(stores_the_rest, float, LoadAlign(c, in + 248))
BINARY(wide_mask, half, Cast<float, half, ODD>((RegTensor<float>&)c, a, CreateMask<float>()))

// The other things that only the 950 has.

// Doubles four tiles in two buffers, with a mutex for each in place of flags.
__global__ __vector__ void with_mutexes(GM_ADDR x, GM_ADDR y, bool locksStores) {
    GlobalTensor<float> source, target;
    source.SetGlobalBuffer((__gm__ float*)x);
    target.SetGlobalBuffer((__gm__ float*)y);
    LocalTensor<float> tiles(TPosition::VECCALC, 0, 128);
    MutexID ids[] = {AllocMutexID(), AllocMutexID()};
    for (int i = 0; i < 4; i++) {
        auto tile = tiles[i % 2 * 64];
        Mutex::Lock<PIPE_MTE2>(ids[i % 2]);
        DataCopy(tile, source[64 * i], 64);
        Mutex::Unlock<PIPE_MTE2>(ids[i % 2]);
        Mutex::Lock<PIPE_V>(ids[i % 2]);
        Add(tile, tile, tile, 64);
        Mutex::Unlock<PIPE_V>(ids[i % 2]);
        if (locksStores) Mutex::Lock<PIPE_MTE3>(ids[i % 2]);
        DataCopy(target[64 * i], tile, 64);
        if (locksStores) Mutex::Unlock<PIPE_MTE3>(ids[i % 2]);
    }
}

__global__ __vector__ void with_loops(GM_ADDR x, GM_ADDR y, bool transposes) {
    GlobalTensor<float> source, target;
    source.SetGlobalBuffer((__gm__ float*)x);
    target.SetGlobalBuffer((__gm__ float*)y);
    LocalTensor<float> tile(TPosition::VECCALC, 0, 64);
    if (transposes) {
        static constexpr NdDmaConfig config = {false};
        MultiCopyParams<float, 2> params = {{{8, 1}, {1, 8}, {8, 8}}, 0};
        DataCopy<float, 2, config>(tile, source, params);
    } else {
        SetLoopModePara({4, 2, 64, 32, 512, 128}, DataCopyMVType::OUT_TO_UB);
        DataCopyPad(tile, source, {1, 32, 0, 0, 0}, {});
        ResetLoopModePara(DataCopyMVType::OUT_TO_UB);
    }
    PipeBarrier<PIPE_ALL>();
    DataCopyPad(target, tile, {1, 256, 0, 0, 0});
}
