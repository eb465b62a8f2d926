#pragma once

#include "aclnn/acl_meta.h"

extern "C" {

aclnnStatus aclnnCastGetWorkspaceSize(const aclTensor* self, aclDataType type, aclTensor* out, uint64_t* workspaceSize,
                                      aclOpExecutor** executor);
aclnnStatus aclnnCast(void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream);
}
