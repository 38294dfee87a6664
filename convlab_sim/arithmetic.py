"""LLVM's operators and CUDA's math functions, on NumPy values."""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

from convlab_sim.ir import Value

Operator: TypeAlias = Callable[..., Value]

UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


def unsigned(value: Value) -> Value:
    return value.view(UNSIGNED[value.itemsize])


def on_unsigned(function: Operator) -> Operator:
    return lambda a, b: function(unsigned(a), unsigned(b)).view(a.dtype)


def divide(a: Value, b: Value) -> Value:
    """Divide as C does, rounding towards zero."""
    quotient = a // b
    return quotient + ((quotient * b != a) & ((a ^ b) < 0))


def select(a: Value, b: Value, condition: Value) -> Value:
    """Return `a if condition else b`, for each thread."""
    chosen: Value = np.where(condition, a, b)
    return chosen[()]


def conversion(operation: str, source: Any, target: Any) -> Operator:
    if operation == "bitcast":
        return lambda value: value.view(target)
    if operation in ("fptosi", "fptoui"):
        return lambda value: _saturate(value, "i" if operation == "fptosi" else "u", target)
    if operation in ("zext", "uitofp"):
        return lambda value: unsigned(value).astype(target)
    if target.kind == "b":
        return lambda value: value & 1 == 1
    if source.kind == "b":
        return lambda value: -value.astype(target)
    return lambda value: value.astype(target)


def _saturate(value: Value, kind: str, dtype: Any) -> Value:
    """Convert a float to an integer as a GPU does, clamped to the range of 32 or 64 bits.

    NaN gives 0, or the top bit alone if either type has 64 bits.
    """
    limits, wide = np.iinfo(f"{kind}{max(4, dtype.itemsize)}"), value.astype(np.float64)
    whole = np.maximum(wide, limits.min).astype(limits.dtype)
    whole = np.where(wide >= limits.max, limits.dtype.type(limits.max), whole).astype(dtype)
    for_nan = np.iinfo(dtype).min if 8 in (value.itemsize, dtype.itemsize) else 0
    return np.where(np.isnan(wide), for_nan, whole)[()]


def _fma(a: Value, b: Value, c: Value) -> Value:
    if a.dtype == np.float64:
        return np.vectorize(_exact_fma)(a, b, c)[()]
    return (a.astype(np.float64) * b + c).astype(a.dtype)  # the product is exact


def _exact_fma(a: float, b: float, c: float) -> float:
    rounded = a * b + c
    return float(Fraction(a) * Fraction(b) + Fraction(c)) if abs(rounded) < 1e308 else rounded


def _round(a: Value) -> Value:
    """Round to a whole number, with halves away from zero."""
    whole = np.trunc(a)
    return np.where(abs(a - whole) >= 0.5, whole + np.sign(a), whole)[()]


def _funnel_shift(high: Value, low: Value, by: Value) -> Value:
    return high << by | BINARY["lshr"](low, 8 * high.itemsize - by)


def _reverse_bits(a: Value) -> Value:
    bits = 8 * a.itemsize
    return sum((a >> i & 1) << bits - 1 - i for i in range(bits))


def _add_saturating(a: Value, b: Value) -> Value:
    """Add, and stop at the ends of the type's range."""
    limits = np.iinfo(a.dtype)
    return a + np.clip(b, limits.min - np.minimum(a, 0), limits.max - np.maximum(a, 0))


def _compare(a: Value, b: Value) -> Value:
    return np.subtract(a > b, a < b, dtype=np.int8)


def _in_double(function: Operator) -> Operator:
    """Compute in float64, since NumPy's float32 functions differ between processors."""
    return lambda *values: function(*(v.astype(np.float64) for v in values)).astype(values[0].dtype)


def _one_by_one(function: Callable[[float], float]) -> Operator:
    def guarded(a: float) -> float:
        try:
            return function(a)
        except (ValueError, OverflowError):  # at a pole
            return math.inf

    return _in_double(lambda a: np.vectorize(guarded)(a)[()])


