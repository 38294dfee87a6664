"""The slips that an expression may hold: what was written, what was meant, the slip, its cost.

Patterns are Python, and serve for CUDA C too. In them `a`, `b`, `c` and `f` stand for anything,
`n` and `m` for numbers, `x` for an array, `s` for a sequence, and `v` for a number or an array.
`size` is a number that is the same on every trip and in every thread, and `test` a condition.
A word in capitals is filled with each of `patterns.replacements`. `;` parts alternatives.
"""

from itertools import product

# Any word of the first group may stand where one of the second belongs.
WORDS = [
    ("<", "<=", "wrong_comparison/strict", 1),
    (">", ">=", "wrong_comparison/strict", 1),
    ("<=", "<", "wrong_comparison/loose", 1),
    (">=", ">", "wrong_comparison/loose", 1),
    ("< <= > >= == !=", "< <= > >= == !=", "wrong_comparison", 2.5),
    ("and && all", "or || any", "wrong_operator/all", 1),
    ("or || any", "and && all", "wrong_operator/any", 1),
    ("+ += -=", "- -=", "wrong_sign/added", 1.5),
    ("- -=", "+ +=", "wrong_sign/subtracted", 1.5),
    ("/ /=", "// //=", "true_division", 0.5),
    ("// //=", "/ /=", "rounded_down/fraction", 1),
    ("// / //= /=", "% %=", "wrong_operator/quotient", 2),
    ("% %=", "// / //= /=", "wrong_operator/remainder", 2),
    ("+ +=", "* *=", "wrong_operator/sum", 2.5),
    ("* *=", "+ += // / /= **", "wrong_operator/product", 2.5),
    ("// / /=", "* *=", "wrong_operator/division", 2.5),
    ("^ & | << >> **", "^ & | << >> ** *", "wrong_operator", 3),
    ("*", "@", "wrong_operator/elementwise", 2),
    ("@ dot matmul", "* multiply", "wrong_operator/matrices", 2),
    ("min minimum argmin fminf", "max maximum argmax fmaxf", "wrong_function/smallest", 1.5),
    ("max maximum argmax fmaxf", "min minimum argmin fminf sum", "wrong_function/largest", 1.5),
    ("mean average", "sum median max min", "wrong_function/mean", 1.5),
    ("sum", "mean max prod", "wrong_function/sum", 1.5),
    ("floor int trunc", "ceil round rint", "rounded_down/fraction", 1.5),
    ("ceil round rint", "floor ceil rint", "wrong_function/rounding", 1.5),
    ("empty ones empty_like ones_like", "zeros zeros_like", "start_value/array", 1),
    ("reshape", "transpose", "reshaped", 1.5),
    ("tile", "repeat", "wrong_function/tile", 1.5),
    ("repeat", "tile", "wrong_function/repeat", 1.5),
    ("asarray ravel", "array flatten", "no_copy", 2),
    ("flip fliplr flipud", "flip fliplr flipud", "wrong_order/flip", 2),
    ("True False", "True False", "wrong_number", 2),
    ("full same valid F C", "full same valid C F", "wrong_function", 2),
    ("__syncwarp", "__syncthreads", "missing_barrier/warp", 0),
    ("row_major col_major", "row_major col_major", "fragment_order", 0.5),
    ("mem_row_major mem_col_major", "mem_row_major mem_col_major", "fragment_order", 0.5),
    ("int half", "float", "integer_sum", 1),
    ("uint8 int8 int16 float16", "int32 float64", "narrow_operands/type", 1),
    ("int8 uint8", "int8 uint8", "narrow_operands/type", 1.5),
    ("break", "continue", "loop_exit", 0.5),
]

