// Aligned loads and stores. The older DataCopy is whichever of the two its first argument makes it.
#pragma once

#include "npusim/registers/masks.h"

namespace npusim {

struct Distribution {
    const char* mode;
    size_t size;  // of its elements; 0 for those of the register
};
// In the order of LoadDist, StoreDist and MaskDist. Those for two registers have no mode, and undocumented ones no
// size.
inline constexpr Distribution LOADS[] = {
    {"norm", 0},   {"brc", 1},    {"brc", 2},    {"brc", 4},     {"us", 1},  {"us", 2},  {"ds", 1},  {"ds", 2},
    {"unpack", 1}, {"unpack", 2}, {"unpack", 4}, {"unpack4", 1}, {"blk", 1}, {"e2b", 2}, {"e2b", 4}, {"", 1},
    {"", 2},       {"", 4},       {"", 0},       {"", 0},        {"", 0},    {"", 0}};
inline constexpr Distribution STORES[] = {{"norm", 0},  {"norm", 1}, {"norm", 2},  {"norm", 4},  {"pack", 2},
                                          {"pack", 4},  {"pack", 8}, {"pack4", 4}, {"first", 1}, {"first", 2},
                                          {"first", 4}, {"", 1},     {"", 2},      {"", 4},      {"", 0},
                                          {"", 0},      {"", 0}};
inline constexpr const char* MASK_MODES[] = {"norm", "us", "ds", "pack"};

inline const uint8_t* moved(const void* place, int64_t nbytes) { return static_cast<const uint8_t*>(place) + nbytes; }

// The place of an access, which with POST_MODE_UPDATE moves the pointer on afterwards.
template <AscendC::Reg::PostLiteral POST, class P>
const void* advance(P*& pointer, int64_t nbytes) {
    const void* place = pointer;
    if (POST == AscendC::Reg::PostLiteral::POST_MODE_NORMAL) return moved(place, nbytes);
    pointer = (P*)moved(place, nbytes);
    return place;
}

template <AscendC::Reg::LoadDist DIST, class R>
void load(R& dst, const void* place) {
    constexpr Distribution how = LOADS[static_cast<int>(DIST)];
    constexpr int type = how.size ? unsigned_type(how.size) : lane_bits<R>;
    if constexpr (R::REG_NUM == 2) {
        record({"load_pair", type}, {dst.reg, dst.reg + 1}, {}, 0, place);
    } else {
        record({"load", type, NO_TYPE, {how.mode}}, {dst.reg}, {}, 0, place);
    }
}

template <AscendC::Reg::LoadDist DIST, class R>
void load(R& even, R& odd, const void* place) {
    needs_one_register<R>("a load of two RegTensors with RegTraitNumTwo");
    if (!LOADS[static_cast<int>(DIST)].size) refuse("unmodelled", {"this LoadDist for two registers"});
    record({"load_pair", unsigned_type(LOADS[static_cast<int>(DIST)].size)}, {even.reg, odd.reg}, {}, 0, place);
}

template <AscendC::Reg::StoreDist DIST, class R>
void store(const void* place, const R& src, const AscendC::Reg::MaskReg& mask) {
    constexpr Distribution how = STORES[static_cast<int>(DIST)];
    constexpr int type = how.size ? unsigned_type(how.size) : lane_bits<R>;
    if constexpr (R::REG_NUM == 2) {
        if (sizeof(typename R::ActualT) != sizeof(uint64_t)) refuse("unmodelled", {"complex32 with RegTraitNumTwo"});
        Wholes lanes(src.reg), masks(mask);
        for (int i : {0, 1})
            record({"store", TYPE_UINT64, NO_TYPE, {"norm"}}, {}, {lanes.part[i], masks.part[i]}, 0,
                   moved(place, REGISTER_BYTES * i));
    } else {
        record({"store", type, NO_TYPE, {how.mode}}, {}, {src.reg[0], mask.bits}, 0, place);
    }
}

template <AscendC::Reg::StoreDist DIST, class R>
void store(const void* place, const R& even, const R& odd) {
    needs_one_register<R>("a store of two RegTensors with RegTraitNumTwo");
    if (!STORES[static_cast<int>(DIST)].size) refuse("unmodelled", {"this StoreDist for two registers"});
    record({"store_pair", unsigned_type(STORES[static_cast<int>(DIST)].size)}, {}, {even.reg[0], odd.reg[0]}, 0, place);
}

}  // namespace npusim