DIVISIONS: dict[str, Operator] = {
    "sdiv": divide,
    "srem": lambda a, b: a - divide(a, b) * b,
    "udiv": on_unsigned(operator.floordiv),
    "urem": on_unsigned(operator.mod),
}

BINARY: dict[str, Operator] = {
    **dict.fromkeys(["add", "fadd"], operator.add),
    **dict.fromkeys(["sub", "fsub"], operator.sub),
    **dict.fromkeys(["mul", "fmul"], operator.mul),
    "fdiv": operator.truediv,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": operator.lshift,
    "ashr": operator.rshift,
    "lshr": on_unsigned(operator.rshift),
}

COMPARISONS: dict[str, Operator] = {
    "icmp eq": operator.eq,
    "icmp ne": operator.ne,
    "fcmp oeq": operator.eq,
    "fcmp une": operator.ne,
}
for order in ("lt", "le", "gt", "ge"):
    compare = getattr(operator, order)
    COMPARISONS[f"icmp s{order}"] = COMPARISONS[f"fcmp o{order}"] = compare
    COMPARISONS[f"icmp u{order}"] = lambda a, b, compare=compare: compare(unsigned(a), unsigned(b))
COMPARISONS["fcmp one"] = lambda a, b: (a < b) | (a > b)
COMPARISONS["fcmp ord"] = lambda a, b: (a == a) & (b == b)
for unordered, opposite in map(
    str.split, ["ult oge", "ule ogt", "ugt ole", "uge olt", "ueq one", "uno ord"]
):
    compare = COMPARISONS[f"fcmp {opposite}"]
    COMPARISONS[f"fcmp {unordered}"] = lambda a, b, compare=compare: ~compare(a, b)

CASTS = {"trunc", "zext", "sext", "fptrunc", "fpext", "fptosi", "fptoui", "sitofp", "uitofp"}
CASTS |= {"bitcast", "ptrtoint", "inttoptr", "addrspacecast"}

# By the names that prelude.cuh and LLVM give them.
EXACT = """sqrt floor ceil trunc rint
    fmin fmax minimum maximum fmod copysign isnan isinf isfinite signbit"""
ROUNDED = """cbrt exp exp2 expm1 log log2 log10 log1p pow hypot
    sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh"""
MATH: dict[str, Operator] = {
    **{name: getattr(np, name) for name in EXACT.split()},
    **{name: _in_double(getattr(np, name)) for name in ROUNDED.split()},
    "rsqrt": _in_double(lambda a: 1 / np.sqrt(a)),
    "exp10": _in_double(lambda a: 10**a),
    "sinpi": _in_double(lambda a: np.sin(np.pi * np.fmod(a, 2))),
    "cospi": _in_double(lambda a: np.cos(np.pi * np.fmod(a, 2))),
    **{name: _one_by_one(getattr(math, name)) for name in ("erf", "erfc", "lgamma")},
    "tgamma": _one_by_one(math.gamma),
    "normcdf": _one_by_one(lambda a: math.erfc(-a / math.sqrt(2)) / 2),
    "fabs": np.abs,
    "nearbyint": np.rint,
    "round": _round,
    "fma": _fma,
    "smin": np.minimum,
    "smax": np.maximum,
    "umin": on_unsigned(np.minimum),
    "umax": on_unsigned(np.maximum),
    "ctpop": lambda a: np.bitwise_count(unsigned(a)),
    # Only the optimiser writes these.
    "fmuladd": lambda a, b, c: a * b + c,
    "abs": lambda a, _: abs(a),
    "scmp": _compare,
    "ucmp": lambda a, b: _compare(unsigned(a), unsigned(b)),
    "sadd": _add_saturating,
    "ssub": lambda a, b: ~_add_saturating(~a, b),
    "uadd": on_unsigned(_add_saturating),
    "usub": on_unsigned(lambda a, b: ~_add_saturating(~a, b)),
    "bswap": lambda a: a.byteswap(),
    "bitreverse": _reverse_bits,
    "fshr": lambda a, b, by: _funnel_shift(a, b, 8 * a.itemsize - by % (8 * a.itemsize)),
    "fshl": lambda a, b, by: _funnel_shift(a, b, by % (8 * a.itemsize)),
}
