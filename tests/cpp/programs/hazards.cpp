// Faults that cards pass over in silence, each beside its correct form.
#include "kernel_operator.h"
using namespace AscendC;

template <typename T>
__aicore__ inline GlobalTensor<T> global(GM_ADDR address) {
  GlobalTensor<T> tensor;
  tensor.SetGlobalBuffer((__gm__ T*)address);
  return tensor;
}

template <typename T>
__aicore__ inline LocalTensor<T> local(uint32_t address, uint32_t size) {
  return LocalTensor<T>(TPosition::VECCALC, address, size);
}

template <typename T>
__aicore__ inline void load(const LocalTensor<T>& tensor, GM_ADDR address, uint32_t count) {
  DataCopy(tensor, global<T>(address), count);
  PipeBarrier<PIPE_ALL>();
}

template <typename T>
__aicore__ inline void store(GM_ADDR address, const LocalTensor<T>& tensor, uint32_t count) {
  PipeBarrier<PIPE_ALL>();
  DataCopy(global<T>(address), tensor, count);
}

__global__ __aicore__ void fill_by_pointer(GM_ADDR y, int fenced) {
  auto whole = local<int32_t>(0, 64);
  auto real = local<float>(256, 64);
  auto* elements = (__ubuf__ int32_t*)whole.GetPhyAddr();
  for (int i = 0; i < 64; ++i) elements[i] = i;  // pointer store
  if (fenced) {
    SetFlag<HardEvent::S_V>(0);
    WaitFlag<HardEvent::S_V>(0);
  }
  PipeBarrier<PIPE_V>();
  Cast(real, whole, RoundMode::CAST_NONE, 64);  // cast after the stores
  store(y, real, 64);
}

__global__ __aicore__ void share_a_line(GM_ADDR y, int by_pointer) {
  if (by_pointer) {
    ((__gm__ int32_t*)y)[GetBlockIdx()] = 1;
  } else {
    global<int32_t>(y).SetValue(GetBlockIdx(), 1);
  }
}

__global__ __aicore__ void copy_tiles(GM_ADDR x, GM_ADDR y) {
  auto tile = local<float>(0, 64);
  load(tile, x + 256 * GetBlockIdx(), 64);
  Adds(tile, tile, 1.0f, 64);
  store(y + 256 * GetBlockIdx(), tile, 64);
}

__global__ __aicore__ void narrow_in_place(GM_ADDR x, GM_ADDR y) {
  auto wide = local<float>(0, 16 * 544);
  auto narrow = wide.ReinterpretCast<half>();
  load(wide, x, 16 * 544);
  for (int row = 0; row < 16; ++row) Cast(narrow[row * 544], wide[row * 544], RoundMode::CAST_RINT, 512);  // rows
  Cast(narrow[512], wide[512], RoundMode::CAST_RINT, 32, 16, {1, 1, 34, 68});                              // tails
  store(y, narrow, 16 * 544);
}

__global__ __aicore__ void overflow_then_cast(GM_ADDR x, GM_ADDR y) {
  auto values = local<half>(0, 64);
  auto codes = local<int8_t>(128, 64);
  load(values, x, 64);
  Muls(values, values, half(127), 64);  // overflows
  Muls(values, values, half(0.00025f), 64);
  Cast(codes, values, RoundMode::CAST_RINT, 64);  // to int8
  store(y, codes, 64);
}

__aicore__ inline int32_t peek(GM_ADDR flags, int index, int how) {
  auto tensor = global<int32_t>(flags);
  if (how == 0) {
    DataCacheCleanAndInvalid<int32_t, CacheLine::SINGLE_CACHE_LINE, DcciDst::CACHELINE_OUT>(tensor[index]);
    return tensor.GetValue(index);
  }
  if (how == 1) return ((volatile __gm__ int32_t*)flags)[index];
  auto copy = local<int32_t>(64, 8);
  load(copy, flags + 4 * index, 8);
  return copy.GetValue(0);
}

// Each block stores a row and raises its flag, waits for all the flags, and then reads its neighbour's row.
__global__ __aicore__ void pass_round(GM_ADDR flags, GM_ADDR rows, GM_ADDR out, int how, int absent, int drains) {
  int block = GetBlockIdx(), blocks = GetBlockNum();
  if (block == absent) return;
  auto row = local<int32_t>(0, 8);
  Duplicate(row, block + 1, 8);
  store(rows + 32 * block, row, 8);
  if (drains) PipeBarrier<PIPE_ALL>();
  global<int32_t>(flags).SetValue(16 * block, 1);
  for (int raised = 0; raised < blocks;) {
    raised = 0;
    for (int other = 0; other < blocks; ++other) raised += peek(flags, 16 * other, how);
  }
  PipeBarrier<PIPE_ALL>();
  load(row, rows + 32 * ((block + 1) % blocks), 8);
  store(out + 32 * block, row, 8);
}

