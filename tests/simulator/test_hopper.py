"""Hopper's instructions give a card's values, and each slip in a pipeline gets its own fault."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from convlab import KernelError, TensorMap, launch, simulate
from convlab.viz.trace.times import fingerprint
from tests.simulator.hopper_launches import LAUNCHES, PROGRAMS, RECORDED, copy, ring

RING = (PROGRAMS / "ring.cu").read_text(encoding="utf-8")


@pytest.mark.parametrize("run", [simulate, pytest.param(launch, marks=pytest.mark.gpu)])
@pytest.mark.parametrize("name", LAUNCHES)
def test_the_recorded_values(name, run):
    with np.load(RECORDED) as recorded:
        assert_array_equal(LAUNCHES[name](run), recorded[name], strict=True)


WAIT_FULL, WAIT_EMPTY = "wait(&s.full[i], lap % 2);", "wait(&s.empty[i], (lap + 1) % 2);"
RELEASE = "if (t % 32 == 0) arrive(&s.empty[i]);"
COMMIT = 'asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");'
FENCE = 'asm volatile("fence.proxy.async.shared::cta;" ::: "memory");'
BARRIER = 'asm volatile("bar.sync %0, 128;" :: "r"(1 + group) : "memory");'
# The fault's kind, some of its words, and the edits that cause it.
SLIPS = [
    ("race", "stages[0].a", {WAIT_FULL: f"if (!group) {WAIT_FULL}"}),
    ("race", "stages[0].a", {WAIT_FULL: ""}),
    ("race", "before the wait for the TMA copy", {WAIT_FULL: f"if (!lap) {WAIT_FULL}"}),
    ("race", "reads d0 before the wait for the wgmma", {COMMIT: COMMIT + "d1 += d0;"}),
    ("race", "may still be reading", {"wait_group.sync.aligned 0": "wait_group.sync.aligned 1"}),
    ("race", "may still be reading", {RELEASE: "", COMMIT: COMMIT + RELEASE}),
    ("race", "may still be reading", {COMMIT: ""}),
    ("race", "may still be reading", {"[i], 8": "[i], 4", "t % 32 == 0": "!group && t % 32 == 0"}),
    ("race", "fence.proxy.async", {FENCE: ""}),
    ("race", "fence.proxy.async", {FENCE: "", "float* out": FENCE + "float* out"}),
    ("race", "No barrier lies between", {BARRIER: ""}),
    ("race", "TMA store on line", {"bulk.wait_group.read 0": "bulk.wait_group.read 1"}),
    ("race", "mbarrier.init may not", {"__syncthreads();": ""}),
    ("phase", "parity 0 of memory[0].full[0]", {"lap % 2);": "0);"}),
    ("phase", "parity 1 of memory[0].full[0]", {"lap % 2);": "(lap + 1) % 2);"}),
    ("phase", "full[1]", {"lap % 2);": "step % 2 | i % 2);"}),
    ("phase", "parity 1 of memory[0].empty[0]", {"(lap + 1) % 2": "1"}),
    ("phase", "arrival 2 in phase 0 of memory[0].full[0]", {WAIT_EMPTY: ""}),
    ("phase", "empty[0], whose count is 8", {"if (t % 32 == 0) ": ""}),
    ("phase", "empty[0], whose count is 2", {"empty[i], 8": "empty[i], 2"}),
    ("byte_count", "expects 16384 bytes, but its copies bring 17408", {"(Stage)": "(Stage::a)"}),
    ("byte_count", "expects 8704 bytes", {"sizeof(Stage)": "sizeof(Stage) / 2"}),
    ("byte_count", "expects 34816 bytes", {"sizeof(Stage)": "sizeof(Stage) * 2"}),
    ("byte_count", "bring 16384", {"load(s.stages[i].b, b, 64 * step, &s.full[i]);": ""}),
    ("byte_count", "expects 0 bytes", {"expect(&s.full[i], sizeof(Stage))": "arrive(&s.full[i])"}),
    ("deadlock", "0 of its 8 arrivals", {RELEASE: ""}),
    ("deadlock", "8 of its 256 arrivals", {"empty[i], 8": "empty[i], 256"}),
    ("deadlock", "1 of its 2 arrivals", {"full[i], 1": "full[i], 2"}),
    ("deadlock", "phase 0 of memory[0].empty[0]", {"(lap + 1) % 2": "lap % 2"}),
    ("deadlock", "0 of its 1 arrivals", {"step < STEPS": "step < STEPS - 1"}),
    ("deadlock", "barrier 1 for 128 more threads", {"%0, 128;": "%0, 256;"}),
    ("deadlock", "at __syncthreads() for 32 more", {RELEASE: "__syncthreads();" + RELEASE}),
    ("uninitialized", "mbarrier.init", {"i < STAGES": "i < STAGES - 1"}),
    ("barrier", "another descriptor", {"[64 * group]": "[64 * group + t / 32 * 16]"}),
    ("barrier", "of its warp's 32 lanes", {"group < 2": "threadIdx.x < 250"}),
    ("out_of_bounds", "multiple of 128 bytes", {"[i].b, b,": "[i].b[0] + 8, b,"}),
    ("out_of_bounds", "multiple of 16 bytes", {"b, 64 * step,": "b, 64 * step + 1,"}),
    ("out_of_bounds", "negative coordinate", {"y, 64 * group": "y, 64 * group - 1"}),
    ("arguments", "2d map in tiled mode", {"2d.shared": "3d.shared", "{%2, 0}": "{%2, 0, 0}"}),
    ("arguments", "__grid_constant__", {"__grid_constant__ CUtensorMap b": "CUtensorMap b"}),
]  # fmt: skip


def edited(edits):
    source = RING
    for old, new in edits.items():
        assert old in source
        source = source.replace(old, new, 1)
    return source


@pytest.mark.parametrize("seed", range(len(SLIPS)))
def test_a_slip_gets_its_fault_in_a_ring_of_any_size(seed):
    kind, words, edits = SLIPS[seed]
    stages, extra = np.random.default_rng(seed).integers([2, 1], [5, 4])
    with pytest.raises(KernelError) as caught:
        ring(simulate, edited(edits), stages, 2 * stages + extra)
    assert (caught.value.kind, words in str(caught.value)) == (kind, True), str(caught.value)


def test_a_fault_in_a_helper_names_its_caller():
    with pytest.raises(KernelError, match=r"called on line \d+: wait\(&s.full\[i\], 0\);"):
        ring(simulate, edited({"lap % 2);": "0);"}))


@pytest.mark.parametrize(
    "edits",
    [
        {"empty[i], 8": "empty[i], 2", "t % 32 == 0": "t == 32"},
        {"empty[i], 8": "empty[i], 256", "if (t % 32 == 0) ": ""},
        {WAIT_EMPTY: "if (lap) wait(&s.empty[i], (lap - 1) % 2);"},
        {WAIT_FULL: WAIT_FULL * 2},
        {FENCE: "", "if (t == 0) {": "if (t == 0) {" + FENCE},
        {BARRIER: "__syncthreads();"},
        {
            "Shared memory[];": "char raw[]; __shared__ int other; if (!threadIdx.x) other = 1;",
            "memory[0];": "*(Shared*)((uintptr_t(raw) + 1023) & ~1023ull);",
        },
        {  # the two warpgroups take turns at the tensor cores
            WAIT_FULL: WAIT_FULL + 'if (group + step) asm("bar.sync %0, 256;" :: "r"(4 + group));',
            COMMIT: COMMIT + 'asm volatile("bar.arrive %0, 256;" :: "r"(5 - group));',
        },
    ],
)
def test_other_right_ways_to_write_the_ring(edits):
    ring(simulate, edited(edits), stages=3, steps=7)


def test_warps_of_one_warpgroup_may_take_turns():
    helpers = RING[: RING.index("__global__")]
    kernel = """__global__ void k(int* y) {
        __shared__ unsigned long long full, empty;
        __shared__ int box;
        if (threadIdx.x == 0) set_up(&full, 1), set_up(&empty, 1);
        __syncthreads();
        for (int i = 0; i < 3 + blockIdx.x; i++) {
            if (threadIdx.x == 64) wait(&full, i % 2), y[blockIdx.x] += box, arrive(&empty);
            if (threadIdx.x == 0) wait(&empty, (i + 1) % 2), box = 10 + i, arrive(&full);
        }
    }"""
    y = np.zeros(2, np.int32)
    simulate(helpers + kernel, "k", 2, 128, (y,), options=["-DSTAGES=1"])
    assert y.tolist() == [33, 46]


def test_a_store_into_a_row_that_ends_inside_a_piece():
    """An H100 overwrites what follows the row."""
    with pytest.raises(KernelError, match="past the end of a row of 24 bytes"):
        copy(simulate, (4, 12), "u2", (3, 16), (1, 0), stores=True)


IMAGES = np.zeros((2, 5, 6, 16), np.float16)


@pytest.mark.parametrize(
    ("array", "box", "settings", "words"),
    [
        (IMAGES.tolist(), (1, 1, 1, 8), {}, "a NumPy array"),
        (IMAGES.T, (1, 1, 1, 8), {}, "no gaps along its last axis"),
        (np.zeros((3, 12), "f2"), (1, 8), {}, "multiples of 16 bytes"),
        (IMAGES, (4, 16), {}, "a size for each of 4 axes"),
        (IMAGES, (1, 1, 257, 8), {}, "up to"),
        (IMAGES, (1, 1, 1, 4), {}, "a multiple of 16 bytes, not 8"),
        (IMAGES, (1, 1, 1, 128), {"swizzle": 128}, "the swizzle's bytes, not 256"),
        (IMAGES, (1, 1, 1, 8), {"stride": 2}, "corners, to have a stride"),
        (IMAGES, (8, 8), {"corners": (-1, -1)}, "each of 2"),
        (IMAGES, (8, 8), {"corners": ((0, 0), (-5, 0))}, "something between"),
        (IMAGES, (8, 8), {"corners": ((0, 0), (0, 0)), "stride": (1, 9)}, "1 to 8"),
    ],
)
def test_a_map_that_cannot_be_encoded(array, box, settings, words):
    with pytest.raises(KernelError, match=f"arguments: .*{words}"):
        TensorMap(array, box, **settings)


def test_a_recorded_time_is_found_by_the_settings_of_a_map():
    def key(array, **settings):
        return fingerprint("code;", "k", 1, 32, [TensorMap(array, (1, 1, 1, 16), **settings)])

    assert key(IMAGES) == key(IMAGES + 1) != key(IMAGES, swizzle=32)
