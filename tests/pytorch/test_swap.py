import copy
import pickle

import numpy as np
import pytest

import convlab
from tests.nets.test_resnet import by_taps

torch = pytest.importorskip("torch")
nn, F, pytorch = torch.nn, torch.nn.functional, convlab.pytorch
pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")


class Standardised(nn.Conv2d):
    def forward(self, x):
        return F.conv2d(F.pad(x, (0, 1, 0, 1)), self.weight - self.weight.mean(), stride=2)


def mixed_model():
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Conv2d(4, 6, (3, 2), (2, 1), (1, 2), (1, 2), groups=2),
        nn.ReLU(inplace=True),
        nn.Conv2d(6, 6, (2, 4), padding="same", groups=6, bias=False),
        nn.ConvTranspose2d(6, 4, (3, 2), (2, 3), (1, 0), (1, 2), groups=2),
        nn.ConvTranspose2d(4, 4, 2, 1, 1, output_padding=2, dilation=3),
        nn.Conv2d(4, 3, (3, 4), padding="same", padding_mode="reflect"),
        nn.Conv2d(3, 3, 3, 2, (1, 2), padding_mode="circular"),
        nn.utils.parametrizations.weight_norm(nn.Conv2d(3, 3, 3, 1, 1, padding_mode="replicate")),
        Standardised(3, 2, 3, bias=False),
    )


def results(model, x):
    x = x.clone().requires_grad_()
    y = model(x)
    return [y, *torch.autograd.grad(y.square().sum(), [x, *model.parameters()])]


@pytest.mark.parametrize("shape", [(2, 4, 7, 9), (4, 7, 9)], ids=str)
@pytest.mark.parametrize("algorithm", ["auto", "fft", by_taps])
def test_a_swapped_models_outputs_and_gradients_are_pytorchs(algorithm, shape):
    model, x = mixed_model().double(), torch.randn(shape, dtype=torch.float64)
    right, parameters = results(model, x), list(model.parameters())
    assert pytorch.swap(model, algorithm=algorithm) is model
    assert all(a is b for a, b in zip(parameters, model.parameters(), strict=True))
    torch.testing.assert_close(results(model, x), right)


def test_the_function_really_does_the_work_until_it_is_swapped_back():
    def doubled(x, w):
        return 2 * by_taps(x, w)

    layer, x = nn.Conv2d(2, 3, 3, bias=False), torch.randn(1, 2, 5, 6)
    y, dx, dw = results(layer, x)
    torch.testing.assert_close(results(pytorch.swap(layer, doubled), x), [2 * y, 4 * dx, 4 * dw])
    assert torch.equal(pytorch.swap(layer, None)(x), y)


def test_a_copy_of_a_swapped_model_has_its_own_weights():
    layer, x = pytorch.swap(nn.Conv2d(2, 3, 3, bias=False)), torch.randn(1, 2, 5, 6)
    for twin in copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)):
        nn.init.zeros_(twin.weight)
        assert not twin(x).any() and layer(x).any()


def test_winograd_takes_the_layers_that_it_can():
    model, x = mixed_model(), torch.randn(2, 4, 7, 9)
    right = results(model, x)
    with pytest.warns(UserWarning, match="does not take every layer"):
        torch.testing.assert_close(results(pytorch.swap(model, "winograd"), x), right)
    with pytest.raises(convlab.ShapeError, match="only a 3x3"):
        pytorch.conv2d(x, model[0].weight, groups=2, algorithm="winograd")


