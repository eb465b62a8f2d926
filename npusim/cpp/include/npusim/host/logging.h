// The logging and checking macros of the vendor's operator libraries, under the names of each generation.
#pragma once

#include <stdio.h>

#include <string>
#include <type_traits>

namespace npusim {

template <class T>
auto loggable(const T& value) {
    if constexpr (std::is_same_v<T, std::string>) {
        return value.c_str();
    } else {
        return value;
    }
}

// The first argument of a log call is a context or a name.
template <class Source, class Format, class... Values>
void log_error(const Source&, const Format& format, const Values&... values) {
    fprintf(stderr, loggable(format), loggable(values)...);
    fputc('\n', stderr);
}

// For the macros that are named after their complaint and take no format, such as OP_LOGE_FOR_INVALID_DTYPE.
template <class Source, class... Values>
void log_items(const char* complaint, const Source&, const Values&... values) {
    std::string line = complaint;
    auto add = [&line](const auto& value) {
        if constexpr (std::is_convertible_v<decltype(value), std::string>) {
            line += ": " + std::string(value);
        } else if constexpr (std::is_arithmetic_v<std::decay_t<decltype(value)>>) {
            line += ": " + std::to_string(value);
        }
    };
    (add(values), ...);
    fprintf(stderr, "%s\n", line.c_str());
}

}  // namespace npusim

#define OP_LOGE(source, ...) npusim::log_error(source, __VA_ARGS__)
#define OP_LOGW(...) ((void)0)
#define OP_LOGI(...) ((void)0)
#define OP_LOGD(...) ((void)0)
#define OP_EVENT OP_LOGI
#define OPS_LOG_E OP_LOGE
#define OPS_LOG_W OP_LOGW
#define OPS_LOG_I OP_LOGI
#define OPS_LOG_D OP_LOGD
#define OP_LOGE_WITHOUT_REPORT OP_LOGE
#define OPS_REPORT_VECTOR_INNER_ERR OP_LOGE
#define OPS_REPORT_CUBE_INNER_ERR OP_LOGE
#define CUBE_INNER_ERR_REPORT OP_LOGE
#define VECTOR_INNER_ERR_REPORT_TILIING OP_LOGE
#define VECTOR_INFER_SHAPE_INNER_ERR_REPORT OP_LOGE

#define OP_CHECK_IF(condition, log, ...) \
    do {                                 \
        if (condition) {                 \
            log;                         \
            __VA_ARGS__;                 \
        }                                \
    } while (0)
#define OP_CHECK_NULL_WITH_CONTEXT(context, pointer) \
    OP_CHECK_IF((pointer) == nullptr, OP_LOGE(context, "%s is null.", #pointer), return ge::GRAPH_FAILED)

// The older ones are blocks, which programs often write without a semicolon.
#define OP_TILING_CHECK(...) \
    { OP_CHECK_IF(__VA_ARGS__); }
#define OP_CHECK OP_TILING_CHECK
#define OPS_CHECK OP_TILING_CHECK
#define OPS_ERR_IF OP_TILING_CHECK
#define OP_LOGE_IF(condition, status, source, ...) OP_CHECK(condition, OP_LOGE(source, __VA_ARGS__), return status)
#define OPS_LOG_E_IF_NULL(context, pointer, action) \
    OP_CHECK((pointer) == nullptr, OP_LOGE(context, "%s is null.", #pointer), action)
#define OPS_CHECK_NULL_WITH_CONTEXT_RET(context, pointer, status) OPS_LOG_E_IF_NULL(context, pointer, return status)
#define OPS_CHECK_NULL_WITH_CONTEXT(context, pointer) OPS_LOG_E_IF_NULL(context, pointer, return ge::GRAPH_FAILED)
