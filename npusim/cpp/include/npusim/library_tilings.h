// The tiling records of library calls. Host code puts them in its own tiling data, so this needs no other header.
#pragma once

#include <stdint.h>

struct SoftMaxTiling {
    uint32_t srcM = 0, srcK = 0, srcSize = 0, outMaxM = 0, outMaxK = 0, outMaxSize = 0, splitM = 0, splitK = 0;
    uint32_t splitSize = 0, reduceM = 0, reduceK = 0, reduceSize = 0, rangeM = 0, tailM = 0, tailSplitSize = 0;
    uint32_t tailReduceSize = 0;
};

struct RmsNormTiling {
    uint32_t bLength = 0, sLength = 0, hLength = 0, originalHLength = 0;
    float reciprocalOfHLength = 0;
    uint32_t mainBshLength = 0, mainBsLength = 0, mainBsLengthAlign = 0, loopRound = 0, inputTailPos = 0;
    uint32_t tailBshLength = 0, tailBsLength = 0;
};

// The matrix unit is left out, but an operator's tiling data may hold this for some of its branches.
struct TCubeTiling {
#define NPUSIM_FIELD(name)                      \
    int32_t name = 0;                           \
    int32_t get_##name() const { return name; } \
    void set_##name(int32_t value) { name = value; }
    NPUSIM_FIELD(usedCoreNum)
    NPUSIM_FIELD(M)
    NPUSIM_FIELD(N)
    NPUSIM_FIELD(Ka)
    NPUSIM_FIELD(Kb)
    NPUSIM_FIELD(singleCoreM)
    NPUSIM_FIELD(singleCoreN)
    NPUSIM_FIELD(singleCoreK)
    NPUSIM_FIELD(baseM)
    NPUSIM_FIELD(baseN)
    NPUSIM_FIELD(baseK)
    NPUSIM_FIELD(depthA1)
    NPUSIM_FIELD(depthB1)
    NPUSIM_FIELD(stepM)
    NPUSIM_FIELD(stepN)
    NPUSIM_FIELD(stepKa)
    NPUSIM_FIELD(stepKb)
    NPUSIM_FIELD(isBias)
    NPUSIM_FIELD(transLength)
    NPUSIM_FIELD(iterateOrder)
    NPUSIM_FIELD(dbL0A)
    NPUSIM_FIELD(dbL0B)
    NPUSIM_FIELD(dbL0C)
#undef NPUSIM_FIELD
};

struct LayerNormTiling {
    uint32_t bLength = 0, sLength = 0, hLength = 0, originalHLength = 0;
};
