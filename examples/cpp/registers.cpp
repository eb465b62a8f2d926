// float32 to a narrower float on the 950: once through registers, and once through tensors.
// These kernels have no host program. Launch them with npusim.load_kernels.
#include "kernel_operator.h"

using namespace AscendC;

constexpr uint32_t TILE = 8192, LANES = GetVecLen() / sizeof(float);
constexpr Reg::CastTrait TO_NEAREST = {Reg::RegLayout::ZERO, Reg::SatMode::NO_SAT, Reg::MaskMergeMode::ZEROING,
                                       RoundMode::CAST_RINT};

template <typename T>
__simd_vf__ void Narrow(__ubuf__ T* dst, __ubuf__ float* src, uint32_t count, uint16_t turns) {
    constexpr auto PACKING = sizeof(T) == 2 ? Reg::StoreDist::DIST_PACK_B32 : Reg::StoreDist::DIST_PACK4_B32;
    Reg::RegTensor<float> wide;
    Reg::RegTensor<T> narrow;
    for (uint16_t i = 0; i < turns; i++) {
        Reg::MaskReg mask = Reg::UpdateMask<float>(count);
        Reg::LoadAlign(wide, src + i * LANES);
        Reg::Cast<T, float, TO_NEAREST>(narrow, wide, mask);
        Reg::StoreAlign<T, PACKING>(dst + i * LANES, narrow, mask);
    }
}

template <typename T, bool IN_REGISTERS>
__aicore__ inline void CastTiles(GM_ADDR x, GM_ADDR y, uint32_t total) {
    GlobalTensor<float> source;
    GlobalTensor<T> target;
    source.SetGlobalBuffer((__gm__ float*)x, total);
    target.SetGlobalBuffer((__gm__ T*)y, total);
    TPipe pipe;
    TQue<TPosition::VECIN, 1> inputs;
    TQue<TPosition::VECOUT, 1> outputs;
    pipe.InitBuffer(inputs, 2, TILE * sizeof(float));
    pipe.InitBuffer(outputs, 2, TILE * sizeof(T));
    for (uint32_t offset = GetBlockIdx() * TILE; offset < total; offset += GetBlockNum() * TILE) {
        uint32_t count = min(TILE, total - offset);
        auto wide = inputs.AllocTensor<float>();
        DataCopyPad(wide, source[offset], {1, count * 4, 0, 0, 0}, {false, 0, 0, 0});
        inputs.EnQue(wide);

        wide = inputs.DeQue<float>();
        auto narrow = outputs.AllocTensor<T>();
        if constexpr (IN_REGISTERS) {
            asc_vf_call<Narrow<T>>((__ubuf__ T*)narrow.GetPhyAddr(), (__ubuf__ float*)wide.GetPhyAddr(), count,
                                   CeilDivision(count, LANES));
        } else {
            Cast(narrow, wide, RoundMode::CAST_RINT, count);
        }
        outputs.EnQue(narrow);
        inputs.FreeTensor(wide);

        narrow = outputs.DeQue<T>();
        DataCopyPad(target[offset], narrow, {1, static_cast<uint32_t>(count * sizeof(T)), 0, 0, 0});
        outputs.FreeTensor(narrow);
    }
}

extern "C" __global__ __aicore__ void to_half(GM_ADDR x, GM_ADDR y, uint32_t total) {
    CastTiles<half, true>(x, y, total);
}

extern "C" __global__ __aicore__ void to_float8(GM_ADDR x, GM_ADDR y, uint32_t total) {
    CastTiles<fp8_e4m3fn_t, true>(x, y, total);
}

extern "C" __global__ __aicore__ void to_half_by_tensors(GM_ADDR x, GM_ADDR y, uint32_t total) {
    CastTiles<half, false>(x, y, total);
}
