// One idea: where each image is one pixel, as in a squeeze-and-excitation gate, the bias's gradient
// is so short a sum that starting it is all the cost. A launch from the plan starts it soonest.
// A block takes 32 filters. Each warp adds up some of the images, and the first adds up the warps.
// From the planner: only the constants that common.cuh lists.
// Architectures: sm_75 sm_80 sm_90a

#include "common.cuh"

static_assert(P * Q == 1);
constexpr int WARPS = THREADS / 32;

extern "C" __global__ void bias_gradient(const Value* dy, Result* db) {
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const Index k = Index(blockIdx.x) * 32 + lane;
    Sum total = 0;
    if (k < K)
        for (Index n = warp; n < N; n += WARPS) total += Sum(dy[n * Y_N + k * Y_K]);

    __shared__ Sum totals[WARPS][32];
    totals[warp][lane] = total;
    __syncthreads();
    if (warp > 0 || k >= K) return;
    for (int other = 1; other < WARPS; other++) total += totals[other][lane];
    db[k] = Result(total);
}
