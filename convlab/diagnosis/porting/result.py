"""What `compare` returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from convlab.diagnosis.porting.graph import CONVOLUTIONS
from convlab.diagnosis.result import Diagnosis, wrapped
from convlab.diagnosis.words import listed

if TYPE_CHECKING:
    from convlab.viz import Picture

UNSEEN = "Input", "Identity", "QuantizeLinear", "DequantizeLinear", "Constant"
WORDS = {"Clip": "activation", "Conv": "convolution"}  # each stands for several of ONNX's
MOST_REMARKS = 5
TOO_FEW_BITS = (
    "Its errors are spread as those of rounding are, but are larger than in the other layers. So "
    "this layer computes in too few bits, as with a running total in float16 or bfloat16, or "
    "values that are too small for float16.\n"
    "Fix: Compute this layer in float32, and add its products in float32."
)


class Layer(NamedTuple):
    """A tensor of the port's. Errors are shares of the right values, or inf for another shape."""

    name: str
    error: float  # against the model, run on x alone
    own_error: float  # against the model's layer, run on the port's own input
    precision: str
    operations: list[str]  # that the model does since the port's tensors before it

    @property
    def steps(self) -> list[str]:
        return [WORDS.get(op, op) for op in self.operations if op not in UNSEEN]

    @property
    def convolutions(self) -> int:
        return sum(op in CONVOLUTIONS for op in self.operations)


@dataclass(frozen=True, repr=False)
class Comparison:
    """A port beside its model. It is true only if no layer is wrong."""

    layers: tuple[Layer, ...]
    first: str | None  # the first layer that is wrong
    diagnosis: Diagnosis | None  # of that layer
    remarks: dict[str, str]  # on tensors that are not wrong, by the port's name for each

    @property
    def text(self) -> str:
        blocks = [wrapped(self._wrong() if self.first else self._right())]
        if self.diagnosis is not None:
            is_rounding = self.diagnosis.verdict == "rounding"
            blocks.append(wrapped(TOO_FEW_BITS) if is_rounding else self.diagnosis.text)
        remarks = [f"{name} {remark}." for name, remark in self.remarks.items() if remark]
        if len(remarks) > MOST_REMARKS:
            remarks[MOST_REMARKS:] = [f"And {len(remarks) - MOST_REMARKS} more: see .remarks."]
        return "\n\n".join(filter(None, [*blocks, wrapped("\n".join(remarks))]))

    def _right(self) -> str:
        plain = [layer.own_error for layer in self.layers if layer.name not in self.remarks]
        but = ", but for those below," if len(plain) < len(self.layers) else ""
        return (
            f"No layer is wrong: {len(self.layers)} compared. On its own input each{but} is off by "
            f"at most {_share(max(plain, default=0))}, which is drift from rounding. The error "
            f"adds up to {_share(self.layers[-1].error)} at {self.layers[-1].name}."
        )

    def _wrong(self) -> str:
        place, layer = next(each for each in enumerate(self.layers) if each[1].name == self.first)
        how = f"has an error of {_share(layer.own_error)} on the port's own input"
        if layer.own_error > 1000:
            is_shaped = self.diagnosis is not None and self.diagnosis._wrong is not None
            how = "has values that are huge or not finite" if is_shaped else "has another shape"
        text = f"The first wrong layer is {layer.name}, number {place + 1} of {len(self.layers)}."
        steps = layer.steps
        done = listed(steps or ["nothing"]) if len(steps) < 9 else f"{len(steps)} steps"
        text += f" It {how}. From the previous saved tensor to it, the model does: {done}."
        if layer.convolutions > 1 and not getattr(self.diagnosis, "explanations", ()):
            text += " Save the outputs between, too: most mistakes show only in one convolution."
        return text

    @property
    def picture(self) -> "Picture":
        """Both errors along the network."""
        from matplotlib.figure import Figure

        from convlab.viz import Picture
        from convlab.viz.style import INPUT, OUTPUT, WRONG

        errors = np.clip([(layer.error, layer.own_error) for layer in self.layers], 1e-8, 10)
        figure = Figure((8.5, 3.4), layout="constrained")
        axes, places = figure.subplots(), np.arange(1, len(errors) + 1)
        axes.plot(places, errors[:, 0], color=INPUT, label="error so far")
        axes.plot(places, errors[:, 1], "o", color=OUTPUT, markersize=4, label="the layer's own")
        if self.first:
            place = [layer.name for layer in self.layers].index(self.first) + 1
            label = f"first wrong: {self.first}".replace("$", r"\$")
            axes.axvline(place, color=WRONG, linestyle="--", label=label)
        axes.set(yscale="log", ylim=(5e-9, 20), xlabel="layer", ylabel="share of the values")
        axes.locator_params("x", integer=True, min_n_ticks=1)
        axes.spines[["top", "right"]].set_visible(False)
        figure.legend(loc="outside upper left", frameon=False, ncols=3)
        return Picture(figure, f"The error along {len(errors)} layers. First wrong: {self.first}")

    def __bool__(self) -> bool:
        return self.first is None

    def __repr__(self) -> str:
        return self.text

    def _ipython_display_(self) -> None:
        from convlab.diagnosis.display import show

        show(self.text, self.picture)


def _share(error: float) -> str:
    """In one or two digits, since the last bits vary by machine."""
    if error < 1e-5:
        return "0.001%"
    return f"{float(f'{100 * error:.2g}'):g}%"
