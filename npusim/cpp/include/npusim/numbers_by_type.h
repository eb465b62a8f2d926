// The number by which the simulator knows each of C++'s own types.
#pragma once

#include "npusim/bridge.h"

namespace npusim {

// The numbers are those of aclDataType.
constexpr int NO_TYPE = -1, TYPE_BOOL = 12;
constexpr int TYPE_INT4 = 29, TYPE_INT8 = 2, TYPE_INT16 = 6, TYPE_INT32 = 3, TYPE_INT64 = 9;
constexpr int TYPE_UINT8 = 4, TYPE_UINT16 = 7, TYPE_UINT32 = 8, TYPE_UINT64 = 10;
constexpr int TYPE_FLOAT16 = 1, TYPE_BFLOAT16 = 27, TYPE_FLOAT32 = 0, TYPE_FLOAT64 = 11;
constexpr int TYPE_HIFLOAT8 = 34, TYPE_FLOAT8_E5M2 = 35, TYPE_FLOAT8_E4M3FN = 36, TYPE_FLOAT8_E8M0 = 37;
constexpr int TYPE_FLOAT4_E2M1 = 40, TYPE_FLOAT4_E1M2 = 41, TYPE_COMPLEX32 = 33, TYPE_COMPLEX64 = 16;

template <size_t SIZE>
using Unsigned = std::conditional_t<SIZE <= 2, std::conditional_t<SIZE == 1, uint8_t, uint16_t>,
                                    std::conditional_t<SIZE == 4, uint32_t, uint64_t>>;

constexpr int unsigned_type(size_t size) {
    if (size <= 2) return size == 1 ? TYPE_UINT8 : TYPE_UINT16;
    return size == 4 ? TYPE_UINT32 : size == 8 ? TYPE_UINT64 : NO_TYPE;
}

constexpr int signed_type(size_t size) {
    if (size <= 2) return size == 1 ? TYPE_INT8 : TYPE_INT16;
    return size == 4 ? TYPE_INT32 : TYPE_INT64;
}

// A type that is no number counts as the unsigned integer of its size.
template <class T>
constexpr int plain_type_number() {
    if (std::is_same_v<T, bool>) return TYPE_BOOL;
    if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? TYPE_FLOAT32 : TYPE_FLOAT64;
    return std::is_signed_v<T> ? signed_type(sizeof(T)) : unsigned_type(sizeof(T));
}

template <class T>
inline constexpr int type_number = plain_type_number<T>();
template <class T>
inline constexpr int type_number<const T> = type_number<T>;
template <>
inline constexpr int type_number<void> = NO_TYPE;

}  // namespace npusim
