// Prints what the runtime returns for calls that fail, and for odd ones that do not.
#include <cstdio>

#include "acl/acl.h"

static bool has_message() {
  const char* message = aclGetRecentErrMsg();
  return message && *message;
}

int main() {
  std::printf("init %d\n", aclInit(nullptr));
  std::printf("again %d\n", aclInit(nullptr));
  std::printf("message %d\n", has_message());
  std::printf("message_again %d\n", has_message());
  std::printf("negative_device %d\n", aclrtSetDevice(-1));
  std::printf("far_device %d\n", aclrtSetDevice(99));
  std::printf("reset_far_device %d\n", aclrtResetDevice(99));
  std::printf("device %d\n", aclrtSetDevice(0));
  void* memory = nullptr;
  std::printf("too_much %d\n", aclrtMalloc(&memory, size_t(1) << 50, ACL_MEM_MALLOC_HUGE_FIRST));
  aclrtMalloc(&memory, 4, ACL_MEM_MALLOC_HUGE_FIRST);
  int there = 42, back = 0;
  std::printf("wrong_kind %d\n", aclrtMemcpy(memory, 4, &there, 4, ACL_MEMCPY_DEVICE_TO_HOST));
  aclrtMemcpy(&back, 4, memory, 4, ACL_MEMCPY_HOST_TO_HOST);
  std::printf("copied %d\n", back);
  std::printf("nothing %d\n", aclrtMemcpy(nullptr, 0, nullptr, 0, ACL_MEMCPY_HOST_TO_DEVICE));
  std::printf("too_long %d\n", aclrtMemcpy(memory, 3, &there, 4, ACL_MEMCPY_HOST_TO_DEVICE));
  aclrtFree(memory);
  return aclFinalize();
}