SIGNS = "+", "-", "*", "/", "//", "%", "**"
RULES = [
    ("n // m", "(n + m - 1) // m", "rounded_down", 0.2),
    ("n // m + 1; 1 + n // m", "(n + m - 1) // m", "rounded_up/always", 0.5),
    ("(n + m - 1) // m; (n - 1) // m + 1; -(-n // m)", "n // m", "rounded_up", 1.5),
    ("(n + 1) // m", "n // m", "rounded_up", 1),
    ("m - n % m", "(m - n % m) % m", "no_remainder/whole", 0.5),
    ("(a + 1) // b", "a // b + 1", "brackets/left", 1.5),
    ("a - 1", "a", "off_by_one/less", 1),
    ("a + 1; 1 + a", "a", "off_by_one/more", 1),
    ("v", "v + 1", "off_by_one/small", 2.2),
    ("v", "v - 1", "off_by_one/large", 2.2),
    ("n * m; m * n", "(n - 1) * m + 1", "span", 2),
    ("size", "(size - 1) * SIZE + 1", "span/missing", 3.7),
    ("a + b; b + a; a - b", "a", "extra_term", 2.5),
    ("a * b; b * a; a / b; a // b; a % b; a ** b", "a", "extra_term/factor", 2.5),
    ("a and b; b and a; a or b; b or a", "a", "extra_term/test", 2.5),
    ("-a", "a", "wrong_sign/negated", 2),
    ("a - b", "b - a", "wrong_sign/reversed", 2.5),
    ("a / b", "b / a", "wrong_order/division", 2.5),
    ("a // b", "b // a", "wrong_order/division", 3),
    ("n", "NUMBER", "wrong_variable", 2.5),
    ("x", "ARRAY", "wrong_variable", 2.2),
    ("v", "v + NUMBER; v - NUMBER", "missing_term", 3.7),
    ("v", "v + INDEX * SIZE", "missing_term", 4.3),
    ("n", "n - SIZE // 2; n + SIZE // 2", "missing_term", 4.5),
    ("size", "size + SIZE - 1; size - SIZE + 1", "missing_term/halo", 3),
    ("size", "size + 2; size - 2", "missing_term/two", 2.7),
    ("size", "size + 3; size + 4; size - 3; size - 4", "missing_term/constant", 4),
    ("n", "n + 2 * SIZE", "missing_term", 5),
    ("v", "v * SIZE", "missing_factor", 3.5),
    ("v", "v // SIZE", "missing_factor/division", 4.5),
    ("n // m", "n // m % SIZE", "no_remainder/quotient", 1.5),
    ("v", "v % SIZE", "no_remainder", 4.5),
    ("v", "2 * v", "missing_factor/small", 3),
    ("n", "4 * n", "missing_factor/small", 4),
    ("n", "n // 32", "missing_factor/warp", 4),
    ("v", "v // 2", "missing_factor/large", 4),
    ("n", "SIZE - 1 - n", "wrong_order/index", 5),
    ("SIZE - 1 - n", "n", "wrong_order/index", 1.5),
    ("n", "max(n, 0)", "not_clamped/low", 3.2),
    ("test", "test and INSIDE; test or OUTSIDE", "guard", 2.5),
]
for p, q in product(SIGNS, repeat=2):
    if {p, q} not in ({"+"}, {"*"}, {"+", "-"}) or p == "-":  # the others change nothing
        RULES += [
            (f"(a {p} b) {q} c", f"a {p} (b {q} c)", "brackets/left", 2.5),
            (f"a {p} (b {q} c)", f"(a {p} b) {q} c", "brackets/right", 2.5),
            (f"(a {p} b) {q} c", f"(a {q} c) {p} b", "brackets/left", 2.7),
            (f"a {p} (b {q} c)", f"b {q} (a {p} c)", "brackets/right", 2.7),
        ]

