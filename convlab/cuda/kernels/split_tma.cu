// One idea: the filter's gradient from Hopper's copy engine. It brings squares of 64 pixels x 64
// channels, as for tma.cu, and wgmma reads both operands transposed, so no thread touches them.
// A warpgroup takes 64 filters and WIDTH / 64 squares of windows, each one tap's 64 channels.
// With small groups, the 64 filters meet only the 64 channels of the same numbers, and the sums
// between different groups are dropped. split_sum.cuh explains the matrices.
// From the planner: those that common.cuh lists, and WARPGROUPS (consumers), TILE_FILTERS, WIDTH
//   (columns of a warpgroup's sums), STAGES (of the ring), SHARED_BYTES, STEP_PIXELS, SPLITS
//   (shares).
// Architectures: sm_90a

#include "ring.cuh"
#include "split_sum.cuh"

constexpr int FILTER_SQUARES = TILE_FILTERS / 64;
constexpr int WINDOW_SQUARES = WARPGROUPS / FILTER_SQUARES * WIDTH / 64;  // in a tile
constexpr int TAP_SQUARES = ceil_div(CHANNELS, 64), SQUARES = R * S * TAP_SQUARES;
constexpr int ACROSS = ceil_div(SQUARES, WINDOW_SQUARES);

struct Stage {
    Swizzled<64> gradients[FILTER_SQUARES], windows[WINDOW_SQUARES];
};
using Stages = Ring<Stage, STAGES>;
static_assert(sizeof(Stages) <= SHARED_BYTES);

__device__ int first_filter() { return blockIdx.x / ACROSS * TILE_FILTERS; }
__device__ int first_square() { return blockIdx.x % ACROSS * WINDOW_SQUARES; }
__device__ int first_channel(int square) {
    return G > 1 ? first_filter() : square % TAP_SQUARES * 64;
}

__device__ void produce(Stages& stages, const TensorMap& x, const TensorMap& dy, int steps) {
    for (int turn = 0; turn < steps; turn++) {
        const int pixel = (blockIdx.y + turn * SPLITS) * STEP_PIXELS;
        auto [stage, full] = stages.wait_to_fill(turn, sizeof(Stage));
        UNROLL for (int i = 0; i < FILTER_SQUARES; i++)  // dy is mapped as (1, 1, N*P*Q, K)
            load_box(&stage.gradients[i], full, dy, 0, 0, pixel, first_filter() + 64 * i);
        UNROLL for (int i = 0; i < WINDOW_SQUARES; i++) {
            const int square = min(first_square() + i, SQUARES - 1), tap = square / TAP_SQUARES;
            load_windows(&stage.windows[i], full, x, pixel, tap / S, tap % S,
                         first_channel(square));
        }
    }
}

__device__ void consume(Stages& stages, Result* partials, int steps) {
    const int warpgroup = this_warpgroup(), lane = threadIdx.x % 32;
    const int my_filters = warpgroup % FILTER_SQUARES;
    const int my_windows = warpgroup / FILTER_SQUARES * (WIDTH / 64);
    Sums sums = {};
    for (int turn = 0; turn < steps; turn++) {
        const Stage& stage = stages.wait_to_read(turn);
        start_product<true, true>(sums, stage.gradients[my_filters].rows[0],
                                  stage.windows[my_windows].rows[0]);
        finish_all_but_last_product();
        if (turn > 0) stages.release(turn - 1);
    }
    finish_products(sums);

    const int k0 = first_filter() + 64 * my_filters + threadIdx.x % 128 / 32 * 16 + lane / 4;
    UNROLL for (int i = 0; i < WIDTH / 2; i += 2) {
        const int column = i / 4 * 8, square = first_square() + my_windows + column / 64;
        const int k = k0 + i / 2 % 2 * 8, c = first_channel(square) + column % 64 + lane % 4 * 2;
        if (square < SQUARES && k < K && c / CHANNELS == k / FILTERS)
            store_partials<2>(partials, blockIdx.y, k,
                              square / TAP_SQUARES * CHANNELS + c % CHANNELS, &sums[i]);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
split_tma(const __grid_constant__ TensorMap x, const __grid_constant__ TensorMap dy,
          Result* partials) {
    extern __shared__ Stages memory[];
    Stages& stages = memory[0];
    if (threadIdx.x == CONSUMERS) stages.set_up();
    __syncthreads();
    // The shares take the steps in turn, so all start where the data gradient ended: in the cache.
    const int steps = ceil_div(ceil_div(PIXELS, STEP_PIXELS) - blockIdx.y, SPLITS);
    if (threadIdx.x < CONSUMERS) consume(stages, partials, steps);
    else if (threadIdx.x == CONSUMERS) produce(stages, x, dy, steps);
}
