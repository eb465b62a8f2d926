// What the vendor's compiler knows without an include. Every file with device code is compiled after this one.
#pragma once

#include <math.h>
#include <stdlib.h>

#include "npusim/numbers.h"
#include "npusim/printing.h"
#include "npusim/registers/recording.h"
#include "npusim/stubs.h"

// `__global__`, `__mix__`, `__cube__` and `__simd_vf__` are no macros: the build rewrites the functions that have them.
// It also removes `__gm__` and `__ubuf__`, once they have told overloads apart.
#define __aicore__
#define __host__
#define __host_aicore__
#define __vector__
#define __schedmode__(mode)
#define __simd_callee__
#define __simt_vf__
#define __simt_callee__
#define __no_simd_vf_fusion__
#define __forceinline__ inline
#define __sync_alias__
#define __check_sync_alias__
#define __inout_pipe__(...)
#define __in_pipe__(...)
#define __out_pipe__(...)
#define LAUNCH_BOUND(threads)
#define __launch_bounds__(threads)
#define __gm__ __gm__
#define __ubuf__ __ubuf__
#define __local_mem__ __ubuf__
#define __cbuf__
#define __ca__
#define __cb__
#define __cc__
#define __fbuf__
#define __ssbuf__
#define __tiling_data_ptr__
#define __BLOCK_LOCAL__ thread_local
#define GM_ADDR __gm__ uint8_t*
#define UB_ADDR __ubuf__ uint8_t*

enum pipe_t { PIPE_S, PIPE_V, PIPE_M, PIPE_MTE1, PIPE_MTE2, PIPE_MTE3, PIPE_ALL, PIPE_FIX };
enum event_t { EVENT_ID0, EVENT_ID1, EVENT_ID2, EVENT_ID3, EVENT_ID4, EVENT_ID5, EVENT_ID6, EVENT_ID7 };

extern thread_local int64_t block_idx, block_num;
inline int64_t get_block_idx() { return block_idx; }
inline int64_t get_block_num() { return block_num; }
inline int64_t get_subblockid() { return npusim::block().index % npusim::block().cores_per_block; }
inline int64_t get_subblockdim() { return npusim::block().cores_per_block; }

inline void pipe_barrier(pipe_t pipe) { npusim::tell("PipeBarrier", {pipe}); }
inline void set_flag(pipe_t src, pipe_t dst, int32_t id) { npusim::tell("set_flag", {src, dst, id}); }
inline void wait_flag(pipe_t src, pipe_t dst, int32_t id) { npusim::tell("wait_flag", {src, dst, id}); }
inline void set_mask_count() { npusim::tell("SetMaskCount"); }
inline void set_mask_norm() { npusim::tell("SetMaskNorm"); }
inline void set_vector_mask(uint64_t high, uint64_t low) { npusim::tell("SetMaskWords", {high, low}); }
inline void set_atomic_none() { npusim::tell("SetAtomicNone"); }
inline int64_t get_ctrl() { return npusim::ask("get_ctrl"); }
inline void set_ctrl(uint64_t bits) { npusim::tell("set_ctrl", {bits}); }
inline int64_t get_acc_val() { return npusim::ask("GetAccVal", {npusim::type_number<float>}); }
inline int64_t get_sys_cnt() { return 0; }
inline void trap() { npusim::refuse("Trap"); }
// A scalar store reaches GM at once here, and a scalar load is never stale.
inline void dcci(const volatile void*, uint64_t, uint64_t = 0) {}
inline void dsb(int) {}
inline uint64_t sbitset1(uint64_t bits, int bit) { return bits | uint64_t{1} << bit; }
inline uint64_t sbitset0(uint64_t bits, int bit) { return bits & ~(uint64_t{1} << bit); }

// The empty packs let any other `min` or `max` win, whether the program's own or the standard library's.
template <class A, class B, class... None>
constexpr std::common_type_t<A, B> min(const A& a, const B& b, const None&...) {
    std::common_type_t<A, B> first = a, second = b;
    return second < first ? second : first;
}

template <class A, class B, class... None>
constexpr std::common_type_t<A, B> max(const A& a, const B& b, const None&...) {
    std::common_type_t<A, B> first = a, second = b;
    return first < second ? second : first;
}
