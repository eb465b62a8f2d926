// The vendor's CPU build, whose host reads and writes GM directly.
#pragma once

#include <iostream>
#include <string>
#include <vector>

#include "kernel_operator.h"

#define ICPU_SET_TILING_KEY(key) (npusim::tiling_key() = (key))
#define ICPU_RUN_KF(function, blocks, ...) \
    (npusim::configure(blocks), npusim::kernel(#function, 1, {}, [&] { function(__VA_ARGS__); }))

namespace AscendC {

inline void* GmAlloc(size_t size) { return reinterpret_cast<void*>(npusim::ask("GmAlloc", {size})); }
inline void GmFree(void* address) { npusim::ask("aclrtFree", {npusim::address_of(address)}); }
inline void SetKernelMode(KernelMode) {}

}  // namespace AscendC
