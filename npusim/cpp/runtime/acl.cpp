// The ACL runtime and aclnnCast. The simulator owns device memory and decides every status that can fail.
#include <stdlib.h>
#include <string.h>

#include <string>
#include <vector>

#include "aclnnop/aclnn_cast.h"
#include "npusim/aclnn.h"
#include "npusim/numbers.h"
#include "runtime.h"

using npusim::address_of;
using npusim::Argument;
using npusim::ask;

struct aclTensorDesc {
    aclDataType type;
    aclFormat format;
    std::vector<int64_t> dims;
};

struct aclDataBuffer {
    void* data;
    size_t size;
};

namespace {

int32_t current_device = 0;
char placeholder;  // what streams and contexts point to, since they hold nothing

aclError give_placeholder(void** handle) {
    if (!handle) return ACL_ERROR_INVALID_PARAM;
    *handle = &placeholder;
    return ACL_SUCCESS;
}

// A call that answers with a status, and on success with numbers.
template <class T>
T answered(size_t index = 0) {
    return (T) static_cast<const int64_t*>(npusim::answer().data)[index];
}

const char* kept_answer() {
    thread_local std::string text;
    text = static_cast<const char*>(npusim::answer().data);
    return text.c_str();
}

// An argument of an operator is a handle to the simulator's record of it.
template <class Handle>
Handle* create(const char* call, npusim::Arguments arguments) {
    return reinterpret_cast<Handle*>(ask(call, arguments));
}

Argument items(const int64_t* values, uint64_t count) {
    return values ? Argument(values, count) : Argument(Argument::ABSENT);
}

}  // namespace

aclnnStatus npusim::plan_operator(const char* call, Arguments arguments, uint64_t* size, aclOpExecutor** executor) {
    if (!size || !executor) return ACLNN_ERR_PARAM_NULLPTR;
    aclnnStatus status = ask(call, arguments);
    if (status == ACLNN_SUCCESS) {
        *size = answered<uint64_t>(0);
        *executor = answered<aclOpExecutor*>(1);
    }
    return status;
}

