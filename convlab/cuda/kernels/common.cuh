// What all the faster kernels use. The planner puts these types and constants above every kernel:
//
//     Value, Sum, Index     the types of the arrays, of their totals, and of an index
//     Result                the type that the filter's gradient is written in
//     N C H W K R S P Q G   the sizes
//     STRIDE_H, STRIDE_W, PAD_TOP, PAD_LEFT, DILATION_H, DILATION_W
//     X_N X_C X_H X_W       the memory strides of x, and W_K ... W_S of w, and Y_N ... Y_Q of y
//     THREADS               in a block
//     HAS_BIAS, CHANNELS_LAST (of y), ADDS_TO_Y and RELU (see `store`)
//     W_REVERSED and W_GROUP_GAP (see `weight_index`)

// Registers have no addresses, so an array stays in them only if its loops are written out in full.
#define UNROLL _Pragma("unroll")

[[maybe_unused]] constexpr Index CHANNELS = C / G;  // that one filter reads
[[maybe_unused]] constexpr Index FILTERS = K / G;   // in one group

__host__ __device__ constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }

// Some kernels take their tiles from the end. Whatever wrote the input most likely went forwards,
// so its end is still in the L2 cache, and whatever reads the output will start at its beginning.
__device__ inline unsigned last_first(unsigned tile, unsigned tiles) { return tiles - 1 - tile; }

__device__ inline bool is_inside(Index row, Index column) {
    return 0 <= row && row < H && 0 <= column && column < W;
}

// Where a filter that has not been repacked keeps a weight. The data gradient reads the caller's
// filter with its taps reversed, and with k and c changed round in each group: hence the gap.
__device__ inline Index weight_index(Index k, Index c, Index r, Index s) {
    const Index tap = W_REVERSED ? (R - 1 - r) * W_R + (S - 1 - s) * W_S : r * W_R + s * W_S;
    return k / FILTERS * W_GROUP_GAP + k * W_K + c * W_C + tap;
}

// COUNT neighbours in memory, up to 16 bytes, that one instruction loads or stores.
template <int COUNT, class Number = Value>
struct alignas(COUNT * sizeof(Number)) Vector {
    Number at[COUNT];
};

template <int COUNT>
__device__ Vector<COUNT> load(const Value* first) {
    return *reinterpret_cast<const Vector<COUNT>*>(first);
}

template <int COUNT>
__device__ Vector<COUNT> rounded(const Sum* sums) {
    Vector<COUNT> values;
    UNROLL for (int i = 0; i < COUNT; i++) values.at[i] = Value(sums[i]);
    return values;
}

// Write outputs. A network goes on to add a residual, which waits in y, and to apply ReLU. Done
// here, while the outputs are in registers, neither needs a pass of its own over memory.
template <int COUNT>
__device__ void store(Value* first, Vector<COUNT> outputs) {
    if constexpr (ADDS_TO_Y || RELU) {
        const Vector<COUNT> residuals = ADDS_TO_Y ? load<COUNT>(first) : Vector<COUNT>{};
        UNROLL for (int i = 0; i < COUNT; i++) {
            Sum total = outputs.at[i];
            if (ADDS_TO_Y) total += Sum(residuals.at[i]);
            outputs.at[i] = Value(RELU && total < 0 ? Sum(0) : total);
        }
    }
    *reinterpret_cast<Vector<COUNT>*>(first) = outputs;
}

template <int COUNT>
__device__ void store(Value* first, const Sum* sums) {
    store(first, rounded<COUNT>(sums));
}
