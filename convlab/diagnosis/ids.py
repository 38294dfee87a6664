"""The ids of mistakes. `diagnose`, `examine` and `check` all take theirs from here.

The catalogue's come first: where one of its entries reproduces a result, that entry's id is used.
An exercise may declare more, and a kernel's fault keeps the simulator's kind.
"""

# `diagnose` finds these by fitting numbers to a result.
FITTED = {
    *("blocked_layout", "channel_offset", "channel_order", "channel_scale", "input_offset"),
    *("input_scale", "offset", "scaled"),
}

# `compare` finds these by making them in the model.
IN_A_MODEL = {
    *("activation", "batch_norm", "missing_step", "pooling", "printed_weights", "shortcut"),
    *("resizing", "wrong_tensor"),
}

# `examine` finds these in a function's products, where no entry of the catalogue fits.
IN_THE_PRODUCTS = {
    *("input_address", "filter_address", "output_address", "thread_index", "wrong_terms"),
    *("missing_terms", "repeated_terms", "carried_sum", "start_value", "relu", "scaled"),
    *("stride_remainder", "wrong_operator"),
}

# `check` finds these by editing the answer. After a slash comes a variety of the id. Each has the
# reason that the learner is given: `part` is what the edit changes, `whole` the formula around it,
# `needed` the variables that it brings in, and a letter what the edit's rule has matched.
IN_A_LINE = {
    "added_to_old_value": "It keeps what `{a}` held before, and that old value has no part in the "
    "right result.",
    "brackets/after": "In `{part}`, `{b}` comes in after `{f}` has been applied, so `{f}` misses "
    "it.",
    "brackets/before": "In `{part}`, `{f}` is applied to `{b}` too, which must come in only "
    "afterwards.",
    "brackets/left": "`{part}` is grouped wrongly: `{left}` is worked out by itself first, apart "
    "from the rest.",
    "brackets/right": "`{part}` is grouped wrongly: `{right}` is worked out by itself first, apart "
    "from the rest.",
    "broadcast": "NumPy lines arrays up from their last axes, so `{part}` meets the wrong axis.",
    "carried_sum": "This is set only once, before the loop of line {line}. So each trip goes on "
    "from what the trip before has left, and does not start afresh.",
    "early_return": "Threads that return here never reach the barrier in line {line}, and never do "
    "their share of the work before it.",
    "early_return/loop": "This `return` is inside the loop of line {line}, so it ends that loop on "
    "its first trip.",
    "einsum": "In `{part}`, an axis has another letter than the one that it must go with, so the "
    "wrong axes are paired or summed.",
    "einsum/order": "In `{part}`, the letters `{a}` are not in the order of the axes that they "
    "stand for.",
    "extra_line": "This statement is one step too many: it spoils a result that is right without "
    "it.",
    "extra_term": "`{b}` has no part in what `{whole}` must give.",
    "extra_term/factor": "`{part}` scales or cuts down a value that is right as it is: `{b}` has "
    "no part here.",
    "extra_term/guard": "When `{part}` fails, what it guards is skipped. But that must always run.",
    "extra_term/step": "`{part}` takes a step too many: it changes a value that is right without "
    "that step.",
    "extra_term/test": "The condition `{b}` does not belong in this test, and decides some values "
    "wrongly.",
    "fixed_number": "`{whole}` has a fixed {part}, where the value must change with {needed}.",
    "fragment_order": "`{part}` is not how this tile lies in memory, so it is taken transposed.",
    "guard": "The test `{part}` lacks a bound: it does not notice when {needed} is {ends}.",
    "guard/missing": "No guard keeps this statement from running when {needed} is {ends}.",
    "integer_sum": "The type `{part}` is too narrow for this value, and loses its fractions.",
    "integer_sum/cast": "`{part}` casts to a type that cannot hold these values.",
    "loop_exit": "`break` gives up the rest of the loop, where only one trip should be skipped.",
    "loop_exit/return": "`return` gives up the thread's whole work, where only one trip should be "
    "skipped.",
    "loop_limit/step": "`{part}` goes in steps of 1, but its step must follow {needed}.",
    "minus_zero": "`{part}` counts from the end only if it is negative. -0 is 0, so the slice is "
    "then empty.",
    "misplaced_line": "This statement and line {line} run in the wrong order.",
    "misplaced_line/early": "This changes `{a}` too early: line {line} still needs its old value.",
    "misplaced_line/guarded": "This runs only if the test in line {line} lets it, but it must "
    "always run.",
    "misplaced_line/inside": "This runs on every trip of the loop in line {line}, but it must run "
    "once.",
    "misplaced_line/late": "This changes `{a}` too late: line {line} has already used its old "
    "value.",
    "misplaced_line/outside": "This runs once, outside the loop of line {line}, but each trip "
    "needs it.",
    "misplaced_line/stale": "This is worked out once, before the loop of line {line}. But that "
    "loop changes what it is worked out from, so later trips use an old value.",
    "missing_argument/axis": "`{part}` is not told which axes to work on, and its default takes "
    "the wrong ones.",
    "missing_argument/dtype": "`{part}` takes a type that is too narrow for the values that it "
    "must hold.",
    "missing_argument/indexing": "`{part}` exchanges the first two axes, as it does by default.",
    "missing_argument/keepdims": "`{part}` drops an axis, so its result lines up with the wrong "
    "axis afterwards.",
    "missing_axis": "`{part}` has too few indices, so they act on the wrong axes.",
    "missing_barrier": "No barrier follows this statement. The threads go on without waiting for "
    "each other, so one uses shared memory while another is not done with it.",
    "missing_barrier/warp": "`{part}` waits only for one warp, and other warps use this shared "
    "memory too.",
    "missing_braces": "Without braces, this covers only the one statement after it. Line {line} is "
    "outside it, however it is indented.",
    "missing_factor": "`{part}` is used as it is, but must be scaled: a factor that comes from "
    "{needed} is missing.",
    "missing_factor/division": "`{part}` is used as it is, but must first be divided by a number "
    "that comes from {needed}.",
    "missing_factor/large": "`{part}` is too large by a constant factor.",
    "missing_factor/small": "`{part}` is too small by a constant factor.",
    "missing_factor/warp": "`{part}` counts threads, and here whole warps must be counted.",
    "missing_step/power": "`{part}` is used in the wrong power: a square or a root is missing.",
    "missing_step/rounding": "`{part}` still has its fraction, which is not rounded as it must be.",
    "missing_step/sign": "`{part}` can be negative, and here only its size counts.",
    "missing_step/sum": "The values of `{part}` are kept apart, and never added up.",
    "missing_term": "`{whole}` lacks a term, which comes from {needed}.",
    "missing_term/constant": "`{part}` is off by a fixed number.",
    "missing_term/halo": "`{part}` makes no allowance for how far a window reaches past its "
    "corner, which depends on {needed}.",
    "missing_term/two": "`{part}` is off by 2, as when the size of an input is taken for that of "
    "its output.",
    "missing_wait": "Nothing waits for the copies after this statement, so they are read before "
    "they arrive.",
    "missing_wait/commit": "The copies up to here are not committed, and a wait covers only "
    "committed copies.",
    "missing_wait/group": "When this test fails, no group is committed. The wait then takes the "
    "copies that are needed now for the newest group, and leaves them in flight.",
    "narrow_operands": "`{part}` keeps its type, which is too narrow for what is computed from it.",
    "narrow_operands/type": "The type `{part}` cannot hold all of these values, so some wrap "
    "around or are rounded.",
    "no_copy": "`{part}` is used without a copy, so writing into one array also changes another.",
    "no_copy/in_place": "This changes `{a}` in place, so it keeps its type and shape, and every "
    "other name for that array sees the change.",
    "no_copy/repeated": "`{part}` repeats one object, so writing into one item changes them all.",
    "no_remainder": "`{part}` keeps growing, where it should start again from 0 at its axis's end.",
    "no_remainder/quotient": "`{part}` keeps growing, where it should start again from 0 at its "
    "axis's end.",
    "no_remainder/whole": "When nothing is left over, `{part}` is a whole `{m}`, though none is "
    "missing.",
    "no_zeros": "Where this test fails nothing is stored, but that cell must hold a zero.",
    "not_clamped/cast": "`{a}` can be outside the range of its new type, and then wraps around.",
    "not_clamped/low": "`{part}` can be negative, and nothing stops it at 0.",
    "not_updated": "This loop never updates `{a}`, so later trips still use the value that it had "
    "at first.",
    "off_by_one/large": "`{part}` is 1 too large, as when a count is taken for the last index, or "
    "for the gaps between its items.",
    "off_by_one/less": "`{part}` takes 1 away from a value that is right as it is, and so falls "
    "one short.",
    "off_by_one/more": "`{part}` adds 1 to a value that is right as it is, and so goes one too "
    "far.",
    "off_by_one/small": "`{part}` is 1 too small, as when one end of a range is not counted.",
    "one_trip": "Each thread does this at most once, but there are more cells than threads, so the "
    "rest are never filled.",
    "overwritten_sum": "Each trip overwrites what the earlier ones left in `{a}`, where all should "
    "count.",
    "overwritten_sum/indices": "With arrays of indices, `+=` adds only once to each place, even if "
    "it is listed several times.",
    "overwritten_sum/once": "This overwrites `{a}`, whose old value should count too.",
    "padded_all_axes": "With one number, `np.pad` pads the images and the channels too.",
    "reset_in_loop": "This sets the total back on every trip of the loop in line {line}, so what "
    "was added before is lost.",
    "reshaped": "A reshape moves no value. Here the values lie with their axes in another order "
    "than the new shape has, so they are scrambled.",
    "rounded_down": "`{part}` rounds down, which drops the last, partly filled piece.",
    "rounded_down/fraction": "`{part}` drops a fraction that counts.",
    "rounded_up": "`{part}` rounds up, where a partly filled piece must not count.",
    "rounded_up/always": "`{part}` adds a piece even when the division leaves nothing over.",
    "shifted_slice": "The slice `{part}` lies in the wrong place: it lacks an offset, which comes "
    "from {needed}.",
    "size_in_bytes": "`{part}` is too small: this size counts bytes, and an element takes several.",
    "span": "`{part}` counts a whole gap after the last item too. Only the gaps between items "
    "count.",
    "span/missing": "`{part}` counts the items alone, and not the gaps that {needed} puts between "
    "them.",
    "start_value": "`{a}` is never set to zero, so the sum starts from whatever it happens to "
    "hold.",
    "start_value/array": "`{part}` does not give zeros, and some cells rely on starting as zero.",
    "swapped_axes": "`.x` and `.y` are mixed up, so threads or blocks are counted along the wrong "
    "axis.",
    "swapped_names": "`{a}` and `{b}` have changed places, so each is used for what the other "
    "stands for.",
    "true_division": "`{part}` keeps a fraction, but a size or an index is a whole number.",
    "truncated": "The cast in `{part}` cuts the fraction off, where the nearest whole number is "
    "needed.",
    "wrong_axis": "`{whole}` takes the wrong axis.",
    "wrong_comparison": "`{part}` tests for the wrong thing, so it decides some values the wrong "
    "way.",
    "wrong_comparison/loose": "`{part}` also holds when its sides are equal, so it takes in one "
    "value too many.",
    "wrong_comparison/strict": "`{part}` fails when its sides are equal, so it misses the value on "
    "the boundary.",
    "wrong_function": "`{part}` does something other than what the task asks for here.",
    "wrong_function/largest": "`{part}` keeps only the largest, and that is not the value that "
    "counts here.",
    "wrong_function/mean": "`{part}` takes an average, which the task does not ask for here.",
    "wrong_function/repeat": "`{part}` repeats each item where it stands, and not the whole run of "
    "them.",
    "wrong_function/rounding": "`{part}` rounds some values the wrong way.",
    "wrong_function/smallest": "`{part}` keeps only the smallest, and that is not the value that "
    "counts here.",
    "wrong_function/sum": "`{part}` adds its values up, and the task does not ask for their total "
    "here.",
    "wrong_function/tile": "`{part}` repeats the whole run of items, and not each item where it "
    "stands.",
    "wrong_number": "`{part}` is the wrong way round.",
    "wrong_number/large": "The constant {part} in `{whole}` is too large.",
    "wrong_number/small": "The constant {part} in `{whole}` is too small.",
    "wrong_operator": "The operator in `{part}` does other arithmetic than this value needs.",
    "wrong_operator/all": "`{part}` needs all of its conditions to hold, where one is enough.",
    "wrong_operator/any": "`{part}` is content with one of its conditions, where all must hold.",
    "wrong_operator/division": "`{part}` divides, but this value must grow with its second "
    "operand.",
    "wrong_operator/elementwise": "`{part}` multiplies item by item, and sums over no shared axis.",
    "wrong_operator/matrices": "`{part}` is a matrix product, which mixes items. Each should meet "
    "only its own partner.",
    "wrong_operator/product": "`{part}` multiplies two values, and their product is not what "
    "counts here.",
    "wrong_operator/quotient": "`{part}` tells which piece a number is in, and not its place in "
    "that piece.",
    "wrong_operator/remainder": "`{part}` tells a number's place in its piece, and not which piece "
    "that is.",
    "wrong_operator/sum": "`{part}` adds two values, where one must scale the other.",
    "wrong_order": "The items of `{part}` are not in the order in which they are used.",
    "wrong_order/all_axes": "`.T` reverses the order of all the axes, and some of them must keep "
    "theirs.",
    "wrong_order/axes": "`{part}` puts the axes in the wrong order, or acts on the wrong one.",
    "wrong_order/backwards": "`{part}` is in the opposite order to the one that is needed.",
    "wrong_order/division": "`{part}` is upside down: it divides by what should be divided.",
    "wrong_order/flip": "`{part}` does not reverse just the axes that must be reversed.",
    "wrong_order/index": "`{part}` counts from the wrong end, so its axis is walked backwards.",
    "wrong_order/matrices": "The order of a matrix product matters, and `{part}` has the wrong "
    "one.",
    "wrong_order/missing": "`{part}` is used with its axes as they lie, and here they are needed "
    "in another order.",
    "wrong_order/reversed": "`{whole}` reverses an axis, or flips a filter, that must stay as it "
    "is.",
    "wrong_order/turn": "`{whole}` runs in the wrong direction along an axis, so it is used "
    "mirrored or turned.",
    "wrong_sign/added": "`{part}` adds what must be taken away, so the value moves the wrong way.",
    "wrong_sign/negated": "`{part}` turns the sign of a value that has the right one.",
    "wrong_sign/reversed": "`{part}` measures the difference the wrong way round, so it has the "
    "wrong sign.",
    "wrong_sign/subtracted": "`{part}` takes away what must be added, so the value moves the wrong "
    "way.",
    "wrong_size": "`{whole}` is too small in some cases. It does not follow the size that it must "
    "make room for.",
    "wrong_variable": "`{part}` is the wrong quantity here.",
}

# `check` sees these in how an answer runs, or in its results alone.
IN_THE_RESULTS = {
    *("changed_input", "element_strides", "handed_over", "hard_coded", "huge_result"),
    *("memory_limit", "no_gemm", "none_test", "offset", "output_shape", "python_loop"),
    *("swapped_arguments", "time_limit", "view_out_of_bounds", "visible_cases_only"),
}


def all_ids() -> set[str]:
    from convlab.diagnosis.catalogue import MISTAKES  # it is slow to load

    return (
        {entry.id for entry in MISTAKES}
        | FITTED
        | IN_A_MODEL
        | IN_THE_PRODUCTS
        | IN_THE_RESULTS
        | {slip.partition("/")[0] for slip in IN_A_LINE}
    )
