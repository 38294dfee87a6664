INDEX = "int i = blockIdx.x * 8 + threadIdx.x;"
XY = "const float* x, float* y"

# For each exercise: the parameters, a right body, and two slips as (mistake, old text, new text).
ANSWERS = {
    "double_kernel": (
        XY,
        "y[i] = x[i] + x[i];",
        [("compile", "x[i];", "x[i]"), ("race", "y[i]", "y[0]")],
    ),
    "relu_kernel": (
        XY,
        "y[i] = fmaxf(x[i], 0);",
        [("compile", "0);", "0)"), ("compile", "fmaxf", "np.maximum")],
    ),
    "square_kernel": (
        f"{XY}, int n",
        "if (i >= n) return; y[i] = x[i] * x[i];",
        [("out_of_bounds", "i >= n", "i > n"), ("compile", "* x[i]", "** 2")],
    ),
    "residual_kernel": (
        "const float* a, const float* b, float* y, int n",
        "if (i >= n) return; y[i] = b[i] + a[i];",
        [("race", "if (i", "i = threadIdx.x; if (i"), ("out_of_bounds", "i >= n", "false")],
    ),
    "stride_kernel": (
        f"{XY}, int n",
        "if (i < (n + 1) / 2) y[i] = x[i + i];",
        [("out_of_bounds", "(n + 1) / 2", "n"), ("rounded_down", "(n + 1)", "n")],
    ),
    "reverse_kernel": (
        f"{XY}, int n",
        "if (i < n) y[n - i - 1] = x[i];",
        [("out_of_bounds", "n - i - 1", "n - i"), ("out_of_bounds", "n - i - 1", "-i - 1")],
    ),
    "pad_kernel": (
        f"{XY}, int n",
        "if (i < n + 4) y[i] = 2 <= i && i < n + 2 ? x[i - 2] : 0;",
        [("compile", "i && i <", "i <"), ("missing_term", "n + 4", "n")],
    ),
    "transpose_kernel": (
        f"{XY}, int H, int W",
        "if (i < H * W) y[i % W * H + i / W] = x[i];",
        [
            ("output_layout", "i % W * H + i / W", "i"),
            ("compile", "i % W * H + i / W", "i % W, i / W"),
        ],
    ),
    "sum_kernel": (
        f"{XY}, int C, int n",
        "if (i >= n) return; y[i] = 0; for (int j = i; j < C * n; j += n) y[i] += x[j];",
        [("start_value", "y[i] = 0;", ""), ("out_of_bounds", "j < C", "j <= C")],
    ),
    "slide_kernel": (
        "const float* x, const float* w, float* y, int n, int S",
        "float t = 0; if (i + S > n) return; while (S--) t += x[i + S] * w[S]; y[i] = t;",
        [("out_of_bounds", "i + S > n", "i >= n"), ("integer_sum", "float t", "int t")],
    ),
}


def kernel(parameters, body):
    return f"__global__ void kernel({parameters}) {{\n{INDEX}\n{body}\n}}"


OTHER_STYLES = {name: [kernel(takes, body)] for name, (takes, body, _) in ANSWERS.items()}
WRONG = {
    name: [(mistake, kernel(takes, body.replace(old, new))) for mistake, old, new in slips]
    for name, (takes, body, slips) in ANSWERS.items()
}
