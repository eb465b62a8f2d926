// printf for 16-bit floats, which C's cannot take. The runtime adds the block's prefix to any printf in a kernel.
#pragma once

#include <stdio.h>

#include "npusim/numbers.h"

namespace npusim {

int print(const char* format, ...);

inline bool kernels_print = true;
#if defined(ASCENDC_DUMP) && !ASCENDC_DUMP
static const bool has_turned_printing_off = !(kernels_print = false);
#endif

template <class T>
auto printable(const T& value) {
    if constexpr (std::is_class_v<T> && is_number<T>) {
        return static_cast<typename T::NpusimNumber>(value);
    } else {
        return value;
    }
}

template <class... Values>
void assertion_failed(const char* condition, const char* format = "", const Values&... values) {
    if (*format) print(format, printable(values)...);
    refuse("assert", {condition});
}

}  // namespace npusim

template <class... Values, std::enable_if_t<(std::is_class_v<Values> || ...), int> = 0>
int printf(const char* format, const Values&... values) {
    return npusim::print(format, npusim::printable(values)...);
}