namespace AscendC::Reg {

template <class T>
AddrReg CreateAddrReg(uint16_t i0, uint32_t stride0, uint16_t i1 = 0, uint32_t stride1 = 0, uint16_t i2 = 0,
                      uint32_t stride2 = 0, uint16_t i3 = 0, uint32_t stride3 = 0) {
    return {static_cast<uint32_t>((i0 * stride0 + i1 * stride1 + i2 * stride2 + i3 * stride3) * sizeof(T))};
}

#define NPUSIM_ANY class R, class P, npusim::IfRegister<R> = 0
#define NPUSIM_LOADS(Name)                                                                               \
    template <class T = DefaultType, LoadDist DIST = LoadDist::DIST_NORM, NPUSIM_ANY>                    \
    void Name(R& dst, P* src, AddrReg at = {}) {                                                         \
        npusim::load<DIST>(dst, npusim::moved(src, at.offset));                                          \
    }                                                                                                    \
    template <class T, PostLiteral POST, LoadDist DIST = LoadDist::DIST_NORM, NPUSIM_ANY>                \
    void Name(R& dst, P*& src, int32_t stride) {                                                         \
        npusim::load<DIST>(dst, npusim::advance<POST>(src, stride * int64_t{sizeof(P)}));                \
    }                                                                                                    \
    template <class T, LoadDist DIST, NPUSIM_ANY>                                                        \
    void Name(R& even, R& odd, P* src, AddrReg at = {}) {                                                \
        npusim::load<DIST>(even, odd, npusim::moved(src, at.offset));                                    \
    }                                                                                                    \
    template <class T, PostLiteral POST, LoadDist DIST, NPUSIM_ANY>                                      \
    void Name(R& even, R& odd, P*& src, int32_t stride) {                                                \
        npusim::load<DIST>(even, odd, npusim::advance<POST>(src, stride * int64_t{sizeof(P)}));          \
    }                                                                                                    \
    template <class T, DataCopyMode, NPUSIM_ANY>                                                         \
    void Name(R& dst, P* src, uint32_t blockStride, const MaskReg& mask) {                               \
        npusim::needs_one_register<R>("a load by blocks with RegTraitNumTwo");                           \
        npusim::record({"load_blocks", npusim::lane_bits<R>}, {dst.reg}, {mask.bits}, blockStride, src); \
    }                                                                                                    \
    template <class T, DataCopyMode MODE, PostLiteral POST, NPUSIM_ANY>                                  \
    void Name(R& dst, P*& src, uint32_t blockStride, uint32_t repeatStride, const MaskReg& mask) {       \
        Name<T, MODE>(dst, npusim::advance<POST>(src, repeatStride * 32), blockStride, mask);            \
    }                                                                                                    \
    template <class T = DefaultType, MaskDist DIST = MaskDist::DIST_NORM, class P>                       \
    void Name(MaskReg& dst, P* src, AddrReg at = {}) {                                                   \
        const char* mode = npusim::MASK_MODES[static_cast<int>(DIST)];                                   \
        npusim::record({"load_mask", npusim::NO_TYPE, npusim::NO_TYPE, {mode}}, {&dst.bits}, {}, 0,      \
                       npusim::moved(src, at.offset));                                                   \
    }                                                                                                    \
    template <class T, PostLiteral POST, MaskDist DIST = MaskDist::DIST_NORM, class P>                   \
    void Name(MaskReg& dst, P*& src, int32_t nbytes) {                                                   \
        Name<T, DIST>(dst, npusim::advance<POST>(src, nbytes));                                          \
    }

#define NPUSIM_STORES(Name)                                                                                    \
    template <class T = DefaultType, StoreDist DIST = StoreDist::DIST_NORM, NPUSIM_ANY>                        \
    void Name(P* dst, const R& src, const MaskReg& mask) {                                                     \
        npusim::store<DIST>(dst, src, mask);                                                                   \
    }                                                                                                          \
    template <class T = DefaultType, StoreDist DIST = StoreDist::DIST_NORM, NPUSIM_ANY>                        \
    void Name(P* dst, const R& src, AddrReg at, const MaskReg& mask) {                                         \
        npusim::store<DIST>(npusim::moved(dst, at.offset), src, mask);                                         \
    }                                                                                                          \
    template <class T, PostLiteral POST, StoreDist DIST = StoreDist::DIST_NORM, NPUSIM_ANY>                    \
    void Name(P*& dst, const R& src, int32_t stride, const MaskReg& mask) {                                    \
        npusim::store<DIST>(npusim::advance<POST>(dst, stride * int64_t{sizeof(P)}), src, mask);               \
    }                                                                                                          \
    template <class T, StoreDist DIST, NPUSIM_ANY>                                                             \
    void Name(P* dst, const R& even, const R& odd, const MaskReg&) {                                           \
        npusim::store<DIST>(dst, even, odd);                                                                   \
    }                                                                                                          \
    template <class T, StoreDist DIST, NPUSIM_ANY>                                                             \
    void Name(P* dst, const R& even, const R& odd, AddrReg at, const MaskReg&) {                               \
        npusim::store<DIST>(npusim::moved(dst, at.offset), even, odd);                                         \
    }                                                                                                          \
    template <class T, DataCopyMode, NPUSIM_ANY>                                                               \
    void Name(P* dst, const R& src, uint32_t blockStride, const MaskReg& mask) {                               \
        npusim::needs_one_register<R>("a store by blocks with RegTraitNumTwo");                                \
        npusim::record({"store_blocks", npusim::lane_bits<R>}, {}, {src.reg[0], mask.bits}, blockStride, dst); \
    }                                                                                                          \
    template <class T, DataCopyMode MODE, PostLiteral POST, NPUSIM_ANY>                                        \
    void Name(P*& dst, const R& src, uint32_t blockStride, uint32_t repeatStride, const MaskReg& mask) {       \
        Name<T, MODE>(npusim::advance<POST>(dst, repeatStride * 32), src, blockStride, mask);                  \
    }                                                                                                          \
    template <class T = DefaultType, MaskDist DIST = MaskDist::DIST_NORM, class P>                             \
    void Name(P* dst, const MaskReg& src, AddrReg at = {}) {                                                   \
        const char* mode = npusim::MASK_MODES[static_cast<int>(DIST)];                                         \
        npusim::record({"store_mask", npusim::NO_TYPE, npusim::NO_TYPE, {mode}}, {}, {src.bits}, 0,            \
                       npusim::moved(dst, at.offset));                                                         \
    }                                                                                                          \
    template <class T, PostLiteral POST, MaskDist DIST = MaskDist::DIST_NORM, class P>                         \
    void Name(P*& dst, const MaskReg& src, int32_t nbytes) {                                                   \
        Name<T, DIST>(npusim::advance<POST>(dst, nbytes), src);                                                \
    }

NPUSIM_LOADS(LoadAlign)
NPUSIM_LOADS(DataCopy)
NPUSIM_STORES(StoreAlign)
NPUSIM_STORES(DataCopy)

#undef NPUSIM_ANY
#undef NPUSIM_LOADS
#undef NPUSIM_STORES

template <MemType EARLIER, MemType LATER>
void LocalMemBar() {
    static constexpr const char* kinds[] = {"store", "load", "scalar_store", "scalar_load", "all", "scalar_all"};
    npusim::record({"barrier",
                    npusim::NO_TYPE,
                    npusim::NO_TYPE,
                    {kinds[static_cast<int>(EARLIER)], kinds[static_cast<int>(LATER)]}},
                   {}, {});
}

template <SpecialPurposeReg>
void ClearSpr() {}

}  // namespace AscendC::Reg
