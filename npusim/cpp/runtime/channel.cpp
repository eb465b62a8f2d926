// The pipes to the simulator. Calls go in batches of MessagePack, and each batch gets one answer.
//
// Each block has a thread, but only one runs at a time. An answer names the block that it is for, and the thread that
// read it hands it over.
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <map>
#include <string>

#include "runtime.h"

namespace npusim {

thread_local ThreadState thread_state;

namespace {

constexpr size_t BATCH_BYTES = 60000;  // a pipe holds a little more
constexpr size_t BATCH_HEADER = 9;     // its length, then the head of an array
constexpr int MOST_FRAMES = 12, MOST_FRAMES_OF_A_CRASH = 32;
constexpr uint64_t UB_OFFSET = uint64_t{1} << 32;

// MessagePack's tags, and our kinds of extension.
enum : uint8_t { NIL = 0xC0, BOOL_FALSE = 0xC2, BOOL_TRUE = 0xC3, BIN_32 = 0xC6, EXT_8 = 0xC7, FLOAT_64 = 0xCB };
enum : uint8_t { UINT_64 = 0xCF, INT_64 = 0xD3, STR_32 = 0xDB, ARRAY_32 = 0xDD, FIRST_TAG = 0x80 };
enum : uint8_t { LOCAL_VIEW = 1, GLOBAL_VIEW = 2 };

struct Answer {
    int64_t block;
    int64_t value;
    uint64_t length;
};

struct Stack {
    const void* frames[MOST_FRAMES] = {};
};

struct Channel {
    int calls = -1, answers = -1;
    Arena arena{};
    std::string batch = std::string(BATCH_HEADER, 0), payload;
    uint32_t batch_count = 0;
    size_t message_start = BATCH_HEADER;
    Answer latest{};
    Numbering<Stack> sites;
    std::map<int64_t, sem_t> turns;  // of the host, and of the blocks that have started and not ended
    pthread_mutex_t host_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    Channel();
};

// A host thread's copy of its last answer, since it reads that after another thread may have taken the channel.
thread_local std::string* host_payload = nullptr;

// Made on first use and never destroyed, since a program's static objects may make calls.
Channel& channel() {
    static Channel* only = new Channel;
    return *only;
}

Channel::Channel() {
    int memory = -1;
    const char* setting = getenv("NPUSIM_CHANNEL");
    if (!setting || sscanf(setting, "%d %d %d %lu", &calls, &answers, &memory, &arena.size) != 4) {
        fputs("This program was built by npusim, and only npusim can run it.\n", stderr);
        _exit(2);
    }
    for (int file : {calls, answers, memory}) fcntl(file, F_SETFD, FD_CLOEXEC);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    void* room = mmap(nullptr, arena.size + UB_OFFSET, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    arena.start = reinterpret_cast<uint8_t*>((address_of(room) + UB_OFFSET - 1) / UB_OFFSET * UB_OFFSET);
    if (room == MAP_FAILED ||
        mmap(arena.start, arena.size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, memory, 0) == MAP_FAILED) {
        perror("npusim cannot map the device's memory");
        _exit(2);
    }
    uint64_t start = address_of(arena.start);
    if (write(calls, &start, sizeof start) != sizeof start) _exit(2);
    sem_init(&turns[HOST], 0, 0);
}

void append(const void* data, size_t length) { channel().batch.append(static_cast<const char*>(data), length); }

void append_tagged(uint8_t tag, uint64_t number, size_t length) {
    uint8_t bytes[9] = {tag};
    for (size_t i = 0; i < length; i++) bytes[length - i] = number >> 8 * i;
    append(bytes, 1 + length);
}

void append_extension(uint8_t kind, const void* data, uint8_t length) {
    append_tagged(EXT_8, length << 8 | kind, 2);
    append(data, length);
}

void overwrite_size(size_t position, uint32_t size) {
    size = __builtin_bswap32(size);
    memcpy(&channel().batch[position], &size, sizeof size);
}

// The simulator has gone if this fails, and has said why.
template <class Data, class Move>
void transfer(Move move, int file, Data* data, size_t length) {
    while (length) {
        ssize_t moved = move(file, data, length);
        if (moved < 0 && errno == EINTR) continue;
        if (moved <= 0) _exit(2);
        data += moved;
        length -= moved;
    }
}

void send_and_read_answer() {
    Channel& link = channel();
    before_sending();
    fflush(stdout);
    uint32_t length = link.batch.size() - sizeof length;
    memcpy(&link.batch[0], &length, sizeof length);
    link.batch[4] = ARRAY_32;
    overwrite_size(5, link.batch_count);
    transfer(write, link.calls, link.batch.data(), link.batch.size());
    link.batch.resize(BATCH_HEADER);
    link.batch_count = 0;
    transfer(read, link.answers, reinterpret_cast<char*>(&link.latest), sizeof link.latest);
    link.payload.resize(link.latest.length);
    transfer(read, link.answers, link.payload.data(), link.latest.length);
}

void hand_over() {
    Channel& link = channel();
    int64_t block = link.latest.block;
    if (link.turns.count(block)) {
        sem_post(&link.turns[block]);
    } else {
        sem_init(&link.turns[block], 0, 0);
        start_block(block);
    }
}

void on_crash(int signal) {
    void* frames[MOST_FRAMES_OF_A_CRASH];
    int count = backtrace(frames, MOST_FRAMES_OF_A_CRASH);
    if (thread_state.is_sending) channel().batch.resize(channel().message_start);  // an argument was at fault
    queue_call("crashed", 0, {signal, Bytes{frames, count * sizeof *frames}});
    send_and_read_answer();
    _exit(128 + signal);
}

// A host thread holds the channel for a whole call. Blocks run within the call that launched them.
struct HostLock {
    bool on_host = thread_state.place.index == HOST;
    HostLock() {
        if (on_host) pthread_mutex_lock(&channel().host_lock);
    }
    ~HostLock() {
        if (on_host) pthread_mutex_unlock(&channel().host_lock);
    }
};

__attribute__((constructor(102))) void open_channel() {
    channel();
    catch_crashes();
    void* frame;
    backtrace(&frame, 1);  // loads the unwinder, which a signal handler cannot
    atexit([] {
        if (in_kernel()) ask("exited");
    });
}

}  // namespace

void catch_crashes() {
    static char signal_stack[1 << 16];  // one thread runs at a time
    stack_t stack{signal_stack, 0, sizeof signal_stack};
    sigaltstack(&stack, nullptr);
    struct sigaction action {};
    action.sa_handler = on_crash;
    action.sa_flags = SA_ONSTACK | SA_RESETHAND;
    for (int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP}) sigaction(signal, &action, nullptr);
}

const Arena& arena() { return channel().arena; }
uint8_t* ub() { return arena().start + UB_OFFSET; }

Bytes answer() {
    const std::string& payload = in_kernel() ? channel().payload : *host_payload;
    return {payload.c_str(), payload.size()};
}

void Argument::begin_list(size_t count) { append_tagged(ARRAY_32, count, 4); }

void Argument::put() const {
    switch (kind) {
        case ABSENT:
            return append_tagged(NIL, 0, 0);
        case BOOLEAN:
            return append_tagged(number ? BOOL_TRUE : BOOL_FALSE, 0, 0);
        case SIGNED:
        case UNSIGNED:
            if (number < FIRST_TAG) return append_tagged(number, 0, 0);
            return append_tagged(kind == SIGNED ? INT_64 : UINT_64, number, 8);
        case REAL:
            return append_tagged(FLOAT_64, __builtin_bit_cast(uint64_t, real), 8);
        case TEXT:
            append_tagged(STR_32, strlen(static_cast<const char*>(object)), 4);
            return append(object, strlen(static_cast<const char*>(object)));
        case LIST:
            begin_list(number);
            for (uint64_t i = 0; i < number; i++) static_cast<const Argument*>(object)[i].put();
            return;
        case OBJECT:
            return put_object(*this);
    }
}

void put(Arguments list) { Argument(list).put(); }
void put(const LocalView& view) { append_extension(LOCAL_VIEW, &view, sizeof view); }
void put(const GlobalView& view) { append_extension(GLOBAL_VIEW, &view, sizeof view); }

void put(const LocalView& view, const Matrix& shape) {
    append_tagged(EXT_8, (sizeof view + sizeof shape) << 8 | LOCAL_VIEW, 2);
    append(&view, sizeof view);
    append(&shape, sizeof shape);
}

void put_bytes(const void* data, size_t length) {
    append_tagged(BIN_32, length, 4);
    append(data, length);
}

// In a kernel every frame has a frame pointer, which is much quicker to follow than the unwinder's tables.
uint32_t call_site() {
    Stack stack;
    if (thread_state.outermost_frame) {
        auto frame = static_cast<const void* const*>(__builtin_frame_address(0));
        for (const void*& address : stack.frames) {
            address = frame[1];
            auto outer = static_cast<const void* const*>(frame[0]);
            if (outer <= frame || outer >= thread_state.outermost_frame) break;
            frame = outer;
        }
    } else {
        backtrace(const_cast<void**>(stack.frames), MOST_FRAMES);
    }
    bool is_new;
    uint32_t number = channel().sites.of(stack, is_new);
    if (is_new) queue_call("site", 0, {number, Bytes{stack.frames, sizeof stack.frames}});
    return number;
}

void queue_call(const char* call, uint32_t site, Arguments arguments) {
    Channel& link = channel();
    thread_state.is_sending = true;
    link.message_start = link.batch.size();
    append_tagged(BIN_32, 0, 4);
    size_t start = link.batch.size();
    put({call, site, arguments});
    overwrite_size(start - 4, link.batch.size() - start);
    link.batch_count++;
    thread_state.is_sending = false;
}

bool queue_is_full() { return channel().batch.size() > BATCH_BYTES; }

int64_t exchange() {
    Channel& link = channel();
    send_and_read_answer();
    if (link.latest.block != thread_state.place.index) {
        sem_t* turn = &link.turns[thread_state.place.index];
        hand_over();
        while (sem_wait(turn)) continue;  // a signal interrupted it
    }
    return link.latest.value;
}

void send_and_pass_on() {
    send_and_read_answer();
    channel().turns.erase(thread_state.place.index);
    hand_over();
}

void tell(const char* call, Arguments arguments) {
    if (thread_state.has_ended) return;
    HostLock lock;
    finish_raw_store();
    queue_call(call, call_site(), arguments);
    note_unsent_work();
    if (queue_is_full() || lock.on_host) exchange();
}

int64_t ask(const char* call, Arguments arguments) {
    HostLock lock;
    finish_raw_store();
    queue_call(call, call_site(), arguments);
    int64_t value = exchange();
    if (lock.on_host && !host_payload) host_payload = new std::string;
    if (lock.on_host) *host_payload = channel().payload;
    return value;
}

void refuse(const char* call, Arguments arguments) {
    ask(call, arguments);
    ask("stopped");
    _exit(1);
}

}  // namespace npusim
