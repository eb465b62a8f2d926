#include "kernel_operator.h"

using namespace AscendC;

extern "C" __global__ __aicore__ void scale_cast(GM_ADDR x, GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling) {
    GET_TILING_DATA(data, tiling);
    GlobalTensor<DTYPE_X> source;
    GlobalTensor<DTYPE_Y> target;
    source.SetGlobalBuffer((__gm__ DTYPE_X*)x, data.total);
    target.SetGlobalBuffer((__gm__ DTYPE_Y*)y, data.total);
    TPipe pipe;
    TQue<TPosition::VECIN, 1> inputs;
    TQue<TPosition::VECOUT, 1> outputs;
    pipe.InitBuffer(inputs, 2, data.tile * sizeof(DTYPE_X));
    pipe.InitBuffer(outputs, 2, data.tile * sizeof(DTYPE_Y));

    for (uint32_t offset = GetBlockIdx() * data.tile; offset < data.total; offset += GetBlockNum() * data.tile) {
        uint32_t count = min(data.tile, data.total - offset);
        auto loaded = inputs.AllocTensor<DTYPE_X>();
        DataCopyPad(loaded, source[offset], {1, count * 4, 0, 0, 0}, {false, 0, 0, 0});
        inputs.EnQue(loaded);

        loaded = inputs.DeQue<DTYPE_X>();
        auto wide = loaded.ReinterpretCast<float>();
#if ORIG_DTYPE_X == DT_INT32
        Cast(wide, loaded, RoundMode::CAST_RINT, count);
#endif
        if (TILING_KEY_IS(1)) Muls(wide, wide, data.scale, count);
        auto narrow = outputs.AllocTensor<DTYPE_Y>();
        Cast(narrow, wide, RoundMode::CAST_RINT, count);
        outputs.EnQue(narrow);
        inputs.FreeTensor(loaded);

        narrow = outputs.DeQue<DTYPE_Y>();
        DataCopyPad(target[offset], narrow, {1, count * 2, 0, 0, 0});
        outputs.FreeTensor(narrow);
    }
}
