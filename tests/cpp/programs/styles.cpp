// Kernels as loosely as people write them.
#define BITS 8
#define POSITION 1
#include "kernel_operator.h"
#include "kernel_tiling/kernel_tiling.h"
#include "basic_api/kernel_operator_vec_vconv_intf.h"
#include "lib/matmul_intf.h"

using namespace AscendC;
using namespace matmul;

constexpr int32_t BUFFER_NUM = 2, BLOCK_SIZE = 32, BYTE_BLOCK = 32, B16_BYTE_SIZE = 2;
static_assert(B16_BYTE_SIZE * ONE_REPEAT_HALF_SIZE == ONE_REPEAT_BYTE_SIZE);
constexpr half ONE_AND_A_HALF = 1.5;

template <typename T>
__aicore__ inline T Min(T a, T b) { return a < b ? a : b; }
template <typename T1, typename T2>
__aicore__ inline T1 CeilDiv(T1 a, T2 b) { return (a + b - 1) / b; }
template <typename T1, typename T2>
__aicore__ inline T1 min(T1 a, T2 b) { return a < b ? a : b; }

struct Sizes {
    uint32_t rows, columns;
    float limit;
};

// Per-row int8, by way of the scalar unit.
template <typename IN>
class RowQuantiser {
public:
    __aicore__ inline RowQuantiser() {}
    __aicore__ inline void Init(GM_ADDR x, GM_ADDR y, GM_ADDR scales, const Sizes* given) {
        ASSERT(GetBlockNum() != 0 && this does not compile);
        sizes = *given;
        xGm.SetGlobalBuffer(reinterpret_cast<__gm__ IN*>(x));
        yGm.SetGlobalBuffer((__gm__ int8_t*)y, sizes.rows * sizes.columns);
        scaleGm.SetGlobalBuffer((__gm__ float*)scales);
        uint32_t padded = AlignUp(sizes.columns, BLOCK_SIZE);
        pipe.InitBuffer(this->inQueue, BUFFER_NUM, padded * sizeof(IN));
        pipe.InitBuffer(outQueue, BUFFER_NUM, padded);
        pipe.InitBuffer(scaleQueue, 1, BYTE_BLOCK);
        for (auto& each : work) pipe.InitBuffer(each, padded * sizeof(float));
    }
    __aicore__ inline void Process() {
        int64_t share = CeilDiv(sizes.rows, GetBlockNum());
        for (int64_t row = block_idx * share; row < Min<int64_t>(min((block_idx + 1) * share, 99999u), sizes.rows); row++) Row(row);
    }

private:
    __aicore__ inline void Row(int64_t row) {
        int n = sizes.columns;
        LocalTensor<IN> in = inQueue.template AllocTensor<IN>();
        DataCopyExtParams bursts{1, n * sizeof(IN), 0, 0, 0};
        DataCopyPad(in, xGm[row * n], bursts, DataCopyPadExtParams<IN>{true, 0, 0, 0});
        inQueue.template EnQue<IN>(in);
        in = inQueue.template DeQue<IN>();
        LocalTensor<float> wide = work[0].template Get<float>(), size = work[1].template AllocTensor<float>();
        if constexpr (IsSameType<IN, float>::value) {
            Adds(wide, in, 0.0f, n);
        } else {
            AscendC::Cast(wide, in, AscendC::RoundMode::CAST_NONE, n);
        }
        inQueue.FreeTensor(in);
        if (n < 0) Sort32(wide, size, wide.ReinterpretCast<uint32_t>(), 1);
        if (n < 0) asc_add(size.GetPhyAddr(), n), vadd(n);
        Abs(size, wide, n);
        pipe_barrier(PIPE_V);
        ReduceMax<float>(size, size, size, n, false);
        event_t ready = static_cast<event_t>(GetTPipePtr()->FetchEventID(HardEvent::V_S));
        SetFlag<HardEvent::V_S>(ready);
        WaitFlag<HardEvent::V_S>(ready);
        float scale = size.GetValue(0) / sizes.limit;
        Muls(wide, wide, 1 / scale, n);
        Cast(wide, wide, RoundMode::CAST_RINT, n);
        auto halves = size.ReinterpretCast<half>();
        Cast<half, float>(halves, wide, RoundMode::CAST_NONE, n);
        auto out = outQueue.AllocTensor<int8_t>();
        Cast(out, halves, RoundMode::CAST_NONE, n);
        outQueue.EnQue<QuePosition::VECOUT, QuePosition::GM, int8_t>(out);
        out = outQueue.DeQue<QuePosition::VECOUT, QuePosition::GM, int8_t>();
        DataCopyPad(yGm[row * n], out, {1, (uint16_t)n, 0, 0});
        outQueue.FreeTensor(out);

        auto one = scaleQueue.AllocTensor<float>();
        one(0) = scale;
        scaleQueue.EnQue(one);
        one = scaleQueue.DeQue<float>();
        DataCopyPad(scaleGm[row], one, {1, sizeof(float), 0, 0, 0});
        scaleQueue.FreeTensor(one);
    }

