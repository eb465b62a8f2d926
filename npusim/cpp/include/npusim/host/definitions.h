// An operator's definition, and the registration of its host functions.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "npusim/host/contexts.h"

namespace npusim {

// For calls that are chained.
template <class Owner, class Field, class Value>
Owner& set(Owner& owner, Field& field, const Value& value) {
    field = value;
    return owner;
}

// The functions of one operator. Newer projects chain these calls, and older ones give them to their OpDef.
struct HostFunctions {
    ge::graphStatus (*infer_shape)(gert::InferShapeContext*) = nullptr;
    ge::graphStatus (*infer_type)(gert::InferDataTypeContext*) = nullptr;
    ge::graphStatus (*tiling)(gert::TilingContext*) = nullptr;
    ge::graphStatus (*parse)(gert::TilingParseContext*) = nullptr;
    void* (*new_compile_info)() = nullptr;

    HostFunctions& InferShape(decltype(infer_shape) function) { return npusim::set(*this, infer_shape, function); }
    HostFunctions& InferDataType(decltype(infer_type) function) { return npusim::set(*this, infer_type, function); }
    HostFunctions& Tiling(decltype(tiling) function, size_t = 0) { return npusim::set(*this, tiling, function); }
    template <class Info>
    HostFunctions& TilingParse(decltype(parse) function) {
        new_compile_info = []() -> void* { return new Info(); };
        return npusim::set(*this, parse, function);
    }
    template <class Function>
    HostFunctions& InferShapeRange(Function) {
        return *this;
    }
    // Every input's values are at hand.
    HostFunctions& InputsDataDependency(std::initializer_list<int32_t>) { return *this; }
    HostFunctions& TilingInputsDataDependency(std::initializer_list<int32_t>,
                                              std::initializer_list<gert::TilingPlacement> = {}) {
        return *this;
    }
    HostFunctions& OutputShapeDependOnCompute(std::initializer_list<int32_t>) { return *this; }
};

HostFunctions& host_functions(const std::string& operator_name);

}  // namespace npusim

// A setting that matters only to the vendor's build.
#define NPUSIM_IGNORED(name)          \
    template <class... Arguments>     \
    auto& name(const Arguments&...) { \
        return *this;                 \
    }

namespace ops {

enum Option { IGNORE, OPTIONAL, REQUIRED, DYNAMIC, VIRTUAL };
enum class FollowType { ALL, DTYPE, FORMAT, SHAPE };
enum class FormatCheckOption { DEFAULT, STRICT };
enum class DependScope { ALL, TILING };
enum class InitValueType { INIT_VALUE_UINT64_T };
enum class ScalarType { UINT64, INT64, UINT32, INT32, UINT16, INT16, UINT8, INT8, FLOAT32, FLOAT16 };

class OpParamDef {
public:
    explicit OpParamDef(const char* name) : npusim_name(name) {}
    std::string npusim_name;

    OpParamDef& ParamType(Option option) { return npusim::set(*this, option_, option); }
    OpParamDef& DataType(const std::vector<ge::DataType>& types) { return npusim::set(*this, types_, types); }
    OpParamDef& DataTypeList(const std::vector<ge::DataType>& types) {
        return npusim::set(DataType(types), is_any_of_, true);
    }
    OpParamDef& Follow(const char* input, FollowType what = FollowType::ALL) {
        if (what == FollowType::ALL || what == FollowType::DTYPE) type_of_ = input;
        if (what == FollowType::ALL || what == FollowType::SHAPE) shape_of_ = input;
        return *this;
    }
    OpParamDef& Format(const std::vector<ge::Format>& formats) { return npusim::set(*this, formats_, formats); }
    OpParamDef& FormatList(const std::vector<ge::Format>&) { return *this; }
    OpParamDef& UnknownShapeFormat(const std::vector<ge::Format>&) { return *this; }
    OpParamDef& DataTypeForBinQuery(const std::vector<ge::DataType>&) { return *this; }
    OpParamDef& Scalar() { return npusim::set(*this, host_form_, "scalar"); }
    OpParamDef& ScalarList() { return npusim::set(*this, host_form_, "list"); }
    template <class... Arguments>
    OpParamDef& ValueDepend(const Arguments&...) {
        return npusim::set(*this, host_form_, "list");
    }
    OpParamDef& FormatForBinQuery(const std::vector<ge::Format>&) { return *this; }
    NPUSIM_IGNORED(AutoContiguous)
    NPUSIM_IGNORED(Comment)
    NPUSIM_IGNORED(IgnoreContiguous)
    NPUSIM_IGNORED(InitValue)
    NPUSIM_IGNORED(OutputShapeDependOnCompute)
    NPUSIM_IGNORED(To)
    NPUSIM_IGNORED(Version)

