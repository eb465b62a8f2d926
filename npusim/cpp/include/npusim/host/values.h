// The shapes, tensors and attributes that an operator's host functions read.
#pragma once
#include <limits>
#include <vector>

#include "npusim/bridge.h"
#include "npusim/host/graph.h"

namespace gert {

class Shape {
public:
    static constexpr size_t kMaxDimNum = 25;
    static constexpr int64_t kInvalidDimValue = std::numeric_limits<int64_t>::min();

    Shape() = default;
    Shape(const std::initializer_list<int64_t>& dims) {
        for (int64_t size : dims) AppendDim(size);
    }
    size_t GetDimNum() const { return rank_; }
    void SetDimNum(size_t rank) { rank_ = rank; }
    int64_t GetDim(size_t axis) const { return axis < kMaxDimNum ? dims_[axis] : kInvalidDimValue; }
    void SetDim(size_t axis, int64_t size) {
        if (axis < kMaxDimNum) dims_[axis] = size;
        if (axis < kMaxDimNum && axis >= rank_) rank_ = axis + 1;
    }
    const int64_t& operator[](size_t axis) const { return dims_[axis]; }
    int64_t& operator[](size_t axis) { return dims_[axis]; }
    Shape& AppendDim(int64_t size) {
        SetDim(rank_, size);
        return *this;
    }
    bool IsScalar() const { return rank_ == 0; }
    void SetScalar() { rank_ = 0; }
    int64_t GetShapeSize() const {
        int64_t size = 1;
        for (size_t axis = 0; axis < rank_; axis++) size *= dims_[axis];
        return size;
    }
    bool operator==(const Shape& other) const {
        for (size_t axis = 0; axis < rank_; axis++) {
            if (dims_[axis] != other.dims_[axis]) return false;
        }
        return rank_ == other.rank_;
    }
    bool operator!=(const Shape& other) const { return !(*this == other); }
    void npusim_put() const { npusim::Argument(dims_, rank_ < kMaxDimNum ? rank_ : kMaxDimNum).put(); }

private:
    size_t rank_ = 0;
    int64_t dims_[kMaxDimNum] = {};
};

// A tensor is stored in the shape that it is given, whatever its format.
class StorageShape {
public:
    StorageShape() = default;
    StorageShape(const std::initializer_list<int64_t>&, const std::initializer_list<int64_t>& stored)
        : shape_(stored) {}
    const Shape& GetStorageShape() const { return shape_; }
    const Shape& GetOriginShape() const { return shape_; }
    const Shape& GetShape() const { return shape_; }
    Shape& MutableStorageShape() { return shape_; }
    Shape& MutableOriginShape() { return shape_; }
    bool operator==(const StorageShape& other) const { return shape_ == other.shape_; }
    bool operator!=(const StorageShape& other) const { return shape_ != other.shape_; }

private:
    Shape shape_;
};

struct StorageFormat {
    ge::Format npusim_format = ge::FORMAT_ND;

    ge::Format GetStorageFormat() const { return npusim_format; }
    ge::Format GetOriginFormat() const { return npusim_format; }
};

class Tensor : public StorageFormat {
public:
    StorageShape npusim_shape;
    ge::DataType npusim_type = ge::DT_UNDEFINED;
    const void* npusim_data = nullptr;
    bool npusim_is_absent = false;

    const StorageShape& GetShape() const { return npusim_shape; }
    const Shape& GetStorageShape() const { return npusim_shape.GetStorageShape(); }
    const Shape& GetOriginShape() const { return npusim_shape.GetOriginShape(); }
    int64_t GetShapeSize() const { return GetStorageShape().GetShapeSize(); }
    ge::DataType GetDataType() const { return npusim_type; }
    const StorageFormat& GetFormat() const { return *this; }
    const void* GetAddr() const { return npusim_data; }
    template <class T>
    const T* GetData() const {
        return static_cast<const T*>(npusim_data);
    }
    size_t GetSize() const { return ge::GetSizeInBytes(GetShapeSize(), npusim_type); }
};
using CompileTimeTensorDesc = Tensor;

// An attribute's list: its length, and then its items.
class ContinuousVector {
public:
    size_t GetSize() const { return size_; }
    size_t GetCapacity() const { return size_; }
    const void* GetData() const { return this + 1; }

private:
    uint64_t size_;
};

template <class T>
struct TypedContinuousVector : ContinuousVector {
    const T* GetData() const { return static_cast<const T*>(ContinuousVector::GetData()); }
};

// Its length, and then each list of integers.
class ContinuousVectorVector {
public:
    size_t GetSize() const { return size_; }
    const ContinuousVector* Get(size_t index) const {
        const uint64_t* list = &size_ + 1;
        for (size_t i = 0; i < index && i < size_; i++) list += 1 + *list;
        return index < size_ ? reinterpret_cast<const ContinuousVector*>(list) : nullptr;
    }

private:
    uint64_t size_;
};

class RuntimeAttrs {
public:
    std::vector<const void*> npusim_values;

    size_t GetAttrNum() const { return npusim_values.size(); }
    template <class T>
    const T* GetAttrPointer(size_t index) const {
        return index < GetAttrNum() ? static_cast<const T*>(npusim_values[index]) : nullptr;
    }
    const int64_t* GetInt(size_t index) const { return GetAttrPointer<int64_t>(index); }
    const float* GetFloat(size_t index) const { return GetAttrPointer<float>(index); }
    const bool* GetBool(size_t index) const { return GetAttrPointer<bool>(index); }
    const char* GetStr(size_t index) const { return GetAttrPointer<char>(index); }
    auto GetListInt(size_t index) const { return GetAttrPointer<TypedContinuousVector<int64_t>>(index); }
    auto GetListListInt(size_t index) const { return GetAttrPointer<ContinuousVectorVector>(index); }
    auto GetListFloat(size_t index) const { return GetAttrPointer<TypedContinuousVector<float>>(index); }
};

}  // namespace gert
