// The tensors of a dynamic input or output.
#pragma once
#include "npusim/tensors.h"

namespace AscendC {

template <class T>
struct TensorDesc {
    void SetShapeAddr(uint64_t* sizes) { shape = sizes; }
    uint64_t GetDim() const { return dims; }
    uint64_t GetIndex() const { return index; }
    uint64_t GetShape(uint32_t axis) const { return shape[axis]; }
    T* GetDataPtr() const { return data; }
    GlobalTensor<T> GetDataObj() const {
        uint64_t elements = 1;
        for (uint64_t axis = 0; axis < dims; axis++) elements *= shape[axis];
        GlobalTensor<T> tensor;
        tensor.SetGlobalBuffer(data, elements);
        return tensor;
    }

    uint64_t* shape = nullptr;
    uint64_t dims = 0, index = 0;
    T* data = nullptr;
};

// A list of tensors in GM, as 64-bit words: the offset in bytes of their addresses; for each tensor its rank, with
// the length of the list in the high half, and its sizes; then the addresses.
class ListTensorDesc {
public:
    ListTensorDesc() = default;
    ListTensorDesc(void* list, uint32_t = ~0u, uint32_t = ~0u) { Init(list); }
    void Init(void* list, uint32_t = ~0u, uint32_t = ~0u) { words_ = static_cast<uint64_t*>(list); }
    uint32_t GetSize() const { return words_[1] >> 32; }

    template <class T>
    T* GetDataPtr(uint32_t index) const {
        return reinterpret_cast<T*>(words_[words_[0] / 8 + index]);
    }

    template <class T>
    void GetDesc(TensorDesc<T>& tensor, uint32_t index) const {
        uint64_t* entry = words_ + 1;
        for (uint32_t i = 0; i < index; i++) entry += 1 + static_cast<uint32_t>(*entry);
        tensor.dims = static_cast<uint32_t>(*entry);
        tensor.index = index;
        tensor.data = GetDataPtr<T>(index);
        for (uint64_t axis = 0; tensor.shape && axis < tensor.dims; axis++) tensor.shape[axis] = entry[1 + axis];
    }

private:
    uint64_t* words_ = nullptr;
};

}  // namespace AscendC
