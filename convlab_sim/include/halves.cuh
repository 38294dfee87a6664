// A 16-bit float, __HALF, and a pair of them, __PAIR. cuda_fp16.h and cuda_bf16.h each include this.
#define __PASTE(a, b, c) a##b##c
#define __JOIN(a, b, c) __PASTE(a, b, c)
#define __NAMED(before, after) __JOIN(before, __NAME, after)  // such as __float2half_rn
#define __PURE(name) __SIM(name) __attribute__((const))

#ifndef __HALVES_AS_CLASSES
#define __SHORT __device__ inline
typedef __BUILT_IN __HALF;
#else  // as NVIDIA has them, which makes `h * 0.5f` ambiguous. This form is checked, and never run.
#define __SHORT template <class = void> __device__  // so that Clang skips the unused bodies
struct __HALF {
    __HALF() = default;
#define __BOTH_WAYS(T) __host__ __device__ __HALF(T); __host__ __device__ operator T() const;
    __BOTH_WAYS(float) __BOTH_WAYS(int) __BOTH_WAYS(unsigned) __BOTH_WAYS(short)
    __BOTH_WAYS(unsigned short) __BOTH_WAYS(long) __BOTH_WAYS(unsigned long)
    __BOTH_WAYS(long long) __BOTH_WAYS(unsigned long long)
    __host__ __device__ __HALF(double);
    __host__ __device__ operator bool() const;
    short bits;
};
#define __ARITHMETIC(sign) __host__ __device__ __HALF operator sign(const __HALF&, const __HALF&); \
    __host__ __device__ __HALF& operator sign##=(__HALF&, const __HALF&);
#define __COMPARES(sign) __host__ __device__ bool operator sign(const __HALF&, const __HALF&);
__ARITHMETIC(+) __ARITHMETIC(-) __ARITHMETIC(*) __ARITHMETIC(/)
__COMPARES(==) __COMPARES(!=) __COMPARES(<) __COMPARES(<=) __COMPARES(>) __COMPARES(>=)
__host__ __device__ __HALF operator-(const __HALF&), operator+(const __HALF&);
#endif

struct __align__(4) __PAIR {
    __HALF x, y;
    __PAIR() = default;
    constexpr __PAIR(__HALF x, __HALF y) : x(x), y(y) {}
};

__SHORT __HALF __NAMED(__float2, )(float a) { return a; }
__SHORT __HALF __NAMED(__float2, _rn)(float a) { return a; }
__SHORT __HALF __NAMED(__double2, )(double a) { return a; }
__SHORT __HALF __NAMED(__int2, _rn)(int a) { return a; }
__SHORT __HALF __NAMED(__uint2, _rn)(unsigned a) { return a; }
__SHORT float __NAMED(__, 2float)(__HALF a) { return a; }
__SHORT int __NAMED(__, 2int_rn)(__HALF a) { return rintf(a); }
__SHORT int __NAMED(__, 2int_rz)(__HALF a) { return float(a); }
__device__ unsigned short __NAMED(__, _as_ushort)(__HALF) __PURE("bits");
__device__ short __NAMED(__, _as_short)(__HALF) __PURE("bits");
__device__ __HALF __NAMED(__ushort_as_, )(unsigned short) __PURE("bits");
__device__ __HALF __NAMED(__short_as_, )(short) __PURE("bits");

__SHORT __PAIR __NAMED(make_, 2)(__HALF a, __HALF b) { return {a, b}; }
__SHORT __PAIR __NAMED(__halves2, 2)(__HALF a, __HALF b) { return {a, b}; }
__SHORT __PAIR __JOIN(__NAMED(__, 2), __NAME, 2)(__HALF a) { return {a, a}; }
__SHORT __PAIR __NAMED(__floats2, 2_rn)(float a, float b) { return {__HALF(a), __HALF(b)}; }
__SHORT __PAIR __NAMED(__float2, 2_rn)(float a) { return {__HALF(a), __HALF(a)}; }
__SHORT __PAIR __NAMED(__float22, 2_rn)(float2 a) { return {__HALF(a.x), __HALF(a.y)}; }
__SHORT float2 __NAMED(__, 22float2)(__PAIR a) { return {a.x, a.y}; }
__SHORT __HALF __NAMED(__low2, )(__PAIR a) { return a.x; }
__SHORT __HALF __NAMED(__high2, )(__PAIR a) { return a.y; }
__SHORT float __low2float(__PAIR a) { return a.x; }
__SHORT float __high2float(__PAIR a) { return a.y; }
__SHORT __PAIR __NAMED(__low2, 2)(__PAIR a) { return {a.x, a.x}; }
__SHORT __PAIR __NAMED(__high2, 2)(__PAIR a) { return {a.y, a.y}; }
__SHORT __PAIR __lowhigh2highlow(__PAIR a) { return {a.y, a.x}; }
__SHORT __PAIR __NAMED(__lows2, 2)(__PAIR a, __PAIR b) { return {a.x, b.x}; }
__SHORT __PAIR __NAMED(__highs2, 2)(__PAIR a, __PAIR b) { return {a.y, b.y}; }

