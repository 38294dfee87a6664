"""Read a photo as people have it: from a file or an upload, of any size, colours and turn."""

import io
import warnings
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from os import PathLike
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from convlab.core.arrays import as_numpy
from convlab.core.errors import ShapeError
from convlab.core.layouts import Array
from convlab.core.settings import parse_integer

ORIENTATION = 0x0112  # the EXIF tag in which a camera notes how it was held


def photo(shrink: int = 4) -> Array:
    """matplotlib's photo of Grace Hopper: (600, 512, 3) of uint8, each side divided by `shrink`."""
    with Image.open(Path(matplotlib.get_data_path(), "sample_data", "grace_hopper.jpg")) as image:
        return np.array(image.reduce(parse_integer("shrink", shrink, 1)))


def read_photo(source: Any, shorter_side: int = 512) -> Array:
    """An upright (H, W, 3) array of uint8, shrunk if its shorter side is over `shorter_side`.

    `source` is a path, an `ipywidgets.FileUpload`, a file or its bytes, a Pillow image, or an
    (H, W), (H, W, 3) or (H, W, 4) array. What is transparent becomes white.
    """
    side = parse_integer("shorter_side", shorter_side, 1)
    if isinstance(source, Image.Image):
        return _pixels(source, side)
    if hasattr(source, "shape"):
        return _pixels(_from_array(as_numpy("The photo", source)), side)
    name = repr(str(source)) if isinstance(source, str | PathLike) else "The file"
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            _opened(source) as file,
            Image.open(file) as image,
        ):
            image.draft(None, (2 * side, 2 * side))  # a JPEG can be decoded at a smaller size
            return _pixels(image, side)
    except UnidentifiedImageError:
        raise ValueError(
            f"{name} is not a picture that Pillow reads. Save it as JPEG or PNG: an iPhone's HEIC "
            "photos need that too."
        ) from None
    except (FileNotFoundError, IsADirectoryError):
        raise FileNotFoundError(f"There is no file {name}. This folder is {Path.cwd()}.") from None
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(f"{name} cannot be read: {error}") from None


def _opened(source: Any) -> AbstractContextManager[Any]:
    """A binary file. Given a path, Pillow would map it into memory and garble a turned TIFF."""
    if isinstance(source, str | PathLike):
        return Path(source).expanduser().open("rb")
    source = getattr(source, "value", source)
    if isinstance(source, Mapping | tuple):  # uploads: by name on Colab, else in a row
        uploads = list(source.values() if isinstance(source, Mapping) else source)
        if not uploads:
            raise ValueError("No photo has been uploaded yet. Choose one, then run this again.")
        source = uploads[-1]["content"] if isinstance(uploads[-1], Mapping) else uploads[-1]
    if isinstance(source, bytes | bytearray | memoryview):
        return io.BytesIO(source)
    if hasattr(source, "read"):
        return nullcontext(source)
    raise TypeError(f"A photo is a path, an upload or an array, not {type(source).__name__}.")


def _from_array(array: Array, whites: Sequence[int] = (255,)) -> Image.Image:
    """An 8-bit image. White is the first of `whites` that no value exceeds, or 1 for fractions."""
    if array.size == 0 or (array.ndim != 2 and array.shape[2:] not in ((1,), (3,), (4,))):
        raise ShapeError(f"A photo is (H, W), (H, W, 3) or (H, W, 4), not {array.shape}.")
    low, high = array.min(), array.max()
    if not 0 <= low <= high <= whites[-1]:
        raise ValueError(
            f"A photo's values run from 0 to {whites[-1]}, or from 0.0 to 1.0. These run from "
            f"{low:g} to {high:g}."
        )
    white = 1 if array.dtype.kind in "bf" and high <= 1 else min(n for n in whites if n >= high)
    if array.dtype != np.uint8:
        array = np.round(array * (255 / white)).astype(np.uint8)
    return Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array)


def _pixels(image: Image.Image, side: int) -> Array:
    image.load()  # which turns a TIFF upright, and drops its tag
    turn = image.getexif().get(ORIENTATION, 1)
    if image.mode.startswith(("I", "F")):  # grey of 16 or 32 bits, which `convert` would clip
        image = _from_array(np.asarray(image), (255, 65535))
    mode = "RGBA" if image.has_transparency_data else "RGB"
    if image.mode != mode:
        image = image.convert(mode)
    shorter = min(image.size)
    width, height = (length * min(side, shorter) // shorter for length in image.size)
    small = image.resize((width, height), Image.Resampling.BICUBIC)
    small.getexif()[ORIENTATION] = turn
    upright = ImageOps.exif_transpose(small).convert("RGBA")
    paper = Image.new("RGBA", upright.size, "white")
    return np.array(Image.alpha_composite(paper, upright).convert("RGB"))
