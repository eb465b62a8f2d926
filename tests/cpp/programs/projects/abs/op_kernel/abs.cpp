// Its name is also that of a function of the C library.
#include "kernel_operator.h"
#include "op_kernel/math_util.h"
#include "abs_tiling.h"

template <typename OUT, uint32_t factor, bool negates>
__global__ __aicore__ void abs(GM_ADDR x, GM_ADDR bias, GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling) {
    if (GetSysWorkSpacePtr() == nullptr) return;
    GET_TILING_DATA(data, tiling);
    REGISTER_TILING_DEFAULT(AbsTilingData);
    static_assert(std::is_same_v<OUT, DTYPE_Y>);
    auto scratch = (__gm__ float*)AscendC::GetUserWorkspace(workspace);
    for (int i = 0; i < Ops::Base::FloorAlign(data.total, 1L); i++) {
        scratch[0] = abs(((__gm__ DTYPE_X*)x)[i]) * factor + (bias ? *(__gm__ float*)bias : 0);
        ((__gm__ OUT*)y)[i] = negates ? -scratch[0] : scratch[0];
    }
}
