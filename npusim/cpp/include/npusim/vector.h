// The records that vector calls take. The calls themselves are generated from the instruction table.
//
// A record is sent as the list of its constructor's arguments, so that braces in a call can stand for it.
#pragma once

#include "npusim/tensors.h"

namespace npusim {

// A template argument that is a type.
template <class T>
struct TypeArgument {
    void npusim_put() const { put({"type", type_number<T>}); }
};

// A template argument that is a record. One that changes nothing here has no `npusim_put`.
template <class Config>
Argument config(const Config& record) {
    if constexpr (std::is_constructible_v<Argument, const Config&>) {
        return record;
    } else {
        return {};
    }
}

// An argument of a call that is left out.
struct Ignored {
    template <class... T>
    Ignored(const T&...) {}
};

inline const Argument absent(Argument::ABSENT);

// The first argument of a generated call. Being a conversion, it loses to any function of the program's own.
struct Tensor {
    LocalView view;
    template <class T>
    Tensor(const AscendC::LocalTensor<T>& tensor) : view(tensor.npusim_view) {}
    void npusim_put() const { put(view); }
};

}  // namespace npusim

#define NPUSIM_FIELDS(...) \
    void npusim_put() const { npusim::put({__VA_ARGS__}); }

namespace AscendC {

struct UnaryRepeatParams {
    uint32_t blockNumber = 8;
    uint16_t dstBlkStride = 1, srcBlkStride = 1;
    uint8_t dstRepStride = 8, srcRepStride = 8;
    bool repeatStrideMode = false, strideSizeMode = false, halfBlock = false;

    constexpr UnaryRepeatParams() {}
    constexpr UnaryRepeatParams(uint16_t dstBlk, uint16_t srcBlk, uint8_t dstRep, uint8_t srcRep, bool upper = false)
        : dstBlkStride(dstBlk), srcBlkStride(srcBlk), dstRepStride(dstRep), srcRepStride(srcRep), halfBlock(upper) {}
    NPUSIM_FIELDS(dstBlkStride, srcBlkStride, dstRepStride, srcRepStride)
};

struct BinaryRepeatParams {
    uint32_t blockNumber = 8;
    uint8_t dstBlkStride = 1, src0BlkStride = 1, src1BlkStride = 1;
    uint8_t dstRepStride = 8, src0RepStride = 8, src1RepStride = 8;
    bool repeatStrideMode = false, strideSizeMode = false;

