"""Products of small matrices that are dealt out over a warp's lanes: mma, ldmatrix and wmma.

All of it moves bytes, as arrays of (warps, ..., bytes), so that uninitialized ones stay marked.
A load ends for all 32 lanes at once, so it orders what they do next, as __syncwarp() does.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from convlab_sim.arrays import offset_of
from convlab_sim.errors import Fault
from convlab_sim.ir import Value
from convlab_sim.machine import Address, Machine, Result
from convlab_sim.threads import WARP, Mask, to_bits
from convlab_sim.uninitialized import unwrap_bytes, wrap_bytes
from convlab_sim.warps import require_whole_warps

PIECE = 16  # the bytes that a lane moves at once
ALIGNMENT = 32  # of a wmma tile, in bytes
ITEMSIZES = {"f16": 2, "bf16": 2, "tf32": 4, "f32": 4}  # by PTX's names. mma.h has them in order


class Fragment(NamedTuple):
    """One operand of d (M x N) = a (M x K) * b (K x N) + c. d is dealt out as c is."""

    role: str
    M: int
    N: int
    K: int
    type: str = "f16"

    @property
    def itemsize(self) -> int:
        return ITEMSIZES[self.type]

    @property
    def shape(self) -> tuple[int, int]:
        return {"a": (self.M, self.K), "b": (self.K, self.N), "c": (self.M, self.N)}[self.role]

    @property
    def lane_bytes(self) -> int:
        return self.shape[0] * self.shape[1] * self.itemsize // WARP


@cache
def fragment_layout(fragment: Fragment) -> Value:
    """The flat index of each element that each lane holds, (32, elements).

    The matrix is cut into squares of 8 x 8, taken downwards first. Lane 4g + t holds elements 2t
    and 2t + 1 of row g of each square, or for b of column g. With TF32, a and b come in
    pieces of 8 x 4 and 4 x 8, and it holds element t.
    """
    rows, columns = fragment.shape
    index = np.arange(rows * columns).reshape(rows, columns)
    if fragment.M == 8:  # the hardware works out the transposed product, b' * a'
        role = {"a": "b", "b": "a", "c": "c"}[fragment.role]
        return index.T.ravel()[fragment_layout(Fragment(role, fragment.N, 8, fragment.K))]
    each = 1 if fragment.type == "tf32" else 2
    if fragment.role == "b":  # axes: square down, t, element, square across, g
        lanes = index.reshape(-1, 4, each, columns // 8, 8).transpose(4, 1, 3, 0, 2)
    else:  # axes: pair of squares down, which of the two, g, square across, t, element
        lanes = index.reshape(-1, 2, 8, columns // (4 * each), 4, each).transpose(2, 4, 0, 3, 1, 5)
    return lanes.reshape(WARP, -1)


def to_matrices(fragment: Fragment, data: Value) -> Value:
    """Rearrange each lane's bytes into (warps, rows, columns, bytes)."""
    order = fragment_layout(fragment).ravel().argsort()
    elements = data[:, : fragment.lane_bytes].reshape(-1, len(order), fragment.itemsize)
    return elements.take(order, axis=1).reshape(-1, *fragment.shape, fragment.itemsize)


def to_lanes(fragment: Fragment, matrices: Value) -> Value:
    """The inverse of to_matrices."""
    elements = matrices.reshape(len(matrices), -1, fragment.itemsize)
    return elements.take(fragment_layout(fragment), axis=1).reshape(-1, fragment.lane_bytes)


def product(a: Value, b: Value, c: Value, type: str, d_type: str, sign: int = 1) -> Value:
    """sign * a @ b + c, on bytes of shape (warps, rows, columns, itemsize)."""
    c_type = "f16" if c.shape[-1] == 2 else "f32"
    total = sign * _numbers(a, type) @ _numbers(b, type) + _numbers(c, c_type)
    d = total.astype(f"f{ITEMSIZES[d_type]}")[..., None].view(np.uint8)
    if a.dtype == b.dtype == c.dtype == np.uint8:
        return d
    a, b, c = (each.max(axis=3).astype(np.int64) >> 8 for each in (a, b, c))
    origins = np.maximum(np.maximum(a.max(2)[:, :, None], b.max(1)[:, None]), c)
    return wrap_bytes(d, origins[..., None])