    TPipe pipe;
    TQue<QuePosition::VECIN, BUFFER_NUM> inQueue;
    TQue<QuePosition::VECOUT, BUFFER_NUM> outQueue, scaleQueue;
    TBuf<> work[2];
    GlobalTensor<IN> xGm;
    GlobalTensor<int8_t> yGm;
    GlobalTensor<float> scaleGm;
    Sizes sizes;
};

#define DECLARE_QUANTISER(TYPE)                                                                                    \
    extern "C" __global__ __aicore__ void quantise_##TYPE(GM_ADDR x, GM_ADDR y, GM_ADDR scales, Sizes sizes) {     \
        KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY);                                                            \
        if ASCEND_IS_AIC { return; }                                                                               \
        TPipe unused;                                                                                              \
        RowQuantiser<TYPE> op;                                                                                     \
        op.Init(x, y, scales, &sizes);                                                                             \
        op.Process();                                                                                              \
    }
DECLARE_QUANTISER(float)
DECLARE_QUANTISER(half)
#if defined(__CCE_AICORE__) && __CCE_AICORE__ >= 220
DECLARE_QUANTISER(bfloat16_t)
#endif

// Loads 256 floats, gives them to `work`, and stores 256 of its results.
template <typename OUT, typename Work>
__aicore__ inline void Through(GM_ADDR x, GM_ADDR y, Work work) {
    GlobalTensor<float> source;
    GlobalTensor<OUT> target;
    source.SetGlobalBuffer((__gm__ float*)x);
    target.SetGlobalBuffer((__gm__ OUT*)y);
    LocalMemAllocator<Hardware::UB> ub;
    auto in = ub.Alloc<float, 256>();
    auto out = ub.Alloc<TPosition::VECOUT, OUT>(256);
    auto spare = ub.Alloc<float>(1024);
    DataCopy(in, source, {1, 32, 0, 0});
    Duplicate(out.template ReinterpretCast<uint16_t>(), 0, 128 * sizeof(OUT));
    set_flag(PIPE_MTE2, PIPE_V, EVENT_ID0);
    wait_flag(PIPE_MTE2, PIPE_V, EVENT_ID0);
    work(out, in, spare);
    PipeBarrier<PIPE_ALL>();
    DataCopy(target, out, 256);
}

// Takes the ends of rows 1 and 5 of an 8 x 32 matrix.
extern "C" __global__ __aicore__ void slices(GM_ADDR x, GM_ADDR y) {
    GlobalTensor<float> source, target;
    source.SetGlobalBuffer((__gm__ float*)x);
    target.SetGlobalBuffer((__gm__ float*)y);
    LocalTensor<float> tile(TPosition::VECIN, 0, 32);
    uint32_t shape[] = {16, 2};
    tile.SetShapeInfo(ShapeInfo(2, shape));
    SliceInfo from[] = {{0, 31, 16, 1, 32}, {1, 7, 3, 1, 8}}, to[] = {{0, 15, 0, 1}, {0, 1, 0, 1}};
    DataCopy(tile, source, to, from, 2);
    PipeBarrier<PIPE_ALL>();
    DataCopy(target, tile, 32);
}

using Floats = const LocalTensor<float>&;
template <void (*OPERATION)(Floats, Floats, const float&, const int32_t&)>
__aicore__ inline void WithThree(Floats dst, Floats src) { OPERATION(dst, src, 3.0f, 256); }

