// Records the steps of a vector function, and sends them when it ends. A function that comes again is sent by number.
#include <string.h>

#include <string>
#include <unordered_map>
#include <vector>

#include "npusim/registers/recording.h"
#include "runtime.h"

namespace npusim {
namespace {

// As `device/registers.py` reads it. Values count from 1 in each function, and 0 is one that was never written.
struct Step {
    uint32_t kind, site, address, variable, inputs[4];
    uint64_t number;
};

struct Function {
    int depth = 0;
    uint32_t site = 0;
    uint64_t values_before = 0, values = 0;
    std::vector<Step> steps;
    std::unordered_map<uint64_t, Register> masks;
    std::unordered_map<uint64_t, uint64_t> variables;
    std::vector<uint32_t> stored;  // addresses

    uint32_t own(uint64_t value) const { return value > values_before ? value - values_before : 0; }
};

NPUSIM_EARLY Function function;  // no other block runs before it ends

uint32_t kind_number(const StepKind& kind) {
    static auto& numbers = *new Numbering<StepKind>;
    bool is_new;
    uint32_t number = numbers.of(kind, is_new);
    if (is_new) {
        queue_call("kind of step", 0, {number, kind.operation, {kind.first_type, kind.second_type}, kind.modes});
    }
    return number;
}

}  // namespace

VectorScope::VectorScope() {
    if (function.depth++) return;
    finish_raw_store();
    function.site = call_site();
    function.values_before = function.values;
}

VectorScope::~VectorScope() {
    if (--function.depth || function.steps.empty()) return;
    static auto& numbers = *new std::unordered_map<std::string, uint32_t>;
    std::string steps(reinterpret_cast<const char*>(function.steps.data()), function.steps.size() * sizeof(Step));
    auto [entry, is_new] = numbers.try_emplace(std::move(steps), numbers.size());
    if (is_new) queue_call("steps", 0, {entry->second, Bytes{entry->first.data(), entry->first.size()}});
    queue_call("vector function", function.site, {entry->second});
    function.steps.clear();
    function.masks.clear();
    function.variables.clear();
    function.stored.clear();
    note_unsent_work();
    if (queue_is_full()) exchange();
}

void record(const StepKind& kind, std::initializer_list<Register*> outputs, std::initializer_list<Register> inputs,
            uint64_t number, const void* address) {
    if (!function.depth) refuse("outside a vector function");
    if (address && address_of(address) >> 32 && address_of(address) >> 32 != address_of(ub()) >> 32)
        refuse("outside UB");
    Step step{kind_number(kind), call_site(), static_cast<uint32_t>(address_of(address)), 0, {}, number};
    uint32_t* input = step.inputs;
    for (const Register& each : inputs) *input++ = function.own(each.value);
    for (Register* const& each : outputs) {
        each->value = ++function.values;
        if (function.own(each->variable)) continue;
        // A variable that is declared in a loop is the same register in every turn.
        uint64_t declaration = uint64_t{step.site} << 8 | (&each - outputs.begin());
        each->variable = function.variables.try_emplace(declaration, each->value).first->second;
    }
    if (outputs.size()) {
        step.variable = function.own((*outputs.begin())->variable);
    } else if (inputs.size()) {
        step.variable = function.own(inputs.begin()->variable);
        function.stored.push_back(step.address);
    }
    function.steps.push_back(step);
}

Register first_lanes(int type, uint64_t count) {
    Register& mask = function.masks[count << 8 | type];
    if (!mask.value) record({"mask_first", type}, {&mask}, {}, count);
    return mask;
}

bool in_vector_function() { return function.depth; }

void prepare_scalar_read_in_function(const void* place) {
    for (uint32_t start : function.stored) {
        if (static_cast<uint32_t>(address_of(place)) - start < REGISTER_BYTES)
            refuse("unmodelled", {"a scalar load of what the same vector function stored"});
    }
}

}  // namespace npusim
