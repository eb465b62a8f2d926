// Launches, and the threads that their blocks run on.
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <string>

#include "npusim/printing.h"
#include "npusim/stubs.h"
#include "runtime.h"

thread_local int64_t block_idx, block_num;

namespace npusim {
namespace {

constexpr size_t STACK_BYTES = 64 << 20;

struct Launch {
    void (*run)(const void*);
    const void* body;
    int64_t blocks, cores_per_block;
};

Launch running;
pthread_mutex_t launch_lock = PTHREAD_MUTEX_INITIALIZER;
thread_local int64_t configured_blocks = -1;
const NamedKernel* named_kernels = nullptr;

void* run_block(void* index) {
    thread_state.place = {reinterpret_cast<int64_t>(index), running.blocks, running.cores_per_block};
    thread_state.outermost_frame = __builtin_frame_address(0);
    block_idx = thread_state.place.index / running.cores_per_block;
    block_num = running.blocks;
    catch_crashes();
    running.run(running.body);
    finish_raw_store();
    queue_call("end", 0, {});
    send_and_pass_on();
    // What is left, such as the destructors of block-local variables, is no longer part of the kernel.
    thread_state.has_ended = true;
    return nullptr;
}

const NamedKernel* kernel_named(const char* name) {
    const NamedKernel* kernel = named_kernels;
    while (kernel && strcmp(kernel->name, name)) kernel = kernel->next;
    if (!kernel) refuse("unknown kernel", {name});
    return kernel;
}

int print_listed(const char* format, va_list values) {
    if (in_kernel() && !kernels_print) return 0;
    if (in_kernel()) fprintf(stdout, "[AIV Block %ld/%ld] ", block().index, block().count * block().cores_per_block);
    return vprintf(format, values);
}

}  // namespace

const BlockPlace& block() { return thread_state.place; }

void set_block_count(uint32_t blocks) {
    configured_blocks = blocks;
    tell("configure");  // for its line, since the launch itself is made within the kernel's function
}

uint64_t& tiling_key() {
    static uint64_t key = 0;
    return key;
}

void start_block(int64_t index) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_t thread;
    if (pthread_create(&thread, &attributes, run_block, reinterpret_cast<void*>(index))) abort();
}

void launch(const char* name, int cores_per_block, std::initializer_list<Parameter> parameters,
            void (*run)(const void*), const void* body) {
    Argument named(parameters.begin(), parameters.size());
    if (in_kernel()) {  // as ICPU_RUN_KF calls it
        tell("parameters", {named});
        return run(body);
    }
    if (!cores_per_block) refuse("unmodelled", {"a kernel for the matrix unit"});
    if (configured_blocks < 0) refuse("called on the host", {name});
    pthread_mutex_lock(&launch_lock);
    running = {run, body, configured_blocks, cores_per_block};
    configured_blocks = -1;
    ask("launch", {name, running.blocks * cores_per_block, named});
    pthread_mutex_unlock(&launch_lock);
}

void NamedKernel::enlist() {
    next = named_kernels;
    named_kernels = this;
}

uint32_t launch_named(const char* name, uint32_t blocks, const Loose* arguments, size_t count) {
    const NamedKernel* kernel = kernel_named(name);
    if (count != kernel->parameter_count) refuse("argument count", {name, kernel->parameter_count, count});
    set_block_count(blocks);
    kernel->call(kernel->function, arguments);
    return 0;
}

// The `main` of kernels that are launched from outside: runs the one launch that the simulator asks for.
extern "C" int __wrap_main() {
    uint32_t blocks = ask("which kernel");
    std::string name = static_cast<const char*>(answer().data);
    const NamedKernel* kernel = kernel_named(name.c_str());
    ask("arguments", {*kernel});
    std::string arguments(static_cast<const char*>(answer().data), answer().length);
    return launch_named(name.c_str(), blocks, reinterpret_cast<const Loose*>(arguments.data()),
                        kernel->parameter_count);
}

double decode_byte(int type, uint8_t code) { return __builtin_bit_cast(double, ask("decode", {type, code})); }
uint8_t encode_byte(int type, double value) { return ask("encode", {type, value}); }

int print(const char* format, ...) {
    va_list values;
    va_start(values, format);
    int length = print_listed(format, values);
    va_end(values);
    return length;
}

}  // namespace npusim

// The linker sends the program's own calls of printf here.
extern "C" int __wrap_printf(const char* format, ...) {
    va_list values;
    va_start(values, format);
    int length = npusim::print_listed(format, values);
    va_end(values);
    return length;
}
