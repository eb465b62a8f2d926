// Loads and stores at the indices in a register.
#pragma once
#include "npusim/registers/masks.h"

namespace npusim {

// Those of the part of each element that register `half` of a RegTensor holds.
template <class R, class I>
Register indices_of(const I& indices, int half, const AscendC::Reg::MaskReg& mask) {
    Register result = indices.reg[0];
    if constexpr (R::REG_NUM == 2) {
        record({"add", TYPE_UINT32}, {&result}, {result, result, mask.bits});
        if (half) record({"adds", TYPE_UINT32}, {&result}, {result, mask.bits}, half);
    }
    return result;
}

template <class R, class I, class P>
constexpr StepKind indexed(const char* operation) {
    return {operation, lane_bits<I>, unsigned_type(sizeof(P) / R::REG_NUM)};
}

}  // namespace npusim

namespace AscendC::Reg {

#define NPUSIM_INDEXED(Gather, GatherB, Scatter)                                                                  \
    template <class T0 = DefaultType, class T1 = DefaultType, class T2 = DefaultType, class I, class R, class P,  \
              npusim::IfRegister<R> = 0>                                                                          \
    void Gather(R& dst, P* base, const I& indices, const MaskReg& mask) {                                         \
        const I given = indices;                                                                                  \
        for (int i = 0; i < R::REG_NUM; i++) {                                                                    \
            npusim::Register chosen = npusim::indices_of<R>(given, i, mask);                                      \
            npusim::record(npusim::indexed<R, I, P>("gather"), {dst.reg + i}, {chosen, mask.bits}, 0, base);      \
        }                                                                                                         \
    }                                                                                                             \
    template <class T = DefaultType, class I, class R, class P, npusim::IfRegister<R> = 0>                        \
    void GatherB(R& dst, P* base, const I& indices, const MaskReg& mask) {                                        \
        npusim::needs_one_register<R>("GatherB with RegTraitNumTwo");                                             \
        npusim::record({"gather_blocks"}, {dst.reg}, {indices.reg[0], mask.bits}, 0, base);                       \
    }                                                                                                             \
    template <class T = DefaultType, class U = DefaultType, class I, class R, class P, npusim::IfRegister<R> = 0> \
    void Scatter(P* base, const R& src, const I& indices, const MaskReg& mask) {                                  \
        for (int i = 0; i < R::REG_NUM; i++) {                                                                    \
            npusim::Register chosen = npusim::indices_of<R>(indices, i, mask);                                    \
            npusim::record(npusim::indexed<R, I, P>("scatter"), {}, {src.reg[i], chosen, mask.bits}, 0, base);    \
        }                                                                                                         \
    }
NPUSIM_INDEXED(Gather, GatherB, Scatter)
NPUSIM_INDEXED(DataCopyGather, DataCopyGatherB, DataCopyScatter)
#undef NPUSIM_INDEXED

}  // namespace AscendC::Reg
