// TPipe, and the buffers and queues that it places.
//
// This side picks the addresses, and follows which buffer of a queue comes next, so that no call waits for an answer.
// The simulator issues the flags and finds any misuse.
#pragma once

#include "npusim/tensors.h"

namespace AscendC {
class TPipe;
template <TPosition>
class TBuf;
}  // namespace AscendC

namespace npusim {

inline thread_local AscendC::TPipe* current_pipe = nullptr;
inline thread_local AscendC::TPipe* pipe_with_buffers = nullptr;

class Buffers {
public:
    // Gives it `count` buffers from the address `top`, which moves past them.
    void npusim_place(const char* call, Arguments kind, uint32_t pool, uint32_t& top, uint8_t count, uint32_t nbytes) {
        first_ = placement.buffers + 1;
        address_ = top;
        nbytes_ = in_whole_blocks(nbytes);
        count_ = count;
        next_ = oldest_ = waiting_ = 0;
        in_use_ = 0;
        placement.buffers += count;
        top += count * nbytes_;
        tell(call, {pool, first_, address_, count, nbytes, kind});
    }

protected:
    static constexpr int MOST_IN_A_QUEUE = 64;

    uint32_t first_ = 0, address_ = 0, nbytes_ = 0;
    uint8_t count_ = 0, next_ = 0, oldest_ = 0, waiting_ = 0;
    uint8_t order_[MOST_IN_A_QUEUE] = {};
    uint64_t in_use_ = 0;

    template <class T>
    AscendC::LocalTensor<T> tensor(uint32_t slot, AscendC::TPosition position) const {
        LocalView buffer{0, 0, first_ + slot, address_ + slot * nbytes_, nbytes_, 0, static_cast<int32_t>(position)};
        return AscendC::LocalTensor<T>(buffer);
    }
};

// Bytes of UB that are handed out one buffer after another.
class Region {
public:
    template <class Queue>
    bool InitBuffer(Queue& queue, uint8_t count, uint32_t nbytes) {
        queue.npusim_place("InitQueue", {Queue::srcPosition, Queue::dstPosition, Queue::queDepth}, number_, top(),
                           count, nbytes);
        return true;
    }
    template <AscendC::TPosition POSITION>
    bool InitBuffer(AscendC::TBuf<POSITION>& buffer, uint8_t, uint32_t nbytes) {
        return InitBuffer(buffer, nbytes);
    }
    template <class Buffer>
    bool InitBuffer(Buffer& buffer, uint32_t nbytes) {
        buffer.npusim_place("InitBuffer", {Buffer::srcPosition}, number_, top(), 1, nbytes);
        return true;
    }
    template <class Pool>
    bool InitBufPool(Pool& pool, uint32_t nbytes) {
        pool.start_ = pool.top_ = top();
        top() += in_whole_blocks(nbytes);
        pool.number_ = ++placement.buffers;
        tell("InitBufPool", {number_, pool.number_, pool.start_, nbytes, Pool::MOST_BUFFERS, 0});
        return true;
    }
    template <class Pool, class Shared>
    bool InitBufPool(Pool& pool, uint32_t nbytes, Shared& shared) {
        pool.start_ = pool.top_ = shared.start_;
        pool.number_ = ++placement.buffers;
        tell("InitBufPool", {number_, pool.number_, pool.start_, nbytes, Pool::MOST_BUFFERS, shared.number_});
        return true;
    }

protected:
    uint32_t number_ = 0;  // of a pool
    uint32_t start_ = 0, top_ = 0;
    virtual uint32_t& top() { return top_; }
    ~Region() = default;
};

}  // namespace npusim

namespace AscendC {

struct TQueConfig {
    bool nd2nz = false, nz2nd = false, scmBlockGroup = false;
    uint32_t bufferLen = 0, bufferNumber = 0, consumerSize = 0;
    TPosition consumer[8] = {};
    bool enableStaticEvtId = false, enableLoopQueue = false;
};

template <TPosition SRC, TPosition DST, int32_t DEPTH, auto MASK = 0>
class TQueBind : public npusim::Buffers {
public:
    static constexpr TPosition srcPosition = SRC, dstPosition = DST;
    static constexpr int32_t queDepth = DEPTH;

    template <class T>
    LocalTensor<T> AllocTensor() {
        for (int tries = 0; tries < count_; tries++) {
            uint32_t slot = next_;
            next_ = (next_ + 1) % count_;
            if (!(in_use_ >> slot & 1)) {
                in_use_ |= uint64_t{1} << slot;
                npusim::tell("AllocTensor", {first_, npusim::type_number<T>});
                return tensor<T>(slot, POSITION);
            }
        }
        npusim::refuse("AllocTensor", {first_, npusim::type_number<T>});
    }
    template <class T>
    void AllocTensor(LocalTensor<T>& result) {
        result = AllocTensor<T>();
    }

    template <class T>
    bool EnQue(const LocalTensor<T>& filled) {
        return enque(filled.npusim_view.buffer, SRC, DST);
    }
    template <TPosition FROM, TPosition TO, class T>
    bool EnQue(const LocalTensor<T>& filled) {
        return enque(filled.npusim_view.buffer, FROM, TO);
    }

