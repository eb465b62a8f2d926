// Filling, rearranging and reducing registers.
#pragma once

#include "npusim/registers/arithmetic.h"

namespace npusim {

// Of two registers' reductions, each with its index in lane 1, makes that of both.
inline Register combined(const StepKind& kind, AscendC::ReduceType type, Wholes each) {
    constexpr uint64_t lanes = REGISTER_BYTES / sizeof(uint64_t);
    Register all = first_lanes(TYPE_UINT64, lanes), result, keeps_first, moved;
    if (type == AscendC::ReduceType::SUM) {
        record({"add", kind.first_type}, {&result}, {each.part[0], each.part[1], all});
        return result;
    }
    Wholes values;
    for (int i : {0, 1}) record({"duplicate_lane", TYPE_UINT64}, {values.part + i}, {each.part[i], all});
    const char* relation = type == AscendC::ReduceType::MAX ? "ge" : "le";
    record({"compare", kind.first_type, NO_TYPE, {relation}}, {&keeps_first}, {values.part[0], values.part[1], all});
    record({"adds", kind.first_type}, {&moved}, {each.part[1], first_lanes(TYPE_UINT64, 2)}, lanes);
    record({"select", TYPE_UINT64}, {&moved}, {each.part[1], moved, first_lanes(TYPE_UINT64, 1)});
    record({"select", TYPE_UINT64}, {&result}, {each.part[0], moved, keeps_first});
    return result;
}

template <class D, class S>
void reduce(const char* operation, AscendC::ReduceType type, D& dst, const S& src, const AscendC::Reg::MaskReg& mask) {
    static constexpr const char* names[] = {"sum", "max", "min"};
    StepKind kind{operation, lane_type<D>, lane_type<S>, {names[static_cast<int>(type)]}};
    if constexpr (S::REG_NUM == 2) {
        if (__builtin_strcmp(operation, "reduce")) needs_one_register<S>("a partial reduction with RegTraitNumTwo");
        Wholes result;
        result.part[0] = combined(kind, type, by_wholes(kind, 0, Wholes(mask), Wholes(src.reg)));
        record({"duplicate", TYPE_UINT64}, {result.part + 1}, {first_lanes(TYPE_UINT64, 0)});
        result.split_into(dst.reg);
    } else {
        record(kind, {dst.reg}, {src.reg[0], mask.bits});
    }
}

}  // namespace npusim