PYTHON_RULES = [
    ("s", "SEQUENCE", "wrong_variable", 2.5),
    ("a @ b", "b @ a", "wrong_order/matrices", 2.5),
    ("a.T", "a", "extra_term/step", 3),
    ("f(a); f(a, b); f(b, a); a.f(); a.f(b); a.f(b, c)", "a", "extra_term/step", 3),
    ("not a", "a", "wrong_comparison", 2),
    ("test", "not test", "wrong_comparison", 3),
    ("-n", "-n or None", "minus_zero", 1),
    ("[a] * n; n * [a]", "[a for _ in range(n)]", "no_copy/repeated", 1),
    ("np.pad(x, n)", "np.pad(x, [(0, 0), (0, 0), (n, n), (n, n)])", "padded_all_axes", 1),
    ("range(a)", "range(0, a, SIZE)", "loop_limit/step", 3.5),
    ("range(a, b)", "range(a, b, SIZE)", "loop_limit/step", 3),
    ("np.flip(a); np.rot90(a, 2)", "a", "wrong_order/reversed", 1.8),
    ("a.astype(b)", "np.rint(a).astype(b)", "truncated", 2),
    ("a.astype(b)", "np.clip(a, 0, 255).astype(b)", "not_clamped/cast", 2),
    ("a.astype(b); a.astype(b, c)", "a", "integer_sum/cast", 2.5),
    ("a.T", "a.transpose(ORDER); a.swapaxes(-1, -2)", "wrong_order/all_axes", 2.5),
    ("x", "x.T; x.swapaxes(-1, -2)", "wrong_order/missing", 3.3),
    ("x", "x.transpose(ORDER); np.moveaxis(x, AXIS, AXIS_2)", "wrong_order/missing", 5),
    ("x", "x[..., ::-1, ::-1]; x[..., ::-1]; x[::-1]; x[..., ::-1, :]", "wrong_order/turn", 3.3),
    ("x", "x[:, ::-1]; x[::-1, ::-1]; x[..., ::-1, ::-1, ::-1]", "wrong_order/turn", 4),
    ("x", "x.copy()", "no_copy", 2.8),
    ("x", "x.astype(float)", "narrow_operands", 3),
    ("x", "x[:, None]; x[:, None, None]; x[:, None, None, None]", "broadcast", 3.3),
    ("x", "x[..., None]; x[..., None, None]", "broadcast", 3.7),
    ("x", "x.sum(); x.sum(AXIS)", "missing_step/sum", 4),
    ("x", "np.maximum(x, 0)", "not_clamped/low", 3.5),
    ("x", "x + ARRAY; x - ARRAY", "missing_term", 4.2),
    ("x", "x * ARRAY", "missing_factor", 4.2),
    ("x", "x / ARRAY; x / SIZE", "missing_factor/division", 4.2),
    ("v", "np.sqrt(v); v ** 2", "missing_step/power", 4),
    ("v", "abs(v)", "missing_step/sign", 3.7),
    ("v", "np.rint(v); np.ceil(v); np.floor(v)", "missing_step/rounding", 4),
    ("s", "list(s)[::-1]", "wrong_order/backwards", 3),
]
for p in "+", "-", "*", "/":
    PYTHON_RULES += [
        (f"f(a) {p} b", f"f(a {p} b)", "brackets/after", 2.5),
        (f"f(a {p} b)", f"f(a) {p} b", "brackets/before", 2.5),
        (f"f(a, c) {p} b", f"f(a {p} b, c)", "brackets/after", 2.5),
        (f"f(a {p} b, c)", f"f(a, c) {p} b", "brackets/before", 2.5),
    ]

# The functions that often lack a keyword argument, its name, and its values.
ALONG_AXES = "flip|sum|max|min|mean|argmax|diff|norm|prod|stack|concatenate|any|all"
KEYWORDS = [
    (f"{ALONG_AXES}|repeat|roll", "axis", "0 1 2 3 -1 (-2,-1) (0,1) (1,2) (1,2,3) (0,2,3)"),
    ("sum|max|min|mean|norm", "axis", "1,keepdims=True -1,keepdims=True (-2,-1),keepdims=True"),
    ("sum|max|min|mean|norm", "keepdims", "True"),
    ("zeros|empty|full|array|asarray|sum|einsum|\\w+_like", "dtype", "float"),
    ("meshgrid", "indexing", "'ij'"),
]
