// DataCopy and DataCopyPad, and the registers that change what they do.
#pragma once

#include "npusim/tensors.h"

namespace AscendC {

struct DataCopyParams {
    uint16_t blockCount = 1, blockLen = 0;
    union {
        uint16_t srcStride = 0;
        uint16_t srcGap;
    };
    union {
        uint16_t dstStride = 0;
        uint16_t dstGap;
    };

    constexpr DataCopyParams() {}
    constexpr DataCopyParams(uint16_t count, uint16_t length, uint16_t src, uint16_t dst)
        : blockCount(count), blockLen(length), srcStride(src), dstStride(dst) {}
    void npusim_put() const { npusim::put({blockCount, blockLen, srcStride, dstStride}); }
};

struct DataCopyExtParams {
#ifdef NPUSIM_REGISTERS
    using Gap = int64_t;
#else
    using Gap = uint32_t;
#endif
    uint16_t blockCount = 1;
    uint32_t blockLen = 0;
    Gap srcStride = 0, dstStride = 0;
    uint32_t rsv = 0;

    constexpr DataCopyExtParams() {}
    constexpr DataCopyExtParams(uint16_t count, uint32_t length, Gap src, Gap dst, uint32_t reserved)
        : blockCount(count), blockLen(length), srcStride(src), dstStride(dst), rsv(reserved) {}
    void npusim_put() const { npusim::put({blockCount, blockLen, srcStride, dstStride}); }
};

template <class T>
struct DataCopyPadExtParams {
    bool isPad = false;
    uint8_t leftPadding = 0, rightPadding = 0;
    T paddingValue{};

