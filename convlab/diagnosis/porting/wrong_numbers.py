"""A step whose numbers are prepared wrongly: a photo's pixels, too few bits, int8's scales."""

from collections.abc import Iterator

import numpy as np

from convlab.core.layouts import Array
from convlab.diagnosis.porting.graph import CONVOLUTIONS
from convlab.diagnosis.porting.stretch import Stretch, WrongStep
from convlab.diagnosis.precision import BFLOAT16, FLOAT16
from convlab.diagnosis.scales import PREPARE
from convlab.diagnosis.words import number
from convlab.quantized import Quantized

# ImageNet's, which most pretrained models expect to have been taken off their input.
MEAN, DEVIATION = np.reshape([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], (2, 3, 1, 1))


def of_photo(stretch: Stretch, name: str) -> Iterator[WrongStep]:
    x = stretch[name]
    if stretch.nodes[name].op != "Input" or x.ndim != 4 or x.shape[1] != 3:
        return
    fix = "Store its rows from the top, and each row from the left."
    yield WrongStep(x[:, :, ::-1], "input_layout", "The image is upside down.", fix)
    yield WrongStep(x[..., ::-1], "input_layout", "The image is mirrored.", fix)
    pixels = x * DEVIATION + MEAN
    if pixels.min() < -0.01 or pixels.max() > 1.01:  # it was prepared in another way
        return
    blue_first = (pixels[:, ::-1] - MEAN) / DEVIATION
    what = "The photo's colours are in reverse order: blue, green, red. OpenCV reads them so."
    yield WrongStep(blue_first, "reversed_channels", what, "Reverse them before you normalise.")
    for what, y in _read_with_gaps(np.moveaxis(pixels, 1, -1)).items():
        fix = "Step through the photo by its own row pitch and bytes a pixel."
        yield WrongStep((np.moveaxis(y, -1, 1) - MEAN) / DEVIATION, "input_layout", what, fix)
    signed = (pixels - (pixels > 0.5) * 256 / 255 - MEAN) / DEVIATION
    what = "The photo's bytes are read as signed, so those from 128 on become negative."
    yield WrongStep(signed, "narrow_operands", what, "Read them as uint8, or unsigned char.")
    others = {
        "have no mean subtracted, and are not divided by the deviation": pixels,
        "are not divided by 255": (pixels * 255 - MEAN) / DEVIATION,
        "are left from 0 to 255": pixels * 255,
        "are scaled from -1 to 1": pixels * 2 - 1,
        "are divided by 255 twice": (pixels / 255 - MEAN) / DEVIATION,
        "are divided by 256, not 255": (pixels * 255 / 256 - MEAN) / DEVIATION,
        "are divided by 255 as integers": (np.floor(pixels + 0.001) - MEAN) / DEVIATION,
        "are normalised twice": (x - MEAN) / DEVIATION,
        "have the mean and the deviation exchanged": (pixels - DEVIATION) / MEAN,
        "get the means and deviations in reverse order": (pixels - MEAN[::-1]) / DEVIATION[::-1],
    }
    for what, y in others.items():
        what = f"The photo's pixels {what}. So each input channel has a wrong scale or offset."
        yield WrongStep(y, "input_scale", what, PREPARE)


def _read_with_gaps(photo: Array) -> dict[str, Array]:
    """(N, H, W, 3) as it is seen by code that takes a buffer with spare bytes to have none."""
    rows = photo.reshape(*photo.shape[:2], -1)
    alpha = np.pad(photo, [(0, 0)] * 3 + [(0, 1)], constant_values=1)
    buffers = {
        "The photo has four bytes a pixel, with alpha, and is read as if it had three.": alpha
    }
    for spare in {-rows.shape[2] % (2**bits) for bits in range(2, 11)} - {0}:
        what = f"Each row of the photo has {spare} spare bytes, which are read as pixels."
        buffers[what] = np.pad(rows, [(0, 0), (0, 0), (0, spare)])
    return {what: each.ravel()[: photo.size].reshape(photo.shape) for what, each in buffers.items()}


