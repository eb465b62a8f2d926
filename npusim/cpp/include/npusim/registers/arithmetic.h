// Casts, arithmetic and comparisons on registers.
#pragma once

#include "npusim/registers/masks.h"

namespace npusim {

inline constexpr const char* ROUND_MODES[] = {"none",  "rint", "floor",  "ceil", "round",
                                              "trunc", "odd",  "hybrid", "rint", "trunc"};
inline constexpr const char* RELATIONS[] = {"lt", "gt", "eq", "le", "ge", "ne"};
inline constexpr const char* LAYOUTS[] = {"any", "0", "1", "2", "3"};
inline constexpr const char* SATURATIONS[] = {"unknown", "wrap", "saturate"};

// A mode is a MaskMergeMode, or the address of a record that also chooses an algorithm.
template <auto MODE>
constexpr bool merges() {
    if constexpr (std::is_pointer_v<decltype(MODE)>) {
        return MODE->mrgMode == AscendC::Reg::MaskMergeMode::MERGING;
    } else {
        return MODE == AscendC::Reg::MaskMergeMode::MERGING;
    }
}

template <auto MODE>
constexpr const char* subnormals() {
    if constexpr (std::is_pointer_v<decltype(MODE)>) {
        return MODE->algo >= decltype(MODE->algo)::PRECISION_1ULP_FTZ_FALSE ? "keep" : "flush";
    } else {
        return "flush";
    }
}

template <class R, class S>
uint64_t scalar_code(const S& scalar) {
    return code_of(static_cast<typename R::ActualT>(scalar));
}

// Runs an operation on the 64 whole elements that pairs of registers hold.
template <class... Sources>
Wholes by_wholes(const StepKind& kind, uint64_t scalar, const Wholes& masks, const Sources&... sources) {
    Wholes result;
    for (int i : {0, 1}) record(kind, {result.part + i}, {sources.part[i]..., masks.part[i]}, scalar);
    return result;
}

template <bool MERGES, class R, class... Sources>
void lanewise(const StepKind& kind, uint64_t scalar, R& dst, const AscendC::Reg::MaskReg& mask,
              const Sources&... sources) {
    if constexpr (MERGES) {
        R result;
        lanewise<false>(kind, scalar, result, mask, sources...);
        for (int i = 0; i < R::REG_NUM; i++)
            record({"select", lane_bits<R>}, {dst.reg + i}, {result.reg[i], dst.reg[i], mask.bits});
    } else if constexpr (R::REG_NUM == 2) {
        by_wholes(kind, scalar, Wholes(mask), Wholes(sources.reg)...).split_into(dst.reg);
    } else {
        record(kind, {dst.reg}, {sources.reg[0]..., mask.bits}, scalar);
    }
}

template <class R, class... Sources>
void compare(const StepKind& kind, uint64_t scalar, AscendC::Reg::MaskReg& dst, const AscendC::Reg::MaskReg& mask,
             const Sources&... sources) {
    if constexpr (R::REG_NUM == 2) {
        Wholes result = by_wholes(kind, scalar, Wholes(mask), Wholes(sources.reg)...);
        record({"mask_deinterleave", TYPE_UINT32}, {&dst.bits, result.part}, {result.part[0], result.part[1]});
    } else {
        record(kind, {&dst.bits}, {sources.reg[0]..., mask.bits}, scalar);
    }
}

// A side with two registers has 64 elements, one for each 32-bit lane of the other.
template <class D, class S>
void cast_two(const StepKind& kind, D& dst, const S& src, const AscendC::Reg::MaskReg& mask) {
    Wholes masks(mask), sources;
    record({"interleave", TYPE_UINT32}, {sources.part, sources.part + 1}, {src.reg[0], src.reg[S::REG_NUM - 1]});
    Register halves[2];
    by_wholes(kind, 0, masks, sources).split_into(halves);
    for (int i = 0; i < D::REG_NUM; i++) dst.reg[i] = halves[i];
}

}  // namespace npusim

