#include "log/log.h"
#include "op_host/tiling_util.h"
#include "register/op_impl_registry.h"
#include "util/math_util.h"
#include "../op_kernel/abs_tiling.h"

namespace optiling {
using namespace Ops::Math::OpTiling;

struct CompileInfo {
    uint64_t ubBytes;
};

static ge::graphStatus Parse(gert::TilingParseContext* context) {
    platform_ascendc::PlatformAscendC platform(context->GetPlatformInfo());
    platform.GetCoreMemSize(platform_ascendc::CoreMemType::UB, context->GetCompiledInfo<CompileInfo>()->ubBytes);
    return ge::GRAPH_SUCCESS;
}

static ge::graphStatus Tile(gert::TilingContext* context) {
    auto data = context->GetTilingData<AbsTilingData>();
    OP_CHECK_NULL_WITH_CONTEXT(context, data);
    OP_CHECK_IF(memset_s(data, sizeof *data, 0, sizeof *data) != EOK, OP_LOGE(context, "no"), return ge::GRAPH_FAILED);
    data->total = EnsureNotScalar(context->GetInputShape(0)->GetStorageShape()).GetShapeSize();
    auto factors = context->GetAttrs()->GetListInt(0);
    OP_CHECK_IF(factors->GetSize() != 2 || context->GetCompileInfo<CompileInfo>()->ubBytes != 196608,
                OP_LOGE(context->GetNodeName(), "it takes %d factors", 2), return ge::GRAPH_FAILED);
    bool negates = std::string(context->GetAttrs()->GetStr(1)) == "minus";
    if (negates) *context->GetTilingData<ShortTilingData>() = {0, static_cast<int16_t>(data->total)};
    ASCENDC_TPL_SEL_PARAM(context, context->GetOutputDesc(0)->GetDataType(),
                          factors->GetData()[0] * factors->GetData()[1], negates);
    context->GetWorkspaceSizes(1)[0] = 16 * 1024 * 1024 + 4;
    return context->SetBlockDim(1);
}

namespace for_another_chip {
ASCENDC_TPL_ARGS_DECL(Abs, ASCENDC_TPL_BOOL_DECL(only, 0, 1));
}

IMPL_OP_OPTILING(Abs).Tiling(Tile).TilingParse<CompileInfo>(Parse);
}  // namespace optiling
