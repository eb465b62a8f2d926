// What each of the vendor's operator libraries keeps for its own tiling code: helpers, and tiling done by classes.
#pragma once

#include "npusim/host/operators.h"

namespace npusim::tiling {

inline const gert::Shape& EnsureNotScalar(const gert::Shape& shape) {
    static const gert::Shape one = {1};
    return shape.IsScalar() ? one : shape;
}

inline bool IsRegbaseSocVersion(const void*) {
    return platform_ascendc::PlatformAscendC(nullptr).GetCurNpuArch() == NpuArch::DAV_3510;
}

template <class Info>
Info* GetCompileInfoPtr(gert::TilingParseContext* context) {
    return context->GetCompiledInfo<Info>();
}

struct AiCoreParams {
    uint64_t ubSize = 0, blockDim = 0, numBlocks = 0, aicNum = 0, l1Size = 0, l0aSize = 0, l0bSize = 0, l0cSize = 0;
};

class TilingBaseClass {
public:
    explicit TilingBaseClass(gert::TilingContext* context) : context_(context) {}
    virtual ~TilingBaseClass() = default;
    virtual void Reset(gert::TilingContext* context) { context_ = context; }

    // GRAPH_PARAM_INVALID leaves the work to another class.
    ge::graphStatus DoTiling() {
        if (ge::graphStatus status = GetShapeAttrsInfo()) return status;
        if (ge::graphStatus status = GetPlatformInfo()) return status;
        if (!IsCapable()) return ge::GRAPH_PARAM_INVALID;
        if (ge::graphStatus status = DoOpTiling()) return status;
        if (ge::graphStatus status = DoLibApiTiling()) return status;
        if (ge::graphStatus status = GetWorkspaceSize()) return status;
        if (ge::graphStatus status = PostTiling()) return status;
        return context_->SetTilingKey(GetTilingKey());
    }

protected:
    gert::TilingContext* context_;
    std::unique_ptr<platform_ascendc::PlatformAscendC> ascendcPlatform_;
    uint32_t blockDim_ = 0, numBlocks_ = 0;
    uint64_t workspaceSize_ = 0, tilingKey_ = 0;
    AiCoreParams aicoreParams_;

    virtual bool IsCapable() = 0;
    virtual ge::graphStatus GetPlatformInfo() = 0;
    virtual ge::graphStatus GetShapeAttrsInfo() = 0;
    virtual ge::graphStatus DoOpTiling() = 0;
    virtual ge::graphStatus DoLibApiTiling() = 0;
    virtual uint64_t GetTilingKey() const = 0;
    virtual ge::graphStatus GetWorkspaceSize() = 0;
    virtual ge::graphStatus PostTiling() = 0;
    virtual void DumpTilingInfo() {}

    static uint32_t CalcTschBlockDim(uint32_t slices, uint32_t cube_cores, uint32_t vector_cores) {
        return platform_ascendc::PlatformAscendC(nullptr).CalcTschBlockDim(slices, cube_cores, vector_cores);
    }
};

// An operator's classes are tried by their priorities, the lowest number first.
class TilingRegistry {
public:
    static TilingRegistry& GetInstance() {
        static TilingRegistry only;
        return only;
    }

    template <class Class>
    bool npusim_add(std::string name, int32_t priority) {
        name.erase(std::remove(name.begin(), name.end(), '"'), name.end());
        classes_[name][priority] = [](gert::TilingContext* context) {
            return static_cast<TilingBaseClass&&>(Class(context)).DoTiling();
        };
        return true;
    }

    ge::graphStatus DoTilingImpl(gert::TilingContext* context, std::vector<int32_t> priorities = {}) {
        auto& classes = classes_[context->GetNodeType()];
        if (priorities.empty()) {
            for (const auto& each : classes) priorities.push_back(each.first);
        }
        for (int32_t priority : priorities) {
            ge::graphStatus status = classes.count(priority) ? classes[priority](context) : ge::GRAPH_PARAM_INVALID;
            if (status != ge::GRAPH_PARAM_INVALID) return status;
        }
        return ge::GRAPH_FAILED;
    }

private:
    std::map<std::string, std::map<int32_t, ge::graphStatus (*)(gert::TilingContext*)>> classes_;
};

}  // namespace npusim::tiling

#define REGISTER_TILING_TEMPLATE(Operator, Class, priority)       \
    static const bool NPUSIM_UNIQUE(npusim_class_, __COUNTER__) = \
        npusim::tiling::TilingRegistry::GetInstance().npusim_add<Class>(#Operator, priority)
#define REGISTER_OPS_TILING_TEMPLATE REGISTER_TILING_TEMPLATE

// Each library has these under its own name. A directive lets the program's own names win.
#define NPUSIM_LIBRARY(Name)        \
    namespace Name {                \
    using namespace npusim::tiling; \
    }
NPUSIM_LIBRARY(optiling)
NPUSIM_LIBRARY(Ops::Base)
NPUSIM_LIBRARY(Ops::Math::OpTiling)
NPUSIM_LIBRARY(Ops::NN::OpTiling)
NPUSIM_LIBRARY(Ops::NN::Optiling)
NPUSIM_LIBRARY(Ops::Cv::OpTiling)
NPUSIM_LIBRARY(Ops::Transformer::OpTiling)
#undef NPUSIM_LIBRARY

namespace ops {
using Ops::Base::CeilAlign, Ops::Base::CeilDiv, Ops::Base::FloorAlign, Ops::Base::FloorDiv;
}
