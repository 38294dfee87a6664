// Convolution as a product of two matrices, of which the first never exists:
//
//     y[pixel][filter] = sum over term of  windows[pixel][term] * w[filter][term]
//
// `pixel` counts through (n, p, q) and `term` through (r, s, c). A block computes a tile of
// TILE_PIXELS x TILE_FILTERS outputs, TILE_TERMS terms a step. This file fetches a step's operands,
// in pieces of 16 bytes. Zeros pad the channels to PACKED_CHANNELS, so a piece stays in one tap.

#include "common.cuh"

using Piece = float4;  // 16 bytes, whatever they hold
constexpr int PIECE = sizeof(Piece) / sizeof(Value);
constexpr int PIXELS = N * P * Q;
constexpr int TERMS = R * S * PACKED_CHANNELS;
constexpr int STEPS = ceil_div(TERMS, TILE_TERMS);

struct Corner {
    int pixel, filter, group;
};

// Where this block's tile starts. Neighbouring blocks share pixels, and find them in the cache.
__device__ inline Corner tile_corner() {
    constexpr int ACROSS = ceil_div(FILTERS, TILE_FILTERS);
    const int block = last_first(blockIdx.x, gridDim.x);
    return {block / (ACROSS * G) * TILE_PIXELS, block % ACROSS * TILE_FILTERS, block / ACROSS % G};
}

// windows[pixel][term ...]: the index rule, applied at the moment of loading.
__device__ inline Piece window_piece(const Value* x, int group, int pixel, int term) {
    const int n = pixel / (P * Q), p = pixel / Q % P, q = pixel % Q;
    const int tap = term / PACKED_CHANNELS, c = term % PACKED_CHANNELS;
    const int row = p * STRIDE_H - PAD_TOP + tap / S * DILATION_H;
    const int column = q * STRIDE_W - PAD_LEFT + tap % S * DILATION_W;
    const bool exists = pixel < PIXELS && term < TERMS && is_inside(row, column);
    const int first = n * X_N + (group * CHANNELS + c) * X_C + row * X_H + column * X_W;

    // This is why these kernels want channels last: a piece is then one load, not PIECE of them.
    if constexpr (X_VECTOR == PIECE) {
        return exists ? *reinterpret_cast<const Piece*>(x + first) : Piece{};
    } else {
        Vector<PIECE> values;
        UNROLL for (int i = 0; i < PIECE; i++) {
            const bool is_padding = CHANNELS % PIECE != 0 && c + i >= CHANNELS;
            values.at[i] = exists && !is_padding ? (x + first)[i * X_C] : Value{};
        }
        return reinterpret_cast<Piece&>(values);
    }
}

__device__ inline Piece filter_piece(const Value* w, int group, int filter, int term) {
    if (filter >= FILTERS || term >= TERMS) return Piece{};
    return *reinterpret_cast<const Piece*>(w + (group * FILTERS + filter) * TERMS + term);
}

// The threads share out the pieces of a step so that neighbours load neighbouring addresses.
constexpr int ROW_PIECES = TILE_TERMS / PIECE;
constexpr int WINDOW_PIECES = TILE_PIXELS * ROW_PIECES / THREADS;  // for each thread
constexpr int FILTER_PIECES = TILE_FILTERS * ROW_PIECES / THREADS;

struct Place {
    int row, term;  // in the tile
};

__device__ inline Place filter_place(int i) {
    const int t = threadIdx.x;
    return {t / ROW_PIECES + i * (THREADS / ROW_PIECES), t % ROW_PIECES * PIECE};
}

__device__ inline Place window_place(int i) {
    const int t = threadIdx.x;
    if (CHANNELS_LAST) return filter_place(i);
    const int row = t % TILE_PIXELS + i * THREADS % TILE_PIXELS;
    return {row, (t / TILE_PIXELS + i * THREADS / TILE_PIXELS) * PIECE};
}

// One thread's share of a step, in registers, on its way to shared memory.
struct Pieces {
    Piece windows[WINDOW_PIECES], filters[FILTER_PIECES];
};

__device__ inline Pieces fetch(const Value* x, const Value* w, Corner corner, int step) {
    Pieces pieces;
    UNROLL for (int i = 0; i < WINDOW_PIECES; i++) {
        const Place at = window_place(i);
        pieces.windows[i] =
            window_piece(x, corner.group, corner.pixel + at.row, step * TILE_TERMS + at.term);
    }
    UNROLL for (int i = 0; i < FILTER_PIECES; i++) {
        const Place at = filter_place(i);
        pieces.filters[i] =
            filter_piece(w, corner.group, corner.filter + at.row, step * TILE_TERMS + at.term);
    }
    return pieces;
}

// The bias of one of the tile's filters.
__device__ inline Sum bias_at(const Value* bias, Corner corner, int filter) {
    if (!HAS_BIAS || corner.filter + filter >= FILTERS) return 0;
    return bias[corner.group * FILTERS + corner.filter + filter];
}

// Where one of the tile's outputs goes, or null if it lies past the edge of y.
__device__ inline Value* output_at(Value* y, Corner corner, int pixel, int filter) {
    const int m = corner.pixel + pixel, k = corner.filter + filter;
    if (m >= PIXELS || k >= FILTERS) return nullptr;
    constexpr int ROW_GAP = Y_P - Q * Y_Q;  // mostly zero, and then p need not be worked out
    const int n = m / (P * Q), place = m % (P * Q);
    return y + n * Y_N + place * Y_Q + place / Q * ROW_GAP + (corner.group * FILTERS + k) * Y_K;
}