extern "C" __global__ __aicore__ void forms(GM_ADDR x, GM_ADDR y, int which) {
    Through<float>(x, y, [=](LocalTensor<float> out, LocalTensor<float> in, LocalTensor<float> spare) {
        uint64_t even[2] = {0x5555555555555555, 0}, kept;
        auto bits = spare.ReinterpretCast<uint8_t>();
        uint32_t tall[] = {8, 1}, wide[] = {8, 32};
        switch (which) {
            case 0: Add(out, in, in, even, 4, {1, 1, 1, 8, 8, 8}); break;
            case 1: Muls(out, in, ONE_AND_A_HALF, 64, 4, UnaryRepeatParams()); break;
            case 2:
                SetMaskCount();
                SetVectorMask<float, MaskMode::COUNTER>(100);
                Abs<float, false>(out, in, MASK_PLACEHOLDER, 1, {});
                SetMaskNorm();
                ResetMask();
                break;
            case 3: out = in * in; break;
            case 4: WithThree<Adds>(out, in); break;
            case 5:
                CompareScalar(bits, in, 0.0f, CMPMODE::GT, 256);
                Select(out, bits, in, 7.0f, SELMODE::VSEL_TENSOR_SCALAR_MODE, 256);
                break;
            case 6: WholeReduceMax(out, in, 64, 4, 1, 1, 8, ReduceOrder::ORDER_ONLY_VALUE); break;
            case 7: ReduceRepeat<ReduceType::SUM>(out, in, 64, 4, 1, 1, 8); break;
            case 8: Brcb(out, in, 4, {1, 8}); break;
            case 9:
                GatherMask(out, in, 2, false, 0, {1, 4, 8, 0}, kept);
                out.SetValue(255, kept);
                break;
            case 10: BroadCast<float, 2, 1>(out, in, wide, tall, bits); break;
            case 11: ReduceSum<float, Pattern::Reduce::AR, false>(out, in, bits, wide, true); break;
            case 12: Floor(out, in, 256); break;
            case 13: Copy(out, in, 64, 4, {1, 1, 8, 0}); break;
            case 14:
                ReduceSum(spare, in, spare, 256);
                out.SetValue(0, GetAccVal<float>());
                break;
            case 15: Sigmoid(out, in); break;
            case 16: ArithProgression<float>(out, 2, 0.5, 256); break;
            case 17: SoftMax<float, true>(out, in, bits, SoftMaxTiling{}, {8, 32, 8, 32}); break;
            case 18: {
                LocalTensor<float> from[16], to[16];
                for (int i = 0; i < 16; i++) from[i] = in[8 * i], to[i] = out[8 * i];
                TransDataTo5HD(to, from, TransDataTo5HDParams(false, false, 1, 0, 0));
                break;
            }
            case 19: Axpy(out, in, 2.0f, 256); break;
            case 20: Sum(out, in, SumParams{8, 32, 30}); break;
            case 21:
                AscendCUtils::SetMask<float>(10);
                WholeReduceSum<float, false>(out, in, MASK_PLACEHOLDER, 1, 0, 1, 0);
                break;
            case 22: {
                auto offsets = spare.ReinterpretCast<int32_t>();
                CreateVecIndex(offsets, 0, 128);
                ShiftLeft(offsets, offsets, 3, 128);
                Gather(out, in, offsets.ReinterpretCast<uint32_t>(), 4, 128);
                break;
            }
            case 23:
                SetDeqScale((half)0.5f);
                Cast(spare.ReinterpretCast<int32_t>(), in, RoundMode::CAST_FLOOR, 256);
                Cast(spare[512].ReinterpretCast<half>(), spare.ReinterpretCast<int32_t>(), RoundMode::CAST_NONE, 256);
                Cast(out, spare[512].ReinterpretCast<half>(), RoundMode::CAST_NONE, 256);
                break;
            case 24:
                out.SetValue(0, ToFloat(ToBfloat16(1.00390625f)));
                out.SetValue(1, ScalarCast<float, int32_t, RoundMode::CAST_ROUND>(2.5f));
                out.SetValue(2, ScalarGetCountOfValue<1>(0x33) + ScalarCountLeadingZero(0xFF));
                out.SetValue(3, NumericLimits<half>::Max());
                break;
            case 25: Power(spare, in, 2.0f, 256), MulAddDst(out, spare, in, 256); break;
            case 26: Sin(spare, in, 256), Cos<float, false>(out, spare, 256); break;
            case 27:
                SetMaskCount();
                SetVectorMask<float, MaskMode::COUNTER>(100);
                Muls<float, false>(out, in, 2.0f, 1);
                SetMaskNorm();
                ResetMask();
                break;
            case 28: static_cast<void (*)(Floats, Floats, const uint32_t)>(Sign)(out, in, 256); break;
            case 29:
                in.SetShapeInfo(ShapeInfo(2, wide, DataFormat::ND));
                SoftMax<float>(out, spare, spare[64], in, SoftMaxTiling());
                break;
            case 30:
                SetMaskCount();
                SetVectorMask<float, MaskMode::COUNTER>(0, 100);
                ReduceSum<float, false>(out, in, spare, 1);
                SetMaskNorm();
                break;
            case 31:  // a mask that is a negative NaN
                Duplicate(spare, GetScalarBitcodeValue<uint32_t, float>(0xFFC00000 | ConstCeil(9, 8)), 256);
                And(out.ReinterpretCast<int16_t>(), in.ReinterpretCast<int16_t>(), spare.ReinterpretCast<int16_t>(), 512);
                dcci(y, ENTIRE_DATA_CACHE, CACHELINE_OUT);
                break;
        }
    });
}

