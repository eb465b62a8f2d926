// In the style of the vendor's libraries: tiling by classes, and headers that only their build provides.
#include "stddef.h"
#include "error_util.h"
#include "register/op_def_registry.h"
#include "tiling_base/tiling_templates_registry.h"

namespace optiling {
using namespace Ops::NN::Optiling;

BEGIN_TILING_DATA_DEF(RowSumTilingData)
TILING_DATA_FIELD_DEF(int64_t, columns);
END_TILING_DATA_DEF;
REGISTER_TILING_DATA_CLASS(RowSum, RowSumTilingData)

template <int MOST>
class RowTiling : public Ops::NN::Optiling::TilingBaseClass {
public:
    using TilingBaseClass::TilingBaseClass;

protected:
    RowSumTilingData data;

    bool IsCapable() override { return data.get_columns() <= MOST; }
    ge::graphStatus GetShapeAttrsInfo() override {
        auto shape = Ops::NN::OpTiling::EnsureNotScalar(context_->GetInputShape(0)->GetStorageShape());
        OP_TILING_CHECK(shape.GetDimNum() != 2,
                        OP_LOGE_FOR_INVALID_SHAPEDIM(context_->GetNodeName(), "x", std::to_string(shape.GetDimNum()), 2),
                        return ge::GRAPH_FAILED)
        OP_CHECK_NULL_WITH_CONTEXT(context_, context_->GetOutputShape(shape[0]));
        data.set_columns(shape[1]);
        return context_->SetBlockDim(shape[0]);
    }
    ge::graphStatus GetPlatformInfo() override { return ge::GRAPH_SUCCESS; }
    ge::graphStatus DoOpTiling() override { return ge::GRAPH_SUCCESS; }
    ge::graphStatus DoLibApiTiling() override { return ge::GRAPH_SUCCESS; }
    ge::graphStatus GetWorkspaceSize() override { return ge::GRAPH_SUCCESS; }
    uint64_t GetTilingKey() const override { return MOST + 4; }
    ge::graphStatus PostTiling() override {
        data.SaveToBuffer(context_->GetRawTilingData()->GetData(), context_->GetRawTilingData()->GetCapacity());
        context_->GetRawTilingData()->SetDataSize(data.GetDataSize());
        return ge::GRAPH_SUCCESS;
    }
};
REGISTER_TILING_TEMPLATE("RowSum", RowTiling<64>, 3000);
REGISTER_OPS_TILING_TEMPLATE(RowSum, RowTiling<16>, 2000);
REGISTER_TILING_TEMPLATE("RowSum", RowTiling<4>, 1000);

ge::graphStatus TileArch35(gert::TilingContext* context);

static ge::graphStatus Tile(gert::TilingContext* context) {
    if (Ops::NN::OpTiling::IsRegbaseSocVersion(context)) return TileArch35(context);
    return TilingRegistry::GetInstance().DoTilingImpl(context);
}
IMPL_OP_OPTILING(RowSum).Tiling(Tile);
}  // namespace optiling

namespace ops {
static ge::graphStatus Infer(gert::InferShapeContext* context) {
    OPS_CHECK_NULL_WITH_CONTEXT(context, context->GetOutputShape(0));
    for (size_t i = 1; i < context->GetComputeNodeOutputNum(); i++) *context->GetOutputShape(i) = {1};
    return ge::GRAPH_SUCCESS;
}
IMPL_OP_INFERSHAPE(RowSum).InferShape(Infer);

struct RowSum : OpDef {
    explicit RowSum(const char* name) : OpDef(name) {
        Input("x").DataType({ge::DT_FLOAT, ge::DT_FLOAT});
        Output("count").ParamType(OPTIONAL).DataType({ge::DT_INT32, ge::DT_INT32});
        Output("y").ParamType(DYNAMIC).DataType({ge::DT_FLOAT, ge::DT_INT32});
        Attr("unused").AttrType(OPTIONAL).Float();
        AICore().AddConfig("ascend310p");
    }
};
OP_ADD(RowSum)
}  // namespace ops