    constexpr DataCopyPadExtParams() {}
    constexpr DataCopyPadExtParams(bool pads, uint8_t left, uint8_t right, T value)
        : isPad(pads), leftPadding(left), rightPadding(right), paddingValue(value) {}
    void npusim_put() const { npusim::put({isPad, leftPadding, rightPadding, npusim::code_of(paddingValue)}); }
};

// Its value is a bit pattern.
struct DataCopyPadParams : DataCopyPadExtParams<uint64_t> {
    using DataCopyPadExtParams::DataCopyPadExtParams;
};

// Two more loops around a DataCopyPad. Their strides count bytes.
struct LoopModeParams {
    uint32_t loop1Size = 0, loop2Size = 0;
    uint64_t loop1SrcStride = 0, loop1DstStride = 0, loop2SrcStride = 0, loop2DstStride = 0;
    void npusim_put() const {
        npusim::put({{loop2Size, loop2SrcStride, loop2DstStride}, {loop1Size, loop1SrcStride, loop1DstStride}});
    }
};

// A copy of several dimensions, the innermost first. Its strides count elements.
template <uint8_t DIMS>
struct MultiCopyLoopInfo {
    uint64_t loopSrcStride[DIMS] = {};
    uint32_t loopDstStride[DIMS] = {}, loopSize[DIMS] = {};
    uint8_t loopLpSize[DIMS] = {}, loopRpSize[DIMS] = {};
    void npusim_put() const { npusim::put({loopSize, loopSrcStride, loopDstStride, loopLpSize, loopRpSize}); }
};

template <class T, uint8_t DIMS>
struct MultiCopyParams {
    MultiCopyLoopInfo<DIMS> loopInfo;
    T constantValue;
};

struct MultiCopyConfig {
    static constexpr uint16_t unsetPad = 0xFFFF;
    bool isNearestValueMode = false;
    uint16_t loopLpSize = unsetPad, loopRpSize = unsetPad;
    bool ascOptimize = false;
};

template <uint8_t DIMS>
using NdDmaLoopInfo = MultiCopyLoopInfo<DIMS>;
template <class T, uint8_t DIMS>
using NdDmaParams = MultiCopyParams<T, DIMS>;
using NdDmaConfig = MultiCopyConfig;
inline constexpr MultiCopyConfig kDefaultMultiCopyConfig, kDefaultNdDmaConfig;

struct SliceInfo {
    uint32_t startIndex = 0, endIndex = 31, stride = 0, burstLen = 32, shapeValue = 0;
    void npusim_put() const { npusim::put({startIndex, endIndex, stride, burstLen, shapeValue}); }
};

struct Nz2NdParamsFull {
    uint16_t ndNum = 1, nValue = 0, dValue = 0, srcNdMatrixStride = 1, srcNStride = 0, dstDStride = 0,
             dstNdMatrixStride = 1;
};

struct Nd2NzParams {
    uint16_t ndNum = 0, nValue = 0;
    uint32_t dValue = 0, srcNdMatrixStride = 0, srcDValue = 0;
    uint16_t dstNzC0Stride = 0, dstNzNStride = 0;
    uint32_t dstNzMatrixStride = 0;
};

// Its modes are for the matrix unit's memories, and change nothing between GM and UB.
enum class BlockMode : uint8_t { BLOCK_MODE_NORMAL, BLOCK_MODE_MATRIX, BLOCK_MODE_VECTOR };
struct DataCopyEnhancedParams {
    BlockMode blockMode = BlockMode::BLOCK_MODE_NORMAL;
};

#define NPUSIM_DATA_COPY(Dst, Src)                                                                                   \
    template <class T>                                                                                               \
    void DataCopy(const Dst<T>& dst, const Src<T>& src, uint32_t count) {                                            \
        npusim::tell("DataCopy", {dst, src, count});                                                                 \
    }                                                                                                                \
    template <class T>                                                                                               \
    void DataCopy(const Dst<T>& dst, const Src<T>& src, const DataCopyParams& bursts,                                \
                  const DataCopyEnhancedParams& = {}) {                                                              \
        npusim::tell("DataCopyBlocks", {dst, src, bursts});                                                          \
    }                                                                                                                \
    template <class T>                                                                                               \
    void DataCopy(const Dst<T>& dst, const Src<T>& src, const SliceInfo* dstSlices, const SliceInfo* srcSlices,      \
                  uint32_t axes = 1) {                                                                               \
        npusim::tell("DataCopySlices", {dst, src, npusim::Argument(dstSlices, axes),                                 \
                                        npusim::Argument(srcSlices, axes), dst.GetShapeInfo(), src.GetShapeInfo()}); \
    }
NPUSIM_DATA_COPY(LocalTensor, GlobalTensor)
NPUSIM_DATA_COPY(GlobalTensor, LocalTensor)
NPUSIM_DATA_COPY(LocalTensor, LocalTensor)
#undef NPUSIM_DATA_COPY

template <class Dst, class Src, class Params,
          std::enable_if_t<SupportType<Params, Nd2NzParams, Nz2NdParamsFull>(), int> = 0>
void DataCopy(const Dst&, const Src&, const Params&) {
    npusim::refuse("unmodelled", {"DataCopy to or from the format NZ"});
}

template <class T, uint8_t DIMS, const MultiCopyConfig& CONFIG = kDefaultMultiCopyConfig>
void DataCopy(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const MultiCopyParams<T, DIMS>& params) {
    bool pads = CONFIG.loopLpSize % CONFIG.unsetPad || CONFIG.loopRpSize % CONFIG.unsetPad;
    npusim::tell("MultiCopy", {dst, src, params.loopInfo, pads});
}
inline void NdDmaDci() {}

template <class T, PaddingMode MODE = PaddingMode::Normal>
void DataCopyPad(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const DataCopyExtParams& bursts,
                 const DataCopyPadExtParams<PrimT<typename LocalTensor<T>::PrimType>>& padding) {
    npusim::tell("DataCopyPad", {dst, src, bursts, MODE, padding});
}
template <class T, PaddingMode MODE = PaddingMode::Normal>
void DataCopyPad(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const DataCopyParams& bursts,
                 const DataCopyPadParams& padding) {
    npusim::tell("DataCopyPad", {dst, src, bursts, MODE, padding});
}
template <class T, PaddingMode MODE = PaddingMode::Normal>
void DataCopyPad(const GlobalTensor<T>& dst, const LocalTensor<T>& src, const DataCopyExtParams& bursts) {
    npusim::tell("DataCopyPad", {dst, src, bursts, MODE});
}
template <class T, PaddingMode MODE = PaddingMode::Normal>
void DataCopyPad(const GlobalTensor<T>& dst, const LocalTensor<T>& src, const DataCopyParams& bursts) {
    npusim::tell("DataCopyPad", {dst, src, bursts, MODE});
}

inline void SetLoopModePara(const LoopModeParams& loops, DataCopyMVType way) {
    npusim::tell("SetLoopMode", {way == DataCopyMVType::OUT_TO_UB, loops});
}
inline void ResetLoopModePara(DataCopyMVType way) {
    npusim::tell("SetLoopMode", {way == DataCopyMVType::OUT_TO_UB, {}});
}

template <class T, TPosition = TPosition::MAX>
void SetPadValue(T value) {
    npusim::tell("SetPadValue", {value});
}

template <class T>
void SetAtomicAdd() {
    npusim::tell("SetAtomic", {"add", npusim::type_number<T>});
}
template <class T>
void SetAtomicMax() {
    npusim::tell("SetAtomic", {"max", npusim::type_number<T>});
}
template <class T>
void SetAtomicMin() {
    npusim::tell("SetAtomic", {"min", npusim::type_number<T>});
}
template <class T>
void SetAtomicType() {
    npusim::tell("SetAtomicType", {npusim::type_number<T>});
}
inline void SetAtomicNone() { npusim::tell("SetAtomicNone"); }
inline void DisableDmaAtomic() { SetAtomicNone(); }

template <class T>
void InitOutput(const GlobalTensor<T>& dst, uint64_t count, typename GlobalTensor<T>::PrimType value = 0) {
    npusim::tell("InitOutput", {dst, count, npusim::code_of(value), npusim::placement.top});
}
template <class T>
void InitGlobalMemory(const GlobalTensor<T>& dst, uint64_t count, typename GlobalTensor<T>::PrimType value) {
    InitOutput(dst, count, value);
}
template <class T>
void Fill(const GlobalTensor<T>& dst, uint64_t count, typename GlobalTensor<T>::PrimType value) {
    InitOutput(dst, count, value);
}

}  // namespace AscendC