def _numbers(data: Value, type: str) -> Value:
    bits = unwrap_bytes(data).view(f"u{ITEMSIZES[type]}")[..., 0]
    if type == "bf16":
        bits = bits.astype(np.uint32) << 16
    elif type == "tf32":  # the tensor cores ignore a float's last 13 bits
        bits = bits >> 13 << 13
    return bits.view(f"f{bits.itemsize}").astype(float)


def _multiply(machine: Machine, operands: dict[Fragment, Value], d_type: str) -> Value:
    """Return each lane's bytes of d, given its bytes of a, b and c, in that order."""
    a, b, c = (to_matrices(fragment, data) for fragment, data in operands.items())
    left, _, sums = operands
    machine.steps += 200
    machine.memory.record_product("mma", sums.M, sums.N, sums.K, machine.mask)
    return to_lanes(sums._replace(type=d_type), product(a, b, c, left.type, d_type))


def mma(machine: Machine, to: Result, *given: Value, K: str, d: str, type: str, c: str) -> Value:
    fragments = [Fragment(role, 16, 8, int(K), c if role == "c" else type) for role in "abc"]
    data = list(map(machine.mask.to_bytes, given))
    if [each.shape[1] for each in data] != [each.lane_bytes for each in fragments]:
        counts = ", ".join(str(each.lane_bytes // 4) for each in fragments)
        raise Fault("compile", f"This mma.sync needs {counts} registers for its a, b and c.")
    require_whole_warps(machine, "mma.sync")
    return machine.mask.to_words(_multiply(machine, dict(zip(fragments, data, strict=True)), d))


def load_matrices(
    machine: Machine, to: Result, rows: Address, *, count: str, transposed: str
) -> Value:
    """ldmatrix: lanes 8i to 8i + 7 each name a row of the 8 x 8 matrix that goes to register i."""
    n = int(count)
    data = machine.memory.read(rows, PIECE, _row_lanes(machine, "ldmatrix", rows, n))
    machine.batch.pass_barrier(machine.mask)
    order = (0, 3, 2, 1, 4) if transposed else (0, 2, 3, 1, 4)
    squares = data.reshape(-1, n, 8, 8, 2).transpose(order)  # warp, g, 2t + i, register
    return machine.mask.to_words(squares.reshape(-1, 2, n, 2).swapaxes(1, 2).reshape(-1, 4 * n))


def store_matrices(
    machine: Machine, rows: Address, given: Value, *, count: str, transposed: str
) -> None:
    """stmatrix, which undoes ldmatrix."""
    naming = _row_lanes(machine, "stmatrix", rows, int(count))
    words = machine.mask.to_bytes(given).reshape(-1, 8, 4, int(count), 4)
    squares = words.transpose(0, 3, 1, 2, 4).reshape(-1, 8, 8, 2)
    data = squares.swapaxes(1, 2) if transposed else squares
    machine.memory.write(rows, data.reshape(-1, PIECE), naming)
    machine.batch.pass_barrier(machine.mask)


def _row_lanes(machine: Machine, what: str, rows: Value, count: int) -> Mask:
    """Check an ldmatrix or an stmatrix, and return the lanes that name its rows."""
    require_whole_warps(machine, what)
    naming = _first_lanes(machine, 8 * count)
    machine.memory.require_space("shared", rows, naming, f"gives {what}", PIECE)
    return naming


def load(machine: Machine, to: Value, tile: Value, *how: Value) -> None:
    fragment, addresses, order, mask = _pieces(machine, "load_matrix_sync", tile, *how)
    warps, width = len(machine.mask.threads) // WARP, order.shape[2] * fragment.itemsize
    pieces = [machine.memory.read(at, width, mask).reshape(warps, -1) for at in addresses]
    machine.batch.pass_barrier(machine.mask)
    elements = np.hstack(pieces).reshape(warps, -1, fragment.itemsize)
    data = to_lanes(fragment, elements[:, order.argsort(None)])
    if fragment.role != "c" and fragment.type == "f16":
        data = np.tile(data, 32 // fragment.lane_bytes)  # x[] has room for 16, and repeats them
    _put(machine, to, data)


def store(machine: Machine, source: Value, tile: Value, *how: Value) -> None:
    fragment, addresses, order, mask = _pieces(machine, "store_matrix_sync", tile, *how)
    matrices = to_matrices(fragment, _get(machine, source, fragment))
    elements = matrices.reshape(len(matrices), -1, fragment.itemsize)
    for chosen, at in zip(order, addresses, strict=True):
        machine.memory.write(at, elements[:, chosen].reshape(len(mask.threads), -1), mask)


def multiply_fragments(
    machine: Machine, d: Value, a: Value, b: Value, c: Value, *how: Value
) -> None:
    require_whole_warps(machine, "mma_sync")
    M, type, d_type, c_type = map(int, how)
    fragments = [_wmma(role, M, type, c_type if role == "c" else type) for role in "abc"]
    operands = {f: _get(machine, at, f) for f, at in zip(fragments, (a, b, c), strict=True)}
    _put(machine, d, _multiply(machine, operands, list(ITEMSIZES)[d_type]))


def _wmma(role: str, M: int, operands: int, type: int) -> Fragment:
    """A fragment as mma.h describes it, with types by their numbers."""
    types = list(ITEMSIZES)
    return Fragment(role, M, 256 // M, 8 if types[operands] == "tf32" else 16, types[type])


def _pieces(
    machine: Machine, what: str, tile: Value, stride: Value, by_columns: Value, *kind: Value
) -> tuple[Fragment, list[Value], Value, Mask]:
    """Check a wmma tile, and cut it into pieces, one for each lane in each round.

    Return each round's addresses, the elements' flat indices as (round, lane, element), and the
    threads. From shared memory a piece is 16 bytes, as for ldmatrix, and from global two elements.
    """
    require_whole_warps(machine, what)
    mask, (role, M, type) = machine.mask, map(int, kind)
    fragment = _wmma(chr(role), M, type, type)
    itemsize = fragment.itemsize
    tiles, strides = (mask.gather(each).reshape(-1, WARP) for each in (tile, stride))
    array = machine.memory.array_at(tiles[0, 0])
    if (differs := (tiles != tiles[:, :1]) | (strides != strides[:, :1])).any():
        message = f"gives {what} another tile than lane 0 of its warp does."
        hint = "All 32 lanes name the same corner. Work it out from threadIdx.x / 32, the warp."
        raise Fault("barrier", message, mask.threads[differs.argmax()], hint)
    if array and array.space not in ("global", "shared"):
        message = f"gives {what} {array.name}, which is in neither global nor shared memory."
        raise Fault("out_of_bounds", message, mask.threads[0])
    if array:
        array.require_aligned(ALIGNMENT, f"gives {what}", mask.threads[0])
    if array and (wrong := (tiles % ALIGNMENT > 0) | (strides * itemsize % PIECE > 0)).any():
        at = wrong.argmax()
        raise Fault(
            "out_of_bounds",
            f"gives {what} a misaligned tile, at {array.element(offset_of(tiles.flat[at]))} with "
            f"a memory stride of {strides.flat[at]}.",
            mask.threads[at],
            f"A tile must start at a multiple of {ALIGNMENT // itemsize} elements, and its memory "
            f"stride must be a multiple of {PIECE // itemsize}.",
        )
    index = np.arange(fragment.lane_bytes * WARP // itemsize).reshape(fragment.shape)
    lines = index.T if mask.gather(by_columns)[0] else index
    each = PIECE // itemsize if array and array.space == "shared" else 2
    lanes = min(WARP, lines.size // each)
    down, across = (len(lines), 1) if each > 2 else (8, 4)  # neighbouring lanes' pieces
    places = index.reshape(-1, down, lines.shape[1] // (across * each), across, each)
    places = places.swapaxes(1, 2).reshape(-1, lanes, each)
    line, place = np.divmod(places[:, np.arange(mask.size) % lanes, 0], lines.shape[1])
    addresses = list(tile + (line * stride + place) * itemsize)
    return fragment, addresses, lines.ravel()[places], _first_lanes(machine, lanes)


def _first_lanes(machine: Machine, count: int) -> Mask:
    return machine.mask_of(machine.mask.bits & to_bits(machine.batch.rank % WARP < count))


def _get(machine: Machine, address: Value, fragment: Fragment) -> Value:
    width = min(PIECE, fragment.lane_bytes)
    offsets = range(0, fragment.lane_bytes, width)
    return np.hstack([machine.memory.read(address + at, width, machine.mask) for at in offsets])


def _put(machine: Machine, address: Value, data: Value) -> None:
    for at in range(0, data.shape[1], PIECE):
        machine.memory.write(address + at, data[:, at : at + PIECE], machine.mask)
