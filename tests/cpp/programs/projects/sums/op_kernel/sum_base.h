// Shared by the kernels of several operators.
#include "../inc/platform.h"
using namespace AscendC;

__aicore__ inline float SumOf(const LocalTensor<float>& row, int32_t count) {
    static_assert(platform::GetUbBlockSize() == 32);
    WholeReduceSum(row, row, count, 1, 1, 1, 8);
    return row.GetValue(0);
}
