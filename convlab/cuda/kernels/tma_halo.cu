// One idea: tma.cu fetches a pixel again for every tap. Fetch it once, in a patch with a halo.
// Lay the patch's rows end to end. With stride 1, the pixels that tap (r, s) multiplies are then
// one stretch of that line for every tap, only shifted: a tap just moves wgmma's start address.
// The price is a few useless sums, for the positions in the halo at the end of each row.
// A warpgroup computes SLICE_H x TILE_W outputs for 64 filters.
// From the planner: those that common.cuh lists, and WARPGROUPS (consumers), TILE_FILTERS, WIDTH
//   (columns of a warpgroup's sums), STAGES (of the ring), SHARED_BYTES, SLICE_H, TILE_W.
// Architectures: sm_90a

#include "pipeline.cuh"

constexpr int TILE_H = PIXEL_SLICES * SLICE_H;
constexpr int PATCH_H = TILE_H + (R - 1) * DILATION_H, PATCH_W = TILE_W + (S - 1) * DILATION_W;
constexpr int ACROSS = ceil_div(Q, TILE_W), DOWN = ceil_div(P, TILE_H);
constexpr int TILES = N * DOWN * ACROSS * FILTER_TILES;

using Patch = Swizzled<PATCH_H * PATCH_W + 7>;  // WIDTH is rounded up, and reads that much further
using Filters = Swizzled<TILE_FILTERS>;         // 64 channels of one tap

struct Shared {
    Outputs outputs[WARPGROUPS];
    Ring<Patch, 2> patches;
    Ring<Filters, STAGES> filters;
    Barrier residuals[WARPGROUPS];
};
static_assert(sizeof(Shared) <= SHARED_BYTES);

struct Corner {
    int n, p, q, k;
};

__device__ Corner corner_of(int tile) {
    const int place = last_first(tile, TILES) / FILTER_TILES;
    return {place / (ACROSS * DOWN), place / ACROSS % DOWN * TILE_H, place % ACROSS * TILE_W,
            tile % FILTER_TILES * TILE_FILTERS};
}

// There are two producers, so that a full ring of filters does not hold up the next patch.
__device__ void produce_patches(Shared& shared, const TensorMap& x) {
    unsigned turn = 0;
    for (int tile = blockIdx.x; tile < TILES; tile += gridDim.x) {
        const Corner at = corner_of(tile);
        for (int c0 = 0; c0 < C; c0 += 64, turn++) {
            auto [patch, full] = shared.patches.wait_to_fill(turn, PATCH_H * PATCH_W * 128);
            load_box(&patch, full, x, at.n, at.p - PAD_TOP, at.q - PAD_LEFT, c0);
        }
    }
}

__device__ void produce_filters(Shared& shared, const TensorMap& w) {
    unsigned turn = 0;
    for (int tile = blockIdx.x; tile < TILES; tile += gridDim.x) {
        for (int c0 = 0; c0 < C; c0 += 64) {
            for (int tap = 0; tap < R * S; tap++, turn++) {
                auto [filters, full] = shared.filters.wait_to_fill(turn, sizeof(Filters));
                load_filters(filters, full, w, corner_of(tile).k, tap / S, tap % S, c0);
            }
        }
    }
}

__device__ void consume(Shared& shared, const Value* bias, const TensorMap& y) {
    const int warpgroup = this_warpgroup();
    const int my_filter = warpgroup % FILTER_SLICES * 64;
    const int my_row = warpgroup / FILTER_SLICES * SLICE_H;
    Outputs& outputs = shared.outputs[warpgroup];
    Barrier& residual = shared.residuals[warpgroup];
    unsigned patch_turn = 0, turn = 0;
    for (int tile = blockIdx.x, round = 0; tile < TILES; tile += gridDim.x, round++) {
        const Corner at = corner_of(tile);
        const int p0 = at.p + my_row, k0 = at.k + my_filter;
        if (ADDS_TO_Y && is_leader()) {
            expect_residual(residual, SLICE_H * TILE_W);
            for (int row = 0; row < SLICE_H; row++)
                load_box(outputs.rows[row * PATCH_W], residual, y, at.n, p0 + row, at.q, k0);
        }
        Sums sums;
        start_from_bias(sums, bias, k0);
        for (int c0 = 0; c0 < C; c0 += 64, patch_turn++) {
            const Patch& patch = shared.patches.wait_to_read(patch_turn);
            _Pragma("unroll 9") for (int tap = 0; tap < R * S; tap++, turn++) {
                const int shift = (my_row + tap / S * DILATION_H) * PATCH_W + tap % S * DILATION_W;
                const Filters& filters = shared.filters.wait_to_read(turn);
                start_product<K_LAST>(sums, filters.rows[my_filter], patch.rows[shift], STEP_TERMS);
                finish_all_but_last_product();
                if (tap > 0) shared.filters.release(turn - 1);
            }
            finish_products(sums);
            shared.filters.release(turn - 1);
            shared.patches.release(patch_turn);
        }
        stage_sums(sums, outputs, residual, round);
        if (is_leader()) {
            for (int row = 0; row < SLICE_H; row++)  // row by row, to skip the useless sums
                store_box(outputs.rows[row * PATCH_W], y, at.n, p0 + row, at.q, k0);
        }
    }
    wait_until_stores_have_left();
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
tma_halo(const __grid_constant__ TensorMap x, const __grid_constant__ TensorMap w,
         const Value* bias, const __grid_constant__ TensorMap y) {
    extern __shared__ Shared memory[];
    Shared& shared = memory[0];
    if (threadIdx.x == CONSUMERS) {
        for (Barrier& residual : shared.residuals) residual.expect_arrivals(1);
        shared.patches.set_up();
        shared.filters.set_up();
    }
    if (threadIdx.x == 0) prefetch_maps(x, w, y);
    __syncthreads();
    if (threadIdx.x < CONSUMERS) consume(shared, bias, y);
    else if (threadIdx.x == CONSUMERS) produce_patches(shared, x);
    else if (threadIdx.x == CONSUMERS + 32) produce_filters(shared, w);
}
