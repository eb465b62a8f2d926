// Enough of the matrix unit's tiling that host code compiles if only some of its branches use it.
#pragma once
#include "npusim/bridge.h"
#include "npusim/library_tilings.h"

namespace matmul_tiling {

enum class TPosition { GM, A1, A2, B1, B2, C1, C2, CO1, CO2, VECIN, VECOUT, VECCALC, LCM = VECCALC, SPM, TSCM };
enum class CubeFormat { ND, NZ, ZN, ZZ, NN, ND_ALIGN, SCALAR, VECTOR };
enum class MatrixTraverse { NOSET, FIRSTM, FIRSTN };
enum class DataType {
    DT_FLOAT = 0,
    DT_FLOAT16 = 1,
    DT_INT8 = 2,
    DT_INT32 = 3,
    DT_BF16 = 27,
    DT_BFLOAT16 = 27,
    DT_INT4 = 29
};

struct MatmulApiTiling {
    template <class... Platform>
    explicit MatmulApiTiling(const Platform&...) {}

#define NPUSIM_SETTING(Name)            \
    template <class... Arguments>       \
    int32_t Name(const Arguments&...) { \
        return 0;                       \
    }
    NPUSIM_SETTING(EnableBias)
    NPUSIM_SETTING(SetAType)
    NPUSIM_SETTING(SetBType)
    NPUSIM_SETTING(SetBias)
    NPUSIM_SETTING(SetBiasType)
    NPUSIM_SETTING(SetBufferSpace)
    NPUSIM_SETTING(SetCType)
    NPUSIM_SETTING(SetDim)
    NPUSIM_SETTING(SetFixSplit)
    NPUSIM_SETTING(SetOrgShape)
    NPUSIM_SETTING(SetShape)
    NPUSIM_SETTING(SetSingleShape)
    NPUSIM_SETTING(SetTraverse)
#undef NPUSIM_SETTING

    int64_t GetTiling(TCubeTiling&) { npusim::refuse("unmodelled", {"Matmul"}); }
};
using MultiCoreMatmulTiling = MatmulApiTiling;
using BatchMatmulTiling = MatmulApiTiling;

}  // namespace matmul_tiling
