// What the generated aclnn_ headers of operator projects call.
#pragma once

#include "aclnn/acl_meta.h"
#include "npusim/bridge.h"

namespace npusim {

// The first phase of an operator.
aclnnStatus plan_operator(const char* call, Arguments arguments, uint64_t* size, aclOpExecutor** executor);

}  // namespace npusim