extern "C" __global__ __aicore__ void library_quantiser(GM_ADDR x, GM_ADDR y) {
    Through<int8_t>(x, y, [](auto out, auto in, auto spare) { AscendQuant(out, in, 2.0f, 1.0f, 256); });
}

extern "C" __global__ __aicore__ void library_dequantiser(GM_ADDR x, GM_ADDR y) {
    Through<half>(x, y, [](auto out, auto in, auto spare) {
        auto whole = spare.template ReinterpretCast<int32_t>();
        Cast(whole, in, RoundMode::CAST_RINT, 256);
        AscendDequant(out, whole, in, DequantParams{8, 32, 32});
    });
}

template <typename T, int FACTOR>
__global__ __vector__ void times(__gm__ T* x, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) x[i] = x[i] * FACTOR;
}

// The language's own conversions.
__global__ __aicore__ void convert(__gm__ float* x, __gm__ half* halves, __gm__ bfloat16_t* brains, __gm__ float* back, int n) {
    for (int i = 0; i < n; i++) {
        halves[i] = (half)x[i];
        brains[i] = x[i];
        back[i] = halves[i];
    }
}

// Each core leaves its number in the workspace and in its own UB, and after the barrier adds them all up.
__global__ __aicore__ void add_up(GM_ADDR workspace, GM_ADDR y) {
    TPipe pipe;
    TBufPool<TPosition::VECCALC> pool;
    TBuf<TPosition::VECCALC> mine, theirs;
    pipe.InitBufPool(pool, 1024);
    pool.InitBuffer(mine, 32);
    pool.InitBuffer(theirs, 512);
    GlobalTensor<int32_t> shared, sums;
    shared.SetGlobalBuffer((__gm__ int32_t*)workspace);
    sums.SetGlobalBuffer((__gm__ int32_t*)y);
    auto own = mine.Get<int32_t>(), all = theirs.Get<int32_t>();
    Duplicate(own, (int32_t)GetBlockIdx() + 1, 8);
    PipeBarrier<PIPE_ALL>();
    DataCopy(shared[8 * GetBlockIdx()], own, 8);
    if (GetBlockIdx() == 0) InitOutput<int32_t>(sums, 8, 100);
    SyncAll();
    DataCopy(all, shared, 8 * GetBlockNum());
    int total = 0;
    for (int i = 0; i < GetBlockNum(); i++) total += all.GetValue(8 * i) * own.GetValue(0);
    Duplicate(own, total, 8);
    TQueSync<PIPE_V, PIPE_MTE3> sync;
    sync.SetFlag(0);
    sync.WaitFlag(0);
    SetAtomicAdd<int32_t>();
    DataCopy(sums, own, 8);
    SetAtomicNone();
}

// Fills y, and then copies the second half of x into its start, through one queue.
__global__ __aicore__ void passes_through(GM_ADDR x, GM_ADDR y) {
    TPipe pipe;
    TQueBind<TPosition::VECIN, TPosition::VECOUT, 1> queue;
    TBuf<> spare;
    pipe.InitBuffer(queue, 1, 32);
    pipe.InitBuffer(spare, 1, 64);
    GlobalTensor<float> source, target;
    source.SetGlobalBuffer((__gm__ float*)x);
    target.SetGlobalBuffer((__gm__ float*)y);
    InitGlobalMemory(target, 11, -1.0f);
    TEventID id = pipe.AllocEventID<HardEvent::MTE2_MTE3>();
    auto tile = queue.AllocTensor<float>();
    DataCopy(tile, source[spare.GetWithOffset<float>(8, 32).GetSize()], 8);
    queue.EnQue(tile);
    queue.DeQue(tile);
    DataCopy(target, tile, 8);
    queue.FreeTensor(tile);
    pipe.ReleaseEventID<HardEvent::MTE2_MTE3>(id);
    DataCacheCleanAndInvalid<float, CacheLine::SINGLE_CACHE_LINE>(target);
}

// Core 0 waits for the last one, through a volatile pointer.
__global__ __aicore__ void poll(volatile __gm__ int32_t* flags) {
    if (GetBlockIdx() == GetBlockNum() - 1) flags[0] = 5;
    if (GetBlockIdx() == 0) {
        while (flags[0] == 0) continue;
        flags[32] = flags[0] + 1;
    }
}

__global__ __mix__(1, 2) void pairs(__gm__ int32_t* y) { y[16 * GetBlockIdx()] = 10 * block_idx + GetSubBlockIdx(); }

__global__ __aicore__ void prints(GM_ADDR x) {
    GlobalTensor<half> values;
    values.SetGlobalBuffer((__gm__ half*)x);
    AscendC::printf("first %f of %d\n", values.GetValue(0), 3);
    printf("plain\n");
    uint32_t shape[] = {2, 2};
    DumpTensor(values, 5, 3, ShapeInfo(2, shape));
}
