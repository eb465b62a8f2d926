// The scalar unit's accesses to UB and GM.
//
// Programs are compiled with -fsanitize=thread, which puts a call before each load and store, but the functions that
// it calls are these. So an access through a raw pointer reaches the simulator, as GetValue and SetValue do.
//
// The simulator changes memory only while the program waits for an answer. So a read of UB needs an exchange first
// only if something unsent could change its bytes. A read of GM always takes the simulator's answer, which may hide
// another core's store that nothing orders before it.
#include <string.h>

#include <string>
#include <unordered_set>

#include "runtime.h"

extern "C" void* __real_memcpy(void*, const void*, size_t);
extern "C" void* __real_memmove(void*, const void*, size_t);
extern "C" void* __real_memset(void*, int, size_t);

namespace npusim {
namespace {

constexpr int MOST_EXPECTED = 4;
#ifdef __clang__
constexpr bool COMPILER_ANNOUNCES_COPIES = false;
#else
constexpr bool COMPILER_ANNOUNCES_COPIES = true;
#endif

struct RawStore {
    uint8_t* place = nullptr;
    size_t length = 0;
    uint32_t site = 0;
    bool is_element = false, is_repeated = false;
    std::string before;
};

// Only the running block uses these, and it sends everything before another runs.
bool has_unsent_work = false;
NPUSIM_EARLY std::unordered_set<uint64_t> unsent_words;
NPUSIM_EARLY RawStore store;
NPUSIM_EARLY std::string covered;
uint8_t* covered_place = nullptr;
const void* expected[MOST_EXPECTED];
int expected_count = 0;

bool is_recorded(const void* place) {
    const ThreadState& state = thread_state;
    return state.place.index != HOST && !state.is_sending && !state.has_ended && arena().holds(place);
}

bool is_gm(const void* place) { return address_of(place) >> 32 != address_of(ub()) >> 32; }

void note_words(const void* place, size_t length) {
    for (uint64_t word = address_of(place) / 8; word * 8 < address_of(place) + length; word++)
        unsent_words.insert(word);
}

// After a read of UB has been queued: makes its bytes current.
void prepare_read(const void* place, size_t length) {
    uint64_t first = address_of(place) / 8, last = (address_of(place) + length - 1) / 8;
    if (has_unsent_work || queue_is_full() || length > 8 || unsent_words.count(first) || unsent_words.count(last)) {
        exchange();
    }
}

// Puts the answer where a raw load is about to look, until the next call or access.
void show_answer(uint8_t* place) {
    Bytes seen = answer();
    if (!memcmp(place, seen.data, seen.length)) return;
    thread_state.is_sending = true;
    covered.assign(reinterpret_cast<const char*>(place), seen.length);
    thread_state.is_sending = false;
    covered_place = place;
    __real_memcpy(place, seen.data, seen.length);
}

bool is_expected(const void* place) {
    for (const void* each : expected) {
        if (each == place) return true;
    }
    return false;
}

void raw_read(const void* place, size_t length) {
    if (!is_recorded(place) || !length) return;
    if (in_vector_function()) {
        prepare_scalar_read_in_function(place);
        return prepare_read(place, length);
    }
    finish_raw_store();
    queue_call("load", call_site(), {address_of(place), length, is_expected(place)});
    if (!is_gm(place)) return prepare_read(place, length);
    exchange();
    show_answer(static_cast<uint8_t*>(const_cast<void*>(place)));
}

// The store lands in shared memory ahead of the simulator, which must not see it yet. So it is undone when it is
// queued, and the simulator makes it again, if it is within bounds.
void raw_write(void* place, size_t length) {
    if (!is_recorded(place) || !length) return;
    if (in_vector_function()) refuse("unmodelled", {"a scalar store in a vector function"});
    finish_raw_store();
    if (queue_is_full()) exchange();
    store.site = call_site();
    store.is_element = is_expected(place);
    thread_state.is_sending = true;
    store.before.assign(static_cast<const char*>(place), length);
    thread_state.is_sending = false;
    store.length = length;
    store.is_repeated = false;
    store.place = static_cast<uint8_t*>(place);
}

// g++ announces a struct's copy as a write and then a read, before either happens.
void announced_read(const void* place, size_t length) {
    if (!is_recorded(place)) return;
    bool may_be_copy = COMPILER_ANNOUNCES_COPIES && store.place && store.length == length && !store.is_repeated;
    uint8_t* target = may_be_copy && !memcmp(store.place, store.before.data(), length) ? store.place : nullptr;
    raw_read(place, length);
    if (target) {
        raw_write(target, length);
        store.is_repeated = true;
    }
}

}  // namespace

bool lies_in_gm(const volatile void* place) {
    const void* plain = const_cast<const void*>(place);
    return arena().holds(plain) && is_gm(plain);
}

bool lies_in_ubuf(const volatile void* place) { return !is_gm(const_cast<const void*>(place)); }

void finish_raw_store() {
    if (thread_state.place.index == HOST) return;
    if (covered_place) __real_memcpy(covered_place, covered.data(), covered.size());
    covered_place = nullptr;
    if (!store.place) return;
    uint8_t* place = store.place;
    store.place = nullptr;
    queue_call("store", store.site, {address_of(place), Bytes{place, store.length}, store.is_element});
    __real_memcpy(place, store.before.data(), store.length);
    note_words(place, store.length);
}

void before_sending() {
    has_unsent_work = false;
    if (!unsent_words.empty()) unsent_words = {};
}

void note_unsent_work() { has_unsent_work = true; }

uint64_t get_value(const Argument& element, const void* place, size_t size) {
    if (!in_kernel() || !arena().holds(place) || is_gm(place)) return ask("GetValue", {element});
    finish_raw_store();
    queue_call("GetValue", call_site(), {element});
    prepare_read(place, size);
    uint64_t code = 0;
    __real_memcpy(&code, place, size < sizeof code ? size : sizeof code);
    return code;
}

void set_value(const Argument& element, const void* place, uint64_t code) {
    if (!in_kernel()) return tell("SetValue", {element, code});
    finish_raw_store();
    queue_call("SetValue", call_site(), {element, code});
    note_words(place, 1);
    if (queue_is_full()) exchange();
}

void expect_element_access(const void* place) {
    expected[expected_count++ % MOST_EXPECTED] = place;
    if (!NPUSIM_SEES_RAW_ACCESSES) ask("catch up");
}

void copy_unrecorded(void* to, const void* from, size_t length) { __real_memcpy(to, from, length); }

}  // namespace npusim