__global__ __aicore__ void read_without_waiting(GM_ADDR flags, GM_ADDR out, int how) {
  if (GetBlockIdx() == 0) {
    global<int32_t>(flags).SetValue(0, 1);
  } else {
    global<int32_t>(out).SetValue(0, peek(flags, 0, how));
  }
}

__global__ __aicore__ void atomic(GM_ADDR x, GM_ADDR y, int which) {
  auto values = local<float>(0, 8);
  load(values, x, 8);
  if (which == 0) SetAtomicAdd<float>();
  if (which == 1) SetAtomicAdd<int32_t>();
  if (which == 2) SetAtomicMax<float>();
  if (which == 3) SetAtomicAdd<int64_t>();
  store(y, values, 8);
  SetAtomicNone();
}

__global__ __aicore__ void control(int which) {
  if (which == 0) SetCtrlSpr<48, 48>(0);
  if (which == 1) SetCtrlSpr<59, 59>(1);
  if (which == 2) SetCtrlSpr<59, 60>(0);
  if (which == 3) SetDeqScale(half(1));
  if (which == 6) SetDeqScale(1.0f, 0, true);
  if (which == 4) SetSaturationFlag<SaturationMode::INT>(true);
  if (which == 5) SetSaturationFlag<SaturationMode::FLOAT8>(true);
}

__global__ __aicore__ void refused_cast(int which) {
  if (which == 0) Cast(local<half>(0, 64), local<half>(256, 64), RoundMode::CAST_RINT, 64);
  if (which == 1) Cast(local<int8_t>(0, 64), local<float>(256, 64), RoundMode::CAST_RINT, 64);
}

__global__ __aicore__ void to_half(GM_ADDR x, GM_ADDR y) {
  auto wide = local<float>(0, 16);
  auto narrow = local<half>(64, 16);
  load(wide, x, 16);
  Cast(narrow, wide, RoundMode::CAST_NONE, 16);
  store(y, narrow, 16);
}

__global__ __aicore__ void allocate_odd_size() {
  LocalMemAllocator<> allocator;
  allocator.Alloc<float>(3);
  Duplicate(allocator.Alloc<float>(8), 1.0f, 8);
}

#if __NPU_ARCH__ == 3510
// Divides 64 floats by 64 more, in registers or before them, and casts the quotients to int32 in registers.
__global__ __aicore__ void divide_then_cast(GM_ADDR x, GM_ADDR y, int in_registers) {
    using namespace MicroAPI;
    static constexpr CastTrait TRAIT = {RegLayout::ZERO, SatMode::SAT, MaskMergeMode::ZEROING, RoundMode::CAST_RINT};
    auto values = local<float>(0, 128);
    auto whole = local<int32_t>(512, 64);
    load(values, x, 128);
    if (!in_registers) AscendC::Div(values, values, values[64], 64);  // division before
    auto* in = (__ubuf__ float*)values.GetPhyAddr();
    auto* out = (__ubuf__ int32_t*)whole.GetPhyAddr();
    __VEC_SCOPE__ {
        RegTensor<float> top, bottom;
        RegTensor<int32_t> result;
        MaskReg all = CreateMask<float>();
        LoadAlign(top, in);
        LoadAlign(bottom, in + 64);
        if (in_registers) MicroAPI::Div(top, top, bottom, all);  // division within
        MicroAPI::Cast<int32_t, float, TRAIT>(result, top, all);  // register cast
        StoreAlign(out, result, all);
    }
    store(y, whole, 64);
}

// Narrows four registers' worth in place, each in a function of its own. Only the forward order is right.
__global__ __aicore__ void narrow_in_registers(GM_ADDR x, GM_ADDR y, int backwards) {
    using namespace MicroAPI;
    static constexpr CastTrait TRAIT = {RegLayout::ZERO, SatMode::SAT, MaskMergeMode::ZEROING, RoundMode::CAST_RINT};
    auto values = local<float>(0, 256);
    load(values, x, 256);
    for (int turn = 0; turn < 4; ++turn) {
        int at = 64 * (backwards ? 3 - turn : turn);
        auto* in = (__ubuf__ float*)values.GetPhyAddr() + at;
        auto* out = (__ubuf__ half*)values.GetPhyAddr() + at;
        __VEC_SCOPE__ {  // narrowing function
            RegTensor<float> wide;
            RegTensor<half> narrow;
            MaskReg all = CreateMask<float>();
            LoadAlign(wide, in);
            MicroAPI::Cast<half, float, TRAIT>(narrow, wide, all);  // narrowing cast
            StoreAlign<half, StoreDist::DIST_PACK_B32>(out, narrow, all);
        }
        PipeBarrier<PIPE_V>();
    }
    store(y, values.ReinterpretCast<half>(), 256);
}
#endif
