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
    "wrong_tensor",
}

# `examine` finds these in a function's products, where no entry of the catalogue fits.
IN_THE_PRODUCTS = {
    *("input_address", "filter_address", "output_address", "thread_index", "wrong_terms"),
    *("missing_terms", "repeated_terms", "carried_sum", "start_value", "stride_remainder"),
    *("relu", "scaled", "wrong_operator"),
}

# `check` finds these by editing the answer. Each has the reason that the learner is given, in which
# `part` is what the edit changes, and `whole` the formula around it. None gives the edit away.
IN_A_LINE = {
    "added_to_old_value": "It combines the new value with what was there before, and that old "
    "value has no part in the right result.",
    "brackets": "`{part}` groups its terms wrongly, so an operation reaches too many or too few.",
    "broadcast": "NumPy lines arrays up from their last axes, so `{part}` meets the wrong axis.",
    "carried_sum": "This start value is set too seldom, so one sum is carried on into the next.",
    "early_return": "This `return` comes too early: work that is still needed is never done.",
    "extra_line": "This statement spoils a result that is right without it.",
    "extra_term": "`{part}` has a part that does not belong in it.",
    "fixed_number": "`{whole}` has a fixed number where the value depends on the case.",
    "fragment_order": "`{part}` is not how this tile lies in memory, so it is taken transposed.",
    "guard": "The test `{part}` leaves out a bound, so an index outside its range gets through.",
    "integer_sum": "The type `{part}` is too narrow for this value, and loses its fractions.",
    "loop_exit": "This gives up the rest of the loop, where only one trip should be skipped.",
    "misplaced_line": "This statement is in the wrong place: it runs too early, too late, or on "
    "the wrong trips of a loop.",
    "missing_argument": "The call `{part}` lacks an argument, and the default does not suit.",
    "missing_axis": "`{part}` indexes too few axes, so one axis is not treated as it should be.",
    "missing_barrier": "After this statement the threads go on without waiting for each other, so "
    "one uses shared memory while another is not done with it.",
    "missing_factor": "`{part}` is used as it is, but must be multiplied or divided first.",
    "missing_step": "`{part}` is used as it is, but needs one more operation first.",
    "missing_term": "`{whole}` lacks a term.",
    "missing_wait": "After this statement, nothing makes sure that the copies have arrived: they "
    "must be committed, and then waited for.",
    "narrow_operands": "`{part}` keeps the type of the input, which is too narrow for the result.",
    "no_copy": "An array here shares its memory with another, and needs memory of its own.",
    "no_remainder": "`{part}` keeps growing, where it should start again from 0 at its axis's end.",
    "no_zeros": "Where this test fails nothing is stored, but that cell is still read in a sum.",
    "not_clamped": "`{part}` can leave its range, and nothing stops it at the edge.",
    "not_updated": "When a trip of the loop ends here, a variable that the next trip needs still "
    "has its old value.",
    "off_by_one": "`{whole}` is off by one.",
    "overwritten_sum": "Each trip overwrites what the earlier ones stored, where all should count.",
    "reset_in_loop": "This sets the total back inside a loop, so what was added before is lost.",
    "rounded_down": "`{part}` rounds down, which drops the last, partly filled piece.",
    "shifted_slice": "The slice `{part}` starts in the wrong place: it lacks an offset.",
    "start_value": "The total does not have the right value before its first term comes.",
    "swapped_axes": "`.x` and `.y` have changed places, so each counts along the other's axis.",
    "swapped_names": "Two things have changed places in `{whole}`.",
    "true_division": "`{part}` keeps a fraction, but a size or an index is a whole number.",
    "wrong_comparison": "The comparison `{part}` decides some values the wrong way.",
    "wrong_function": "`{part}` computes something other than what the task asks for here.",
    "wrong_number": "A number in `{whole}` is wrong.",
    "wrong_operator": "`{part}` combines its values with the wrong operation.",
    "wrong_order": "`{part}` is used with its items or axes in the wrong order.",
    "wrong_sign": "A sign in `{whole}` is wrong, so a term moves the value the wrong way.",
    "wrong_variable": "`{part}` is the wrong quantity here.",
}

# `check` sees these in how an answer runs, or in its results alone.
IN_THE_RESULTS = {
    *("changed_input", "element_strides", "handed_over", "hard_coded", "huge_result"),
    *("memory_limit", "no_gemm", "none_test", "offset", "output_shape", "python_loop"),
    *("swapped_arguments", "time_limit", "unchanged", "view_out_of_bounds", "visible_cases_only"),
}


def all_ids() -> set[str]:
    from convlab.diagnosis.catalogue import MISTAKES  # it is slow to load

    return (
        {entry.id for entry in MISTAKES}
        | FITTED
        | IN_A_MODEL
        | IN_THE_PRODUCTS
        | IN_THE_RESULTS
        | set(IN_A_LINE)
    )