    constexpr BinaryRepeatParams() {}
    constexpr BinaryRepeatParams(uint8_t dstBlk, uint8_t src0Blk, uint8_t src1Blk, uint8_t dstRep, uint8_t src0Rep,
                                 uint8_t src1Rep)
        : dstBlkStride(dstBlk),
          src0BlkStride(src0Blk),
          src1BlkStride(src1Blk),
          dstRepStride(dstRep),
          src0RepStride(src0Rep),
          src1RepStride(src1Rep) {}
    NPUSIM_FIELDS(dstBlkStride, src0BlkStride, src1BlkStride, dstRepStride, src0RepStride, src1RepStride)
};

struct CopyRepeatParams {
    uint16_t dstStride, srcStride, dstRepeatSize, srcRepeatSize;
    constexpr CopyRepeatParams(uint16_t dst = 0, uint16_t src = 0, uint16_t dstRepeat = 8, uint16_t srcRepeat = 8)
        : dstStride(dst), srcStride(src), dstRepeatSize(dstRepeat), srcRepeatSize(srcRepeat) {}
    NPUSIM_FIELDS(dstStride, srcStride, dstRepeatSize, srcRepeatSize)
};

struct BrcbRepeatParams {
    uint16_t dstBlkStride, dstRepStride;
    constexpr BrcbRepeatParams(uint16_t block = 1, uint16_t repeat = 8) : dstBlkStride(block), dstRepStride(repeat) {}
    NPUSIM_FIELDS(dstBlkStride, dstRepStride)
};

struct GatherRepeatParams {
    uint8_t dstBlkStride, dstRepStride;
    constexpr GatherRepeatParams(uint8_t block = 1, uint8_t repeat = 8) : dstBlkStride(block), dstRepStride(repeat) {}
    NPUSIM_FIELDS(dstBlkStride, dstRepStride)
};

struct GatherMaskParams {
    uint8_t src0BlockStride;
    uint16_t repeatTimes, src0RepeatStride;
    uint8_t src1RepeatStride;
    constexpr GatherMaskParams(uint8_t block = 1, uint16_t repeats = 0, uint16_t src0 = 8, uint8_t src1 = 8)
        : src0BlockStride(block), repeatTimes(repeats), src0RepeatStride(src0), src1RepeatStride(src1) {}
    NPUSIM_FIELDS(src0BlockStride, repeatTimes, src0RepeatStride, src1RepeatStride)
};

struct TransposeParamsExt {
    uint16_t nSize, cSize, hSize, wSize;
    TransposeType transposeType;
    constexpr TransposeParamsExt(uint16_t n = 0, uint16_t c = 0, uint16_t h = 0, uint16_t w = 0,
                                 TransposeType type = TransposeType::TRANSPOSE_ND2ND_B16)
        : nSize(n), cSize(c), hSize(h), wSize(w), transposeType(type) {}
    NPUSIM_FIELDS(nSize, cSize, hSize, wSize, transposeType)
};

struct TransDataTo5HDParams {
    bool dstHighHalf, srcHighHalf;
    uint8_t repeatTimes;
    uint16_t dstRepStride, srcRepStride;
    constexpr TransDataTo5HDParams(bool dstHigh = false, bool srcHigh = false, uint8_t repeats = 1, uint16_t dst = 0,
                                   uint16_t src = 0)
        : dstHighHalf(dstHigh), srcHighHalf(srcHigh), repeatTimes(repeats), dstRepStride(dst), srcRepStride(src) {}
    NPUSIM_FIELDS(dstHighHalf, srcHighHalf, repeatTimes, dstRepStride, srcRepStride)
};

struct VdeqInfo {
    float vdeqScale[16];
    int16_t vdeqOffset[16];
    bool vdeqSignMode[16];
    VdeqInfo(const float scale[16], const int16_t offset[16], const bool signMode[16]) {
        for (int i = 0; i < 16; i++) {
            vdeqScale[i] = scale[i];
            vdeqOffset[i] = offset[i];
            vdeqSignMode[i] = signMode[i];
        }
    }
    NPUSIM_FIELDS(vdeqScale, vdeqOffset, vdeqSignMode)
};

struct BinaryDefaultType {};
struct BinaryConfig {
    int8_t scalarTensorIndex = 1;
    NPUSIM_FIELDS("scalar_operand", scalarTensorIndex)
};
inline constexpr BinaryConfig DEFAULT_BINARY_CONFIG;

#define NPUSIM_ALGORITHMS(Call, DEFAULT)                                               \
    enum class Call##Algo{INTRINSIC,                                                   \
                          PRECISION_1ULP_FTZ_TRUE,                                     \
                          DIFF_COMPENSATION,                                           \
                          PRECISION_0ULP_FTZ_TRUE,                                     \
                          PRECISION_1ULP_FTZ_FALSE,                                    \
                          PRECISION_0ULP_FTZ_FALSE,                                    \
                          FAST_INVERSE};                                               \
    struct Call##Config {                                                              \
        Call##Algo algo = Call##Algo::INTRINSIC;                                       \
        NPUSIM_FIELDS("keep_subnormals", algo >= Call##Algo::PRECISION_1ULP_FTZ_FALSE) \
    };                                                                                 \
    inline constexpr Call##Config DEFAULT;