#define NPUSIM_HOOKS(kind, size)                                                         \
    void __tsan_##kind##read##size(void* place) { npusim::announced_read(place, size); } \
    void __tsan_##kind##write##size(void* place) { npusim::raw_write(place, size); }
#define NPUSIM_SIZED_HOOKS(size) \
    NPUSIM_HOOKS(, size)         \
    NPUSIM_HOOKS(unaligned_, size)

// The standard library's atomics are on the host's own memory.
#define NPUSIM_ATOMIC_UPDATE(bits, name, builtin)                                                   \
    uint##bits##_t __tsan_atomic##bits##_##name(uint##bits##_t* place, uint##bits##_t value, int) { \
        return builtin(place, value, __ATOMIC_SEQ_CST);                                             \
    }
#define NPUSIM_ATOMIC_SWAP(bits, name)                                                                    \
    int __tsan_atomic##bits##_compare_exchange_##name(uint##bits##_t* place, uint##bits##_t* old,         \
                                                      uint##bits##_t value, int, int) {                   \
        return __atomic_compare_exchange_n(place, old, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST); \
    }
#define NPUSIM_ATOMICS(bits)                                                                             \
    uint##bits##_t __tsan_atomic##bits##_load(uint##bits##_t* place, int) {                              \
        return __atomic_load_n(place, __ATOMIC_SEQ_CST);                                                 \
    }                                                                                                    \
    uint##bits##_t __tsan_atomic##bits##_compare_exchange_val(uint##bits##_t* place, uint##bits##_t old, \
                                                              uint##bits##_t value, int, int) {          \
        return __sync_val_compare_and_swap(place, old, value);                                           \
    }                                                                                                    \
    NPUSIM_ATOMIC_UPDATE(bits, store, __atomic_exchange_n)                                               \
    NPUSIM_ATOMIC_UPDATE(bits, exchange, __atomic_exchange_n)                                            \
    NPUSIM_ATOMIC_UPDATE(bits, fetch_add, __atomic_fetch_add)                                            \
    NPUSIM_ATOMIC_UPDATE(bits, fetch_sub, __atomic_fetch_sub)                                            \
    NPUSIM_ATOMIC_UPDATE(bits, fetch_and, __atomic_fetch_and)                                            \
    NPUSIM_ATOMIC_UPDATE(bits, fetch_or, __atomic_fetch_or)                                              \
    NPUSIM_ATOMIC_UPDATE(bits, fetch_xor, __atomic_fetch_xor)                                            \
    NPUSIM_ATOMIC_SWAP(bits, strong)                                                                     \
    NPUSIM_ATOMIC_SWAP(bits, weak)

extern "C" {

NPUSIM_SIZED_HOOKS(1)
NPUSIM_SIZED_HOOKS(2)
NPUSIM_SIZED_HOOKS(4)
NPUSIM_SIZED_HOOKS(8)
NPUSIM_SIZED_HOOKS(16)
NPUSIM_ATOMICS(8)
NPUSIM_ATOMICS(16)
NPUSIM_ATOMICS(32)
NPUSIM_ATOMICS(64)

void __tsan_init() {}
void __tsan_func_entry(void*) {}
void __tsan_func_exit() {}
void __tsan_vptr_read(void*) {}
void __tsan_vptr_update(void*, void*) {}
void __tsan_ignore_thread_begin() {}
void __tsan_ignore_thread_end() {}
void __tsan_atomic_thread_fence(int) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
void __tsan_atomic_signal_fence(int) {}
void __tsan_read_range(void* place, size_t length) { npusim::announced_read(place, length); }
void __tsan_write_range(void* place, size_t length) { npusim::raw_write(place, length); }

// The linker sends the program's calls of these here. A compiler may copy a struct with them.
void* __wrap_memmove(void* to, const void* from, size_t length) {
    npusim::raw_read(from, length);
    npusim::raw_write(to, length);
    return __real_memmove(to, from, length);
}

void* __wrap_memset(void* to, int value, size_t length) {
    npusim::raw_write(to, length);
    return __real_memset(to, value, length);
}

void* __wrap_memcpy(void* to, const void* from, size_t length) { return __wrap_memmove(to, from, length); }
void* __tsan_memcpy(void* to, const void* from, size_t length) { return __wrap_memmove(to, from, length); }
void* __tsan_memmove(void* to, const void* from, size_t length) { return __wrap_memmove(to, from, length); }
void* __tsan_memset(void* to, int value, size_t length) { return __wrap_memset(to, value, length); }
}
