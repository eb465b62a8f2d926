// LocalTensor and GlobalTensor: small values that name bytes which the simulator owns.
#pragma once

#include "npusim/enums.h"

namespace npusim {

// What a block's code has placed in UB so far.
struct Placement {
    uint32_t top = 0;
    uint32_t buffers = 0;
};
inline thread_local Placement placement;

constexpr uint32_t in_whole_blocks(uint32_t nbytes) {
    return (nbytes + AscendC::ONE_BLK_SIZE - 1) / AscendC::ONE_BLK_SIZE * AscendC::ONE_BLK_SIZE;
}

// The right side of `dst = a + b`.
template <class Tensor>
struct TensorExpression {
    const char* call;
    Tensor left, right;
    int mode = -1;  // of a comparison
};

}  // namespace npusim

namespace AscendC {

struct ShapeInfo {
    uint8_t shapeDim = 0, originalShapeDim = 0;
    uint32_t shape[8] = {}, originalShape[8] = {};
    DataFormat dataFormat = DataFormat::ND;

    ShapeInfo() = default;
    ShapeInfo(uint8_t dims, const uint32_t sizes[], DataFormat format = DataFormat::ND)
        : ShapeInfo(dims, sizes, dims, sizes, format) {}
    ShapeInfo(uint8_t dims, const uint32_t sizes[], uint8_t originalDims, const uint32_t original[], DataFormat format)
        : shapeDim(dims), originalShapeDim(originalDims), dataFormat(format) {
        for (int i = 0; i < dims && i < 8; i++) shape[i] = sizes[i];
        for (int i = 0; i < originalDims && i < 8; i++) originalShape[i] = original[i];
    }
    void npusim_put() const { npusim::Argument(shape, shapeDim).put(); }

    npusim::Matrix npusim_matrix() const {
        uint32_t rows = 1, pitch = shape[shapeDim - 1];
        for (int axis = 0; axis < shapeDim - 1; axis++) rows *= shape[axis];
        return {rows, pitch, originalShapeDim ? originalShape[originalShapeDim - 1] : pitch};
    }
};

struct TBuffAddr {
    uint32_t dataLen = 0, bufferAddr = 0;  // in bytes
    uint8_t logicPos = static_cast<uint8_t>(TPosition::VECCALC);
};

template <class T>
class LocalTensor {
public:
    using PrimType = T;
    npusim::LocalView npusim_view{};

    LocalTensor() = default;
    explicit LocalTensor(const npusim::LocalView& buffer) : npusim_view(buffer) {
        npusim_view.type = npusim::type_number<T>;
        npusim_view.size = (buffer.nbytes * int64_t{8} - buffer.offset) / BITS();
    }
    LocalTensor(TPosition position, uint32_t address, uint32_t elements) {
        uint32_t nbytes = npusim::in_whole_blocks((elements * BITS() + 7) / 8);
        uint32_t buffer = ++npusim::placement.buffers;
        npusim_view = {0, elements, buffer, address, nbytes, npusim::type_number<T>, static_cast<int32_t>(position)};
        npusim::tell("LocalTensor", {npusim_view.buffer, position, address, nbytes});
    }

    LocalTensor operator[](uint32_t offset) const {
        LocalTensor view = *this;
        view.npusim_view.offset += static_cast<int32_t>(offset) * BITS();
        view.npusim_view.size -= offset;
        return view;
    }

    template <class U>
    LocalTensor<U> ReinterpretCast() const {
        LocalTensor<U> view;
        view.npusim_view = npusim_view;
        view.npusim_view.type = npusim::type_number<U>;
        view.npusim_view.size = npusim_view.size * BITS() / npusim::bits_of<U>;
        return view;
    }

    T GetValue(uint32_t index) const {
        LocalTensor element = at(index);
        return npusim::from_code<T>(npusim::get_value(element, element.pointer(), sizeof(T)));
    }
    template <class S>
    void SetValue(uint32_t index, S value) const {
        LocalTensor element = at(index);
        npusim::set_value(element, element.pointer(), npusim::code_of(static_cast<T>(value)));
    }
    T& operator()(uint32_t index) const {
        T* element = at(index).pointer();
        npusim::expect_element_access(element);
        return *element;
    }

    // A real pointer, whose low 32 bits are the address in UB.
#ifdef ASCENDC_CPU_DEBUG
    T* GetPhyAddr(uint32_t offset = 0) const { return (*this)[offset].pointer(); }
#else
    uint64_t GetPhyAddr(uint32_t offset = 0) const { return npusim::address_of((*this)[offset].pointer()); }
#endif
    uint32_t GetSize() const { return npusim_view.size; }
    void SetSize(uint32_t elements) { npusim_view.size = elements; }
    uint32_t GetLength() const { return npusim_view.size * BITS() / 8; }
    void SetBufferLen(uint32_t nbytes) { npusim_view.size = nbytes * 8 / BITS(); }
    int32_t GetPosition() const { return npusim_view.position; }
    void SetUserTag(int32_t tag) { tag_ = tag; }
    int32_t GetUserTag() const { return tag_; }
    void SetShapeInfo(const ShapeInfo& shape) { shape_ = shape; }
    ShapeInfo GetShapeInfo() const { return shape_; }
    void SetAddr(const TBuffAddr& place) {
        *this = LocalTensor(static_cast<TPosition>(place.logicPos), place.bufferAddr, place.dataLen * 8 / BITS());
    }

    template <class U>
    void SetAddrWithOffset(const LocalTensor<U>& other, uint32_t offset) {
        *this = other[offset].template ReinterpretCast<T>();
    }

