#pragma once
#include <cstdint>

struct Tiling {
    uint32_t count;
    float offset;
};