extern "C" {

aclError aclInit(const char*) { return ask("aclInit"); }
aclError aclFinalize() { return ask("aclFinalize"); }
aclError aclrtResetDevice(int32_t device) { return ask("aclrtSetDevice", {device}); }
aclError aclrtResetDeviceForce(int32_t device) { return aclrtResetDevice(device); }

aclError aclrtSetDevice(int32_t device) {
    aclError status = ask("aclrtSetDevice", {device});
    if (status == ACL_SUCCESS) current_device = device;
    return status;
}

aclError aclrtGetDevice(int32_t* device) {
    *device = current_device;
    return ACL_SUCCESS;
}

aclError aclrtGetDeviceCount(uint32_t* count) {
    *count = 1;
    return ACL_SUCCESS;
}

aclError aclrtGetDeviceInfo(uint32_t, aclrtDevAttr attribute, int64_t* value) {
    aclError status = ask("aclrtGetDeviceInfo", {attribute});
    if (status == ACL_SUCCESS) *value = answered<int64_t>();
    return status;
}

aclError aclrtGetRunMode(aclrtRunMode* mode) {
    *mode = ACL_HOST;
    return ACL_SUCCESS;
}

const char* aclrtGetSocName() {
    ask("aclrtGetSocName");
    static std::string name = kept_answer();
    return name.c_str();
}

aclError aclrtCreateContext(aclrtContext* context, int32_t device) {
    aclError status = aclrtSetDevice(device);
    return status == ACL_SUCCESS ? give_placeholder(context) : status;
}

aclError aclrtSetCurrentContext(aclrtContext) { return ACL_SUCCESS; }
aclError aclrtGetCurrentContext(aclrtContext* context) { return give_placeholder(context); }
aclError aclrtDestroyContext(aclrtContext) { return ACL_SUCCESS; }
aclError aclrtCreateStream(aclrtStream* stream) { return give_placeholder(stream); }
aclError aclrtCreateStreamWithConfig(aclrtStream* stream, uint32_t, uint32_t) { return give_placeholder(stream); }
aclError aclrtDestroyStream(aclrtStream) { return ACL_SUCCESS; }
aclError aclrtDestroyStreamForce(aclrtStream) { return ACL_SUCCESS; }
aclError aclrtSynchronizeStream(aclrtStream) { return ACL_SUCCESS; }
aclError aclrtSynchronizeStreamWithTimeout(aclrtStream, int32_t) { return ACL_SUCCESS; }
aclError aclrtSynchronizeDevice() { return ACL_SUCCESS; }
aclError aclrtSetOpExecuteTimeOut(uint32_t) { return ACL_SUCCESS; }

aclError aclrtMalloc(void** address, size_t size, aclrtMemMallocPolicy) {
    if (!address) return ACL_ERROR_INVALID_PARAM;
    aclError status = ask("aclrtMalloc", {size});
    if (status == ACL_SUCCESS) *address = answered<void*>();
    return status;
}

aclError aclrtMallocAlign32(void** address, size_t size, aclrtMemMallocPolicy policy) {
    return aclrtMalloc(address, size, policy);
}

aclError aclrtFree(void* address) { return ask("aclrtFree", {address_of(address)}); }

aclError aclrtGetMemInfo(aclrtMemAttr, size_t* free, size_t* total) {
    aclError status = ask("aclrtGetMemInfo");
    *free = answered<size_t>(0);
    *total = answered<size_t>(1);
    return status;
}

aclError aclrtMallocHost(void** address, size_t size) {
    if (!address || !size) return ACL_ERROR_INVALID_PARAM;
    *address = calloc(size, 1);
    return *address ? ACL_SUCCESS : ACL_ERROR_RT_MEMORY_ALLOCATION;
}

aclError aclrtFreeHost(void* address) {
    if (!address || npusim::arena().holds(address)) return ACL_ERROR_INVALID_PARAM;
    free(address);
    return ACL_SUCCESS;
}

aclError aclrtMemcpy(void* dst, size_t room, const void* src, size_t count, aclrtMemcpyKind) {
    aclError status = ask("check copy", {"aclrtMemcpy", room, count, address_of(dst), address_of(src)});
    if (status == ACL_SUCCESS && count) memmove(dst, src, count);
    return status;
}

aclError aclrtMemcpyAsync(void* dst, size_t room, const void* src, size_t count, aclrtMemcpyKind kind, aclrtStream) {
    return aclrtMemcpy(dst, room, src, count, kind);
}

aclError aclrtMemset(void* dst, size_t room, int32_t value, size_t count) {
    aclError status = ask("check copy", {"aclrtMemset", room, count, address_of(dst)});
    if (status == ACL_SUCCESS && count) memset(dst, value, count);
    return status;
}

aclError aclrtMemsetAsync(void* dst, size_t room, int32_t value, size_t count, aclrtStream) {
    return aclrtMemset(dst, room, value, count);
}

aclError aclrtCreateEvent(aclrtEvent* event) {
    *event = new int64_t(0);
    return ACL_SUCCESS;
}

aclError aclrtCreateEventWithFlag(aclrtEvent* event, uint32_t) { return aclrtCreateEvent(event); }
aclError aclrtCreateEventExWithFlag(aclrtEvent* event, uint32_t) { return aclrtCreateEvent(event); }
aclError aclrtResetEvent(aclrtEvent, aclrtStream) { return ACL_SUCCESS; }
aclError aclrtSynchronizeEvent(aclrtEvent) { return ACL_SUCCESS; }
aclError aclrtStreamWaitEvent(aclrtStream, aclrtEvent) { return ACL_SUCCESS; }

aclError aclrtRecordEvent(aclrtEvent event, aclrtStream) {
    *static_cast<int64_t*>(event) = ask("nanoseconds");
    return ACL_SUCCESS;
}

aclError aclrtEventElapsedTime(float* milliseconds, aclrtEvent start, aclrtEvent end) {
    *milliseconds = (*static_cast<int64_t*>(end) - *static_cast<int64_t*>(start)) / 1e6;
    return ACL_SUCCESS;
}

aclError aclrtDestroyEvent(aclrtEvent event) {
    delete static_cast<int64_t*>(event);
    return ACL_SUCCESS;
}

// A kernel that fails ends the run, so none leaves an error behind.
aclError aclrtGetLastError(aclrtLastErrLevel) { return ACL_SUCCESS; }
aclError aclrtPeekAtLastError(aclrtLastErrLevel) { return ACL_SUCCESS; }

const char* aclGetRecentErrMsg() {
    ask("aclGetRecentErrMsg");
    return npusim::answer().length ? kept_answer() : nullptr;
}

float aclFloat16ToFloat(aclFloat16 value) { return half::from_bits(value); }
aclFloat16 aclFloatToFloat16(float value) { return half(value).val; }
size_t aclDataTypeSize(aclDataType type) { return ask("aclDataTypeSize", {type}); }

aclTensorDesc* aclCreateTensorDesc(aclDataType type, int rank, const int64_t* dims, aclFormat format) {
    return new aclTensorDesc{type, format, {dims, dims + rank}};
}

void aclDestroyTensorDesc(const aclTensorDesc* description) { delete description; }
aclDataType aclGetTensorDescType(const aclTensorDesc* description) { return description->type; }
aclFormat aclGetTensorDescFormat(const aclTensorDesc* description) { return description->format; }
size_t aclGetTensorDescNumDims(const aclTensorDesc* description) { return description->dims.size(); }

size_t aclGetTensorDescElementCount(const aclTensorDesc* description) {
    size_t count = 1;
    for (int64_t size : description->dims) count *= size;
    return count;
}

size_t aclGetTensorDescSize(const aclTensorDesc* description) {
    return aclGetTensorDescElementCount(description) * aclDataTypeSize(description->type);
}

int64_t aclGetTensorDescDim(const aclTensorDesc* description, size_t axis) {
    return axis < description->dims.size() ? description->dims[axis] : -1;
}

aclError aclGetTensorDescDimV2(const aclTensorDesc* description, size_t axis, int64_t* size) {
    if (axis >= description->dims.size()) return ACL_ERROR_INVALID_PARAM;
    *size = description->dims[axis];
    return ACL_SUCCESS;
}

aclopAttr* aclopCreateAttr() { return reinterpret_cast<aclopAttr*>(&placeholder); }
void aclopDestroyAttr(const aclopAttr*) {}

aclDataBuffer* aclCreateDataBuffer(void* data, size_t size) { return new aclDataBuffer{data, size}; }
size_t aclGetDataBufferSizeV2(const aclDataBuffer* buffer) { return buffer->size; }
void* aclGetDataBufferAddr(const aclDataBuffer* buffer) { return buffer->data; }

aclError aclDestroyDataBuffer(const aclDataBuffer* buffer) {
    delete buffer;
    return ACL_SUCCESS;
}

aclTensor* aclCreateTensor(const int64_t* dims, uint64_t rank, aclDataType type, const int64_t* strides, int64_t offset,
                           aclFormat format, const int64_t* storage, uint64_t storage_rank, void* data) {
    return create<aclTensor>("aclCreateTensor", {address_of(data), items(dims, rank), rank, type, items(strides, rank),
                                                 offset, format, items(storage, storage_rank), storage_rank});
}

aclnnStatus aclGetDataType(const aclTensor* tensor, aclDataType* type) {
    aclnnStatus status = ask("describe tensor", {address_of(tensor)});
    if (status == ACLNN_SUCCESS) *type = answered<aclDataType>();
    return status;
}

aclnnStatus aclGetViewShape(const aclTensor* tensor, int64_t** dims, uint64_t* count) {
    aclnnStatus status = ask("describe tensor", {address_of(tensor)});
    if (status != ACLNN_SUCCESS) return status;
    *count = npusim::answer().length / sizeof(int64_t) - 1;
    *dims = new int64_t[*count];
    for (uint64_t axis = 0; axis < *count; axis++) (*dims)[axis] = answered<int64_t>(1 + axis);
    return status;
}

aclScalar* aclCreateScalar(void* value, aclDataType type) {
    return create<aclScalar>("aclCreateScalar", {npusim::Bytes{value, aclDataTypeSize(type)}, type});
}

aclIntArray* aclCreateIntArray(const int64_t* values, uint64_t count) {
    return create<aclIntArray>("create list", {Argument(values, count)});
}

aclFloatArray* aclCreateFloatArray(const float* values, uint64_t count) {
    return create<aclFloatArray>("create list", {Argument(values, count)});
}

aclBoolArray* aclCreateBoolArray(const bool* values, uint64_t count) {
    return create<aclBoolArray>("create list", {Argument(values, count)});
}

aclTensorList* aclCreateTensorList(const aclTensor* const* tensors, uint64_t count) {
    return create<aclTensorList>("create list", {Argument(reinterpret_cast<const uint64_t*>(tensors), count)});
}

aclnnStatus aclDestroyTensor(const aclTensor* tensor) { return ask("aclDestroyTensor", {address_of(tensor)}); }
aclnnStatus aclDestroyScalar(const aclScalar*) { return ACLNN_SUCCESS; }
aclnnStatus aclDestroyIntArray(const aclIntArray*) { return ACLNN_SUCCESS; }
aclnnStatus aclDestroyFloatArray(const aclFloatArray*) { return ACLNN_SUCCESS; }
aclnnStatus aclDestroyBoolArray(const aclBoolArray*) { return ACLNN_SUCCESS; }
aclnnStatus aclDestroyTensorList(const aclTensorList*) { return ACLNN_SUCCESS; }

aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor* executor) {
    return ask("aclSetAclOpExecutorRepeatable", {address_of(executor)});
}

aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor* executor) {
    return ask("aclDestroyAclOpExecutor", {address_of(executor)});
}

// Weak, so that a project whose operator is called Cast can bring its own.
__attribute__((weak)) aclnnStatus aclnnCastGetWorkspaceSize(const aclTensor* self, aclDataType type, aclTensor* out,
                                                            uint64_t* size, aclOpExecutor** executor) {
    return npusim::plan_operator("plan cast", {address_of(self), type, address_of(out)}, size, executor);
}

__attribute__((weak)) aclnnStatus aclnnCast(void* workspace, uint64_t size, aclOpExecutor* executor, aclrtStream) {
    return ask("run cast", {address_of(workspace), size, address_of(executor)});
}
}
