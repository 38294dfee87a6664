"""Mistakes about which weight meets which pixel of a window."""

from collections.abc import Sequence
from itertools import combinations

from convlab.core.layouts import Array
from convlab.diagnosis.advice import Tips
from convlab.diagnosis.attempt import Attempt
from convlab.diagnosis.case import Case
from convlab.diagnosis.catalogue.entry import Stage, Variant, Variants, mistake
from convlab.diagnosis.catalogue.memory import exchanged, reversed_along
from convlab.diagnosis.catalogue.windows import with_settings
from convlab.diagnosis.words import listed

# By rank: a function that flips, and its twin that does not.
TWINS = {
    1: ("np.convolve", "np.correlate"),
    2: ("SciPy's convolve2d", "correlate2d"),
    3: ("SciPy's convolve", "correlate"),
}


@mistake(Stage.WINDOW, lesson=4)
def flipped_filter(attempt: Attempt, case: Case) -> Variants:
    spec, shape, held = attempt.spec, case.operands.w.shape, case.spec.arrays[1]
    long = [axis for axis in range(2, len(shape)) if shape[axis] > 1]

    def remedy(axes: Sequence[int]) -> dict[str, str]:
        places = sorted(held.letters().index(held.axes[axis]) for axis in axes)
        return {held.name: case.writers[held.name].flipped("{}", places)}

    def variant(axes: Sequence[int], what: str, fix: str) -> Variant:
        changed = attempt._replace(weight=reversed_along(attempt.weight, shape, axes))
        return Variant(changed, what, fix, remedy=remedy(axes))

    if max(spec.taps) > 1:
        turned = _turned(attempt._replace(spec=spec._replace(flip=not spec.flip)))
        yield turned._replace(remedy=remedy(long) if held.is_filter else None)
    if not held.is_filter:
        if long:
            what = "dy is reversed, as if the gradient were a true convolution of x with dy."
            yield variant(long, what, "Slide dy over x as it stands.")
        return
    for axes in (each for count in range(1, len(long)) for each in combinations(long, count)):
        names = " and ".join(f"{spec.nouns[axis - 2]}s" for axis in axes)
        what = f"The filter's {names} are in reverse order, so it is mirrored, not turned."
        yield variant(axes, what, "Reverse all its axes for a convolution, and none otherwise.")
    fix = f"Only {listed(held.axes[2:])} are ever reversed, and only for a true convolution."
    every = range(len(shape))  # then what w[k] and w[::-1, ::-1] make of it
    choices = (every, every[1:], every[:2], every[1:3])
    for axes in dict.fromkeys(tuple(a for a in each if shape[a] > 1) for each in choices):
        if axes and axes[0] < 2:
            names = listed([held.axes[axis] for axis in axes])
            yield variant(axes, f"The filter is reversed along {names}.", fix)


def _turned(attempt: Attempt) -> Variant:
    spec = attempt.spec
    letters = next(held for held in spec.arrays if held.is_filter).axes[2:]
    straight = f"w[{', '.join(letters.lower())}]"
    backwards = f"w[{', '.join(f'{size}-1-{size.lower()}' for size in letters)}]"
    how = "turned by 180 degrees" if spec.rank == 2 else "reversed"
    flips, does_not = TWINS[spec.rank]
    if spec.of == "backward_filter":
        fix = "The gradient of weight r sums the pixels that weight r met, so it needs no flip."
        return Variant(attempt, f"The gradient is right, but {how}.", fix)
    if spec.of == "backward_data":
        fix = (
            "Stamp the filter as the forward pass uses it. If you slide it over a padded input "
            "instead, reverse it first."
        )
        return Variant(attempt, f"The filter is {how}.", fix)
    if spec.flip:
        return Variant(
            attempt,
            f"The filter is {how}: this is the mathematician's convolution. Deep learning does "
            "not flip.",
            f"Use {straight} as it stands.",
            {},
            Tips(f"{flips} and CUDNN_CONVOLUTION flip it. {does_not} does not."),
        )
    return Variant(
        attempt,
        "The filter is not flipped: this is cross-correlation, as in deep learning.",
        f"Use {backwards} where you use {straight}.",
        {},
        Tips(f"{flips} flips the filter, and {does_not} does not.", "PyTorch never flips it."),
    )


@mistake(Stage.WINDOW, lesson=2)
def transposed_filter(attempt: Attempt, case: Case) -> Variants:
    spec, inner, held = attempt.spec, attempt.weight, case.spec.arrays[1]
    if spec.rank == 1 or not held.is_filter:
        return
    *others, R, S = spec.taps
    what = "The filter's rows and columns are exchanged: w[s, r] is used where w[r, s] belongs."
    fix = "r goes with the input's rows and s with its columns. Exchange the two indices."
    turned = attempt._replace(weight=lambda w, *at: inner(w, *at[:-2], at[-1], at[-2]))
    if R != S:
        for changed in (
            *with_settings(turned, case, taps=(*others, S, R)),
            *exchanged(attempt, case, f"{held.axes[:-2]}SR"),
        ):
            yield Variant(changed, what, fix)
    elif R > 1:
        own = held.letters()
        code = case.writers[held.name].moved("{}", own, own.translate(str.maketrans("RS", "SR")))
        yield Variant(turned, what, fix, remedy={"w": case.writers[held.name].packed(code)})


@mistake(Stage.WINDOW, lesson=2, vague=True)
def centred_filter(attempt: Attempt, case: Case) -> Variants:
    taps, inner = case.spec.taps, attempt.weight

    def weight(w: Array, k: Array, c: Array, *at: Array) -> Array:
        return inner(w, k, c, *((r - size // 2) % size for r, size in zip(at, taps, strict=True)))

    if case.spec.arrays[1].is_filter and max(taps) > 2:
        yield Variant(
            attempt._replace(weight=weight),
            "The filter is indexed by the offset from the window's centre, and a negative index "
            "wraps around to its far end.",
            "Add half the filter's size to the offset before you index w.",
        )
