#include "register/op_def_registry.h"

namespace ops {
class Abs : public OpDef {
public:
    explicit Abs(const char* name) : OpDef(name) {
        this->Input("x").ParamType(REQUIRED).DataType({ge::DT_FLOAT, ge::DT_FLOAT}).AutoContiguous();
        this->Input("bias").ParamType(OPTIONAL).DataTypeList({ge::DT_FLOAT});
        this->Output("y").ParamType(REQUIRED).DataType({ge::DT_FLOAT, ge::DT_INT32}).UnknownShapeFormat({ge::FORMAT_ND});
        this->Attr("factors").AttrType(REQUIRED).ListInt();
        this->Attr("sign").AttrType(OPTIONAL).String("plus");
        OpAICoreConfig config;
        config.DynamicCompileStaticFlag(true).ExtendCfgInfo("opFile.value", "abs");
        this->AICore().AddConfig("ascend910b", config);
    }
};
OP_ADD(Abs);
}  // namespace ops
