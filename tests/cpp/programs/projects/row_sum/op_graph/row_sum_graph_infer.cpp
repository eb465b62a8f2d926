#include "register/op_impl_registry.h"

static ge::graphStatus Infer(gert::InferDataTypeContext* context) {
    for (size_t i = 0; i < context->GetComputeNodeOutputNum(); i++) context->SetOutputDataType(i, ge::DT_INT32);
    return ge::GRAPH_SUCCESS;
}
IMPL_OP(RowSum).InferDataType(Infer);