#define __UNARY(name, pair_name, result) \
    __SHORT __HALF name(__HALF a) { return result; } \
    __SHORT __PAIR pair_name(__PAIR a) { return {name(a.x), name(a.y)}; }
__UNARY(__hneg, __hneg2, -a) __UNARY(__habs, __habs2, fabsf(a)) __UNARY(hrcp, h2rcp, 1 / float(a))
__UNARY(hsqrt, h2sqrt, sqrtf(a)) __UNARY(hrsqrt, h2rsqrt, rsqrtf(a)) __UNARY(hexp, h2exp, expf(a))
__UNARY(hlog, h2log, logf(a)) __UNARY(hsin, h2sin, sinf(a)) __UNARY(hcos, h2cos, cosf(a))
__UNARY(hfloor, h2floor, floorf(a)) __UNARY(hceil, h2ceil, ceilf(a))
__UNARY(hrint, h2rint, rintf(a))

#define __FOR_PAIRS(name, pair_name) \
    __SHORT __PAIR pair_name(__PAIR a, __PAIR b) { return {name(a.x, b.x), name(a.y, b.y)}; }
#define __OPERATOR(name, pair_name, sign) \
    __SHORT __HALF name(__HALF a, __HALF b) { return a sign b; } __FOR_PAIRS(name, pair_name) \
    __SHORT __PAIR operator sign(__PAIR a, __PAIR b) { return pair_name(a, b); } \
    __SHORT __PAIR& operator sign##=(__PAIR& a, __PAIR b) { return a = pair_name(a, b); }
__OPERATOR(__hadd, __hadd2, +) __OPERATOR(__hsub, __hsub2, -)
__OPERATOR(__hmul, __hmul2, *) __OPERATOR(__hdiv, __h2div, /)
__SHORT __PAIR operator-(__PAIR a) { return __hneg2(a); }
__SHORT bool operator==(__PAIR a, __PAIR b) { return a.x == b.x && a.y == b.y; }
__SHORT bool operator!=(__PAIR a, __PAIR b) { return a.x != b.x && a.y != b.y; }
#define __BINARY(name, pair_name, function) \
    __device__ __HALF name(__HALF, __HALF) __PURE(function); __FOR_PAIRS(name, pair_name)
__BINARY(__hmax, __hmax2, "fmax") __BINARY(__hmax_nan, __hmax2_nan, "maximum")
__BINARY(__hmin, __hmin2, "fmin") __BINARY(__hmin_nan, __hmin2_nan, "minimum")

__device__ __HALF __hfma(__HALF, __HALF, __HALF) __PURE("fma");
__SHORT __HALF __hfma_relu(__HALF a, __HALF b, __HALF c) { return __hmax_nan(__hfma(a, b, c), {}); }
__SHORT __PAIR __hfma2(__PAIR a, __PAIR b, __PAIR c) {
    return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)};
}
__SHORT __PAIR __hfma2_relu(__PAIR a, __PAIR b, __PAIR c) { return __hmax2_nan(__hfma2(a, b, c), {}); }

#define __COMPARISON(name, sign) __SHORT bool name(__HALF a, __HALF b) { return a sign b; }
__COMPARISON(__heq, ==) __COMPARISON(__hlt, <) __COMPARISON(__hle, <=) __COMPARISON(__hgt, >)
__COMPARISON(__hge, >=)
__SHORT bool __hne(__HALF a, __HALF b) { return a < b || a > b; }
__SHORT bool __hisnan(__HALF a) { return a != a; }

__device__ __HALF atomicAdd(__HALF*, __HALF) __SIM("atomic.fadd");
__SHORT __PAIR atomicAdd(__PAIR* to, __PAIR a) {
    return {atomicAdd(&to->x, a.x), atomicAdd(&to->y, a.y)};
}
#define __SHUFFLES(name, Step, mode) \
    __device__ __HALF name(unsigned, __HALF, Step, int = 32) __SIM("shuffle." mode); \
    __SHORT __PAIR name(unsigned lanes, __PAIR a, Step step, int width = 32) { \
        return {name(lanes, a.x, step, width), name(lanes, a.y, step, width)}; \
    }
__SHUFFLES(__shfl_sync, int, "index") __SHUFFLES(__shfl_up_sync, unsigned, "up")
__SHUFFLES(__shfl_down_sync, unsigned, "down") __SHUFFLES(__shfl_xor_sync, int, "xor")

#undef __NAME
#undef __HALF
#undef __PAIR
#undef __BUILT_IN
