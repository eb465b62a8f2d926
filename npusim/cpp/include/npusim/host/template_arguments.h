// The template arguments of an operator's kernel, which the host packs into the tiling key.
#pragma once

#include "npusim/bridge.h"
#include "npusim/host/graph.h"

#define ASCENDC_TPL_1_BW 1
#define ASCENDC_TPL_2_BW 2
#define ASCENDC_TPL_4_BW 4
#define ASCENDC_TPL_8_BW 8
#define ASCENDC_TPL_UI_RANGE 0
#define ASCENDC_TPL_UI_LIST 1
#define ASCENDC_TPL_UI_MIX 2
#define ASCENDC_TPL_AIV_ONLY 0
#define ASCENDC_TPL_AIC_ONLY 1
#define ASCENDC_TPL_MIX_AIV_1_0 4
#define ASCENDC_TPL_MIX_AIC_1_0 5
#define ASCENDC_TPL_MIX_AIC_1_1 6
#define ASCENDC_TPL_MIX_AIC_1_2 7
#define ASCENDC_TPL_INPUT(index) (index)
#define ASCENDC_TPL_OUTPUT(index) (index)

#ifdef __CCE_AICORE__
#define ASCENDC_TPL_ARGS_DECL(...)
#define ASCENDC_TPL_SEL(...)
#else

namespace npusim {

struct TemplateParameter {
    enum Kind { VALUE, TYPE, INDEXED, ABSENT, STRUCT };
    const char* name;
    Kind kind;
    uint64_t bits;
    std::vector<uint64_t> values;  // an indexed one's start with how they are listed

    template <class... Values>
    TemplateParameter(const char* text, Kind how, uint64_t width, Values... listed)
        : name(text), kind(how), bits(width), values{static_cast<uint64_t>(listed)...} {}

    void npusim_put() const { put({name, kind, bits, Argument(values.data(), values.size())}); }
};

using TemplateParameters = std::initializer_list<TemplateParameter>;

// A project may have a declaration for each chip. Each gets a number.
inline int64_t declare_template(TemplateParameters parameters) {
    return ask("template", {Argument(parameters.begin(), parameters.size())});
}

inline bool select_in_template(int64_t declaration, std::initializer_list<TemplateParameters> selections) {
    for (TemplateParameters each : selections) tell("selection", {declaration, Argument(each.begin(), each.size())});
    return true;
}

template <class... Values>
uint64_t tiling_key_of(int64_t declaration, Values... values) {
    return ask("pack tiling key", {declaration, static_cast<uint64_t>(values)...});
}

}  // namespace npusim

#define NPUSIM_PARAMETER(name, kind, ...) npusim::TemplateParameter(#name, npusim::TemplateParameter::kind, __VA_ARGS__)
#define ASCENDC_TPL_DTYPE_DECL(name, ...) NPUSIM_PARAMETER(name, VALUE, 8)
#define ASCENDC_TPL_FORMAT_DECL(name, ...) NPUSIM_PARAMETER(name, VALUE, 8)
#define ASCENDC_TPL_DATATYPE_DECL(name, ...) NPUSIM_PARAMETER(name, TYPE, 8)
#define ASCENDC_TPL_BOOL_DECL(name, ...) NPUSIM_PARAMETER(name, VALUE, 1)
#define ASCENDC_TPL_UINT_DECL(name, ...) NPUSIM_PARAMETER(name, INDEXED, __VA_ARGS__)
#define ASCENDC_TPL_KERNEL_TYPE_DECL(name, ...) NPUSIM_PARAMETER(name, VALUE, 8)
#define ASCENDC_TPL_SHARED_KERNEL_TYPE_DECL(name, ...) NPUSIM_PARAMETER(name, VALUE, 8)
#define ASCENDC_TPL_DETERMINISTIC_DECL(...) NPUSIM_PARAMETER(deterministic, ABSENT, 0)
#define ASCENDC_TPL_ARGS_DECL(Operator, ...)                                                   \
    static const int64_t npusim_declared_##Operator = npusim::declare_template({__VA_ARGS__}); \
    static int64_t npusim_template(int) { return npusim_declared_##Operator; }

// Where no declaration is in scope, the latest holds.
inline int64_t npusim_template(...) { return -1; }

// Only the combination that is launched gets compiled, so the list of legal ones matters only if it names structs.
#ifdef NPUSIM_SELECTS_STRUCTS
#define ASCENDC_TPL_SEL(...) \
    static const bool npusim_selected = npusim::select_in_template(npusim_template(0), {__VA_ARGS__});
#else
#define ASCENDC_TPL_SEL(...)
#endif
#define ASCENDC_TPL_ARGS_SEL(...) \
    { __VA_ARGS__ }
#define ASCENDC_TPL_DTYPE_SEL(name, ...) NPUSIM_PARAMETER(name, VALUE, 0, __VA_ARGS__)
#define ASCENDC_TPL_FORMAT_SEL ASCENDC_TPL_DTYPE_SEL
#define ASCENDC_TPL_DATATYPE_SEL ASCENDC_TPL_DTYPE_SEL
#define ASCENDC_TPL_BOOL_SEL ASCENDC_TPL_DTYPE_SEL
#define ASCENDC_TPL_SHARED_KERNEL_TYPE_SEL ASCENDC_TPL_DTYPE_SEL
#define ASCENDC_TPL_UINT_SEL(name, ...) NPUSIM_PARAMETER(name, INDEXED, 0, __VA_ARGS__)
#define ASCENDC_TPL_KERNEL_TYPE_SEL(...) NPUSIM_PARAMETER(, ABSENT, 0)
#define ASCENDC_TPL_DETERMINISTIC_SEL(...) NPUSIM_PARAMETER(, ABSENT, 0)
#define ASCENDC_TPL_TILING_STRUCT_SEL(name) NPUSIM_PARAMETER(name, STRUCT, 0)

#define GET_TPL_TILING_KEY(...) npusim::tiling_key_of(npusim_template(0), __VA_ARGS__)
#define ASCENDC_TPL_SEL_PARAM(context, ...) (context)->SetTilingKey(GET_TPL_TILING_KEY(__VA_ARGS__))
#endif
