// Enough of CUDA to run a kernel whose blocks are single warps on a CPU.
//
// Each lane is a coroutine, which runs until its next warp operation. Faults that a GPU may hide
// are made loud: lanes must meet at the same operation, they take their turns in alternating order
// so that a missing `__syncwarp` shows, and shared memory starts as garbage. Roots are off by a
// rounding, as a GPU's approximate ones may be.

#include <setjmp.h>
#include <string.h>
#include <ucontext.h>

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ __attribute__((section("on_chip")))

extern char __start_on_chip[], __stop_on_chip[];
static struct {
    unsigned x;
} threadIdx, blockIdx;

namespace warp {

constexpr int LANES = 32, RETURNED = -1;
enum Status { FINE, DIVERGED };

static struct Lane {
    ucontext_t entry;
    jmp_buf paused;
    int line;  // of the operation that it waits at; 0 before it starts
    char stack[1 << 18];
} lanes[LANES];
static jmp_buf scheduler;
static unsigned long long offered[LANES], met[LANES];
static void (*kernel)(void*);
static void* argument;

[[gnu::noinline]] static void meet(unsigned long long value, int line) {
    offered[threadIdx.x] = value, lanes[threadIdx.x].line = line;
    if (!_setjmp(lanes[threadIdx.x].paused)) _longjmp(scheduler, 1);
}

[[gnu::noinline]] static void take_turn(Lane& lane) {
    if (_setjmp(scheduler)) return;
    if (lane.line) _longjmp(lane.paused, 1);
    getcontext(&lane.entry);
    lane.entry.uc_stack = {.ss_sp = lane.stack, .ss_size = sizeof lane.stack};
    makecontext(&lane.entry, [] { kernel(argument), meet(0, RETURNED); }, 0);
    setcontext(&lane.entry);
}

static Status run_block(int threads) {
    memset(__start_on_chip, 0xff, __stop_on_chip - __start_on_chip);
    for (Lane& lane : lanes) lane.line = 0;
    for (unsigned meeting = blockIdx.x; lanes[0].line != RETURNED; ++meeting) {
        for (int turn = 0; turn < threads; ++turn)
            take_turn(lanes[threadIdx.x = meeting % 2 ? turn : threads - 1 - turn]);
        for (int i = 0; i < threads; ++i)
            if (lanes[i].line != lanes[0].line) return DIVERGED;
        memcpy(met, offered, sizeof met);
    }
    return FINE;
}

template <class Value> Value exchange(Value value, unsigned source, int line) {
    unsigned long long bits = 0;
    memcpy(&bits, &value, sizeof value);
    meet(bits, line);
    memcpy(&value, &met[source], sizeof value);
    return value;
}

static unsigned ballot(bool yes, int line) {
    meet(yes, line);
    unsigned bits = 0;
    for (int i = 0; i < LANES; ++i) bits |= met[i] << i;
    return bits;
}

// Up or down by a rounding, as the argument's last bits say.
static float blurred(float exact, float argument) {
    unsigned bits;
    memcpy(&bits, &argument, sizeof bits);
    return exact * (bits % 4 == 1 ? 1 + 0x1p-23f : bits % 4 == 2 ? 1 - 0x1p-23f : 1);
}

}  // namespace warp

#define __shfl_sync(mask, value, source, width) \
    warp::exchange(value, threadIdx.x / (width) * (width) + unsigned(source) % (width), __LINE__)
#define __shfl_xor_sync(mask, value, bits) warp::exchange(value, threadIdx.x ^ (bits), __LINE__)
#define __ballot_sync(mask, yes) warp::ballot(yes, __LINE__)
#define __any_sync(mask, yes) (warp::ballot(yes, __LINE__) != 0)
#define __syncwarp() warp::meet(0, __LINE__)

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline unsigned __umulhi(unsigned a, unsigned b) { return 1ull * a * b >> 32; }
inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }

#define MATHS(Real, suffix)                                                             \
    inline Real fabs(Real x) { return __builtin_fabs##suffix(x); }                      \
    inline Real exp(Real x) { return __builtin_exp##suffix(x); }                        \
    inline Real log(Real x) { return __builtin_log##suffix(x); }                        \
    inline Real fmax(Real a, Real b) { return a > b || b != b ? a : b; }                \
    inline Real fmin(Real a, Real b) { return a < b || b != b ? a : b; }                \
    inline Real copysign(Real a, Real b) { return __builtin_copysign##suffix(a, b); }   \
    inline Real fma(Real a, Real b, Real c) { return __builtin_fma##suffix(a, b, c); }
MATHS(float, f)
MATHS(double, )
inline double sqrt(double x) { return __builtin_sqrt(x); }
inline double rsqrt(double x) { return 1 / __builtin_sqrt(x); }
inline float sqrt(float x) { return warp::blurred(__builtin_sqrtf(x), x); }
inline float rsqrt(float x) { return warp::blurred(rsqrt(double(x)), x); }

template <class Argument> void call(void (*kernel)(Argument), void* argument) {
    kernel(*static_cast<Argument*>(argument));
}

// Exports launch_NAME, for a kernel with one argument. The last block runs first.
#define LAUNCHER(name)                                                                  \
    extern "C" [[gnu::visibility("default")]] int launch_##name(int blocks, int threads, \
                                                                void* argument) {       \
        warp::kernel = [](void* argument) { call(name, argument); };                    \
        warp::argument = argument;                                                      \
        for (blockIdx.x = blocks; blockIdx.x-- > 0;)                                    \
            if (warp::Status status = warp::run_block(threads)) return status;          \
        return warp::FINE;                                                              \
    }