    void npusim_put() const {
        npusim::put({npusim_name.c_str(), option_, npusim::Argument(types_.data(), types_.size()), is_any_of_,
                     type_of_.c_str(), shape_of_.c_str(), host_form_,
                     npusim::Argument(formats_.data(), formats_.size())});
    }

private:
    Option option_ = REQUIRED;
    std::vector<ge::DataType> types_;
    std::vector<ge::Format> formats_;
    bool is_any_of_ = false;
    std::string type_of_, shape_of_;
    const char* host_form_ = "tensor";
};

class OpAttrDef {
public:
    explicit OpAttrDef(const char* name) : npusim_name(name) {}
    std::string npusim_name;

    OpAttrDef& AttrType(Option option) { return npusim::set(*this, is_optional_, option == OPTIONAL); }
    OpAttrDef& Int() { return npusim::set(*this, kind_, "int"); }
    OpAttrDef& Float() { return npusim::set(*this, kind_, "float"); }
    OpAttrDef& Bool() { return npusim::set(*this, kind_, "bool"); }
    OpAttrDef& String() { return npusim::set(*this, kind_, "string"); }
    OpAttrDef& ListInt() { return npusim::set(*this, kind_, "list of int"); }
    OpAttrDef& ListFloat() { return npusim::set(*this, kind_, "list of float"); }
    OpAttrDef& ListBool() { return npusim::set(*this, kind_, "list of bool"); }
    OpAttrDef& ListListInt() { return npusim::set(*this, kind_, "list of lists of int"); }
    OpAttrDef& Int(int64_t value) { return Int().preset(spelt(std::vector{value})); }
    OpAttrDef& Float(float value) { return Float().preset(spelt(std::vector{value})); }
    OpAttrDef& Bool(bool value) { return Bool().preset(spelt(std::vector<int>{value})); }
    OpAttrDef& String(const char* value) { return String().preset(value); }
    OpAttrDef& ListInt(const std::vector<int64_t>& values) { return ListInt().preset(spelt(values)); }
    OpAttrDef& ListFloat(const std::vector<float>& values) { return ListFloat().preset(spelt(values)); }
    OpAttrDef& ListBool(const std::vector<bool>& values) { return ListBool().preset(spelt(values)); }
    OpAttrDef& ListListInt(const std::vector<std::vector<int64_t>>& lists) {
        std::string text;
        for (const auto& values : lists) text += (text.empty() ? "[" : ",[") + spelt(values) + "]";
        return ListListInt().preset("[" + text + "]");
    }
    NPUSIM_IGNORED(Comment)
    NPUSIM_IGNORED(Version)

    // An optional one without a default is zero, or empty.
    void npusim_put() const {
        const char* otherwise = is_optional_ ? "" : nullptr;
        npusim::put({npusim_name.c_str(), kind_, has_default_ ? default_.c_str() : otherwise});
    }

private:
    const char* kind_ = "int";
    std::string default_;  // as it would be written after --attr
    bool has_default_ = false, is_optional_ = false;

    OpAttrDef& preset(const std::string& text) {
        default_ = text;
        has_default_ = true;
        return *this;
    }

