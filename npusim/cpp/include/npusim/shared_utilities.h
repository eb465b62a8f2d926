// What kernels of the vendor's operator libraries find in their shared `inc/kernel_utils.h`.
#pragma once

#include "kernel_operator.h"
#include "npusim/arithmetic.h"

namespace ops {

using Ops::Base::CeilAlign, Ops::Base::CeilDiv, Ops::Base::FloorAlign, Ops::Base::FloorDiv;

template <class T>
constexpr T Aligned(T value, T multiple) {
    return multiple == 0 ? value : CeilAlign(value, multiple);
}

template <class A, class B>
struct IsSame : std::is_same<A, B> {};

}  // namespace ops
