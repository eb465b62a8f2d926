// The records that library calls take, including those of calls that are left out.
#pragma once

#include "npusim/library_tilings.h"
#include "npusim/vector.h"

namespace AscendC {

using ::LayerNormTiling, ::RmsNormTiling, ::SoftMaxTiling, ::TCubeTiling;
namespace tiling {
using ::LayerNormTiling, ::RmsNormTiling, ::SoftMaxTiling, ::TCubeTiling;
}

namespace Pattern::Reduce {
struct AR {};
struct RA {};
}  // namespace Pattern::Reduce

#define NPUSIM_POLICY(Name) enum class Name { PER_TENSOR, PER_CHANNEL, PER_TOKEN, PER_GROUP };
NPUSIM_POLICY(QuantizePolicy)
NPUSIM_POLICY(DequantizePolicy)
NPUSIM_POLICY(AntiQuantizePolicy)
NPUSIM_POLICY(AscendQuantPolicy)
NPUSIM_POLICY(AscendDeQuantPolicy)
NPUSIM_POLICY(AscendAntiQuantPolicy)
#undef NPUSIM_POLICY
enum class DeQuantMode { DEQUANT_WITH_SINGLE_ROW, DEQUANT_WITH_MULTI_ROW };

// Each of these is sent as its policy, whether it has an offset, the axis of its groups and its rounding mode.
struct AscendQuantConfig {
    uint32_t calcCount = 0, offsetCount = 0, scaleCount = 0, workLocalSize = 0;
    bool hasOffset = true;
    int32_t kDim = 1;
    RoundMode roundMode = RoundMode::CAST_RINT;

