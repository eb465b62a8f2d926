// What an operator's host functions are given, and where they leave their results.
#pragma once

#include <string>
#include <vector>

#include "npusim/host/platform.h"
#include "npusim/host/values.h"

namespace gert {

struct AnchorInstanceInfo {
    size_t start = 0, count = 0;
    size_t GetInstanceStart() const { return start; }
    size_t GetInstanceNum() const { return count; }
};

// The tensors of one direction. An absent input takes no position, an absent output one, and a dynamic one several.
struct Tensors {
    std::vector<Tensor> all;
    std::vector<AnchorInstanceInfo> declared;

    const Tensor* at(size_t position) const {
        return position < all.size() && !all[position].npusim_is_absent ? &all[position] : nullptr;
    }
    const Tensor* of(size_t index, size_t instance = 0) const {
        return index < declared.size() && instance < declared[index].count ? at(declared[index].start + instance)
                                                                           : nullptr;
    }
};

class ExtendedKernelContext {
public:
    std::string npusim_name;
    Tensors npusim_inputs, npusim_outputs;
    RuntimeAttrs npusim_attributes;

    const char* GetNodeName() const { return npusim_name.c_str(); }
    const char* GetNodeType() const { return GetNodeName(); }
    const RuntimeAttrs* GetAttrs() const { return &npusim_attributes; }
    const ExtendedKernelContext* GetComputeNodeInfo() const { return this; }
    size_t GetComputeNodeInputNum() const { return npusim_inputs.all.size(); }
    size_t GetComputeNodeOutputNum() const { return npusim_outputs.all.size(); }
    size_t GetInputsNum() const { return GetComputeNodeInputNum(); }
    size_t GetOutputsNum() const { return GetComputeNodeOutputNum(); }
    size_t GetIrOutputsNum() const { return npusim_outputs.declared.size(); }
    size_t GetIrInputsNum() const { return npusim_inputs.declared.size(); }
    const AnchorInstanceInfo* GetIrInputInstanceInfo(size_t index) const { return &npusim_inputs.declared.at(index); }
    const AnchorInstanceInfo* GetIrOutputInstanceInfo(size_t index) const { return &npusim_outputs.declared.at(index); }
    const AnchorInstanceInfo* GetInputInstanceInfo(size_t index) const { return GetIrInputInstanceInfo(index); }

    const Tensor* GetInputDesc(size_t position) const { return npusim_inputs.at(position); }
    const Tensor* GetOutputDesc(size_t position) const { return npusim_outputs.at(position); }
    const Tensor* GetOptionalInputDesc(size_t index) const { return npusim_inputs.of(index); }
    const Tensor* GetRequiredInputDesc(size_t index) const { return npusim_inputs.of(index); }
    const Tensor* GetDynamicInputDesc(size_t index, size_t instance) const { return npusim_inputs.of(index, instance); }
    const Tensor* GetInputTensor(size_t position) const { return GetInputDesc(position); }
    const Tensor* GetOptionalInputTensor(size_t index) const { return npusim_inputs.of(index); }
    const Tensor* GetRequiredInputTensor(size_t index) const { return npusim_inputs.of(index); }
    const Tensor* GetDynamicInputTensor(size_t index, size_t instance) const {
        return npusim_inputs.of(index, instance);
    }
    fe::PlatFormInfos* GetPlatformInfo() const {
        static fe::PlatFormInfos only;
        return &only;
    }

protected:
    static const StorageShape* stored(const Tensor* tensor) { return tensor ? &tensor->npusim_shape : nullptr; }
    static const Shape* shape(const Tensor* tensor) { return tensor ? &tensor->GetStorageShape() : nullptr; }
    static ge::DataType type(const Tensor* tensor) { return tensor ? tensor->npusim_type : ge::DT_UNDEFINED; }
};

class InferShapeContext : public ExtendedKernelContext {
public:
    const Shape* GetInputShape(size_t position) const { return shape(npusim_inputs.at(position)); }
    const Shape* GetOptionalInputShape(size_t index) const { return shape(npusim_inputs.of(index)); }
    const Shape* GetRequiredInputShape(size_t index) const { return shape(npusim_inputs.of(index)); }
    const Shape* GetDynamicInputShape(size_t index, size_t instance) const {
        return shape(npusim_inputs.of(index, instance));
    }
    Shape* GetOutputShape(size_t position) { return const_cast<Shape*>(shape(npusim_outputs.at(position))); }
};

class InferDataTypeContext : public ExtendedKernelContext {
public:
    ge::DataType GetInputDataType(size_t position) const { return type(npusim_inputs.at(position)); }
    ge::DataType GetOptionalInputDataType(size_t index) const { return type(npusim_inputs.of(index)); }
    ge::DataType GetRequiredInputDataType(size_t index) const { return type(npusim_inputs.of(index)); }
    ge::DataType GetDynamicInputDataType(size_t index, size_t instance) const {
        return type(npusim_inputs.of(index, instance));
    }
    ge::DataType GetOutputDataType(size_t position) const { return type(npusim_outputs.at(position)); }
    ge::graphStatus SetOutputDataType(size_t position, ge::DataType chosen) {
        if (position >= npusim_outputs.all.size()) return ge::GRAPH_FAILED;
        npusim_outputs.all[position].npusim_type = chosen;
        return ge::GRAPH_SUCCESS;
    }
};

template <class T>
struct Range {
    T *least = nullptr, *most = nullptr;
    T* GetMin() const { return least; }
    T* GetMax() const { return most; }
    void SetMin(T* value) { least = value; }
    void SetMax(T* value) { most = value; }
};

// Ranges are for graphs with unknown shapes, so no function is ever called with this.
struct InferShapeRangeContext : ExtendedKernelContext {
    const Range<Shape>* GetInputShapeRange(size_t) const { return nullptr; }
    const Range<Shape>* GetOptionalInputShapeRange(size_t) const { return nullptr; }
    const Range<Shape>* GetRequiredInputShapeRange(size_t) const { return nullptr; }
    Range<Shape>* GetOutputShapeRange(size_t) { return nullptr; }
};

class TilingData {
public:
    void* GetData() { return words_.data(); }
    const void* GetData() const { return words_.data(); }
    size_t GetCapacity() const { return words_.size() * sizeof(uint64_t); }
    size_t GetDataSize() const { return size_; }
    void SetDataSize(size_t size) { size_ = size; }
    template <class T>
    ge::graphStatus Append(const T* items, size_t count) {
        if (size_ + count * sizeof(T) > GetCapacity()) return ge::GRAPH_FAILED;
        __builtin_memcpy(static_cast<char*>(GetData()) + size_, items, count * sizeof(T));
        size_ += count * sizeof(T);
        return ge::GRAPH_SUCCESS;
    }
    template <class T>
    ge::graphStatus Append(const T& item) {
        return Append(&item, 1);
    }

private:
    std::vector<uint64_t> words_ = std::vector<uint64_t>(1 << 15);
    size_t size_ = 0;
};

enum class TilingPlacement { TILING_ON_HOST, TILING_ON_AICPU };

class TilingParseContext : public ExtendedKernelContext {
public:
    void* npusim_compile_info = nullptr;
    const char* GetCompiledJson() const { return "{}"; }
    template <class T>
    T* GetCompiledInfo() {
        return static_cast<T*>(npusim_compile_info);
    }
};

class TilingContext : public ExtendedKernelContext {
public:
    const void* npusim_compile_info = nullptr;
    std::vector<size_t> npusim_workspaces = std::vector<size_t>(16);

