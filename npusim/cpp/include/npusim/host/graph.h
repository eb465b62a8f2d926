// The types that an operator's host code shares with the graph engine.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include <initializer_list>
#include <string>
#include <vector>

#ifndef DT_FLOAT  // in a kernel they are macros
#define NPUSIM_DATA_TYPES(P)                                                                                           \
    P##FLOAT = 0, P##FLOAT16 = 1, P##INT8 = 2, P##INT32 = 3, P##UINT8 = 4, P##INT16 = 6, P##UINT16 = 7, P##UINT32 = 8, \
    P##INT64 = 9, P##UINT64 = 10, P##DOUBLE = 11, P##BOOL = 12, P##STRING = 13, P##COMPLEX64 = 16, P##COMPLEX128 = 17, \
    P##QINT8 = 18, P##QINT16 = 19, P##QINT32 = 20, P##QUINT8 = 21, P##QUINT16 = 22, P##RESOURCE = 23,                  \
    P##STRING_REF = 24, P##DUAL = 25, P##VARIANT = 26, P##BF16 = 27, P##UNDEFINED = 28, P##INT4 = 29, P##UINT1 = 30,   \
    P##INT2 = 31, P##UINT2 = 32, P##COMPLEX32 = 33, P##HIFLOAT8 = 34, P##FLOAT8_E5M2 = 35, P##FLOAT8_E4M3FN = 36,      \
    P##FLOAT8_E8M0 = 37, P##FLOAT6_E3M2 = 38, P##FLOAT6_E2M3 = 39, P##FLOAT4_E2M1 = 40, P##FLOAT4_E1M2 = 41, P##MAX

enum C_DataType { NPUSIM_DATA_TYPES(C_DT_) };
enum C_Format { C_FORMAT_NCHW = 0, C_FORMAT_NHWC = 1, C_FORMAT_ND = 2, C_FORMAT_FRACTAL_NZ = 29 };

namespace ge {

enum DataType { NPUSIM_DATA_TYPES(DT_) };
enum Format {
    FORMAT_NCHW = 0,
    FORMAT_NHWC = 1,
    FORMAT_ND = 2,
    FORMAT_NC1HWC0 = 3,
    FORMAT_FRACTAL_Z = 4,
    FORMAT_NC1HWC0_C04 = 12,
    FORMAT_HWCN = 16,
    FORMAT_NDHWC = 27,
    FORMAT_FRACTAL_NZ = 29,
    FORMAT_NCDHW = 30,
    FORMAT_NDC1HWC0 = 32,
    FORMAT_FRACTAL_Z_3D = 33,
    FORMAT_NC = 35,
    FORMAT_RESERVED = 40,
    FORMAT_NCL = 47,
    FORMAT_MAX = 255
};

using graphStatus = uint32_t;
using Status = uint32_t;
using char_t = char;
using float32_t = float;
constexpr graphStatus GRAPH_SUCCESS = 0, GRAPH_FAILED = 0xFFFFFFFF, GRAPH_PARAM_INVALID = 50331649;
constexpr Status SUCCESS = 0, FAILED = 0xFFFFFFFF;
constexpr int64_t UNKNOWN_DIM = -1, UNKNOWN_DIM_NUM = -2;
constexpr int kDataTypeSizeBitOffset = 1000;  // added to a size that counts bits

int GetSizeByDataType(DataType type);
inline int64_t GetSizeInBytes(int64_t elements, DataType type) {
    int size = GetSizeByDataType(type), bits = size - kDataTypeSizeBitOffset;
    return bits > 0 ? (elements * bits + 7) / 8 : elements * size;
}
inline int32_t GetPrimaryFormat(int32_t format) { return format & 0xFF; }

struct AscendString {
    std::string text;
    AscendString(const char* characters = "") : text(characters) {}
    const char* GetString() const { return text.c_str(); }
};

struct TypeUtils {
    static bool GetDataTypeLength(DataType type, uint32_t& length) {
        int size = GetSizeByDataType(type);
        if (size > 0) length = size;
        return size > 0;
    }
    static std::string DataTypeToSerialString(DataType type);
    static std::string FormatToSerialString(Format format) { return "format " + std::to_string(format); }
    static AscendString DataTypeToAscendString(DataType type) { return DataTypeToSerialString(type).c_str(); }
    static AscendString FormatToAscendString(Format format) { return FormatToSerialString(format).c_str(); }
};

}  // namespace ge
#undef NPUSIM_DATA_TYPES
#endif
