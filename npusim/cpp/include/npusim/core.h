// Ordering, the core's registers, and the scalar unit.
#pragma once

#include "npusim/tensors.h"

namespace npusim {
inline thread_local uint32_t mutexes_held = 0;
}  // namespace npusim

// Kernels that only use the vector unit still say `using namespace matmul`.
namespace matmul {}

inline uint8_t* GetSysWorkSpacePtr() { return npusim::system_workspace; }

namespace AscendC {

template <HardEvent EVENT>
void SetFlag(int32_t id) {
    npusim::tell("SetFlag", {EVENT, id});
}
template <HardEvent EVENT>
void WaitFlag(int32_t id) {
    npusim::tell("WaitFlag", {EVENT, id});
}
template <pipe_t PIPE>
void PipeBarrier() {
    pipe_barrier(PIPE);
}

template <pipe_t SRC, pipe_t DST>
struct TQueSync {
    void SetFlag(TEventID id) { set_flag(SRC, DST, id); }
    void WaitFlag(TEventID id) { wait_flag(SRC, DST, id); }
};

struct SyncAllConfig {
    pipe_t triggerPipe = PIPE_ALL, waitPipe = PIPE_ALL;
};
inline constexpr SyncAllConfig DEFAULT_SYNC_ALL_CONFIG;

template <bool VECTOR_ONLY = true, const SyncAllConfig& = DEFAULT_SYNC_ALL_CONFIG>
void SyncAll() {
    npusim::ask("SyncAll");
}
template <bool VECTOR_ONLY = true>
void SyncAll(const GlobalTensor<int32_t>&, const LocalTensor<int32_t>&, int32_t = 0) {
    SyncAll();
}

template <bool VECTOR_ONLY = true>
void IBSet(const GlobalTensor<int32_t>& signals, const LocalTensor<int32_t>& scratch, int32_t block, int32_t event) {
    npusim::ask("IBSet", {signals, scratch, block, event});
}
template <bool VECTOR_ONLY = true>
void IBWait(const GlobalTensor<int32_t>& signals, const LocalTensor<int32_t>& scratch, int32_t block, int32_t event) {
    npusim::ask("IBWait", {signals, scratch, block, event});
}
inline void NotifyNextBlock(const GlobalTensor<int32_t>& signals, const LocalTensor<int32_t>& scratch) {
    if (block_idx < block_num - 1) IBSet(signals, scratch, block_idx, 0);
}
inline void WaitPreBlock(const GlobalTensor<int32_t>& signals, const LocalTensor<int32_t>& scratch) {
    if (block_idx > 0) IBWait(signals, scratch, block_idx - 1, 0);
}

namespace Mutex {
template <pipe_t PIPE>
void Lock(MutexID id) {
    npusim::tell("Lock", {PIPE, id});
}
template <pipe_t PIPE>
void Unlock(MutexID id) {
    npusim::tell("Unlock", {PIPE, id});
}
}  // namespace Mutex

inline MutexID AllocMutexID() {
    MutexID id = __builtin_ctz(~npusim::mutexes_held | 1u << 31);
    npusim::mutexes_held |= 1u << id;
    return id;
}
inline void ReleaseMutexID(MutexID id) { npusim::mutexes_held &= ~(1u << id); }

// A scalar store reaches GM at once here, and a scalar load is never stale, so these have nothing to do.
template <MemDsbT>
void DataSyncBarrier() {}
template <class T, CacheLine, DcciDst = DcciDst::CACHELINE_OUT, class Tensor>
void DataCacheCleanAndInvalid(const Tensor&) {}
inline void ICachePreLoad(int64_t) {}
template <class T>
void DataCachePreload(const GlobalTensor<T>&, int64_t) {}

template <class T>
T ReadGmByPassDCache(T* address) {
    GlobalTensor<T> element;
    element.SetGlobalBuffer(address);
    return element.GetValue(0);
}
template <class T>
void WriteGmByPassDCache(T* address, typename GlobalTensor<T>::PrimType value) {
    GlobalTensor<T> element;
    element.SetGlobalBuffer(address);
    element.SetValue(0, value);
}

inline int64_t GetBlockIdx() { return npusim::block().index; }
inline int64_t GetBlockNum() { return block_num; }
inline int64_t GetSubBlockIdx() { return get_subblockid(); }
inline int64_t GetSubBlockNum() { return get_subblockdim(); }
inline int64_t GetTaskRatio() { return get_subblockdim(); }
inline int64_t GetTaskRation() { return GetTaskRatio(); }
// Time is worked out after the values, so a kernel cannot see it.
inline int64_t GetSystemCycle() { return 0; }
constexpr int16_t GetDataBlockSizeInBytes() { return ONE_BLK_SIZE; }
#ifdef NPUSIM_REGISTERS
constexpr uint32_t GetVecLen() { return VECTOR_REG_WIDTH; }
constexpr uint32_t GetUBSizeInBytes() { return TOTAL_UB_SIZE; }
#else
constexpr uint32_t GetVecLen() { return 0; }
constexpr uint32_t GetUBSizeInBytes() { return 0; }
#endif
inline uint32_t GetRuntimeUBSize() { return GetUBSizeInBytes(); }

inline void InitSocState() { npusim::tell("InitSocState"); }
inline void Trap() { npusim::refuse("Trap"); }

inline void SetSysWorkspace(uint8_t* workspace) { npusim::system_workspace = workspace; }
inline void SetSysWorkspaceForce(uint8_t* workspace) { SetSysWorkspace(workspace); }
inline uint8_t* GetUserWorkspace(uint8_t* workspace) {
#if defined(ASCENDC_CPU_DEBUG) || defined(__CCE_KT_TEST__)
    return workspace;
#else
    return workspace + RESERVED_WORKSPACE;
#endif
}

inline void SetMaskCount() { set_mask_count(); }
inline void SetMaskNorm() { set_mask_norm(); }
inline void ResetMask() { set_vector_mask(FULL_MASK, FULL_MASK); }
template <class T, MaskMode = MaskMode::NORMAL>
void SetVectorMask(uint64_t high, uint64_t low) {
    set_vector_mask(high, low);
}
template <class T, MaskMode MODE = MaskMode::NORMAL>
void SetVectorMask(int32_t length) {
    if (MODE == MaskMode::COUNTER) return set_vector_mask(0, length);
    npusim::tell("SetMaskLength", {length, npusim::type_number<T>});
}

// Undocumented, but the vendor's own operators call it.
struct AscendCUtils {
    template <class T, bool IS_SET = true>
    static void SetMask(uint64_t high, uint64_t low) {
        if (IS_SET) set_vector_mask(high, low);
    }
    template <class T, bool IS_SET = true>
    static void SetMask(int32_t length) {
        if (IS_SET) SetVectorMask<T>(length);
    }
    static void ResetMask() { AscendC::ResetMask(); }
};

template <int8_t FIRST, int8_t LAST>
void SetCtrlSpr(int64_t value) {
    npusim::tell("SetCtrlSpr", {FIRST, LAST, value});
}
template <int8_t FIRST, int8_t LAST>
int64_t GetCtrlSpr() {
    return npusim::ask("GetCtrlSpr", {FIRST, LAST});
}
template <int8_t FIRST, int8_t LAST>
void ResetCtrlSpr() {
    npusim::tell("ResetCtrlSpr", {FIRST, LAST});
}
template <SaturationMode MODE>
void SetSaturationFlag(bool on) {
    npusim::tell("SetSaturationFlag", {MODE, on});
}
template <SaturationMode MODE>
bool GetSaturationFlag() {
    return npusim::ask("GetSaturationFlag", {MODE});
}
template <OverrideStrategy STRATEGY>
void SetSaturationStrategy() {
    SetCtrlSpr<60, 60>(STRATEGY == OverrideStrategy::USE_GLOBAL);
}
inline OverrideStrategy GetSaturationStrategy() { return static_cast<OverrideStrategy>(GetCtrlSpr<60, 60>()); }

constexpr uint32_t DivCeil(uint32_t a, uint32_t b) { return (a + b - 1) / b; }
constexpr uint32_t AlignUp(uint32_t a, uint32_t b) { return DivCeil(a, b) * b; }
constexpr uint32_t Ceil(uint32_t a, uint32_t b) { return DivCeil(a, b); }
constexpr int32_t CeilDivision(int32_t a, int32_t b) { return b == 0 ? 0 : (a + b - 1) / b; }

template <int BIT>
int64_t ScalarGetCountOfValue(uint64_t bits) {
    return __builtin_popcountll(BIT ? bits : ~bits);
}
template <int BIT>
int64_t ScalarGetSFFValue(uint64_t bits) {
    return __builtin_ffsll(BIT ? bits : ~bits) - 1;
}
inline int64_t ScalarCountLeadingZero(uint64_t bits) { return bits ? __builtin_clzll(bits) : 64; }
inline int64_t CountBitsCntSameAsSignBit(int64_t bits) {
    return bits == 0 || bits == -1 ? -1 : __builtin_clrsbll(bits);
}
template <int BIT>
int64_t GetBitCount(uint64_t bits) {
    return ScalarGetCountOfValue<BIT>(bits);
}
inline int64_t CountLeadingZero(uint64_t bits) { return ScalarCountLeadingZero(bits); }

template <class T, class U, RoundMode MODE>
U ScalarCast(T value) {
    int from = npusim::type_number<T>, to = npusim::type_number<U>;
    return npusim::from_code<U>(npusim::ask("ScalarCast", {npusim::code_of(value), from, to, MODE}));
}
template <class T, class U, RoundMode MODE>
U Cast(T value) {
    return ScalarCast<T, U, MODE>(value);
}
template <class T, class U = float, std::enable_if_t<std::is_class_v<T> && npusim::is_number<T>, int> = 0>
U Cast(T value) {
    return ScalarCast<T, U, RoundMode::CAST_NONE>(value);
}
inline bfloat16_t Cast(const float& value) { return ScalarCast<float, bfloat16_t, RoundMode::CAST_NONE>(value); }
inline bfloat16_t ToBfloat16(const float& value) { return Cast(value); }
template <class T>
float ToFloat(const T& value) {
    if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, half>) {
        return value;
    } else {
        return Cast<T, float>(value);
    }
}

using ::printf;

template <class... Values>
void PRINTF(const char* format, const Values&... values) {
    npusim::print(format, npusim::printable(values)...);
}

template <class Tensor>
void DumpTensor(const Tensor& tensor, uint32_t tag, uint32_t count, const ShapeInfo& shape = {}) {
#if !defined(ASCENDC_DUMP) || ASCENDC_DUMP
    npusim::ask("DumpTensor", {tensor, tag, count, shape});
    fputs(static_cast<const char*>(npusim::answer().data), stdout);
#endif
}
template <class Tensor>
void DumpAccChkPoint(const Tensor& tensor, uint32_t tag, uint32_t offset, uint32_t count) {
    DumpTensor(tensor[offset], tag, count);
}

}  // namespace AscendC
