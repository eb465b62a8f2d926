// The steps of a vector function are recorded as it runs, and are sent together when it ends. That works because its
// control flow never depends on a register.
#pragma once

#include "npusim/bridge.h"

namespace npusim {

struct Register {
    uint64_t value = 0;
    uint64_t variable = 0;  // the first value that it held
};

// An operation of the simulator's table, with the numbers of its types and the names of its modes.
struct StepKind {
    const char* operation;
    int first_type = -1, second_type = -1;
    const char* modes[3] = {};
};

void record(const StepKind& kind, std::initializer_list<Register*> outputs, std::initializer_list<Register> inputs,
            uint64_t number = 0, const void* address = nullptr);
// A mask of the first `count` lanes. Most turns of a loop make the same one, which is recorded once.
Register first_lanes(int type, uint64_t count);

struct VectorScope {
    VectorScope();
    ~VectorScope();
};

constexpr int unsigned_type(size_t size) { return size == 1 ? 4 : size == 2 ? 7 : size == 4 ? 8 : 10; }

}  // namespace npusim
