// The rounding helpers that the vendor's operator libraries share between host and device.
#pragma once

#include <stdint.h>

namespace Ops::Base {

template <class T, class U>
constexpr T FloorDiv(T x, U y) {
    return y == 0 ? x : x / y;
}
template <class T, class U>
constexpr T CeilDiv(T x, U y) {
    return y == 0 ? x : x / y + (x % y != 0 && (x > 0) == (y > 0));
}
template <class T, class U>
constexpr T FloorAlign(T x, U multiple) {
    return multiple == 0 ? 0 : x / multiple * multiple;
}
template <class T, class U>
constexpr T CeilAlign(T x, U multiple) {
    return CeilDiv(x, multiple) * multiple;
}

// Host code passes its context.
template <class... Context>
constexpr uint32_t GetUbBlockSize(Context...) {
    return 32;
}
template <class... Context>
constexpr uint32_t GetVRegSize(Context...) {
    return 256;
}

}  // namespace Ops::Base
