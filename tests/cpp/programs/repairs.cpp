// None of this compiles as it stands.
constexpr int EVENT_ID7 = 5;
enum Stage { PIPE_FIX = 1 };
[[block_local]] int launches;

template <class T>
inline [aicore] int Where(__gm__ T* place) { return 1; }
template <class T>
inline [aicore] int Where(__ubuf__ T* other) { return other ? 2 : 0; }
template <class T>
inline [aicore] int Where(T* place) { return 3; }

__global__ __aicore__ void repaired(__gm__ half* x, __gm__ float* y) {
    half h = x[0];
    launches++;
    if (block_idx == 0) return;
    y[0] = h > 0 ? h : 0;
    y[1] = h < 0 ? 0.0f : h * h;
    y[2] = h > 0 ? (h < 0 ? -h
                          : 7) : h;
    y[3] = h / 7;
    y[4] = min(h, 1.0f);
    y[5] = EVENT_ID7 * PIPE_FIX;
    y[6] = 100 * Where(x) + 10 * Where((__ubuf__ half*)npusim::ub()) + Where(&h);
    y[7] = launches;
}