    const StorageShape* GetInputShape(size_t position) const { return stored(npusim_inputs.at(position)); }
    const StorageShape* GetOutputShape(size_t position) const { return stored(npusim_outputs.at(position)); }
    const StorageShape* GetOptionalInputShape(size_t index) const { return stored(npusim_inputs.of(index)); }
    const StorageShape* GetRequiredInputShape(size_t index) const { return stored(npusim_inputs.of(index)); }
    const StorageShape* GetDynamicInputShape(size_t index, size_t instance) const {
        return stored(npusim_inputs.of(index, instance));
    }
    template <class T = void>
    const T* GetCompileInfo() const {
        return static_cast<const T*>(npusim_compile_info);
    }
    int32_t GetDeterministic() const { return 0; }

    ge::graphStatus SetBlockDim(uint32_t blocks) { return set(blocks_, blocks); }
    ge::graphStatus SetSimdNumBlocks(uint32_t blocks) { return SetBlockDim(blocks); }
    ge::graphStatus SetTilingKey(uint64_t key) { return set(key_, key); }
    ge::graphStatus SetAicpuBlockDim(uint32_t) { return ge::GRAPH_SUCCESS; }
    uint32_t GetBlockDim() const { return blocks_; }
    uint32_t GetSimdNumBlocks() const { return blocks_; }
    uint64_t GetTilingKey() const { return key_; }
    ge::graphStatus SetScheduleMode(uint32_t) { return ge::GRAPH_SUCCESS; }
    ge::graphStatus SetNeedAtomic(bool) { return ge::GRAPH_SUCCESS; }  // outputs start as zeros anyway
    ge::graphStatus SetLocalMemorySize(uint32_t) { return ge::GRAPH_SUCCESS; }
    ge::graphStatus SetDynUBufSize(uint32_t) { return ge::GRAPH_SUCCESS; }
    size_t* GetWorkspaceSizes(size_t count) {
        return count <= npusim_workspaces.size() ? npusim_workspaces.data() : nullptr;
    }
    size_t GetWorkspaceNum() const { return 1; }
    TilingData* GetRawTilingData() { return &data_; }
    template <class T>
    T* GetTilingData() {
        if (sizeof(T) > data_.GetCapacity()) return nullptr;
        data_.SetDataSize(sizeof(T));
        return static_cast<T*>(data_.GetData());
    }

private:
    TilingData data_;
    uint64_t blocks_ = 0, key_ = 0;

    static ge::graphStatus set(uint64_t& field, uint64_t value) {
        field = value;
        return ge::GRAPH_SUCCESS;
    }
};

}  // namespace gert
