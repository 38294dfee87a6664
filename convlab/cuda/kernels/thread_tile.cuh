// With few channels in a group there is no long sum to make a matrix product of. What can still be
// reused is the overlap of neighbouring windows. So one thread computes TILE_H x TILE_W outputs
// for TILE_FILTERS filters, from a patch of the input that it loads once, into registers.

#include "common.cuh"

constexpr int PATCH_H = (TILE_H - 1) * STRIDE_H + (R - 1) * DILATION_H + 1;
constexpr int PATCH_W = (TILE_W - 1) * STRIDE_W + (S - 1) * DILATION_W + 1;

template <int COUNT>
struct Numbers {
    Sum at[COUNT];
};

// COUNT neighbours from one load, or zeros, ready for arithmetic.
template <int COUNT>
__device__ Numbers<COUNT> load_numbers(const Value* first, bool exists = true) {
    Numbers<COUNT> numbers;
#if defined(FLOAT16) || defined(BFLOAT16)
    // They stay in pairs, a register each. Taking them apart would cost an instruction apiece.
    if constexpr (COUNT > 1) {
        struct alignas(Vector<COUNT>) Pairs {
            unsigned at[COUNT / 2];
        };
        const Pairs pairs = exists ? *reinterpret_cast<const Pairs*>(first) : Pairs{};
        UNROLL for (int i = 0; i < COUNT; i++) {
            const unsigned bits = pairs.at[i / 2];
#ifdef BFLOAT16  // the upper half of a float
            numbers.at[i] = __uint_as_float(i % 2 ? bits & 0xffff0000 : bits << 16);
#else
            const __half2 pair = reinterpret_cast<const __half2&>(bits);
            numbers.at[i] = i % 2 ? __high2float(pair) : __low2float(pair);
#endif
        }
    } else
#endif
    {
        const Vector<COUNT> values = exists ? load<COUNT>(first) : Vector<COUNT>{};
        UNROLL for (int i = 0; i < COUNT; i++) numbers.at[i] = values.at[i];
    }
    return numbers;
}

// X_VECTOR channels of the pixel at [i][j] of the patch, for the tile that starts at (p0, q0).
__device__ inline Numbers<X_VECTOR> patch_pixel(const Value* x, int n, int channel, int p0, int q0,
                                                int i, int j) {
    const int top = p0 * STRIDE_H - PAD_TOP, left = q0 * STRIDE_W - PAD_LEFT;
    const Value* corner = x + (n * X_N + channel * X_C + top * X_H + left * X_W);
    return load_numbers<X_VECTOR>(corner + (i * X_H + j * X_W), is_inside(top + i, left + j));
}

using Weights = Numbers<TILE_FILTERS>;  // one for each of a thread's filters

struct ThreadTile {
    int n, k0, p0, q0;
    Sum sums[TILE_H][TILE_W][TILE_FILTERS];

    // A thread for every tile, and neighbours in memory for neighbours. The last few get n >= N.
    __device__ ThreadTile() {
        constexpr int ACROSS = ceil_div(Q, TILE_W), DOWN = ceil_div(P, TILE_H);
        constexpr int DEEP = K / TILE_FILTERS;
        const unsigned i = last_first(blockIdx.x, gridDim.x) * THREADS + threadIdx.x;
        const unsigned place = CHANNELS_LAST ? i / DEEP : i;
        k0 = (CHANNELS_LAST ? i : i / (ACROSS * DOWN)) % DEEP * TILE_FILTERS;
        q0 = place % ACROSS * TILE_W;
        p0 = place / ACROSS % DOWN * TILE_H;
        n = i / (ACROSS * DOWN * DEEP);
    }

    __device__ void start_from(const Value* bias) {
        UNROLL for (int p = 0; p < TILE_H; p++)
            UNROLL for (int q = 0; q < TILE_W; q++)
                UNROLL for (int k = 0; k < TILE_FILTERS; k++)
                    sums[p][q][k] = HAS_BIAS ? Sum(bias[k0 + k]) : 0;
    }

    __device__ Numbers<X_VECTOR> pixel(const Value* x, int channel, int i, int j) const {
        return patch_pixel(x, n, channel, p0, q0, i, j);
    }

    // The filter has been repacked with k last.
    __device__ Weights weights(const Value* w, int c, int r, int s) const {
        return load_numbers<TILE_FILTERS>(w + k0 + (c * W_C + r * W_R + s * W_S));
    }

    __device__ void write_row(Value* y, int p) const {
        Value* corner = y + (n * Y_N + k0 * Y_K + p0 * Y_P + q0 * Y_Q);
        UNROLL for (int q = 0; q < TILE_W; q++)
            UNROLL for (int k = 0; k < TILE_FILTERS; k += Y_VECTOR)
                if ((P % TILE_H == 0 || p0 + p < P) && (Q % TILE_W == 0 || q0 + q < Q))
                    store<Y_VECTOR>(corner + (k * Y_K + p * Y_P + q * Y_Q), &sums[p][q][k]);
    }
};