def of_few_bits(stretch: Stretch, name: str) -> Iterator[WrongStep]:
    node = stretch.nodes[name]
    if node.op not in CONVOLUTIONS or len(node.inputs) < 2 or stretch.is_int8:
        return
    for digits in 2, 3, 4:
        for changed in node.inputs[1:2], filter(None, node.inputs[1:3]):
            y = stretch.redo(name, {each: stretch[each].round(digits) for each in changed})
            what = f"The weights have only {digits} decimals, as in a text file or a C header."
            yield WrongStep(y, "printed_weights", what, "Print them with %.9g, or save the bytes.")
    for kind in FLOAT16, BFLOAT16:
        for how, cast in ("rounded", np.rint), ("cut, with no rounding,", np.trunc):
            operands = {each: kind.round(stretch[each], cast) for each in node.inputs[:2]}
            choices = {"x and w are": node.inputs[:2], "w is": node.inputs[1:2]}
            for which, changed in choices.items():
                y = stretch.redo(name, {each: operands[each] for each in changed})
                what = f"There are too few bits: {which} {how} to {kind.name}."
                yield WrongStep(y, "narrow_operands", what, "Keep more bits in this layer.")


def of_int8(stretch: Stretch, name: str) -> Iterator[WrongStep]:
    """A port in int8, whose weights we do not have. They are taken to be scaled as is usual."""
    node, right = stretch.nodes[name], stretch[name]
    if node.op not in CONVOLUTIONS or len(node.inputs) < 2 or not stretch.is_int8:
        return
    source, weights = node.inputs[:2]
    x, w = stretch[source], stretch[weights]
    if node.settings.get("transposed") or node.settings.get("of", "forward") != "forward":
        return
    each_channel, bias = (-1, *[1] * (right.ndim - 2)), stretch.bias(name)
    scales = abs(w).reshape(len(w), -1).max(1).reshape(each_channel) + 1e-30
    fix = "Rescale each channel k by its own x.scale * w.scale[k] / the result's scale."
    ones = {"first": scales[0], "last": scales[-1], "largest": scales.max()}
    for which, scale in ones.items():
        what = f"So one scale is used for all channels: the {which} filter's."
        what = f"Each output channel has a wrong scale. {what}"
        yield WrongStep(right * scale / scales, "channel_scale", what, fix)
        yield WrongStep((right - bias) * scale / scales + bias, "channel_scale", what, fix)
    fix = "An int32 bias is the real one divided by x.scale * w.scale[k]."
    yield WrongStep(right - bias, "bias", "The bias is left out, or has too small a scale.", fix)
    (more,), y = stretch.fit(name, [bias])
    yield WrongStep(y, "bias", f"The bias is multiplied by {number(1 + more, 2)}.", fix)
    integers = stretch.nodes[source].inputs[0] if "Dequ" in stretch.nodes[source].op else source
    held = stretch.port.get(integers, stretch.values[integers])
    if isinstance(held, Quantized) and (zero := int(held.zero_point)):
        of_ones = stretch.redo(name, {source: 0 * x + float(held.scale)}) - bias
        of_padding = w.reshape(len(w), -1).sum(1).reshape(each_channel) * held.scale - of_ones
        what = f"The padding holds 0 instead of the zero point, {number(zero)}."
        fix = "The padding must stand for the real value 0, so fill it with the zero point."
        if node.op == "Conv" and np.any(node.settings.get("padding", 0) != 0):
            yield WrongStep(right - zero * of_padding, "padding_value", what, fix)
        what = f"The zero point of x, {number(zero)}, is not subtracted."
        for offset in of_ones, of_ones + of_padding:
            yield WrongStep(right + zero * offset, "offset", what, "Subtract it from each value.")
