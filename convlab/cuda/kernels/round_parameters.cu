// One idea: under PyTorch's autocast a layer keeps float32 parameters, and computes with rounded
// ones. Rounding the filter and the bias here, in one launch, costs the host less than two casts.
// Neither has gaps, so they are copied in the order in which they lie.
// From the planner: those that common.cuh lists, and BIASES (how many), TURNS (for each thread).
// Architectures: sm_75 sm_80 sm_90a

#include "common.cuh"

__device__ void round_all(const float* exact, Value* rounded, Index count) {
    const Index first = Index(blockIdx.x) * TURNS * THREADS + threadIdx.x;
    float numbers[TURNS];  // all the loads go first, so that none waits for a store
    UNROLL for (int i = 0; i < TURNS; i++)
        numbers[i] = first + i * THREADS < count ? exact[first + i * THREADS] : 0;
    UNROLL for (int i = 0; i < TURNS; i++)
        if (first + i * THREADS < count) rounded[first + i * THREADS] = Value(numbers[i]);
}

extern "C" __global__ void round_parameters(const float* w, const float* bias, Value* rounded_bias,
                                            Value* rounded_w) {
    round_all(w, rounded_w, K * CHANNELS * R * S);
    if (HAS_BIAS) round_all(bias, rounded_bias, BIASES);
}
