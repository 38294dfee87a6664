// What CUDA declares before a kernel's first line.
// A function marked __SIM("name") has no body: the simulator computes it, under that name.
#define __CUDACC__ 1
#define __NVCC__ 1
#define __CUDACC_VER_MAJOR__ 12
#define __CUDACC_VER_MINOR__ 9
#define __CUDACC_VER_BUILD__ 0
#define __CUDA_API_VER_MAJOR__ 12
#define __CUDA_API_VER_MINOR__ 9
#define __CUDA_ARCH_LIST__ 900
#define CUDA_VERSION 12090
#define CUDART_VERSION 12090
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __host__ __attribute__((host))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __managed__ __device__
#define __grid_constant__ __attribute__((grid_constant))
#define __forceinline__ inline
#define __inline_hint__
#define __maxnreg__(n)
#define __builtin_align__(n) __align__(n)
#define __align__(n) __attribute__((aligned(n)))
#define __launch_bounds__(...) __attribute__((launch_bounds(__VA_ARGS__)))
#define NULL 0
#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#define assert(condition) __assert(bool(condition))
#define __SIM(name) asm("sim." name)
#define PURE(name) __SIM(name) __attribute__((const, noconvergent))

typedef __SIZE_TYPE__ size_t;
typedef __PTRDIFF_TYPE__ ptrdiff_t;
constexpr int warpSize = 32;

#define VECTORS(name, T) \
    struct __align__(2 * sizeof(T)) name##2 { T x, y; }; \
    struct name##1 { T x; }; \
    struct name##3 { T x, y, z; }; \
    struct __align__(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
    __device__ inline name##2 make_##name##2(T x, T y) { return {x, y}; } \
    __device__ inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; } \
    __device__ inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
