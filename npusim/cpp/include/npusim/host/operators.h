// All that an operator's host code includes: the framework's classes, and the helpers of the vendor's own libraries.
#pragma once

#include <algorithm>
#include <array>
#include <cassert>
#include <cfloat>
#include <climits>
#include <cmath>
#include <cstring>
#include <functional>
#include <iostream>
#include <map>
#include <memory>
#include <numeric>
#include <set>
#include <sstream>
#include <unordered_map>

#include "npusim/arithmetic.h"
#include "npusim/host/definitions.h"
#include "npusim/host/library_tiling.h"
#include "npusim/host/logging.h"
#include "npusim/host/securec.h"
#include "npusim/host/tiling_data.h"

namespace Ops::Base {

inline std::string ToString(ge::DataType type) { return ge::TypeUtils::DataTypeToSerialString(type); }
inline std::string ToString(ge::Format format) { return ge::TypeUtils::FormatToSerialString(format); }
inline std::string ToString(const gert::Shape& shape) {
    std::string text = "[";
    for (size_t axis = 0; axis < shape.GetDimNum(); axis++) text += (axis ? ", " : "") + std::to_string(shape[axis]);
    return text + "]";
}

inline uint32_t GetAivCoreNum(const void*) { return npusim::platform().vector_cores; }
inline uint32_t GetAicCoreNum(const void*) { return npusim::platform().cube_cores; }
inline uint32_t GetUbSize(const void*) { return npusim::platform().ub_bytes; }
inline uint32_t GetCacheLineSize(const void*) { return 256; }
inline uint32_t GetWorkspaceSize(const void*) { return npusim::platform().reserved_workspace_bytes; }

// Every shape is known here.
inline bool IsUnknownRank(const gert::Shape&) { return false; }
inline bool IsUnknownShape(const gert::Shape&) { return false; }
inline void SetUnknownRank(gert::Shape&) {}
inline void SetUnknownShape(int64_t, gert::Shape&) {}

inline ge::graphStatus InferShape4Elewise(gert::InferShapeContext* context) {
    for (size_t output = 0; context->GetOutputShape(output); output++) {
        *context->GetOutputShape(output) = *context->GetInputShape(0);
    }
    return ge::GRAPH_SUCCESS;
}

inline bool BroadcastShape(const gert::Shape* a, const gert::Shape* b, gert::Shape* result) {
    gert::Shape longer = a->GetDimNum() < b->GetDimNum() ? *b : *a;
    const gert::Shape& shorter = a->GetDimNum() < b->GetDimNum() ? *a : *b;
    for (size_t axis = 0; axis < shorter.GetDimNum(); axis++) {
        int64_t& size = longer[axis + longer.GetDimNum() - shorter.GetDimNum()];
        if (size == 1) size = shorter[axis];
        if (shorter[axis] != 1 && shorter[axis] != size) return false;
    }
    *result = longer;
    return true;
}

inline ge::graphStatus InferShape4Broadcast(gert::InferShapeContext* context, size_t inputs) {
    gert::Shape* result = context->GetOutputShape(0);
    *result = *context->GetInputShape(0);
    for (size_t input = 1; input < inputs; input++) {
        if (!BroadcastShape(result, context->GetInputShape(input), result)) return ge::GRAPH_FAILED;
    }
    return ge::GRAPH_SUCCESS;
}
inline ge::graphStatus InferShape4Broadcast(gert::InferShapeContext* context) {
    return InferShape4Broadcast(context, 2);
}

// An input whose values the host functions read.
template <class Context>
bool GetConstIntToShape(Context* context, int64_t input, gert::Shape& values) {
    const gert::Tensor* tensor = context->GetInputTensor(input);
    if (!tensor || !tensor->GetAddr()) return false;
    ge::DataType type = tensor->GetDataType();
    bool is_wide = type == ge::DT_INT64 || type == ge::DT_UINT64;
    if (!is_wide && type != ge::DT_INT32 && type != ge::DT_UINT32) return false;
    values.SetScalar();
    for (int64_t i = 0; i < tensor->GetShapeSize(); i++) {
        values.AppendDim(is_wide ? tensor->GetData<int64_t>()[i] : tensor->GetData<int32_t>()[i]);
    }
    return true;
}

template <class T, class Context>
bool GetConstInt(Context* context, int64_t input, T& value) {
    gert::Shape values;
    if (!GetConstIntToShape(context, input, values)) return false;
    value = static_cast<T>(values[0]);
    return true;
}

}  // namespace Ops::Base
