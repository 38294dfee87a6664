from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import signal

import convlab


def by_windows(x, w):
    return np.einsum("ncpqrs,kcrs->nkpq", sliding_window_view(x, w.shape[2:], (2, 3)), w)


def by_taps(x, w):
    P, Q = (size - taps + 1 for size, taps in zip(x.shape[2:], w.shape[2:], strict=True))
    return sum(
        (x[:, None, :, r : r + P, s : s + Q] * w[:, :, r, s, None, None]).sum(axis=2)
        for r, s in product(*map(range, w.shape[2:]))
    )


def seven_loops(x, w, bias):
    y = np.zeros(convlab.output_shape(x.shape, w.shape)) + bias[:, None, None]
    for n, k, p, q, c, r, s in np.ndindex(*y.shape, *w.shape[1:]):
        y[n, k, p, q] += float(x[n, c, p + r, q + s]) * float(w[k, c, r, s])
    return y


def by_scipy(x, w, bias):
    y = [[signal.correlate(1.0 * image, one, "valid")[0] for one in w] for image in x]
    return y + bias[:, None, None]


def recursive_shape(shape, layers):
    if not layers:
        return list(shape)
    (K, C, *taps), *rest = layers
    size = np.array(shape[2:]) - taps + 1
    fits = shape[1] == C and size.min() > 0
    return recursive_shape((shape[0], K, *size), rest) if fits else None


def never_none(shape, layers):
    for K, _, R, S in layers:
        shape = shape[0], K, shape[2] - R + 1, shape[3] - S + 1
    return shape


def checks_channels_only(shape, layers):
    channels = [shape[1], *(layer[0] for layer in layers)]
    fits = all(layer[1] == C for layer, C in zip(layers, channels, strict=False))
    return never_none(shape, layers) if fits else None


OTHER_STYLES = {
    "parameter_count": [np.int64(5856), 5856.0],
    "network_shape": [recursive_shape],
    "conv_layer": [seven_loops, lambda x, w, b: by_windows(1.0 * x, w) + b[:, None, None]],
    "conv_by_taps": [by_windows, by_taps],
}

WRONG = {
    "parameter_count": [
        ("bias", 5808),
        ("missing_channels", 736),
        ("k_is_not_next_c", 2112),
        ("batch_counted", 8 * 5856),
    ],
    "network_shape": [
        ("layers_not_checked", never_none),
        ("sizes_not_checked", checks_channels_only),
    ],
    "conv_layer": [
        ("bias", lambda x, w, b: by_windows(1.0 * x, w)),
        ("bias", lambda x, w, b: by_windows(1.0 * x, w) + x.shape[1] * b[:, None, None]),
        ("integer_wrap", lambda x, w, b: by_windows(x, w) + b[:, None, None]),
        ("handed_over", by_scipy),
    ],
    "conv_by_taps": [
        ("python_loop", lambda x, w: seven_loops(x, w, np.zeros(len(w)))),
        ("python_loop", lambda x, w: np.concatenate([by_taps(image[None], w) for image in x])),
        ("flipped_filter", lambda x, w: by_taps(x, w[:, :, ::-1, ::-1])),
    ],
}
