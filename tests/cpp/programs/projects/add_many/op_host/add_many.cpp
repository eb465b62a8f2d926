#include "register/op_def_registry.h"
#include "register/tilingdata_base.h"

namespace optiling {
BEGIN_TILING_DATA_DEF(Weights)
TILING_DATA_FIELD_DEF(uint8_t, count)
TILING_DATA_FIELD_DEF_ARR(int64_t, 4, values)
END_TILING_DATA_DEF
REGISTER_TILING_DATA_CLASS(WeightsOp, Weights)

BEGIN_TILING_DATA_DEF(TilingData)
TILING_DATA_FIELD_DEF(uint16_t, length);
TILING_DATA_FIELD_DEF_STRUCT(Weights, weights);
TILING_DATA_FIELD_DEF(int32_t, start);
END_TILING_DATA_DEF;
REGISTER_TILING_DATA_CLASS(AddMany, TilingData)

static ge::graphStatus Tile(gert::TilingContext* context) {
    TilingData tiling;
    auto lists = context->GetAttrs()->GetListListInt(1);
    auto weights = static_cast<const int64_t*>(lists->Get(lists->GetSize() - 1)->GetData());
    uint32_t most, least;
    AscendC::GetSigmoidMaxMinTmpSize(ge::Shape({8}), 4, false, most, least);
    if (least != AscendC::GetSoftMaxMinTmpSize(ge::Shape({1, 8}), 4, false)
        || context->GetInputDesc(0)->GetStorageFormat() != ge::FORMAT_NHWC) return ge::GRAPH_FAILED;
    tiling.set_length(context->GetDynamicInputTensor(0, 0)->GetShapeSize());
    tiling.weights.set_count(context->GetIrInputInstanceInfo(0)->GetInstanceNum());
    tiling.weights.set_values(weights);
    tiling.set_start(*context->GetAttrs()->GetAttrPointer<int32_t>(0));
    tiling.SaveToBuffer(context->GetRawTilingData()->GetData(), context->GetRawTilingData()->GetCapacity());
    context->GetRawTilingData()->SetDataSize(tiling.GetDataSize());
    return context->SetBlockDim(1);
}
}  // namespace optiling

namespace ops {
struct AddMany : OpDef {
    explicit AddMany(const char* name) : OpDef(name) {
        Input("terms").ParamType(DYNAMIC).DataType({ge::DT_INT32}).Format({ge::FORMAT_NHWC});
        Output("sum").ParamType(REQUIRED).Follow("terms");
        Attr("start").AttrType(OPTIONAL).Int(-5);
        Attr("weights").AttrType(OPTIONAL).ListListInt({{}, {7}, {1, 10, 100, 1000}});
        AICore().SetTiling(optiling::Tile);
    }
};
OP_ADD(AddMany);
}  // namespace ops
