// All that an operator's host code includes: the framework's classes, and the helpers of the vendor's own libraries.
#pragma once

#include <stdio.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <memory>
#include <set>
#include <sstream>

#include "npusim/arithmetic.h"
#include "npusim/host/definitions.h"
#include "npusim/host/securec.h"
#include "npusim/host/tiling_data.h"

namespace npusim {

// The first argument of a log call is a context or a name.
template <class Source, class... Values>
void log_error(const Source&, const char* format, const Values&... values) {
    fprintf(stderr, format, values...);
    fputc('\n', stderr);
}

}  // namespace npusim

#define OP_LOGE(source, ...) npusim::log_error(source, __VA_ARGS__)
#define OP_LOGW(...) ((void)0)
#define OP_LOGI(...) ((void)0)
#define OP_LOGD(...) ((void)0)
#define OPS_LOG_E OP_LOGE
#define OPS_LOG_W OP_LOGW
#define OPS_LOG_I OP_LOGI
#define OPS_LOG_D OP_LOGD
#define OPS_REPORT_VECTOR_INNER_ERR OP_LOGE
#define VECTOR_INNER_ERR_REPORT_TILIING OP_LOGE
#define OP_CHECK_IF(condition, log, action) \
    do {                                    \
        if (condition) {                    \
            log;                            \
            action;                         \
        }                                   \
    } while (0)
#define OP_TILING_CHECK OP_CHECK_IF
#define OPS_ERR_IF OP_CHECK_IF
#define OP_CHECK_NULL_WITH_CONTEXT(context, pointer) \
    OP_CHECK_IF((pointer) == nullptr, OP_LOGE(context, "%s is null.", #pointer), return ge::GRAPH_FAILED)
#define OPS_CHECK_NULL_WITH_CONTEXT OP_CHECK_NULL_WITH_CONTEXT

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

inline const gert::Shape& EnsureNotScalar(const gert::Shape& shape) {
    static const gert::Shape one = {1};
    return shape.IsScalar() ? one : shape;
}

inline bool IsRegbaseSocVersion(const void*) {
    return platform_ascendc::PlatformAscendC(nullptr).GetCurNpuArch() == NpuArch::DAV_3510;
}

}  // namespace Ops::Base

// Each of the vendor's libraries has these under its own name.
#define NPUSIM_LIBRARY(Name)                                          \
    namespace Ops::Name::OpTiling {                                   \
    using Ops::Base::EnsureNotScalar, Ops::Base::IsRegbaseSocVersion; \
    }
NPUSIM_LIBRARY(Math)
NPUSIM_LIBRARY(NN)
NPUSIM_LIBRARY(Cv)
NPUSIM_LIBRARY(Transformer)
#undef NPUSIM_LIBRARY
