#include <stdint.h>

struct Tiling;
extern "C" uint32_t aclrtlaunch_shift(uint32_t blocks, void* stream, void* x, void* y, Tiling* tiling, int32_t times);

void by_hand(void* x, void* y, Tiling* tiling) { aclrtlaunch_shift(2, nullptr, x, y, tiling, 4); }