namespace AscendC::Reg {

#define NPUSIM_REGISTER class R, npusim::IfRegister<R> = 0

template <class T = DefaultType, NPUSIM_REGISTER>
void Select(R& dst, const R& a, const R& b, const MaskReg& mask) {
    for (int i = 0; i < R::REG_NUM; i++)
        npusim::record({"select", npusim::lane_bits<R>}, {dst.reg + i}, {a.reg[i], b.reg[i], mask.bits});
}

template <class T = DefaultType, MaskMergeMode MODE = MaskMergeMode::ZEROING, class S,
          std::enable_if_t<npusim::is_number<S>, int> = 0, NPUSIM_REGISTER>
void Duplicate(R& dst, S scalar, const MaskReg& mask) {
    constexpr int bits = npusim::unsigned_type(sizeof(typename R::ActualT));
    npusim::lanewise<MODE == MaskMergeMode::MERGING>({"duplicate", bits}, npusim::scalar_code<R>(scalar), dst, mask);
}
template <class T = DefaultType, class S, std::enable_if_t<npusim::is_number<S>, int> = 0, NPUSIM_REGISTER>
void Duplicate(R& dst, S scalar) {
    Duplicate(dst, scalar, CreateMask<uint8_t>());
}
template <class T = DefaultType, HighLowPart = HighLowPart::LOWEST, MaskMergeMode MODE = MaskMergeMode::ZEROING,
          NPUSIM_REGISTER>
void Duplicate(R& dst, const R& src, const MaskReg& mask) {
    R result;
    for (int i = 0; i < R::REG_NUM; i++)
        npusim::record({"duplicate_lane", npusim::lane_bits<R>}, {result.reg + i}, {src.reg[i], mask.bits});
    if (MODE == MaskMergeMode::MERGING) return Select(dst, result, dst, mask);
    for (int i = 0; i < R::REG_NUM; i++) dst.reg[i] = result.reg[i];
}

template <class T = DefaultType, IndexOrder ORDER = IndexOrder::INCREASE_ORDER, class S, NPUSIM_REGISTER>
void Arange(R& dst, S first) {
    const char* order = ORDER == IndexOrder::INCREASE_ORDER ? "up" : "down";
    npusim::StepKind kind{"arange", npusim::lane_type<R>, npusim::NO_TYPE, {order}};
    if constexpr (R::REG_NUM == 2) {
        constexpr int lanes = npusim::REGISTER_BYTES / sizeof(uint64_t), lower = ORDER == IndexOrder::DECREASE_ORDER;
        npusim::Wholes result;
        npusim::record(kind, {result.part + lower}, {}, npusim::scalar_code<R>(first));
        npusim::record(kind, {result.part + 1 - lower}, {}, npusim::scalar_code<R>(first) + lanes);
        result.split_into(dst.reg);
    } else {
        npusim::record(kind, {dst.reg}, {}, npusim::scalar_code<R>(first));
    }
}

template <class T = DefaultType, class U = DefaultType, HighLowPart PART = HighLowPart::LOWEST, class D,
          NPUSIM_REGISTER>
void Pack(D& dst, const R& src) {
    if constexpr (R::REG_NUM == 2) {
        dst.reg[0] = src.reg[0];
    } else {
        const char* part = PART == HighLowPart::LOWEST ? "low" : "high";
        npusim::record({"pack", npusim::lane_type<D>, npusim::lane_type<R>, {part}}, {dst.reg}, {src.reg[0]});
    }
}

template <class T = DefaultType, class U = DefaultType, HighLowPart PART = HighLowPart::LOWEST, class D,
          NPUSIM_REGISTER>
void UnPack(D& dst, const R& src) {
    auto widen = [&](npusim::Register& into, const char* part) {
        npusim::record({"unpack", npusim::lane_type<D>, npusim::lane_type<R>, {part}}, {&into}, {src.reg[0]});
    };
    if constexpr (D::REG_NUM == 2) {
        npusim::Wholes lanes;
        widen(lanes.part[0], "low");
        widen(lanes.part[1], "high");
        lanes.split_into(dst.reg);
    } else {
        widen(dst.reg[0], PART == HighLowPart::LOWEST ? "low" : "high");
    }
}

#define NPUSIM_SHUFFLE(Name, operation)                                                                               \
    template <class T = DefaultType, NPUSIM_REGISTER>                                                                 \
    void Name(R& first, R& second, const R& a, const R& b) {                                                          \
        for (int i = 0; i < R::REG_NUM; i++) {                                                                        \
            npusim::record({operation, npusim::lane_bits<R>}, {first.reg + i, second.reg + i}, {a.reg[i], b.reg[i]}); \
        }                                                                                                             \
    }
NPUSIM_SHUFFLE(Interleave, "interleave")
NPUSIM_SHUFFLE(DeInterleave, "deinterleave")

template <class T = DefaultType, class U = DefaultType, class I, NPUSIM_REGISTER>
void Gather(R& dst, const R& src, const I& indices) {
    npusim::needs_one_register<R>("Gather between registers with RegTraitNumTwo");
    npusim::record({"gather_lanes", npusim::lane_bits<R>}, {dst.reg}, {src.reg[0], indices.reg[0]});
}

#define NPUSIM_MOVES(Move, Squeeze, Unsqueeze)                                                       \
    template <class T = DefaultType, MaskMergeMode = MaskMergeMode::MERGING, NPUSIM_REGISTER>        \
    void Move(R& dst, const R& src, const MaskReg& mask) {                                           \
        Select(dst, src, dst, mask);                                                                 \
    }                                                                                                \
    template <class T = DefaultType, NPUSIM_REGISTER>                                                \
    void Move(R& dst, const R& src) {                                                                \
        Select(dst, src, src, CreateMask<uint8_t>());                                                \
    }                                                                                                \
    template <class T = DefaultType, GatherMaskMode = GatherMaskMode::NO_STORE_REG, NPUSIM_REGISTER> \
    void Squeeze(R& dst, const R& src, const MaskReg& mask) {                                        \
        npusim::needs_one_register<R>("Squeeze with RegTraitNumTwo");                                \
        npusim::record({"squeeze", npusim::lane_type<R>}, {dst.reg}, {src.reg[0], mask.bits});       \
    }                                                                                                \
    template <class T = DefaultType, NPUSIM_REGISTER>                                                \
    void Unsqueeze(R& dst, const MaskReg& mask) {                                                    \
        npusim::record({"unsqueeze", npusim::lane_type<R>}, {dst.reg}, {mask.bits});                 \
    }
NPUSIM_MOVES(Move, Squeeze, Unsqueeze)
NPUSIM_MOVES(Copy, GatherMask, PrefixSum)

// Their template lists end in one type or two, and then perhaps a mode.
#define NPUSIM_REDUCTION(Name, operation, type, ...)                                                               \
    template <__VA_ARGS__ class T = DefaultType, MaskMergeMode = MaskMergeMode::ZEROING, class D, NPUSIM_REGISTER> \
    void Name(D& dst, const R& src, const MaskReg& mask) {                                                         \
        npusim::reduce(operation, type, dst, src, mask);                                                           \
    }                                                                                                              \
    template <__VA_ARGS__ class T = DefaultType, class U, MaskMergeMode = MaskMergeMode::ZEROING, class D,         \
              NPUSIM_REGISTER>                                                                                     \
    void Name(D& dst, const R& src, const MaskReg& mask) {                                                         \
        npusim::reduce(operation, type, dst, src, mask);                                                           \
    }
NPUSIM_REDUCTION(Reduce, "reduce", TYPE, ReduceType TYPE = ReduceType::SUM, )
NPUSIM_REDUCTION(ReduceDataBlock, "reduce_blocks", TYPE, ReduceType TYPE = ReduceType::SUM, )
NPUSIM_REDUCTION(PairReduceElem, "reduce_pairs", ReduceType::SUM, PairReduce = PairReduce::SUM, )
NPUSIM_REDUCTION(ReduceSum, "reduce", ReduceType::SUM, )
NPUSIM_REDUCTION(ReduceMax, "reduce", ReduceType::MAX, )
NPUSIM_REDUCTION(ReduceMin, "reduce", ReduceType::MIN, )
NPUSIM_REDUCTION(ReduceSumWithDataBlock, "reduce_blocks", ReduceType::SUM, )
NPUSIM_REDUCTION(ReduceMaxWithDataBlock, "reduce_blocks", ReduceType::MAX, )
NPUSIM_REDUCTION(ReduceMinWithDataBlock, "reduce_blocks", ReduceType::MIN, )
NPUSIM_REDUCTION(PairReduceSum, "reduce_pairs", ReduceType::SUM, )

#undef NPUSIM_REGISTER
#undef NPUSIM_SHUFFLE
#undef NPUSIM_MOVES
#undef NPUSIM_REDUCTION

}  // namespace AscendC::Reg
