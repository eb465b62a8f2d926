#include "register/op_impl_registry.h"

static ge::graphStatus Infer(gert::InferDataTypeContext* context) { return context->SetOutputDataType(0, ge::DT_INT32); }
IMPL_OP(RowSum).InferDataType(Infer);
