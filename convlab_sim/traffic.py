"""What a warp's request asks of the memory system: sectors, and passes through the banks."""

import numpy as np

from convlab_sim.ir import Value
from convlab_sim.threads import WARP

SECTOR_BYTES = 32
BANKS, BANK_BYTES = 32, 4
PLACE_BITS = 40  # a key is a team of threads, such as a warp, and below it an offset of so many


def distinct(values: Value) -> Value:
    """Drop the values that repeat the one before."""
    is_new = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=is_new[1:])
    return values[is_new]


def pieces(teams: Value, offsets: Value, size: int) -> Value:
    """The key of each different piece of `size` bytes that each team touches, in order."""
    return distinct(np.sort(teams << PLACE_BITS | offsets & -size))


def passes(keys: Value, size: int) -> Value:
    """For each team, the longest queue of its pieces at a bank."""
    teams, banks = keys >> PLACE_BITS, BANKS * BANK_BYTES // size
    queues = np.bincount(teams * banks + (keys // size & banks - 1), None, (teams[-1] + 1) * banks)
    return queues.reshape(-1, banks).max(axis=1)


def shared_passes(threads: Value, offsets: Value, width: int) -> Value:
    """The passes of each team of lanes that one pass could serve. A bank gives a word at a time.

    Lanes that want the same word share it. A pass moves at most 128 bytes, so 8-byte accesses go
    half a warp at a time, and 16-byte ones a quarter.
    """
    size = max(width, BANK_BYTES)
    return passes(pieces(threads // (BANKS * BANK_BYTES // size), offsets, size), size)


def request_counts(space: str, threads: Value, offsets: Value, width: int) -> dict[str, int]:
    """Count one instruction's requests, and their sectors or their bank conflicts."""
    counts = {"requests": len(distinct(threads // WARP))}
    if space == "global":
        counts["sectors"] = len(pieces(threads // WARP, offsets, SECTOR_BYTES))
    elif space == "shared":
        needed = shared_passes(threads, offsets, width)
        counts["bank_conflicts"] = int(needed.sum() - np.count_nonzero(needed))
    return counts
