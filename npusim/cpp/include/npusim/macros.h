// The macros of kernels: the kind of core, assertions, and tiling data.
#pragma once

#include <assert.h>

#include "npusim/enums.h"

#define ASCEND_IS_AIV constexpr(true)
#define ASCEND_IS_AIC constexpr(false)
#define ASCEND_IS_NOT_AIV constexpr(false)
#define ASCEND_IS_NOT_AIC constexpr(true)
#ifndef likely
#define likely(x) __builtin_expect(!!(x), 1)
#endif
#ifndef unlikely
#define unlikely(x) __builtin_expect(!!(x), 0)
#endif

#define ASSERT(...)
#define ASCENDC_ASSERT(...)
#define ASCENDC_DEBUG_ASSERT(...)
#define KERNEL_LOG(...)
#if defined(NDEBUG) || (defined(ASCENDC_DUMP) && !ASCENDC_DUMP)
#define ascendc_assert(...) ((void)0)
#else
#define ascendc_assert(condition, ...) ((condition) ? (void)0 : npusim::assertion_failed(#condition, ##__VA_ARGS__))
#endif

// The build looks for these marks, and for `npusim_tiling_struct`, which it replaces by the registered struct.
#define KERNEL_TASK_TYPE_DEFAULT(type) npusim::task_type(true, type)
#define KERNEL_TASK_TYPE(key, type) npusim::task_type(key == TILING_KEY_VAR, type)
#define REGISTER_TILING_DEFAULT(...) npusim_register_tiling("true", __VA_ARGS__)
#define REGISTER_TILING_FOR_TILINGKEY(condition, ...) npusim_register_tiling(condition, __VA_ARGS__)
#define REGISTER_NONE_TILING

#ifndef TILING_KEY_VAR
#define TILING_KEY_VAR npusim::tiling_key()
#endif
#define TILING_KEY_IS(key) (TILING_KEY_VAR == (key))
#define TILING_KEY_LIST(...) npusim::is_among(TILING_KEY_VAR, __VA_ARGS__)

namespace npusim {

inline void task_type(bool, KernelMetaType) {}

template <class... Keys>
constexpr bool is_among(uint64_t key, Keys... keys) {
    return ((key == static_cast<uint64_t>(keys)) || ...);
}

template <class T>
void read_tiling(T& data, const void* tiling, size_t offset = 0) {
    ask("catch up");
    copy_unrecorded(&data, static_cast<const uint8_t*>(tiling) + offset, sizeof data);
}

}  // namespace npusim
