#include "kernel_operator.h"
#include "kernel_operator_list_tensor_intf.h"

extern "C" __global__ __aicore__ void add_many(GM_ADDR terms, GM_ADDR sum, GM_ADDR workspace, GM_ADDR tiling) {
    GET_TILING_DATA(data, tiling);
    GET_TILING_DATA_MEMBER(TilingData, weights, weights, tiling);
    AscendC::ListTensorDesc list(terms);
    for (int i = 0; i < data.length; i++) {
        DTYPE_SUM total = data.start;
        for (int term = 0; term < weights.count; term++) total += weights.values[term] * list.GetDataPtr<__gm__ DTYPE_TERMS>(term)[i];
        ((__gm__ DTYPE_SUM*)sum)[i] = total;
    }
}

#ifndef ASCENDC_CPU_DEBUG
void add_many_do(uint32_t blocks, void* l2ctrl, void* stream, uint8_t* terms, uint8_t* sum, uint8_t* tiling) {
    add_many<<<blocks, l2ctrl, stream>>>(terms, sum, nullptr, tiling);
}
#endif
