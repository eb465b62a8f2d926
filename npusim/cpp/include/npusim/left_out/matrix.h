// Enough of the matrix unit's API that a kernel compiles if only some of its branches use it.
#pragma once
#include "kernel_operator.h"

enum class CubeFormat { ND, NZ, ZN, ZZ, NN, ND_ALIGN, SCALAR, VECTOR };
enum class LayoutMode { NONE, BSNGD, SBNGD, BNGS1S2, NORMAL };
enum class IterateOrder { ORDER_M, ORDER_N, UNDEF };
enum QuantMode_t { NoQuant, F322F16, F322BF16, DEQF16, VDEQF16, QF322B8_PRE, VQF322B8_PRE, REQ8, VREQ8 };

struct MatmulConfig {
    bool doNorm = false, doBasicBlock = false, doMultiDataLoad = false, enUnitFlag = false, enableInit = false;
};
inline constexpr MatmulConfig CFG_NORM, CFG_MDL, CFG_IBSHARE_NORM;

#define NPUSIM_CONFIGURATION(Name)                     \
    template <auto..., class... Arguments>             \
    constexpr MatmulConfig Name(const Arguments&...) { \
        return {};                                     \
    }
NPUSIM_CONFIGURATION(GetBasicConfig)
NPUSIM_CONFIGURATION(GetIBShareNormConfig)
NPUSIM_CONFIGURATION(GetMDLConfig)
NPUSIM_CONFIGURATION(GetNormalConfig)
NPUSIM_CONFIGURATION(GetSpecialMDLConfig)
#undef NPUSIM_CONFIGURATION

// It runs before the kernel chooses a branch.
#define REGIST_MATMUL_OBJ(...)

namespace AscendC {

template <TPosition POSITION, CubeFormat FORMAT, class Element, bool TRANSPOSED = false, auto...>
struct MatmulType {
    using T = Element;
    static constexpr TPosition pos = POSITION;
    static constexpr CubeFormat format = FORMAT;
    static constexpr bool isTrans = TRANSPOSED;
};

template <auto...>
struct MatmulCallBackFunc {};

template <class A, class B, class C, class Bias = C, const auto& CONFIG = CFG_NORM, class...>
struct MatmulImpl {
#define NPUSIM_REFUSED(Name)                      \
    template <auto..., class... Arguments>        \
    bool Name(const Arguments&...) {              \
        npusim::refuse("unmodelled", {"Matmul"}); \
    }
    NPUSIM_REFUSED(ClearBias)
    NPUSIM_REFUSED(DisableBias)
    NPUSIM_REFUSED(GetTensorC)
    NPUSIM_REFUSED(Iterate)
    NPUSIM_REFUSED(IterateAll)
    NPUSIM_REFUSED(IterateBatch)
    NPUSIM_REFUSED(IterateNBatch)
    NPUSIM_REFUSED(SetBias)
    NPUSIM_REFUSED(SetHF32)
    NPUSIM_REFUSED(SetLocalWorkspace)
    NPUSIM_REFUSED(SetOrgShape)
    NPUSIM_REFUSED(SetQuantScalar)
    NPUSIM_REFUSED(SetQuantVector)
    NPUSIM_REFUSED(SetSingleShape)
    NPUSIM_REFUSED(SetTail)
    NPUSIM_REFUSED(SetTensorA)
    NPUSIM_REFUSED(SetTensorB)
    NPUSIM_REFUSED(SetWorkspace)
    NPUSIM_REFUSED(WaitIterateAll)
    NPUSIM_REFUSED(WaitIterateBatch)
#undef NPUSIM_REFUSED

    void Init(const TCubeTiling*, TPipe* = nullptr) {}
    void SetSubBlockIdx(uint8_t) {}
    void End() {}
};

template <class A, class B, class C, class Bias = C, const auto& CONFIG = CFG_NORM, class... Rest>
using Matmul = MatmulImpl<A, B, C, Bias, CONFIG, Rest...>;

struct LoadData2DParams {
    uint16_t startIndex = 0, repeatTimes = 0, srcStride = 0, sid = 0, dstGap = 0;
    bool ifTranspose = false;
    uint8_t addrMode = 0;
};
using LoadData2dParams = LoadData2DParams;

struct MmadParams {
    uint16_t m = 0, n = 0, k = 0;
    uint8_t unitFlag = 0;
    bool cmatrixSource = false, cmatrixInitVal = true, isBias = false;
};

struct FixpipeParamsV220 {
    uint16_t nSize = 0, mSize = 0, srcStride = 0;
    uint32_t dstStride = 0;
    QuantMode_t quantPre = NoQuant;
    uint64_t deqScalar = 0;
    uint16_t ndNum = 1, srcNdStride = 0, dstNdStride = 0;
    bool reluEn = false;
    uint8_t unitFlag = 0;
};

}  // namespace AscendC

namespace matmul {
using AscendC::Matmul, AscendC::MatmulCallBackFunc, AscendC::MatmulImpl, AscendC::MatmulType;
}
