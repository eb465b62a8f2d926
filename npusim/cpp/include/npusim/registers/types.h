// Registers and masks. A variable holds no bytes, only the number of the step's result that is in it.
#pragma once

#include "npusim/registers/recording.h"
#include "npusim/vector.h"

#define __VEC_SCOPE__ if (npusim::VectorScope npusim_scope; true)

template <auto FUNCTION, class... Arguments>
void asc_vf_call(Arguments&&... arguments) {
    npusim::VectorScope scope;
    FUNCTION(arguments...);
}

namespace AscendC {

template <auto FUNCTION, class... Arguments>
void VF_CALL(Arguments&&... arguments) {
    asc_vf_call<FUNCTION>(arguments...);
}

template <SpecialPurposeReg>
int64_t GetSpr() {
    npusim::refuse("unmodelled", {"GetSpr"});
}

namespace Reg {

using AscendC::ReduceType;
struct DefaultType {};

enum class MaskPattern { ALL, VL1, VL2, VL3, VL4, VL8, VL16, VL32, VL64, VL128, M3, M4, H, Q, ALLF = 15 };
enum class MaskMergeMode { UNKNOWN, MERGING, ZEROING };
enum class PostLiteral { POST_MODE_NORMAL, POST_MODE_UPDATE };
enum class RegLayout { UNKNOWN = -1, ZERO, ONE, TWO, THREE };
enum class SatMode { UNKNOWN = -1, NO_SAT, SAT };
enum class HighLowPart { LOWEST, HIGHEST };
enum class IndexOrder { INCREASE_ORDER, DECREASE_ORDER };
enum class GatherMaskMode { NO_STORE_REG, STORE_REG };
enum class PairReduce { SUM };
enum class DataCopyMode { DATA_BLOCK_COPY };
enum class MaskDist { DIST_NORM, DIST_US, DIST_DS, DIST_PACK };
enum class MemType { VEC_STORE, VEC_LOAD, SCALAR_STORE, SCALAR_LOAD, VEC_ALL, SCALAR_ALL };
enum class LoadDist {
    DIST_NORM,
    DIST_BRC_B8,
    DIST_BRC_B16,
    DIST_BRC_B32,
    DIST_US_B8,
    DIST_US_B16,
    DIST_DS_B8,
    DIST_DS_B16,
    DIST_UNPACK_B8,
    DIST_UNPACK_B16,
    DIST_UNPACK_B32,
    DIST_UNPACK4_B8,
    DIST_BLK,
    DIST_E2B_B16,
    DIST_E2B_B32,
    DIST_DINTLV_B8,
    DIST_DINTLV_B16,
    DIST_DINTLV_B32,
    DIST_BDINTLV,
    DIST_SPLT4CHN_B8,
    DIST_SPLT2CHN_B8,
    DIST_SPLT2CHN_B16
};
enum class StoreDist {
    DIST_NORM,
    DIST_NORM_B8,
    DIST_NORM_B16,
    DIST_NORM_B32,
    DIST_PACK_B16,
    DIST_PACK_B32,
    DIST_PACK_B64,
    DIST_PACK4_B32,
    DIST_FIRST_ELEMENT_B8,
    DIST_FIRST_ELEMENT_B16,
    DIST_FIRST_ELEMENT_B32,
    DIST_INTLV_B8,
    DIST_INTLV_B16,
    DIST_INTLV_B32,
    DIST_MRG4CHN_B8,
    DIST_MRG2CHN_B8,
    DIST_MRG2CHN_B16
};

struct RegTrait {
    int REG_NUM = 1;
};
inline constexpr RegTrait RegTraitNumOne{1}, RegTraitNumTwo{2};

// With two registers, `reg[0]` has the low halves of 64-bit elements and `reg[1]` the high.
template <class T, const RegTrait& TRAIT = RegTraitNumOne>
struct __attribute__((may_alias)) RegTensor {
    using ActualT = T;
    static constexpr RegTrait trait = TRAIT;
    static constexpr int REG_NUM = TRAIT.REG_NUM;
    npusim::Register reg[TRAIT.REG_NUM];
};

struct MaskReg {
    npusim::Register bits;
};

struct AddrReg {
    uint32_t offset = 0;  // in bytes
};

// What an unaligned store holds back: the parts of registers that lie after the last block boundary.
struct UnalignReg {
    struct Part {
        npusim::Register source;
        uint8_t* place;
        uint32_t start, stop;
    };
    Part held[ONE_BLK_SIZE];
    int count = 0;
};
using UnalignRegForLoad = UnalignReg;
using UnalignRegForStore = UnalignReg;

struct CastTrait {
    RegLayout layoutMode = RegLayout::UNKNOWN;
    SatMode satMode = SatMode::UNKNOWN;
    MaskMergeMode mrgMode = MaskMergeMode::UNKNOWN;
    RoundMode roundMode = RoundMode::UNKNOWN;
};

#define NPUSIM_SPECIFIC_MODE(Call, ...)                 \
    struct Call##SpecificMode {                         \
        MaskMergeMode mrgMode = MaskMergeMode::ZEROING; \
        __VA_ARGS__                                     \
        Call##Algo algo = Call##Algo::INTRINSIC;        \
    };
NPUSIM_SPECIFIC_MODE(Exp)
NPUSIM_SPECIFIC_MODE(Ln)
NPUSIM_SPECIFIC_MODE(Log)
NPUSIM_SPECIFIC_MODE(Log2)
NPUSIM_SPECIFIC_MODE(Log10)
NPUSIM_SPECIFIC_MODE(Div, bool precisionMode = false;)
NPUSIM_SPECIFIC_MODE(Sqrt, bool precisionMode = false;)
#undef NPUSIM_SPECIFIC_MODE

}  // namespace Reg

namespace MicroAPI = Reg;

}  // namespace AscendC

namespace npusim {

template <class R>
using IfRegister = std::enable_if_t<sizeof(typename R::ActualT) != 0, int>;
template <class R>
inline constexpr int lane_type = type_number<typename R::ActualT>;
template <class R>
inline constexpr int lane_bits = unsigned_type(sizeof(typename R::ActualT) / R::REG_NUM);

// For the calls that are modelled on single registers only.
template <class R>
void needs_one_register(const char* call) {
    if (R::REG_NUM == 2) refuse("unmodelled", {call});
}

// Two registers of halves, or their mask, as two registers of whole 64-bit lanes.
struct Wholes {
    Register part[2];

    Wholes() = default;
    explicit Wholes(const Register (&halves)[2]) {
        record({"interleave", TYPE_UINT32}, {part, part + 1}, {halves[0], halves[1]});
    }
    explicit Wholes(const AscendC::Reg::MaskReg& mask) {
        record({"mask_unpack", TYPE_UINT16, TYPE_UINT8, {"low"}}, {part}, {mask.bits});
        record({"mask_unpack", TYPE_UINT16, TYPE_UINT8, {"high"}}, {part + 1}, {mask.bits});
    }
    void split_into(Register (&halves)[2]) const {
        record({"deinterleave", TYPE_UINT32}, {halves, halves + 1}, {part[0], part[1]});
    }
};

}  // namespace npusim
