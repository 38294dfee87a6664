"""The operators under PyTorch's own checks, under torch.compile, and in training on a GPU."""

import copy
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import convlab

torch = pytest.importorskip("torch")
nn, LAST, pytorch = torch.nn, torch.channels_last, convlab.pytorch

from tests.pytorch.test_swap import mixed_model, results  # noqa: E402

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("name", ["convolution", "input_gradient", "weight_gradient"])
def test_opcheck(name, transposed, device):
    shapes = (2, 4, 7, 6), (4, 2, 3, 2), (2, 4, 14, 7) if transposed else (2, 4, 4, 5), (4,)
    x, w, y, bias = (torch.randn(shape, device=device, requires_grad=True) for shape in shapes)
    tensors = (x, w, None, bias) if name == "convolution" else (x, w, y, None)
    settings = transposed, (2, 1), (1, 1, 0, 0), (int(transposed), 0), (1, 1), 2, transposed
    arguments = *tensors, *settings, (False, False), False, "auto"
    torch.library.opcheck(getattr(torch.ops.convlab, name).default, arguments)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_swapped_model_compiles_to_one_graph_of_convlabs_operators(dynamic):
    model, x, graphs = mixed_model(), torch.randn(2, 4, 7, 9), []
    right = results(model, x)

    def backend(graph, inputs):
        graphs.append([str(node.target) for node in graph.graph.nodes])
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    compiled = torch.compile(pytorch.swap(model), backend=backend, fullgraph=True, dynamic=dynamic)
    torch.testing.assert_close(results(compiled, x), right)
    assert [graph.count("convlab.convolution") for graph in graphs] == [8]


def test_a_compiled_layer_under_autocast_gives_what_the_eager_one_does():
    layer, x = (
        pytorch.swap(nn.Conv2d(4, 6, 3, 2, 1)),
        torch.randn(2, 4, 7, 9).to(memory_format=LAST),
    )
    compiled = torch.compile(layer, backend="aot_eager", fullgraph=True)
    with torch.autocast("cpu"):
        torch.testing.assert_close(results(compiled, x), results(layer, x), rtol=0, atol=0)


def test_an_exported_model_and_one_in_inference_mode_run():
    model, x = pytorch.swap(nn.Sequential(nn.Conv2d(4, 6, 3))), torch.randn(2, 4, 7, 9)
    right, program = results(model, x), torch.export.export(model, (x,))
    torch.testing.assert_close(results(program.module(), x), right)
    with torch.inference_mode():
        compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
        torch.testing.assert_close(compiled(x), right[0])


def test_a_function_of_ones_own_runs_outside_the_graph():
    def doubled(x, w):
        return 2 * convlab.conv2d(x, w)

    layer, x = nn.Conv2d(2, 3, 3, bias=False), torch.randn(1, 2, 5, 6)
    y = layer(x)
    compiled = torch.compile(nn.Sequential(pytorch.swap(layer, doubled)), backend="aot_eager")
    torch.testing.assert_close(compiled(x), 2 * y)


def test_a_model_on_the_meta_device_gives_shapes():
    layer = pytorch.swap(nn.Conv2d(2, 3, 3, stride=2, device="meta"))
    assert layer(torch.empty(4, 2, 9, 7, device="meta")).shape == (4, 3, 4, 3)


def small_network():
    """A stem, and dense, grouped, depthwise, strided and transposed layers."""
    torch.manual_seed(0)
    layers = [
        nn.Conv2d(3, 48, 7, 2, 3, bias=False),
        nn.Conv2d(48, 48, 3, 2, 1, groups=2),
        nn.Conv2d(48, 64, 1),
        nn.Conv2d(64, 64, 5, 1, 2, groups=64),
        nn.ConvTranspose2d(64, 64, 2, 2),
        nn.Conv2d(64, 128, 3, 2, 1),
    ]
    x = torch.randn(16, 3, 64, 80, device="cuda").to(memory_format=LAST)
    return nn.Sequential(*layers).to("cuda", memory_format=LAST), x


def step(model, x, dtype):
    with torch.autocast("cuda", dtype, enabled=dtype != torch.float64, cache_enabled=False):
        y = model(x)
    return [y.detach(), *torch.autograd.grad(y.double().square().sum(), [*model.parameters()])]


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("dtype", "compiled"), [(torch.float16, False), (torch.bfloat16, False), (torch.bfloat16, True)]
)
def test_under_autocast_the_gradients_are_as_near_to_float64_as_pytorchs(dtype, compiled):
    stock, x = small_network()
    exact = step(copy.deepcopy(stock).double(), x.double(), torch.float64)
    swapped = pytorch.swap(copy.deepcopy(stock))
    ours = step(torch.compile(swapped, fullgraph=True) if compiled else swapped, x, dtype)
    for found, theirs, right in zip(ours, step(stock, x, dtype), exact, strict=True):
        assert found.dtype == theirs.dtype
        assert (found - right).norm() <= 1.2 * (theirs - right).norm()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize(("size", "taps", "groups"), [(1, 1, 1), (9, 1, 1), (9, 3, 8), (9, 3, 64)])
def test_under_autocast_whole_numbers_get_exact_gradients(size, taps, groups, compiled, device):
    """At size 1 the layer is a squeeze-and-excitation gate, whose bias takes a route of its own."""
    torch.manual_seed(0)
    layer = nn.Conv2d(64, 64, taps, 1, taps // 2, groups=groups).to(device, memory_format=LAST)
    for parameter in layer.parameters():
        parameter.data.random_(-1, 2)
    x, dy = torch.randint(-1, 2, (2, 40, size, size, 64), device=device).permute(0, 1, 4, 2, 3)
    exact, layer, found = copy.deepcopy(layer).double(), pytorch.swap(layer), []
    if compiled:
        torch.compiler.reset()
        backend = "inductor" if device == "cuda" else "aot_eager"
        layer = torch.compile(layer, backend=backend, fullgraph=True)
    for model, dtype in (exact, torch.float64), (layer, torch.float16):
        image = x.to(dtype).requires_grad_()
        with torch.autocast(device, torch.float16):
            y = model(image)
        found.append([y, *torch.autograd.grad(y, [image, *model.parameters()], dy.to(dtype))])
    torch.testing.assert_close(*found, rtol=0, atol=1e-6, check_dtype=False)


@pytest.mark.gpu
def test_a_step_can_be_replayed_from_a_cuda_graph():
    model, x = small_network()
    graph = torch.cuda.CUDAGraph()
    step(pytorch.swap(model), x, torch.bfloat16)
    with torch.cuda.graph(graph):
        replayed = step(model, x, torch.bfloat16)
    x.normal_()
    graph.replay()
    torch.testing.assert_close(replayed, step(model, x, torch.bfloat16), rtol=0, atol=0)


@pytest.mark.gpu
def test_threads_that_meet_a_new_kernel_together():
    def work(width):
        x, w = (torch.ones(shape, device="cuda") for shape in [(1, 5, 9, width), (3, 5, 2, 2)])
        start.wait(timeout=60)
        return all(bool((pytorch.conv2d(x, w) == 20).all()) for _ in range(3))

    start = threading.Barrier(4)
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, [width for width in range(31, 37) for _ in range(4)]))
