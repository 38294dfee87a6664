"""Python's habits in CUDA C: a plain sentence comes first, with the line marked HERE."""

import numpy as np
import pytest

from convlab import KernelError, simulate

HEAD = "__global__ void k(const float* x, float* y, int n) {\n    int t = threadIdx.x;\n"


def fault_of(body):
    with pytest.raises(KernelError) as caught:
        simulate(f"{HEAD}{body}\n}}", "k", 1, 4, (np.ones(9, "f4"), np.ones(9, "f4"), 2))
    return caught.value


@pytest.mark.parametrize(
    ("body", "line", "words"),
    [
        ("y[t] = x[0, t, n];", 3, "one index between [ and ]"),
        ("__shared__ float s[4][4];\ns[t, 0] = 1;", 4, "one index between [ and ]"),
        ("int row = t // n;\n\n// then\nint column = t % n;", 3, "// starts a comment"),
        ("y[t // 2] = 1;", 3, "// starts a comment"),
        ("if ((t + 1) // n < 2) {\ny[t] = 1;\n}", 3, "// starts a comment"),
        ("int a = t // n, b = t % n;  // row, column\ny[a] = b;", 3, "// starts a comment"),
        ("y[t] = t // n;\ny[t] += 1;", 3, "// starts a comment"),
        ("# the thread's own cell\ny[t] = 1;", 3, "comment starts with //"),
        ("    # if it is inside\ny[t] = 1;", 3, "comment starts with //"),
        ("y[t] = 1;  # 1) store it", 3, "comment starts with //"),
        ('printf("%d\n", t);', 3, 'r"""'),
        ("y[t] = (x[t] + 1;", 3, "The ( on line 3 is never closed"),
        ("y[t] = x[t + 1;", 3, "The [ on line 3 is never closed"),
        ("y[t] = x[t]);", 3, "The ) on line 3 closes nothing"),
        ("y[t] = 1;\n}", 5, "The } on line 5 closes nothing"),
        ("    if (t) {\n        y[t] = 1;", None, "The { on line 3 is never closed"),
        ("extern float s[];\ns[t] = 1;", 4, "__shared__"),
        ("for i in range(3):\n  y[t] = i;", 3, "for (int i = 0;"),
        ("y[t] = x[t] ** 2;", 3, "no ** for powers"),
        ("y[t] = x.shape[0];", 3, "Pass the sizes"),
        ("y[0:n] = 1;", 3, "no slices"),
    ],
)
def test_the_sentence_comes_first(body, line, words):
    error = fault_of(body)
    assert (error.kind, error.line) == ("compile", line), str(error)
    assert words in str(error).split("\n")[0]


def test_the_compilers_message_follows():
    assert "\n  The compiler says: expected ';'" in str(fault_of("int a = t // n;\nint b;"))


def test_a_forgotten_shared():
    error = fault_of("float tile[4];\ntile[t] = x[t];\n__syncthreads();\ny[t] = tile[3 - t];")
    assert error.kind == "uninitialized"
    assert "declare it __shared__" in str(error)


@pytest.mark.parametrize(
    "body",
    [
        "y[t] = 1  // the value (a float)\n",
        "#pragma unroll\nfor (;;) y[t ? 1 : 2] = z;  // # of cells",
        "y[t] = x[t] * z;  // was t // 2;",
        "float a[4]; a[t] = 1;\ny[t] = a[3 - t];",
    ],
)
def test_other_mistakes_get_no_such_sentence(body):
    assert not any(words in str(fault_of(body)) for words in ("In C", "C has", "__shared__"))


def test_commas_that_are_c():
    source = """__global__ void k(int* y) {
        int a = 1, b = 2;
        auto [c, d] = make_int2(a, b);
        y[min(0, c)] = [a, b] { return a + b; }() + d;
    }"""
    y = np.zeros(1, np.int32)
    simulate(source, "k", 1, 1, (y,))
    assert y == 5