    template <class T>
    LocalTensor<T> DeQue() {
        if (!waiting_) npusim::refuse("DeQue", {first_});
        npusim::tell("DeQue", {first_});
        waiting_--;
        return tensor<T>(order_[oldest_++ % MOST_IN_A_QUEUE], POSITION);
    }
    template <TPosition FROM, TPosition TO, class T>
    LocalTensor<T> DeQue() {
        return DeQue<T>();
    }
    template <class T>
    void DeQue(LocalTensor<T>& result) {
        result = DeQue<T>();
    }

    template <class T>
    void FreeTensor(const LocalTensor<T>& used) {
        uint32_t slot = used.npusim_view.buffer - first_;
        if (slot < count_) in_use_ &= ~(uint64_t{1} << slot);
        npusim::tell("FreeTensor", {first_, used.npusim_view.buffer});
    }

    bool VacantInQue() const { return waiting_ < DEPTH; }
    bool HasTensorInQue() const { return waiting_ > 0; }
    bool HasIdleBuffer() const { return __builtin_popcountll(in_use_) < count_; }
    int32_t GetTensorCountInQue() const { return waiting_; }
    void FreeAllEvent() { npusim::tell("FreeAllEvent", {first_}); }

private:
    static constexpr TPosition POSITION = SRC == TPosition::GM ? DST : SRC;

    bool enque(uint32_t buffer, TPosition from, TPosition to) {
        if (buffer - first_ < count_) order_[(oldest_ + waiting_++) % MOST_IN_A_QUEUE] = buffer - first_;
        npusim::tell("EnQue", {first_, buffer, from, to});
        return true;
    }
};

template <TPosition POSITION, int32_t DEPTH, auto MASK = 0>
class TQue : public TQueBind<POSITION == TPosition::VECIN ? TPosition::GM : POSITION,
                             POSITION == TPosition::VECIN ? POSITION : TPosition::GM, DEPTH, MASK> {};

template <TPosition POSITION = TPosition::LCM>
class TBuf : public npusim::Buffers {
public:
    static constexpr TPosition srcPosition = POSITION;

    template <class T>
    LocalTensor<T> Get() const {
        if (!first_) npusim::refuse("GetUnplaced");
        return tensor<T>(0, POSITION);
    }
    template <class T>
    LocalTensor<T> Get(uint32_t elements) const {
        return GetWithOffset<T>(elements, 0);
    }
    template <class T>
    LocalTensor<T> GetWithOffset(uint32_t elements, uint32_t offset) const {
        LocalTensor<T> view = Get<T>();
        view.npusim_view.offset = offset * int64_t{8};
        view.SetSize(elements);
        npusim::tell("GetWithOffset", {first_, offset, elements, npusim::type_number<T>});
        return view;
    }

    // A TBuf has a queue's calls too, but they order nothing.
    template <class T>
    LocalTensor<T> AllocTensor() const {
        return Get<T>();
    }
    template <class T>
    LocalTensor<T> DeQue() const {
        return Get<T>();
    }
    template <class T>
    bool EnQue(const LocalTensor<T>&) const {
        return true;
    }
    template <class T>
    void FreeTensor(const LocalTensor<T>&) const {}
};

template <TPosition POSITION, uint32_t IDS = 4>
class TBufPool : public npusim::Region {
public:
    static constexpr uint32_t MOST_BUFFERS = IDS;

    void Reset() {
        npusim::tell("ResetPool", {number_});
        top_ = start_;
    }
};

// Classes often hold a TPipe that they never use, so a second one counts only once it places a buffer.
class TPipe : public npusim::Region {
public:
    TPipe() { Init(); }
    ~TPipe() { Destroy(); }

    void Init() {
        if (npusim::in_kernel() && !npusim::current_pipe) become_current();
    }
    void Reset() {
        npusim::tell("ResetPipe");
        npusim::placement.top = 0;
    }
    void Destroy() {
        if (npusim::current_pipe != this) return;
        npusim::tell("DestroyPipe");
        npusim::current_pipe = npusim::pipe_with_buffers = nullptr;
    }
    void DestroyWithoutPipeAll() { Destroy(); }

    TEventID FetchEventID(HardEvent event) { return npusim::ask("FetchEventID", {event}); }
    template <HardEvent EVENT>
    TEventID FetchEventID() {
        return FetchEventID(EVENT);
    }
    template <HardEvent EVENT>
    TEventID AllocEventID() {
        return npusim::ask("AllocEventID", {EVENT});
    }
    template <HardEvent EVENT>
    void ReleaseEventID(TEventID id) {
        npusim::tell("ReleaseEventID", {EVENT, id});
    }

private:
    void become_current() {
        npusim::tell("TPipe");
        npusim::current_pipe = this;
        npusim::placement.top = 0;
    }

    uint32_t& top() override {
        if (!npusim::current_pipe || (npusim::pipe_with_buffers && npusim::pipe_with_buffers != this)) become_current();
        npusim::current_pipe = npusim::pipe_with_buffers = this;
        return npusim::placement.top;
    }
};

// All of UB beyond the TPipe's buffers.
template <class T, TPosition POSITION>
bool PopStackBuffer(LocalTensor<T>& rest) {
    uint32_t top = npusim::placement.top;
    rest = LocalTensor<T>(POSITION, top, top < TOTAL_UB_SIZE ? (TOTAL_UB_SIZE - top) / sizeof(T) : 0);
    return true;
}

}  // namespace AscendC

inline AscendC::TPipe* GetTPipePtr() {
    if (!npusim::current_pipe) npusim::refuse("GetTPipePtr");
    return npusim::current_pipe;
}

namespace AscendC {
using ::GetTPipePtr;
}
