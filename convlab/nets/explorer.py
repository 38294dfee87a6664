"""`nets.explore`: run a network on a photo, and open what each layer did."""

from collections.abc import Sequence
from typing import Any

from convlab.core.arrays import as_numpy
from convlab.core.layouts import Array
from convlab.core.modules import is_module
from convlab.core.tensors import is_tensor
from convlab.nets.layers import Conv, Pool
from convlab.nets.photos import prepare
from convlab.nets.resnet import ResNet
from convlab.ops import AlgorithmLike
from convlab.viz import photo as sample_photo
from convlab.viz.conv.problem import from_arrays
from convlab.viz.network.explorer import NetworkExplorer
from convlab.viz.network.record import LayerRecord, LayerSum, ReceptiveField, convolution_kind
from convlab.viz.tables import as_bytes


def explore(
    model: Any,
    photo: Any = None,
    *,
    algorithm: AlgorithmLike = "auto",
    layer: str | int | None = None,
    select: Sequence[int] | None = None,
) -> NetworkExplorer:
    """Every layer of a network. Click a cell of any map for its receptive field and its sum.

    model      from `nets.load`, or a PyTorch model
    photo      a path, an upload or an image; or a prepared (N, C, H, W) batch, whose first is shown
    algorithm  for a network from `nets.load`
    layer      the name or the number of the layer that is open at first
    select     the cell that is chosen at first: (channel, row, column)
    """
    if not isinstance(model, ResNet) and not is_module(model):
        raise TypeError(
            f"model must come from nets.load, or be a PyTorch module, not {type(model).__name__}."
        )
    if is_tensor(photo) and photo.ndim == 3 and len(photo) in (1, 3):  # as a Dataset gives it
        photo = photo[None]
    if getattr(photo, "ndim", 0) == 4:
        x = as_numpy("photo", photo[:1])
    else:
        recipe = getattr(model, "pretrained_cfg", {})  # as timm's models have
        photo = sample_photo(1) if photo is None else photo
        x = model.prepare(photo) if isinstance(model, ResNet) else prepare(photo, recipe)
    if isinstance(model, ResNet):
        name, layers = model.name, _record(model, x, algorithm)
    elif algorithm != "auto":
        raise ValueError("A PyTorch model gets its algorithm from pytorch.swap(model, algorithm).")
    else:
        from convlab.nets.torch_layers import record  # which needs PyTorch

        name, layers = type(model).__name__, record(model, x)
    shown = x[0].transpose(1, 2, 0) if x.shape[1] == 3 else x[0].mean(0)
    return NetworkExplorer(name, layers, as_bytes(shown), layer, select)


def _record(net: ResNet, x: Array, algorithm: AlgorithmLike) -> list[LayerRecord]:
    records, fields = [], {id(x): ReceptiveField.of_input(*x.shape[2:])}

    def watch(layer: Conv | Pool, x: Array, residual: Array, y: Array) -> None:
        if isinstance(layer, Pool):
            kind, flops, weights, behind = layer.function.__name__.replace("_", " "), 0, 0, None
            seen = fields[id(x)].through_function(layer.function)
        else:
            settings = {"stride": layer.stride, "padding": layer.padding, "groups": layer.groups}
            problem = from_arrays(x, layer.w, layer.bias, False, "zeros", **settings)
            spec = problem.spec
            kind, seen = convolution_kind(spec), fields[id(x)].through_convolution(spec)
            flops, weights = 2 * y.size * spec.terms_per_output, layer.w.nbytes + layer.bias.nbytes
            if residual is not None:
                kind, seen = f"{kind}, add", seen.joined(fields[id(residual)])
                residual = residual[0]
            behind = LayerSum(layer.name, problem, layer.relu, residual)
        fields[id(y)] = seen
        costs = flops, weights, y.nbytes
        records.append(
            LayerRecord(layer.name, kind, x.shape[1:], y.shape[1:], *costs, y[0], seen, behind)
        )

    net(x, algorithm, watch=watch)
    return records
