// What kernels of the vendor's operator libraries find in their shared `inc/platform.h`.
#pragma once

#include "kernel_operator.h"

namespace platform {

constexpr uint32_t GetUbBlockSize() { return AscendC::ONE_BLK_SIZE; }
constexpr uint32_t GetUbSize() { return AscendC::TOTAL_UB_SIZE; }
constexpr uint32_t GetVRegSize() { return AscendC::ONE_REPEAT_BYTE_SIZE; }
constexpr bool IsDataCopyPadSupport() { return __CCE_AICORE__ >= 220; }

}  // namespace platform

namespace PlatformSocInfo {
using platform::IsDataCopyPadSupport;
}
