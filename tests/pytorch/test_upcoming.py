"""While one layer's kernel compiles, those of the layers after it should too."""

import numpy as np
import pytest

from convlab.core.parsing import conv_spec

torch = pytest.importorskip("torch")

from convlab.pytorch import swap, upcoming  # noqa: E402


def test_the_inputs_of_a_residual_block_with_a_gate_are_foreseen(monkeypatch):
    def conv(C, K, R, stride=1, bias=False):
        return torch.nn.Conv2d(C, K, R, stride, R // 2, bias=bias)

    monkeypatch.setattr(upcoming.os, "cpu_count", lambda: 16)
    gate, shortcut = [conv(16, 4, 1, bias=True), conv(4, 16, 1, bias=True)], conv(8, 32, 1, 2)
    swap(
        torch.nn.ModuleList([conv(8, 16, 1), conv(16, 16, 3, 2), *gate, conv(16, 32, 1), shortcut])
    )
    first = conv_spec((5, 8, 20, 12), (16, 8, 1, 1), 1, 0, 1, 1)
    calls = upcoming.upcoming_calls(first, ["backward_filter"], "NHWC", True, np.dtype("float16"))
    assert [(operation, problem.spec.input_shape) for operation, problem in calls] == [
        ("forward", (5, 20, 12, 16)),
        ("forward", (5, 1, 1, 16)),
        ("forward", (5, 1, 1, 4)),
        ("forward", (5, 10, 6, 16)),
        ("forward", (5, 20, 12, 8)),
        ("backward_filter", (5, 20, 12, 8)),
    ]
