// Making and combining masks.
#pragma once

#include "npusim/registers/types.h"

namespace AscendC::Reg {

template <class T, MaskPattern PATTERN = MaskPattern::ALL, const RegTrait& TRAIT = RegTraitNumOne>
MaskReg CreateMask() {
    constexpr uint64_t size = sizeof(T) / TRAIT.REG_NUM, lanes = npusim::REGISTER_BYTES / size;
    constexpr uint64_t counts[] = {lanes, 1, 2, 3, 4, 8, 16, 32, 64, 128, 3, 4, lanes / 2, lanes / 4, 0, 0};
    constexpr uint64_t count = counts[static_cast<int>(PATTERN)];
    if (PATTERN != MaskPattern::M3 && PATTERN != MaskPattern::M4)
        return {npusim::first_lanes(npusim::unsigned_type(size), count)};
    MaskReg mask;
    npusim::record({"mask_every", npusim::unsigned_type(size)}, {&mask.bits}, {}, count);
    return mask;
}

template <class T, const RegTrait& TRAIT = RegTraitNumOne>
MaskReg UpdateMask(uint32_t& remaining) {
    constexpr uint32_t size = sizeof(T) / TRAIT.REG_NUM;
    uint32_t count = remaining < npusim::REGISTER_BYTES / size ? remaining : npusim::REGISTER_BYTES / size;
    remaining -= count;
    return {npusim::first_lanes(npusim::unsigned_type(size), count)};
}

template <class T = DefaultType, int16_t PART = 0, class R>
void MaskGenWithRegTensor(MaskReg& dst, const R& src) {
    npusim::record({"mask_of_bits", npusim::lane_bits<R>}, {&dst.bits}, {src.reg[0]}, PART);
}

template <class T>
MaskReg MoveMask() {
    MaskReg all = CreateMask<uint64_t>(), mask;
    RegTensor<T> low, high, words;
    npusim::record({"duplicate", npusim::TYPE_UINT64}, {low.reg}, {all.bits}, npusim::ask("mask word", {0}));
    npusim::record({"duplicate", npusim::TYPE_UINT64}, {high.reg}, {all.bits}, npusim::ask("mask word", {1}));
    npusim::record({"interleave", npusim::TYPE_UINT64}, {words.reg, high.reg}, {low.reg[0], high.reg[0]});
    MaskGenWithRegTensor(mask, words);
    return mask;
}

#define NPUSIM_MASK_LOGIC(Name, operation)                                                    \
    inline void Name(MaskReg& dst, const MaskReg& a, const MaskReg& b, const MaskReg& mask) { \
        npusim::record({operation}, {&dst.bits}, {a.bits, b.bits, mask.bits});                \
    }
#define NPUSIM_MASK_CALLS(Prefix, Mov, Sel)                                                                           \
    NPUSIM_MASK_LOGIC(Prefix##And, "mask_and")                                                                        \
    NPUSIM_MASK_LOGIC(Prefix##Or, "mask_or")                                                                          \
    NPUSIM_MASK_LOGIC(Prefix##Xor, "mask_xor")                                                                        \
    inline void Prefix##Not(MaskReg& dst, const MaskReg& src, const MaskReg& mask) {                                  \
        npusim::record({"mask_not"}, {&dst.bits}, {src.bits, mask.bits});                                             \
    }                                                                                                                 \
    inline void Mov(MaskReg& dst, const MaskReg& src) { dst = src; }                                                  \
    inline void Mov(MaskReg& dst, const MaskReg& src, const MaskReg& mask) { And(dst, src, src, mask); }              \
    inline void Sel(MaskReg& dst, const MaskReg& a, const MaskReg& b, const MaskReg& mask) {                          \
        npusim::record({"mask_select", npusim::TYPE_UINT8}, {&dst.bits}, {a.bits, b.bits, mask.bits});                \
    }                                                                                                                 \
    template <HighLowPart PART = HighLowPart::LOWEST>                                                                 \
    void Prefix##Pack(MaskReg& dst, const MaskReg& src) {                                                             \
        npusim::record(                                                                                               \
            {"mask_pack", npusim::TYPE_UINT8, npusim::TYPE_UINT16, {PART == HighLowPart::LOWEST ? "low" : "high"}},   \
            {&dst.bits}, {src.bits});                                                                                 \
    }                                                                                                                 \
    template <HighLowPart PART = HighLowPart::LOWEST>                                                                 \
    void Prefix##UnPack(MaskReg& dst, const MaskReg& src) {                                                           \
        npusim::record(                                                                                               \
            {"mask_unpack", npusim::TYPE_UINT16, npusim::TYPE_UINT8, {PART == HighLowPart::LOWEST ? "low" : "high"}}, \
            {&dst.bits}, {src.bits});                                                                                 \
    }                                                                                                                 \
    template <class T>                                                                                                \
    void Prefix##Interleave(MaskReg& first, MaskReg& second, const MaskReg& a, const MaskReg& b) {                    \
        npusim::record({"mask_interleave", npusim::unsigned_type(sizeof(T))}, {&first.bits, &second.bits},            \
                       {a.bits, b.bits});                                                                             \
    }                                                                                                                 \
    template <class T>                                                                                                \
    void Prefix##DeInterleave(MaskReg& first, MaskReg& second, const MaskReg& a, const MaskReg& b) {                  \
        npusim::record({"mask_deinterleave", npusim::unsigned_type(sizeof(T))}, {&first.bits, &second.bits},          \
                       {a.bits, b.bits});                                                                             \
    }
NPUSIM_MASK_CALLS(, Move, Select)
NPUSIM_MASK_CALLS(Mask, MaskMov, MaskSel)
#undef NPUSIM_MASK_CALLS
#undef NPUSIM_MASK_LOGIC

}  // namespace AscendC::Reg
