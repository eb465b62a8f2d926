// What the parts of the runtime share. They are linked into every program, and are not instrumented.
#pragma once

#include <string>
#include <unordered_map>

#include "npusim/bridge.h"

// For objects that must outlive those of the program, which may make calls while they are made or destroyed.
#define NPUSIM_EARLY __attribute__((init_priority(101)))

namespace npusim {

constexpr int64_t HOST = -1;

// UB and GM are one mapping, shared with the simulator. UB starts at a multiple of 4 GiB.
struct Arena {
    uint8_t* start;
    uint64_t size;
    bool holds(const void* place) const {
        return static_cast<uint64_t>(static_cast<const uint8_t*>(place) - start) < size;
    }
};
const Arena& arena();

struct ThreadState {
    BlockPlace place;
    const void* outermost_frame = nullptr;
    bool is_sending = false;  // so that reading an argument is no access of the kernel's
    bool has_ended = false;
};
extern thread_local ThreadState thread_state;

// Numbers records by their bytes, from 1. A loop meets the same few again and again, so those are found at once.
template <class Record>
class Numbering {
public:
    uint32_t of(const Record& record, bool& is_new) {
        uint64_t words[sizeof record / 8], hash = 0;
        __builtin_memcpy(words, &record, sizeof record);
        for (uint64_t word : words) hash = (hash ^ word) * 0x9E3779B97F4A7C15;
        Recent& recent = recent_[hash >> 56];
        is_new = false;
        if (recent.number && !__builtin_memcmp(&recent.record, &record, sizeof record)) return recent.number;
        auto [entry, is_added] =
            all_.try_emplace({reinterpret_cast<const char*>(&record), sizeof record}, all_.size() + 1);
        is_new = is_added;
        recent = {record, entry->second};
        return recent.number;
    }

private:
    struct Recent {
        Record record;
        uint32_t number;
    } recent_[256] = {};
    std::unordered_map<std::string, uint32_t> all_;
};

// The number of the current call stack. The simulator is told of each new one.
uint32_t call_site();
// Queues a call without first ending what is under way, as `tell` does.
void queue_call(const char* call, uint32_t site, Arguments arguments);
bool queue_is_full();
// Sends the queue, and waits for the answer that is meant for this thread.
int64_t exchange();
// The same for a block that has ended, and so gets no answer.
void send_and_pass_on();
// Reports a crash of this thread to the simulator.
void catch_crashes();
void start_block(int64_t index);

// A raw store's value is known only once it has happened, so it is queued at the next call or access.
void finish_raw_store();
void before_sending();
void note_unsent_work();

bool in_vector_function();
// Such a load belongs to the function, which has not run yet. So it must not be of anything that the function stores.
void prepare_scalar_read_in_function(const void* place);

}  // namespace npusim