VECTORS(char, signed char) VECTORS(uchar, unsigned char) VECTORS(short, short)
VECTORS(ushort, unsigned short) VECTORS(int, int) VECTORS(uint, unsigned)
VECTORS(long, long) VECTORS(ulong, unsigned long)
VECTORS(longlong, long long) VECTORS(ulonglong, unsigned long long)
VECTORS(float, float) VECTORS(double, double)

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};
#define AXIS(name, axis) \
    __declspec(property(get = get_##axis)) unsigned axis; \
    static __device__ unsigned get_##axis() PURE(#name "." #axis);
#define POSITION(name) \
    extern const __device__ struct __##name { \
        AXIS(name, x) AXIS(name, y) AXIS(name, z) \
        __device__ operator uint3() const { return {x, y, z}; } \
        __device__ operator dim3() const { return {x, y, z}; } \
    } name;
POSITION(threadIdx) POSITION(blockIdx) POSITION(blockDim) POSITION(gridDim)

#define MATH1(name) \
    __device__ float name##f(float) PURE(#name); \
    __device__ float name(float) PURE(#name); \
    __device__ double name(double) PURE(#name);
#define MATH2(name) \
    __device__ float name##f(float, float) PURE(#name); \
    __device__ float name(float, float) PURE(#name); \
    __device__ double name(double, double) PURE(#name);
MATH1(sqrt) MATH1(rsqrt) MATH1(cbrt) MATH1(exp) MATH1(exp2) MATH1(expm1) MATH1(log) MATH1(log2)
MATH1(log10) MATH1(log1p) MATH1(sin) MATH1(cos) MATH1(tan) MATH1(asin) MATH1(acos) MATH1(atan)
MATH1(sinh) MATH1(cosh) MATH1(tanh) MATH1(erf) MATH1(fabs) MATH1(floor) MATH1(ceil) MATH1(trunc)
MATH1(round) MATH1(rint) MATH1(nearbyint) MATH1(asinh) MATH1(acosh) MATH1(atanh) MATH1(exp10)
MATH1(erfc) MATH1(lgamma) MATH1(tgamma) MATH1(normcdf) MATH1(sinpi) MATH1(cospi)
MATH2(pow) MATH2(fmin) MATH2(fmax) MATH2(fmod) MATH2(atan2) MATH2(hypot) MATH2(copysign)
__device__ float fmaf(float, float, float) PURE("fma");
__device__ float fma(float, float, float) PURE("fma");
__device__ double fma(double, double, double) PURE("fma");
__device__ float __fmaf_rn(float, float, float) PURE("fma");
__device__ float __expf(float) PURE("exp");
__device__ float __logf(float) PURE("log");
__device__ float __sinf(float) PURE("sin");
__device__ float __cosf(float) PURE("cos");
__device__ float __tanf(float) PURE("tan");
__device__ float __log2f(float) PURE("log2");
__device__ float __log10f(float) PURE("log10");
__device__ float __exp10f(float) PURE("exp10");
__device__ float __fsqrt_rn(float) PURE("sqrt");
__device__ float __frsqrt_rn(float) PURE("rsqrt");
__device__ float __powf(float, float) PURE("pow");
__device__ bool isnan(double) PURE("isnan");
__device__ bool isinf(double) PURE("isinf");
__device__ bool isfinite(double) PURE("isfinite");
__device__ bool signbit(double) PURE("signbit");
__device__ int __popc(unsigned) PURE("ctpop");
__device__ int __popcll(unsigned long long) PURE("ctpop");
__device__ int __float_as_int(float) PURE("bits");
__device__ unsigned __float_as_uint(float) PURE("bits");
__device__ long long __double_as_longlong(double) PURE("bits");
__device__ float __int_as_float(int) PURE("bits");
__device__ float __uint_as_float(unsigned) PURE("bits");
__device__ double __longlong_as_double(long long) PURE("bits");

#define SHORT __device__ inline
SHORT float fdividef(float a, float b) { return a / b; }
SHORT float __fdividef(float a, float b) { return a / b; }
SHORT float __fdiv_rn(float a, float b) { return a / b; }
SHORT float __frcp_rn(float a) { return 1 / a; }
SHORT float __fadd_rn(float a, float b) { return a + b; }
SHORT float __fsub_rn(float a, float b) { return a - b; }
SHORT float __fmul_rn(float a, float b) { return a * b; }
SHORT float __saturatef(float a) { return fminf(fmaxf(a, 0), 1); }
SHORT float __int2float_rn(int a) { return a; }
SHORT float __uint2float_rn(unsigned a) { return a; }
SHORT int __float2int_rn(float a) { return rintf(a); }
SHORT int __float2int_rz(float a) { return a; }
SHORT int __float2int_rd(float a) { return floorf(a); }
SHORT int __float2int_ru(float a) { return ceilf(a); }
SHORT unsigned __float2uint_rn(float a) { return rintf(a); }
SHORT long lroundf(float a) { return roundf(a); }
SHORT long lround(double a) { return round(a); }
SHORT long lrintf(float a) { return rintf(a); }
SHORT float ldexpf(float a, int power) { return a * exp2(double(power)); }
SHORT float modff(float a, float* whole) { return a - (*whole = truncf(a)); }
SHORT void sincosf(float a, float* s, float* c) { *s = sinf(a), *c = cosf(a); }
SHORT void __sincosf(float a, float* s, float* c) { sincosf(a, s, c); }
SHORT void sincos(double a, double* s, double* c) { *s = sin(a), *c = cos(a); }
SHORT int __mul24(int a, int b) { return (a << 8 >> 8) * (b << 8 >> 8); }
SHORT unsigned __umul24(unsigned a, unsigned b) { return (a & 0xffffff) * (b & 0xffffff); }
SHORT int __mulhi(int a, int b) { return (long long)a * b >> 32; }
SHORT unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
SHORT unsigned __sad(int a, int b, unsigned sum) { return sum + (a < b ? b - a : a - b); }
SHORT unsigned __usad(unsigned a, unsigned b, unsigned sum) { return sum + (a < b ? b - a : a - b); }
SHORT int __ffs(int a) { return a ? __popc(a ^ (a - 1)) : 0; }
SHORT int __clz(unsigned a) {
    for (int shift = 1; shift < 32; shift *= 2) a |= a >> shift;
    return 32 - __popc(a);
}
SHORT unsigned __brev(unsigned a) {
    unsigned reversed = 0;
    for (int i = 0; i < 32; i++) reversed |= (a >> i & 1) << (31 - i);
    return reversed;
}
SHORT unsigned __byte_perm(unsigned a, unsigned b, unsigned picks) {
    unsigned long long bytes = (unsigned long long)b << 32 | a, picked = 0;
    for (int i = 0; i < 4; i++) picked |= (bytes >> 8 * (picks >> 4 * i & 7) & 255) << 8 * i;
    return picked;
}
SHORT int __dp4a(int a, int b, int sum) {
    for (int i = 0; i < 32; i += 8) sum += (signed char)(a >> i) * (signed char)(b >> i);
    return sum;
}
SHORT unsigned __dp4a(unsigned a, unsigned b, unsigned sum) {
    for (int i = 0; i < 32; i += 8) sum += (a >> i & 255) * (b >> i & 255);
    return sum;
}
#define DOT(T, Bytes) SHORT T __dp4a(Bytes a, Bytes b, T sum) { \
    return sum + a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w; }
DOT(int, char4) DOT(unsigned, uchar4)
SHORT int __hadd(int a, int b) { return (long long)a + b >> 1; }
SHORT void sincos(float a, float* s, float* c) { sincosf(a, s, c); }
SHORT double copysign(float a, double b) { return copysign(double(a), b); }
SHORT double copysign(double a, float b) { return copysign(a, double(b)); }

#define MIN_MAX(Result, A, B, kind) \
    __device__ Result min(A, B) PURE(kind "min"); \
    __device__ Result max(A, B) PURE(kind "max");
#define INTEGER(T) \
    MIN_MAX(T, T, T, "s") MIN_MAX(unsigned T, unsigned T, unsigned T, "u") \
    MIN_MAX(unsigned T, T, unsigned T, "u") MIN_MAX(unsigned T, unsigned T, T, "u") \
    __device__ T abs(T) PURE("fabs");
INTEGER(int) INTEGER(long) INTEGER(long long)
MIN_MAX(float, float, float, "f") MIN_MAX(double, double, double, "f")
MIN_MAX(double, float, double, "f") MIN_MAX(double, double, float, "f")
__device__ unsigned umin(unsigned, unsigned) PURE("umin");
__device__ unsigned umax(unsigned, unsigned) PURE("umax");
__device__ long long llabs(long long) PURE("fabs");
__device__ float abs(float) PURE("fabs");
__device__ double abs(double) PURE("fabs");

#define ATOMIC(name, T, operation, ...) \
    __device__ T atomic##name(T*, T, ##__VA_ARGS__) __SIM("atomic." operation); \
    __device__ T atomic##name##_block(T*, T, ##__VA_ARGS__) __SIM("atomic." operation); \
    __device__ T atomic##name##_system(T*, T, ##__VA_ARGS__) __SIM("atomic." operation);
#define ORDERED(T, sign) ATOMIC(Min, T, sign "min") ATOMIC(Max, T, sign "max") \
    ATOMIC(And, T, "and") ATOMIC(Or, T, "or") ATOMIC(Xor, T, "xor")
#define ATOMICS(T, sign) ORDERED(T, sign) \
    ATOMIC(Exch, T, "exchange") ATOMIC(Add, T, "add") ATOMIC(CAS, T, "cas", T)
ATOMICS(int, "s") ATOMICS(unsigned, "u") ATOMICS(unsigned long long, "u") ORDERED(long long, "s")
ATOMIC(Add, float, "fadd") ATOMIC(Add, double, "fadd") ATOMIC(Exch, float, "exchange")
ATOMIC(Sub, int, "sub") ATOMIC(Sub, unsigned, "sub")
ATOMIC(Inc, unsigned, "inc") ATOMIC(Dec, unsigned, "dec")
__device__ unsigned short atomicCAS(unsigned short*, unsigned short, unsigned short)
    __SIM("atomic.cas");
#define ADDS_VECTORS(add) \
    SHORT float2 add(float2* to, float2 a) { return {add(&to->x, a.x), add(&to->y, a.y)}; } \
    SHORT float4 add(float4* to, float4 a) { \
        return {add(&to->x, a.x), add(&to->y, a.y), add(&to->z, a.z), add(&to->w, a.w)}; \
    }
ADDS_VECTORS(atomicAdd) ADDS_VECTORS(atomicAdd_block) ADDS_VECTORS(atomicAdd_system)

#define SHUFFLES(T) \
    __device__ T __shfl_sync(unsigned, T, int, int = 32) __SIM("shuffle.index"); \
    __device__ T __shfl_up_sync(unsigned, T, unsigned, int = 32) __SIM("shuffle.up"); \
    __device__ T __shfl_down_sync(unsigned, T, unsigned, int = 32) __SIM("shuffle.down"); \
    __device__ T __shfl_xor_sync(unsigned, T, int, int = 32) __SIM("shuffle.xor");
SHUFFLES(int) SHUFFLES(unsigned) SHUFFLES(long) SHUFFLES(unsigned long) SHUFFLES(long long)
SHUFFLES(unsigned long long) SHUFFLES(float) SHUFFLES(double)
__device__ unsigned __ballot_sync(unsigned, bool) __SIM("ballot");
SHORT int __any_sync(unsigned lanes, bool b) { return __ballot_sync(lanes, b) != 0; }
SHORT int __all_sync(unsigned lanes, bool b) { return __ballot_sync(lanes, !b) == 0; }
__device__ void __syncwarp(unsigned = 0xffffffff) __SIM("syncwarp");
__device__ unsigned __activemask() __SIM("activemask");
__device__ int __syncthreads_count(bool) __SIM("count");
SHORT int __syncthreads_or(bool b) { return __syncthreads_count(b) != 0; }
SHORT int __syncthreads_and(bool b) { return __syncthreads_count(!b) == 0; }
__device__ void __threadfence() __SIM("fence");
SHORT void __threadfence_block() {}
SHORT void __nanosleep(unsigned) {}
__device__ void __assert(bool) __SIM("assert");
SHORT void __trap() { __assert(false); }
__device__ size_t __cvta_generic_to_shared(const void*) PURE("shared_address");

#define LOAD(name) template <class T> __device__ T name(const T* address) { return *address; }
#define STORE(name) template <class T> __device__ void name(T* address, T v) { *address = v; }
LOAD(__ldg) LOAD(__ldca) LOAD(__ldcg) LOAD(__ldcs) STORE(__stcg) STORE(__stcs) STORE(__stwt)
__device__ inline void* memcpy(void* to, const void* from, size_t bytes) {
    return __builtin_memcpy(to, from, bytes);
}
__device__ inline void* memset(void* to, int byte, size_t bytes) {
    return __builtin_memset(to, byte, bytes);
}
extern "C" __device__ int printf(const char*, ...);

#undef PURE
#undef VECTORS
#undef AXIS
#undef POSITION
#undef MATH1
#undef MATH2
#undef DOT
#undef MIN_MAX
#undef INTEGER
#undef ATOMIC
#undef ATOMICS
#undef ORDERED
#undef ADDS_VECTORS
#undef SHUFFLES
#undef SHORT
#undef LOAD
#undef STORE