namespace AscendC::Reg {

template <class T = DefaultType, class U = DefaultType, const CastTrait& TRAIT, class D, class S,
          npusim::IfRegister<D> = 0>
void Cast(D& dst, S& src, const MaskReg& mask) {
    constexpr bool has_two = D::REG_NUM == 2 || S::REG_NUM == 2;
    constexpr int to = npusim::lane_type<D>, from = npusim::lane_type<S>, e8m0 = npusim::type_number<float8_e8m0_t>;
    constexpr const char* layout = npusim::LAYOUTS[has_two ? 1 : static_cast<int>(TRAIT.layoutMode) + 1];
    constexpr const char* saturation = npusim::SATURATIONS[static_cast<int>(TRAIT.satMode) + 1];
    constexpr const char* mode =
        TRAIT.roundMode == RoundMode::UNKNOWN ? "unknown" : npusim::ROUND_MODES[static_cast<int>(TRAIT.roundMode)];
    static constexpr npusim::StepKind kind{"cast", to, from, {layout, saturation, mode}};
    if constexpr (has_two) {
        npusim::cast_two(kind, dst, src, mask);
    } else {
        const S source = src;
        if constexpr ((to == e8m0 || from == e8m0) && !std::is_const_v<S>) {
            npusim::record({"cast_source", to, from, {layout, saturation, mode}}, {src.reg},
                           {source.reg[0], mask.bits});
        }
        npusim::lanewise<TRAIT.mrgMode == MaskMergeMode::MERGING>(kind, 0, dst, mask, source);
    }
}

#define NPUSIM_HEAD \
    template <class T = DefaultType, auto MODE = MaskMergeMode::ZEROING, class R, npusim::IfRegister<R> = 0>
#define NPUSIM_SCALAR_HEAD \
    template <class T = DefaultType, class S, auto MODE = MaskMergeMode::ZEROING, class R, npusim::IfRegister<R> = 0>
#define NPUSIM_RUN(operation, mode, scalar, ...)                                                                      \
    npusim::lanewise<npusim::merges<MODE>()>({operation, npusim::lane_type<R>, npusim::NO_TYPE, {mode}}, scalar, dst, \
                                             mask, __VA_ARGS__)
#define NPUSIM_UNARY(Name, operation, mode) \
    NPUSIM_HEAD void Name(R& dst, const R& src, const MaskReg& mask) { NPUSIM_RUN(operation, mode, 0, src); }
#define NPUSIM_BINARY(Name, operation, mode) \
    NPUSIM_HEAD void Name(R& dst, const R& a, const R& b, const MaskReg& mask) { NPUSIM_RUN(operation, mode, 0, a, b); }
#define NPUSIM_ONTO(Name, operation)                                             \
    NPUSIM_HEAD void Name(R& dst, const R& a, const R& b, const MaskReg& mask) { \
        NPUSIM_RUN(operation, nullptr, 0, dst, a, b);                            \
    }
#define NPUSIM_WITH_SCALAR(Name, operation, ...)                                        \
    NPUSIM_SCALAR_HEAD void Name(R& dst, const R& src, S scalar, const MaskReg& mask) { \
        NPUSIM_RUN(operation, nullptr, npusim::scalar_code<R>(scalar), __VA_ARGS__);    \
    }
#define NPUSIM_SHIFT(Name, operation)                                                                             \
    template <class T = DefaultType, class U = DefaultType, auto MODE = MaskMergeMode::ZEROING, class R, class I, \
              npusim::IfRegister<R> = 0>                                                                          \
    void Name(R& dst, const R& src, const I& distances, const MaskReg& mask) {                                    \
        NPUSIM_RUN(operation, nullptr, 0, src, distances);                                                        \
    }

NPUSIM_UNARY(Abs, "abs", nullptr)
NPUSIM_UNARY(Neg, "neg", nullptr)
NPUSIM_UNARY(Relu, "relu", nullptr)
NPUSIM_UNARY(Not, "not", nullptr)
NPUSIM_UNARY(Exp, "exp", npusim::subnormals<MODE>())
NPUSIM_UNARY(Sqrt, "sqrt", npusim::subnormals<MODE>())
NPUSIM_UNARY(Ln, "ln", npusim::subnormals<MODE>())
NPUSIM_UNARY(Log, "ln", npusim::subnormals<MODE>())
NPUSIM_UNARY(Log2, "log2", npusim::subnormals<MODE>())
NPUSIM_UNARY(Log10, "log10", npusim::subnormals<MODE>())
NPUSIM_BINARY(Add, "add", nullptr)
NPUSIM_BINARY(Sub, "sub", nullptr)
NPUSIM_BINARY(Mul, "mul", nullptr)
NPUSIM_BINARY(Div, "div", npusim::subnormals<MODE>())
NPUSIM_BINARY(Max, "max", nullptr)
NPUSIM_BINARY(Min, "min", nullptr)
NPUSIM_BINARY(And, "and", nullptr)
NPUSIM_BINARY(Or, "or", nullptr)
NPUSIM_BINARY(Xor, "xor", nullptr)
NPUSIM_BINARY(Prelu, "prelu", nullptr)
NPUSIM_BINARY(AbsSub, "abs_sub", nullptr)
NPUSIM_BINARY(FusedAbsSub, "abs_sub", nullptr)
NPUSIM_ONTO(MulAddDst, "mul_add_dst")
NPUSIM_ONTO(Mula, "mul_add_dst")
NPUSIM_ONTO(MulDstAdd, "mul_dst_add")
NPUSIM_ONTO(FusedMulDstAdd, "mul_dst_add")
NPUSIM_WITH_SCALAR(Adds, "adds", src)
NPUSIM_WITH_SCALAR(Muls, "muls", src)
NPUSIM_WITH_SCALAR(Maxs, "maxs", src)
NPUSIM_WITH_SCALAR(Mins, "mins", src)
NPUSIM_WITH_SCALAR(LeakyRelu, "leaky_relu", src)
NPUSIM_WITH_SCALAR(ShiftLefts, "shift_lefts", src)
NPUSIM_WITH_SCALAR(ShiftRights, "shift_rights", src)
NPUSIM_WITH_SCALAR(Axpy, "axpy", dst, src)
NPUSIM_SHIFT(ShiftLeft, "shift_left")
NPUSIM_SHIFT(ShiftRight, "shift_right")

template <class T = DefaultType, RoundMode ROUNDING = RoundMode::CAST_NONE, auto MODE = MaskMergeMode::ZEROING, class R,
          npusim::IfRegister<R> = 0>
void Truncate(R& dst, const R& src, const MaskReg& mask) {
    NPUSIM_RUN("truncate", npusim::ROUND_MODES[static_cast<int>(ROUNDING)], 0, src);
}
#define NPUSIM_FUSED(ExpSub, MulsCast)                                                                            \
    template <class T = DefaultType, class U = DefaultType, RegLayout LAYOUT = RegLayout::ZERO,                   \
              auto MODE = MaskMergeMode::ZEROING, class D, class S, npusim::IfRegister<D> = 0>                    \
    void ExpSub(D& dst, const S& a, const S& b, const MaskReg& mask) {                                            \
        npusim::StepKind kind{                                                                                    \
            "exp_sub", npusim::lane_type<D>, npusim::lane_type<S>, {LAYOUT == RegLayout::ONE ? "1" : "0"}};       \
        npusim::lanewise<false>(kind, 0, dst, mask, a, b);                                                        \
    }                                                                                                             \
    template <class T = DefaultType, class U = DefaultType, class V, RegLayout LAYOUT = RegLayout::ZERO, class D, \
              class S, npusim::IfRegister<D> = 0>                                                                 \
    void MulsCast(D& dst, const S& src, V scalar, const MaskReg& mask) {                                          \
        npusim::StepKind kind{                                                                                    \
            "muls_cast", npusim::lane_type<D>, npusim::lane_type<S>, {LAYOUT == RegLayout::ONE ? "1" : "0"}};     \
        npusim::lanewise<false>(kind, npusim::scalar_code<S>(scalar), dst, mask, src);                            \
    }
NPUSIM_FUSED(ExpSub, MulsCast)
NPUSIM_FUSED(FusedExpSub, FusedMulsCast)

NPUSIM_HEAD void Mull(R& low, R& high, const R& a, const R& b, const MaskReg& mask) {
    npusim::record({"mull", npusim::lane_type<R>}, {low.reg, high.reg}, {a.reg[0], b.reg[0], mask.bits});
}

#define NPUSIM_CARRY(First, Next, direction, START)                                                           \
    NPUSIM_HEAD void Next(MaskReg& carry, R& dst, const R& a, const R& b, const MaskReg& carried,             \
                          const MaskReg& mask) {                                                              \
        npusim::record({"carry", npusim::lane_type<R>, npusim::NO_TYPE, {direction}}, {dst.reg, &carry.bits}, \
                       {a.reg[0], b.reg[0], carried.bits, mask.bits});                                        \
    }                                                                                                         \
    NPUSIM_HEAD void First(MaskReg& carry, R& dst, const R& a, const R& b, const MaskReg& mask) {             \
        Next(carry, dst, a, b, CreateMask<uint32_t, MaskPattern::START>(), mask);                             \
    }
NPUSIM_CARRY(Add, AddC, "add", ALLF)
NPUSIM_CARRY(Sub, SubC, "sub", ALL)
NPUSIM_CARRY(AddCarryOut, AddCarryOuts, "add", ALLF)
NPUSIM_CARRY(SubCarryOut, SubCarryOuts, "sub", ALL)

template <class T = DefaultType, CMPMODE MODE = CMPMODE::EQ, class R, npusim::IfRegister<R> = 0>
void Compare(MaskReg& dst, const R& a, const R& b, const MaskReg& mask) {
    npusim::compare<R>({"compare", npusim::lane_type<R>, npusim::NO_TYPE, {npusim::RELATIONS[static_cast<int>(MODE)]}},
                       0, dst, mask, a, b);
}

#define NPUSIM_COMPARES(Name)                                                                                 \
    template <class T = DefaultType, CMPMODE MODE = CMPMODE::EQ, class R, class S, npusim::IfRegister<R> = 0> \
    void Name(MaskReg& dst, const R& src, S scalar, const MaskReg& mask) {                                    \
        npusim::StepKind kind{                                                                                \
            "compares", npusim::lane_type<R>, npusim::NO_TYPE, {npusim::RELATIONS[static_cast<int>(MODE)]}};  \
        npusim::compare<R>(kind, npusim::scalar_code<R>(scalar), dst, mask, src);                             \
    }
NPUSIM_COMPARES(Compares)
NPUSIM_COMPARES(CompareScalar)

#undef NPUSIM_HEAD
#undef NPUSIM_SCALAR_HEAD
#undef NPUSIM_RUN
#undef NPUSIM_UNARY
#undef NPUSIM_BINARY
#undef NPUSIM_ONTO
#undef NPUSIM_WITH_SCALAR
#undef NPUSIM_SHIFT
#undef NPUSIM_FUSED
#undef NPUSIM_CARRY
#undef NPUSIM_COMPARES

}  // namespace AscendC::Reg