    template <class Source>
    void operator=(const npusim::TensorExpression<Source>& value) const {
        if (value.mode < 0) return npusim::tell(value.call, {{}, *this, value.left, value.right, GetSize()});
        npusim::tell(value.call, {{}, *this, value.left, value.right, value.mode, value.left.GetSize()});
    }

#define NPUSIM_OPERATOR(op, call, mode)                                                 \
    npusim::TensorExpression<LocalTensor> operator op(const LocalTensor& other) const { \
        return {call, *this, other, mode};                                              \
    }
    NPUSIM_OPERATOR(+, "Add", -1)
    NPUSIM_OPERATOR(-, "Sub", -1)
    NPUSIM_OPERATOR(*, "Mul", -1)
    NPUSIM_OPERATOR(/, "Div", -1)
    NPUSIM_OPERATOR(&, "And", -1)
    NPUSIM_OPERATOR(|, "Or", -1)
    NPUSIM_OPERATOR(<, "Compare", 0)
    NPUSIM_OPERATOR(>, "Compare", 1)
    NPUSIM_OPERATOR(==, "Compare", 2)
    NPUSIM_OPERATOR(<=, "Compare", 3)
    NPUSIM_OPERATOR(>=, "Compare", 4)
    NPUSIM_OPERATOR(!=, "Compare", 5)
#undef NPUSIM_OPERATOR

    void npusim_put() const {
        if (shape_.shapeDim) return npusim::put(npusim_view, shape_.npusim_matrix());
        npusim::put(npusim_view);
    }

private:
    ShapeInfo shape_;
    int32_t tag_ = 0;

    static constexpr int64_t BITS() { return npusim::bits_of<T>; }
    // Of a four-bit type, element access counts bytes.
    LocalTensor at(uint32_t index) const { return (*this)[BITS() == 4 ? 2 * index : index]; }
    T* pointer() const { return reinterpret_cast<T*>(npusim::ub() + npusim_view.address + npusim_view.offset / 8); }
};

template <class T>
class GlobalTensor {
public:
    using PrimType = T;
    npusim::GlobalView npusim_view{};
    uint64_t npusim_size = 0;

    void SetGlobalBuffer(T* address, uint64_t elements = 0) {
        npusim_view = {npusim::address_of(address), 0, (elements * BITS() + 7) / 8, npusim::type_number<T>, 0};
        npusim_size = elements;
    }

    GlobalTensor operator[](uint64_t offset) const {
        GlobalTensor view = *this;
        view.npusim_view.offset += offset * BITS();
        view.npusim_size = offset < npusim_size ? npusim_size - offset : 0;
        return view;
    }

    template <class U>
    GlobalTensor<U> ReinterpretCast() const {
        npusim::tell("ReinterpretGlobal", {npusim_size, npusim::type_number<T>, npusim::type_number<U>});
        GlobalTensor<U> view;
        view.npusim_view = npusim_view;
        view.npusim_view.type = npusim::type_number<U>;
        view.npusim_size = npusim_size * BITS() / npusim::bits_of<U>;
        return view;
    }

    T GetValue(uint64_t index) const {
        GlobalTensor element = at(index);
        return npusim::from_code<T>(npusim::get_value(element, element.GetPhyAddr(), sizeof(T)));
    }
    void SetValue(uint64_t index, T value) const {
        GlobalTensor element = at(index);
        npusim::set_value(element, element.GetPhyAddr(), npusim::code_of(value));
    }
    T& operator()(uint64_t index) const {
        T* element = at(index).GetPhyAddr();
        npusim::expect_element_access(element);
        return *element;
    }

    T* GetPhyAddr(uint64_t offset = 0) const {
        return reinterpret_cast<T*>(npusim_view.base + (*this)[offset].npusim_view.offset / 8);
    }
    uint64_t GetSize() const { return npusim_size; }
    void SetShapeInfo(const ShapeInfo& shape) { shape_ = shape; }
    ShapeInfo GetShapeInfo() const { return shape_; }
    template <CacheRwMode = CacheRwMode::RW>
    void SetL2CacheHint(CacheMode mode) {
        npusim_view.bypass_l2 = mode == CacheMode::CACHE_MODE_DISABLE;
    }

    void npusim_put() const { npusim::put(npusim_view); }

private:
    ShapeInfo shape_;

    static constexpr int64_t BITS() { return npusim::bits_of<T>; }
    GlobalTensor at(uint64_t index) const { return (*this)[BITS() == 4 ? 2 * index : index]; }
};

// As the vendor's, it does not round addresses up to 32 bytes.
template <Hardware MEMORY = Hardware::UB>
class LocalMemAllocator {
public:
    template <TPosition POSITION, class T>
    LocalTensor<T> Alloc(uint32_t elements) {
        LocalTensor<T> tensor(MEMORY == Hardware::UB ? POSITION : TPosition::A1, next_, elements);
        next_ += elements * npusim::bits_of<T> / 8;
        return tensor;
    }
    template <TPosition POSITION, class T, uint32_t ELEMENTS>
    LocalTensor<T> Alloc() {
        return Alloc<POSITION, T>(ELEMENTS);
    }
    template <class T, uint32_t ELEMENTS>
    LocalTensor<T> Alloc() {
        return Alloc<TPosition::VECCALC, T>(ELEMENTS);
    }
    template <class T>
    LocalTensor<T> Alloc(uint32_t elements) {
        return Alloc<TPosition::VECCALC, T>(elements);
    }
    uint32_t GetCurAddr() const { return next_; }

private:
    uint32_t next_ = 0;
};

}  // namespace AscendC