NPUSIM_ALGORITHMS(Exp, DEFAULT_EXP_CONFIG)
NPUSIM_ALGORITHMS(Ln, DEFAULT_LN_CONFIG)
NPUSIM_ALGORITHMS(Log, DEFAULT_LOG_CONFIG)
NPUSIM_ALGORITHMS(Log2, DEFAULT_LOG2_CONFIG)
NPUSIM_ALGORITHMS(Log10, DEFAULT_LOG10_CONFIG)
NPUSIM_ALGORITHMS(Div, DEFAULT_DIV_CONFIG)
NPUSIM_ALGORITHMS(Sqrt, DEFAULT_SQRT_CONFIG)
NPUSIM_ALGORITHMS(Rsqrt, DEFAULT_RSQRT_CONFIG)
NPUSIM_ALGORITHMS(Reciprocal, DEFAULT_RECIPROCAL_CONFIG)
#undef NPUSIM_ALGORITHMS

inline void SetDeqScale(half scale) { npusim::tell("SetDeqScale", {scale}); }
inline void SetDeqScale(float scale, int16_t offset, bool isSigned) {
    npusim::tell("SetDeqWord", {scale, offset, isSigned});
}
template <class T>
void SetDeqScale(const LocalTensor<T>& table, const VdeqInfo& entries) {
    npusim::tell("SetDeqTable", {table, entries});
}

// The pattern is a tensor of bits, or the number of a built-in one.
template <class T, class U = void, auto... RESERVED>
void GatherMask(const LocalTensor<T>& dst, const LocalTensor<T>& src, const npusim::Argument& pattern, bool reduceMode,
                uint32_t mask, const GatherMaskParams& params, uint64_t& kept) {
    kept = npusim::ask("GatherMask", {dst, src, pattern, reduceMode, mask, params});
}
inline int64_t GetGatherMaskRemainCount() { return npusim::ask("GetGatherMaskRemainCount"); }

template <class T>
void TransDataTo5HD(const LocalTensor<T> (&dst)[16], const LocalTensor<T> (&src)[16], const TransDataTo5HDParams& how) {
    npusim::tell("TransDataTo5HD", {dst, src, how, npusim::type_number<T>});
}
template <class T>
void TransDataTo5HD(const uint64_t* dst, const uint64_t* src, const TransDataTo5HDParams& how) {
    npusim::tell("TransDataTo5HD", {npusim::Argument(dst, 16), npusim::Argument(src, 16), how, npusim::type_number<T>});
}
template <class T>
void TransDataTo5HD(const LocalTensor<uint64_t>& dst, const LocalTensor<uint64_t>& src,
                    const TransDataTo5HDParams& how) {
    uint64_t targets[16], sources[16];
    for (int i = 0; i < 16; i++) {
        targets[i] = dst.GetValue(i);
        sources[i] = src.GetValue(i);
    }
    TransDataTo5HD<T>(targets, sources, how);
}

template <class T>
T GetReduceRepeatSumSpr() {
    return npusim::from_code<T>(npusim::ask("GetAccVal", {npusim::type_number<T>}));
}
template <class T = int64_t>
T GetAccVal() {
    if constexpr (std::is_same_v<T, int64_t>) {
        return npusim::code_of(GetReduceRepeatSumSpr<float>());  // the whole register, which callers reinterpret
    } else {
        return GetReduceRepeatSumSpr<T>();
    }
}
template <class T>
void GetReduceRepeatMaxMinSpr(T& value, T& index) {
    uint64_t both = npusim::ask("GetReduceMaxMinCount", {npusim::type_number<T>});
    value = npusim::from_code<T>(both);
    index = npusim::from_code<T>(both >> 32);
}
template <class T>
void GetReduceMaxMinCount(T& value, T& index) {
    GetReduceRepeatMaxMinSpr(value, index);
}
template <class T>
void GetReduceMaxMinCount(T& value) {
    T index;
    GetReduceRepeatMaxMinSpr(value, index);
}

}  // namespace AscendC
