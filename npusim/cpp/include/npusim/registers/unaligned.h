// Loads and stores that need only their element's alignment.
#pragma once
#include "npusim/registers/memory.h"

namespace npusim {

template <class R>
void load_unaligned(R& dst, const void* place) {
    StepKind kind{"load", unsigned_type(sizeof(typename R::ActualT)), NO_TYPE, {"unaligned"}};
    if constexpr (R::REG_NUM == 2) {
        Wholes lanes;
        for (int i : {0, 1}) record(kind, {lanes.part + i}, {}, 0, moved(place, REGISTER_BYTES * i));
        lanes.split_into(dst.reg);
    } else {
        record(kind, {dst.reg}, {}, 0, place);
    }
}

inline void store_part(const AscendC::Reg::UnalignReg::Part& part) {
    if (part.start < part.stop) record({"store_part"}, {}, {part.source}, part.start << 16 | part.stop, part.place);
}

inline void store_held(AscendC::Reg::UnalignReg& stream) {
    for (int i = 0; i < stream.count; i++) store_part(stream.held[i]);
    stream.count = 0;
}

// Appends the first bytes of a register. Those after the last block boundary that they reach are held back.
inline void append(AscendC::Reg::UnalignReg& stream, const void* place, Register source, uint32_t nbytes) {
    if (nbytes > REGISTER_BYTES) nbytes = REGISTER_BYTES;
    uint32_t after_boundary = (address_of(place) + nbytes) % AscendC::ONE_BLK_SIZE;
    uint32_t written = nbytes > after_boundary ? nbytes - after_boundary : 0;
    if (written || stream.count == AscendC::ONE_BLK_SIZE) store_held(stream);
    store_part({source, (uint8_t*)place, 0, written});
    if (written < nbytes) stream.held[stream.count++] = {source, (uint8_t*)place, written, nbytes};
}

template <class R>
void append_lanes(AscendC::Reg::UnalignReg& stream, const void* place, const R& src, uint32_t nbytes) {
    if constexpr (R::REG_NUM == 2) {
        Wholes lanes(src.reg);
        append(stream, place, lanes.part[0], nbytes);
        if (nbytes > REGISTER_BYTES)
            append(stream, moved(place, REGISTER_BYTES), lanes.part[1], nbytes - REGISTER_BYTES);
    } else {
        append(stream, place, src.reg[0], nbytes);
    }
}

}  // namespace npusim

namespace AscendC::Reg {

// An unaligned load reads UB itself here, so the first call of its stream has nothing to do.
#define NPUSIM_UNALIGNED(Pre, Load, Store, Post)                                                         \
    template <class T = DefaultType, class P>                                                            \
    void Pre(UnalignReg&, P*, AddrReg = {}) {}                                                           \
    template <class T = DefaultType, class R, class P, npusim::IfRegister<R> = 0>                        \
    void Load(R& dst, UnalignReg&, P* src, AddrReg at = {}, uint32_t = 0) {                              \
        npusim::load_unaligned(dst, npusim::moved(src, at.offset));                                      \
    }                                                                                                    \
    template <class T = DefaultType, PostLiteral POST = PostLiteral::POST_MODE_UPDATE, class R, class P, \
              npusim::IfRegister<R> = 0>                                                                 \
    void Load(R& dst, UnalignReg& stream, P*& src, uint32_t stride) {                                    \
        Load(dst, stream, npusim::advance<POST>(src, stride * sizeof(P)));                               \
    }                                                                                                    \
    template <class T = DefaultType, PostLiteral = PostLiteral::POST_MODE_UPDATE, class R, class P,      \
              npusim::IfRegister<R> = 0>                                                                 \
    void Store(P*& dst, const R& src, UnalignReg& stream, uint32_t count) {                              \
        npusim::append_lanes(stream, dst, src, count * sizeof(P));                                       \
        dst += count;                                                                                    \
    }                                                                                                    \
    template <class T = DefaultType, PostLiteral = PostLiteral::POST_MODE_UPDATE, class R, class P,      \
              npusim::IfRegister<R> = 0>                                                                 \
    void Store(P*, const R&, UnalignReg&, AddrReg = {}) {                                                \
        npusim::refuse("unmodelled", {"StoreUnAlign without a count"});                                  \
    }                                                                                                    \
    template <class T = DefaultType, class P>                                                            \
    void Store(P*& dst, const MaskReg& src, UnalignReg& stream) {                                        \
        npusim::Register bits;                                                                           \
        npusim::record({"bits_of_mask", npusim::unsigned_type(sizeof(P))}, {&bits}, {src.bits});         \
        constexpr uint32_t nbytes = npusim::REGISTER_BYTES / sizeof(P) / 8;                              \
        npusim::append(stream, dst, bits, nbytes);                                                       \
        dst += nbytes / sizeof(P);                                                                       \
    }                                                                                                    \
    template <class T = DefaultType, PostLiteral POST = PostLiteral::POST_MODE_UPDATE, class P>          \
    void Post(P*& dst, UnalignReg& stream, int32_t stride) {                                             \
        npusim::store_held(stream);                                                                      \
        npusim::advance<POST>(dst, stride * int64_t{sizeof(P)});                                         \
    }                                                                                                    \
    template <class T = DefaultType, class P>                                                            \
    void Post(P*, UnalignReg& stream, AddrReg = {}) {                                                    \
        npusim::store_held(stream);                                                                      \
    }

NPUSIM_UNALIGNED(LoadUnAlignPre, LoadUnAlign, StoreUnAlign, StoreUnAlignPost)
NPUSIM_UNALIGNED(DataCopyUnAlignPre, DataCopyUnAlign, DataCopyUnAlign, DataCopyUnAlignPost)
#undef NPUSIM_UNALIGNED

template <class T = DefaultType, class R, class P, npusim::IfRegister<R> = 0>
void Load(R& dst, P* src) {
    npusim::load_unaligned(dst, src);
}

template <class T = DefaultType, class R, class P, npusim::IfRegister<R> = 0>
void Store(P* dst, const R& src, uint32_t count = R::REG_NUM * npusim::REGISTER_BYTES / sizeof(P)) {
    if constexpr (R::REG_NUM == 2) {
        UnalignReg stream;
        npusim::append_lanes(stream, dst, src, count * sizeof(P));
        npusim::store_held(stream);
    } else {
        npusim::store_part({src.reg[0], (uint8_t*)dst, 0, static_cast<uint32_t>(count * sizeof(P))});
    }
}

}  // namespace AscendC::Reg
