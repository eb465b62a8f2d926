// The number by which the simulator knows each of C++'s own types.
#pragma once

#include "npusim/bridge.h"

namespace npusim {

// The numbers are those of aclDataType. Any other type counts as the unsigned integer of its size.
template <class T>
constexpr int plain_type_number() {
    if (std::is_same_v<T, bool>) return 12;
    if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? 0 : 11;
    if (std::is_signed_v<T>) return sizeof(T) == 1 ? 2 : sizeof(T) == 2 ? 6 : sizeof(T) == 4 ? 3 : 9;
    return sizeof(T) == 1 ? 4 : sizeof(T) == 2 ? 7 : sizeof(T) == 4 ? 8 : sizeof(T) == 8 ? 10 : -1;
}

template <class T>
inline constexpr int type_number = plain_type_number<T>();
template <class T>
inline constexpr int type_number<const T> = type_number<T>;
template <>
inline constexpr int type_number<void> = -1;

}  // namespace npusim
