// Ordering, and the core's place and registers.
#pragma once

#include "npusim/tensors.h"

namespace npusim {
inline thread_local uint32_t mutexes_held = 0;
}  // namespace npusim

// Kernels that only use the vector unit still say `using namespace matmul`.
namespace matmul {}

inline uint8_t* GetSysWorkSpacePtr() { return npusim::system_workspace; }

namespace AscendC {

using ::GetSysWorkSpacePtr;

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
template <class T>
void DataCacheCleanAndInvalid(const GlobalTensor<T>&) {}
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
    template <class T>
    static void SetMaskCount() {
        set_mask_count();
    }
    template <class T>
    static void SetMaskNorm() {
        set_mask_norm();
    }
    static void ResetMask() { AscendC::ResetMask(); }
    static constexpr int32_t GetBitSize(int32_t nbytes) { return 8 * nbytes; }
    static constexpr int32_t GetC0Size() { return ONE_BLK_SIZE; }
    static constexpr int32_t GetC0Count(int32_t size) { return ONE_BLK_SIZE / size; }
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

}  // namespace AscendC
