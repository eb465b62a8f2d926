#include "opdev/op_executor.h"

namespace l0op {
OP_TYPE_REGISTER(RowSum);
}
