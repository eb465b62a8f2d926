// Enough of the SIMT API that a kernel compiles if only some of its branches use it. Its functions are never entered.
#pragma once
#include "kernel_operator.h"

struct dim3 {
    uint32_t x, y, z;
    constexpr dim3(uint32_t first = 1, uint32_t second = 1, uint32_t third = 1) : x(first), y(second), z(third) {}
};
inline constexpr dim3 threadIdx, blockIdx, blockDim, gridDim;

template <auto FUNCTION, class... Arguments>
void asc_vf_call(dim3, Arguments&&...) {
    npusim::refuse("unmodelled", {"SIMT"});
}

namespace cce {
using ::dim3;
}

namespace AscendC::Simt {

using Dim3 = ::dim3;

template <auto FUNCTION, class... Arguments>
void VF_CALL(Dim3, Arguments&&...) {
    npusim::refuse("unmodelled", {"SIMT"});
}

}  // namespace AscendC::Simt
