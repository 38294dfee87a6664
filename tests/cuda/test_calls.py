"""A repeated call skips its checks and its planning, and must give what the first one would."""

from unittest.mock import patch

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import convlab
from convlab.core.tensors import cupy_stream
from convlab.cuda import gpu
from convlab.cuda.device import require_cupy

pytestmark = pytest.mark.gpu


def whole_numbers(seed, *shapes, dtype=np.float16):
    rng = np.random.default_rng(seed)
    return [rng.integers(-1, 2, shape).astype(dtype) for shape in shapes]


def all_four(x, w, dy, bias):
    options = {"stride": 2, "padding": 1, "layout": "NHWC"}
    return [
        convlab.conv2d(x, **options, bias=bias, w=w),
        convlab.conv2d_backward_data(dy, w, tuple(x.shape), **options),
        convlab.conv2d_backward_filter(x, dy, tuple(w.shape), **options),
        convlab.conv_transpose2d(dy, w, bias, **options),
    ]


SHAPES = (3, 12, 10, 64), (64, 3, 3, 64), (3, 6, 5, 64), (64,)


@pytest.fixture(params=["cupy", "torch"])
def moves(request):
    """To the GPU, and back."""
    if request.param == "cupy":
        return require_cupy().asarray, require_cupy().asnumpy
    torch = pytest.importorskip("torch")
    return lambda array: torch.tensor(array).cuda(), lambda tensor: tensor.cpu().numpy()


def test_new_values_get_new_results_with_no_new_plan(moves):
    there, back = moves
    first = all_four(*map(there, whole_numbers(0, *SHAPES)))
    with patch.object(gpu, "prepared", side_effect=AssertionError):
        second = all_four(*map(there, whole_numbers(1, *SHAPES)))
    for seed, results in enumerate([first, second]):
        for result, right in zip(results, all_four(*whole_numbers(seed, *SHAPES)), strict=True):
            assert_array_equal(back(result), right, strict=True)


@pytest.mark.parametrize(
    "call",
    [
        lambda x, w: convlab.conv2d(x, w, flip=True),
        lambda x, w: convlab.conv2d(x, w, padding=1, padding_mode="reflect"),
        lambda x, w: convlab.conv2d(x, w, w[:, 0, 0, 0]),
        lambda x, w: convlab.conv2d(x, w, algorithm="im2col"),
        lambda x, w: convlab.conv2d(x[0, 0], w[0, 0]),
        lambda x, w: convlab.conv2d(x, w.double() if hasattr(w, "double") else w.astype(float)),
    ],
)
def test_calls_that_need_more_than_the_plan(moves, call):
    there, back = moves
    for seed in range(2):
        arrays = whole_numbers(seed, (2, 3, 5, 6), (4, 3, 2, 3), dtype=np.float32)
        assert_array_equal(back(call(*map(there, arrays))), call(*arrays), strict=True)


def test_one_array_passed_twice_and_then_two(moves):
    there, back = moves
    a, b = whole_numbers(0, (2, 3, 5, 6), (2, 3, 5, 6), dtype=np.float32)
    same = there(a)
    assert_array_equal(back(convlab.conv2d(same, same)), convlab.conv2d(a, a))
    assert_array_equal(back(convlab.conv2d(same, there(b))), convlab.conv2d(a, b))


def test_settings_and_integers_are_still_checked(moves):
    there, _ = moves
    ones = np.ones((3, 3), np.int64)
    convlab.conv2d(there(ones), there(ones))
    with pytest.raises(OverflowError):
        convlab.conv2d(there(ones << 40), there(ones << 40))
    convlab.conv2d(there(ones / 1), there(ones / 1), stride=1)
    with pytest.raises(convlab.ShapeError, match="must be an integer"):
        convlab.conv2d(there(ones / 1), there(ones / 1), stride=True)


@pytest.mark.parametrize("library", ["cupy", "torch"])
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_capture_in_a_graph_of_pytorchs(library, dtype):
    cupy, torch = require_cupy(), pytest.importorskip("torch")
    tensors = [torch.tensor(array).cuda() for array in whole_numbers(0, *SHAPES, dtype=dtype)]
    arrays = tensors if library == "torch" else [cupy.asarray(tensor) for tensor in tensors]
    if dtype == np.float16:  # and float32 may meet its kernels for the first time in the capture
        all_four(*arrays)
    graph = torch.cuda.CUDAGraph()
    with (
        torch.cuda.graph(graph),
        cupy_stream(torch.cuda.current_stream()),
    ):
        results = all_four(*arrays)
    later = whole_numbers(1, *SHAPES, dtype=dtype)
    for tensor, values in zip(tensors, later, strict=True):
        tensor.copy_(torch.tensor(values))
    graph.replay()
    for result, right in zip(results, all_four(*later), strict=True):
        assert_array_equal(cupy.asarray(result).get(), right, strict=True)
