// The steps of a vector function are recorded as it runs, and are sent together when it ends. That works because its
// control flow never depends on a register.
#pragma once

#include "npusim/numbers_by_type.h"

namespace npusim {

constexpr uint32_t REGISTER_BYTES = 256;

struct Register {
    uint64_t value = 0;
    uint64_t variable = 0;  // the first value that it held
};

// An operation of the simulator's table, with the numbers of its types and the names of its modes.
struct StepKind {
    const char* operation;
    int first_type = NO_TYPE, second_type = NO_TYPE;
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

}  // namespace npusim