    template <class T>
    static std::string spelt(const std::vector<T>& values) {
        std::string listed;
        for (T value : values) {
            char text[32];
            __builtin_snprintf(text, sizeof text, "%s%.21Lg", listed.empty() ? "" : ",",
                               static_cast<long double>(value));
            listed += text;
        }
        return listed;
    }
};

template <class Item>
Item& npusim_named(std::deque<Item>& items, const char* name) {
    for (Item& item : items) {
        if (item.npusim_name == name) return item;
    }
    return items.emplace_back(name);
}

// A chip's configuration may list other types for the tensors, and another file for the kernel.
class OpAICoreConfig {
public:
    OpAICoreConfig(const char* = nullptr) {}
    std::deque<OpParamDef> npusim_inputs, npusim_outputs;
    std::string npusim_file, npusim_function;

    OpParamDef& Input(const char* name) { return npusim_named(npusim_inputs, name); }
    OpParamDef& Output(const char* name) { return npusim_named(npusim_outputs, name); }
    OpAICoreConfig& ExtendCfgInfo(const std::string& key, const char* value) {
        if (key == "opFile.value") npusim_file = value;
        if (key == "opInterface.value") npusim_function = value;
        return *this;
    }
    NPUSIM_IGNORED(DynamicCompileStaticFlag)
    NPUSIM_IGNORED(DynamicFormatFlag)
    NPUSIM_IGNORED(DynamicRankSupportFlag)
    NPUSIM_IGNORED(DynamicShapeSupportFlag)
    NPUSIM_IGNORED(NeedCheckSupportFlag)
    NPUSIM_IGNORED(PrecisionReduceFlag)
};

class OpAICoreDef {
public:
    npusim::HostFunctions* npusim_functions = nullptr;
    std::vector<std::pair<std::string, OpAICoreConfig>> npusim_chips;

    OpAICoreDef& SetTiling(decltype(npusim::HostFunctions::tiling) function) {
        npusim_functions->Tiling(function);
        return *this;
    }
    OpAICoreDef& AddConfig(const char* chip, const OpAICoreConfig& config = {}) {
        npusim_chips.emplace_back(chip, config);
        return *this;
    }
    NPUSIM_IGNORED(LaunchWithZeroEleOutputTensors)
    NPUSIM_IGNORED(SetCheckSupport)
    NPUSIM_IGNORED(SetOpSelectFormat)
};

class OpDef : public OpAICoreConfig {
public:
    explicit OpDef(const char* name) : npusim_name(name) { core_.npusim_functions = &npusim::host_functions(name); }
    std::string npusim_name;
    std::deque<OpAttrDef> npusim_attributes;

    OpAttrDef& Attr(const char* name) { return npusim_named(npusim_attributes, name); }
    OpAICoreDef& AICore() { return core_; }
    OpDef& SetInferShape(decltype(npusim::HostFunctions::infer_shape) function) {
        core_.npusim_functions->InferShape(function);
        return *this;
    }
    OpDef& SetInferDataType(decltype(npusim::HostFunctions::infer_type) function) {
        core_.npusim_functions->InferDataType(function);
        return *this;
    }
    NPUSIM_IGNORED(Comment)
    NPUSIM_IGNORED(EnableFallBack)
    NPUSIM_IGNORED(FormatMatchMode)
    NPUSIM_IGNORED(SetInferShapeRange)

private:
    OpAICoreDef core_;
};

}  // namespace ops

#undef NPUSIM_IGNORED

namespace npusim {
bool add_operator(ops::OpDef* definition);
}

#define NPUSIM_JOINED(a, b) a##b
#define NPUSIM_UNIQUE(a, b) NPUSIM_JOINED(a, b)
#define OP_ADD(Class, ...) static const bool npusim_added_##Class = npusim::add_operator(new Class(#Class));
#define IMPL_OP(Operator) \
    static npusim::HostFunctions& NPUSIM_UNIQUE(npusim_functions_, __COUNTER__) = npusim::host_functions(#Operator)
#define IMPL_OP_OPTILING(Operator) IMPL_OP(Operator)
#define IMPL_OP_INFERSHAPE(Operator) IMPL_OP(Operator)