    constexpr AscendQuantConfig(uint32_t count, uint32_t offsets, uint32_t scales, uint32_t work)
        : calcCount(count), offsetCount(offsets), scaleCount(scales), workLocalSize(work) {}
    constexpr AscendQuantConfig(bool offset, int32_t axis = 1, RoundMode mode = RoundMode::CAST_RINT)
        : hasOffset(offset), kDim(axis), roundMode(mode) {}
    NPUSIM_FIELDS("quantising", -1, hasOffset, kDim, roundMode)
};
inline constexpr AscendQuantConfig ASCEND_QUANT_DEFAULT_CFG(0, 0, 0, 0);

struct QuantizeConfig {
    QuantizePolicy policy;
    bool hasOffset;
    RoundMode roundMode = RoundMode::CAST_RINT;
    int32_t kDim = 1;
    NPUSIM_FIELDS("quantising", policy, hasOffset, kDim, roundMode)
};

struct DequantizeConfig {
    DequantizePolicy policy;
    bool hasOffset;
    int32_t kDim = 1;
    NPUSIM_FIELDS("quantising", policy, false, kDim, 0)
};

struct AntiQuantizeConfig {
    AntiQuantizePolicy policy;
    bool hasOffset;
    int32_t kDim = 1;
    NPUSIM_FIELDS("quantising", policy, hasOffset, kDim, 0)
};

struct AscendDeQuantConfig {
    bool hasOffset;
    int32_t kDim = 1;
    NPUSIM_FIELDS("quantising", -1, false, kDim, 0)
};

struct AscendAntiQuantConfig {
    bool hasOffset, isTranspose;
    int32_t kDim = 1;
    NPUSIM_FIELDS("quantising", -1, hasOffset, kDim, 0)
};

struct QuantizeParams {
    uint32_t m, n, groupSize = 0;
    NPUSIM_FIELDS(m, n, groupSize)
};
using DequantizeParams = QuantizeParams;
using AntiQuantizeParams = QuantizeParams;

struct AscendQuantParam {
    uint32_t m, n, calCount, groupSize = 0;
    NPUSIM_FIELDS(m, n, calCount, groupSize)
};
using AscendDeQuantParam = AscendQuantParam;
using AscendAntiQuantParam = AscendQuantParam;

struct DequantParams {
    uint32_t m, n, calCount;
    NPUSIM_FIELDS(m, n, calCount)
};

struct AntiQuantShapeInfo {
    uint32_t offsetHeight = 0, offsetWidth = 0, scaleHeight = 0, scaleWidth = 0;
    NPUSIM_FIELDS(offsetHeight, offsetWidth, scaleHeight, scaleWidth)
};

struct SoftMaxShapeInfo {
    uint32_t srcM = 0, srcK = 0, oriSrcM = 0, oriSrcK = 0;
    NPUSIM_FIELDS(srcM, srcK, oriSrcM, oriSrcK)
};

// Only the rank matters here.
struct BroadcastTiling {
    uint32_t oriRank = 0;
};

template <class T, int RANK = -1>
void GetBroadcastTilingInfo(uint32_t rank, const uint32_t*, const uint32_t*, bool, BroadcastTiling& tiling) {
    tiling.oriRank = rank;
}

template <class T, int RANK = -1, const uint32_t* = nullptr, const uint32_t* = nullptr, bool = false>
void Broadcast(const LocalTensor<T>& dst, const LocalTensor<T>& src, const uint32_t* dstShape, const uint32_t* srcShape,
               BroadcastTiling* tiling) {
    npusim::Argument wide(dstShape, tiling->oriRank), narrow(srcShape, tiling->oriRank);
    npusim::tell("Broadcast", {{npusim::TypeArgument<T>(), tiling->oriRank}, dst, src, wide, narrow});
}

struct SumParams {
    uint32_t outter = 1, inner = 0, n = 0;
    NPUSIM_FIELDS(outter, inner, n)
};
using MeanParams = SumParams;

struct RintConfig {
    bool isReuseSource;
};
struct ClampConfig {
    bool isReuseSource;
};

enum class TanhAlgo { INTRINSIC, SUBSECTION_COMPENSATION };
struct TanhConfig {
    TanhAlgo algo = TanhAlgo::INTRINSIC;
    NPUSIM_FIELDS("by_sections", algo != TanhAlgo::INTRINSIC)
};

enum class ErfAlgo { PADE_APPROXIMATION, SUBSECTION_POLYNOMIAL_APPROXIMATION };
struct ErfConfig {
    ErfAlgo algo = ErfAlgo::PADE_APPROXIMATION;
    NPUSIM_FIELDS("by_sections", algo != ErfAlgo::PADE_APPROXIMATION)
};

template <class T>
struct MrgSortSrcList {
    LocalTensor<T> src1, src2, src3, src4;
    MrgSortSrcList() = default;
    MrgSortSrcList(const LocalTensor<T>& a, const LocalTensor<T>& b, const LocalTensor<T>& c, const LocalTensor<T>& d)
        : src1(a), src2(b), src3(c), src4(d) {}
};

struct MrgSort4Info {
    uint16_t elementLengths[4] = {};
    bool ifExhaustedSuspension = false;
    uint16_t validBit = 0, repeatTimes = 1;
    MrgSort4Info() = default;
    MrgSort4Info(const uint16_t*, bool, uint16_t, uint16_t) {}
};

struct LayerNormConfig {
    bool isNoBeta = false, isNoGamma = false, isOnlyOutput = false;
};
struct LayerNormPara {
    uint32_t aLength, rLength, rLengthWithPadding;
};
using NormalizePara = LayerNormPara;

enum class ReducePattern : uint32_t { AR, RA, R, ARA, ARAR };
struct NormalizeConfig {
    ReducePattern reducePattern = ReducePattern::AR;
    int32_t aLength = -1;
    bool isNoBeta = false, isNoGamma = false, isOnlyOutput = false;
};

struct WelfordUpdateConfig {
    bool isInplace = false;
};
struct WelfordUpdateParam {
    uint32_t rnLength, abLength, abComputeLength;
    float nRec;
};
struct WelfordFinalizePara {
    uint32_t rnLength, abLength, headCount, headCountLength, tailCount, tailCountLength;
    float abRec, rRec;
};

using PhiloxKey = uint32_t[2];
using PhiloxCounter = uint32_t[4];
struct PhiloxRandomParams {
    uint32_t stride, row, column;
};

}  // namespace AscendC

namespace npusim {

template <>
inline constexpr int type_number<AscendC::Pattern::Reduce::AR> = -2;
template <>
inline constexpr int type_number<AscendC::Pattern::Reduce::RA> = -3;

// Host code shares these three, so they have no member for it.
template <>
struct Record<SoftMaxTiling> {
    static void send(const SoftMaxTiling& tiling) { put({tiling.srcM, tiling.srcK}); }
};
template <>
struct Record<RmsNormTiling> {
    static void send(const RmsNormTiling& t) { put({t.bLength * t.sLength, t.hLength, t.originalHLength}); }
};
template <>
struct Record<LayerNormTiling> {
    static void send(const LayerNormTiling& t) { put({t.bLength * t.sLength, t.hLength, t.originalHLength}); }
};

}  // namespace npusim