def test_gradients_of_gradients():
    shapes = (1, 2, 4, 3), (2, 1, 2, 2), (2,)
    tensors = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    for function in pytorch.conv2d, pytorch.conv_transpose2d:
        assert torch.autograd.gradgradcheck(
            lambda *a, f=function: f(*a, stride=(2,), padding=1, groups=2), tensors, fast_mode=True
        )


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.int64])
@pytest.mark.parametrize("last", ["", "x", "w"])
def test_the_type_and_the_format_are_pytorchs(dtype, last):
    x, w = (
        torch.randint(-2, 3, shape).to(
            dtype, memory_format=torch.channels_last if name == last else torch.contiguous_format
        )
        for name, shape in {"x": (2, 3, 5, 6), "w": (4, 3, 2, 3)}.items()
    )
    y = pytorch.conv2d(x, w)
    torch.testing.assert_close(y, F.conv2d(x, w), check_stride=dtype != torch.int64)


def test_autocast():
    layer, x = nn.Conv2d(2, 3, 3), torch.randn(1, 2, 5, 6)
    with torch.autocast("cpu"):
        right, ours = results(layer, x), results(pytorch.swap(layer), x)
    torch.testing.assert_close(ours, right, atol=0.2, rtol=0.05)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: pytorch.conv2d(x, np.ones((1, 2, 1, 1))), "takes tensors"),
        (lambda x: pytorch.conv2d(x, x.double()), "one type"),
        (lambda x: pytorch.conv2d(x[0, 0], x), "4 axes"),
        (lambda x: pytorch.conv2d(x, x, torch.ones(3)), "bias"),
        (lambda x: pytorch.swap(nn.Linear(2, 2)), "no Conv2d"),
        (lambda x: pytorch.swap(nn.Conv2d(2, 2, 1), "im2cole"), "im2cole"),
        (lambda x: pytorch.swap(x), "torch.nn.Module"),
    ],
)
def test_bad_arguments_are_explained(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(torch.ones(1, 2, 3, 3))


@pytest.mark.gpu
@pytest.mark.parametrize("memory", [torch.contiguous_format, torch.channels_last], ids=str)
def test_a_swapped_model_on_the_gpu(memory):
    if not torch.cuda.is_available():
        pytest.skip("This PyTorch was built without CUDA.")
    model, x = mixed_model(), torch.randn(2, 4, 7, 9)
    right = results(model, x)
    ours = results(pytorch.swap(model).to("cuda", memory_format=memory), x.cuda())
    assert all(tensor.is_cuda for tensor in ours)
    torch.testing.assert_close(ours, right, check_device=False, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("kind", [nn.Conv2d, nn.ConvTranspose2d])
@pytest.mark.parametrize("wrapped_first", [True, False])
def test_a_forward_that_was_set_on_the_layer_stays(kind, wrapped_first):
    layer, x = kind(2, 3, 3, bias=False), torch.randn(1, 2, 5, 6)
    y = layer(x)
    if not wrapped_first:
        pytorch.swap(layer)
    inner = layer.forward
    layer.forward = lambda x: 3 * inner(x)
    torch.testing.assert_close(pytorch.swap(layer, lambda *a: 2 * by_taps(*a))(x), 6 * y)
    assert torch.equal(pytorch.swap(layer, None)(x), 3 * y)


@pytest.mark.parametrize("kind", [nn.Conv2d, nn.ConvTranspose2d, Standardised])
def test_a_data_parallel_replica_uses_its_own_weights(kind):
    layer, x = pytorch.swap(kind(2, 3, 3, bias=False)), torch.randn(1, 2, 5, 6)
    replica = layer._replicate_for_data_parallel()
    replica.weight, replica.bias = torch.zeros_like(layer.weight), None
    assert not replica(x).any() and layer(x).any()


@pytest.mark.parametrize("algorithm", ["naive", "im2col", "fft", "cuda_sim", by_taps])
def test_output_padding_that_no_window_reaches(algorithm):
    layer = nn.ConvTranspose2d(2, 3, 3, stride=3, output_padding=(2, 1)).double()
    x = torch.randn(2, 2, 4, 5, dtype=torch.float64)
    right = results(layer, x)
    torch.testing.assert_close(results(pytorch.swap(layer, algorithm), x), right)
