// One idea: Hopper's copy engine knows the index rule, so no thread computes an address.
// In its im2col mode it walks TILE_PIXELS windows, across rows and images, and fetches 64 channels
// of one tap from each. A block stays on its multiprocessor and takes tile after tile, so the next
// tile loads while this one is written. ring.cuh explains the producer and the consumers.
// From the planner: those that common.cuh lists, and WARPGROUPS (consumers), TILE_FILTERS, WIDTH
//   (columns of a warpgroup's sums), STAGES (of the ring), SHARED_BYTES, Y_IS_DENSE (y has no
//   gaps).
// Architectures: sm_90a

#include "pipeline.cuh"

constexpr int TILE_PIXELS = PIXEL_SLICES * WIDTH;
constexpr int TILES = ceil_div(N * P * Q, TILE_PIXELS) * FILTER_TILES;
constexpr int STEPS = R * S * ceil_div(C, 64);

struct Stage {
    Swizzled<TILE_FILTERS> filters;
    Swizzled<TILE_PIXELS> windows;
};

struct Shared {
    Outputs outputs[WARPGROUPS];
    Ring<Stage, STAGES> stages;
    Barrier residuals[WARPGROUPS];
};
static_assert(sizeof(Shared) <= SHARED_BYTES);

__device__ int first_pixel(int tile) {
    return last_first(tile, TILES) / FILTER_TILES * TILE_PIXELS;
}

__device__ void produce(Shared& shared, const TensorMap& x, const TensorMap& w) {
    unsigned turn = 0;
    for (int tile = blockIdx.x; tile < TILES; tile += gridDim.x) {
        const int pixel0 = first_pixel(tile);
        const int k0 = tile % FILTER_TILES * TILE_FILTERS;
        for (int step = 0; step < STEPS; step++, turn++) {
            const int s = step % S, r = step / S % R, c0 = step / (S * R) * 64;
            auto [stage, full] = shared.stages.wait_to_fill(turn, sizeof(Stage));
            load_windows(&stage.windows, full, x, pixel0, r, s, c0);
            load_filters(stage.filters, full, w, k0, r, s, c0);
        }
    }
}

__device__ void consume(Shared& shared, const Value* bias, const TensorMap& y) {
    const int warpgroup = this_warpgroup();
    const int my_filter = warpgroup % FILTER_SLICES * 64;
    const int my_pixel = warpgroup / FILTER_SLICES * WIDTH;
    Outputs& outputs = shared.outputs[warpgroup];
    Barrier& residual = shared.residuals[warpgroup];
    unsigned turn = 0;
    for (int tile = blockIdx.x, round = 0; tile < TILES; tile += gridDim.x, round++) {
        const int pixel0 = first_pixel(tile) + my_pixel;
        const int k0 = tile % FILTER_TILES * TILE_FILTERS + my_filter;
        if (ADDS_TO_Y && is_leader()) {
            expect_residual(residual, WIDTH);
            load_box(&outputs, residual, y, 0, 0, pixel0, k0);
        }
        Sums sums;
        start_from_bias(sums, bias, k0);
        for (int step = 0; step < STEPS; step++, turn++) {
            const Stage& stage = shared.stages.wait_to_read(turn);
            start_product<K_LAST>(sums, stage.filters.rows[my_filter],
                                  stage.windows.rows[my_pixel], STEP_TERMS);
            finish_all_but_last_product();  // the tensor cores always have the next one in hand
            if (step > 0) shared.stages.release(turn - 1);
        }
        finish_products(sums);
        shared.stages.release(turn - 1);
        stage_sums(sums, outputs, residual, round);
        // With no gaps, y is mapped as (1, 1, N*P*Q, K). What lies past its edges is left out.
        if (is_leader() && pixel0 < N * P * Q) {
            if constexpr (Y_IS_DENSE) store_box(&outputs, y, 0, 0, pixel0, k0);
            else store_pixels(&outputs, y, pixel0, k0);
        }
    }
    wait_until_stores_have_left();  // shared memory ends with the block
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
tma(const __grid_constant__ TensorMap x, const __grid_constant__ TensorMap w, const Value* bias,
    const __grid_constant__ TensorMap y) {
    extern __shared__ Shared memory[];
    Shared& shared = memory[0];
    if (threadIdx.x == CONSUMERS) {
        for (Barrier& residual : shared.residuals) residual.expect_arrivals(1);
        shared.stages.set_up();
    }
    if (threadIdx.x == 0) prefetch_maps(x, w, y);
    __syncthreads();
    if (threadIdx.x < CONSUMERS) consume(shared, bias, y);
    else if (threadIdx.x == CONSUMERS) produce(shared, x, w);
}
