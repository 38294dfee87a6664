"""The throwaway process: try edits until every case is right, and say what was wrong.

An edit can work without being the mistake, so these rules limit what is said:

- If an edit of another line works too, and is about as likely, no line is blamed.
- If the cause is known already, or few values are wrong, only likely edits that add nothing count.
- If one more than the edited value works too, the value is only called too small.
- A step or a test that can go is blamed before a name or an order that would undo it.
- A statement that can be deleted or corrected where it stands is not called misplaced.
"""

import json
import os
import pickle
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import psutil

from convlab.checks.cases import Case
from convlab.checks.compare import as_numbers, items_beside, same, wrong_cells
from convlab.checks.data import is_huge
from convlab.checks.limits import OverLimit, Watchdog
from convlab.checks.packing import by_value
from convlab.checks.raising import CAUGHT
from convlab.checks.search import MOST_BYTES, MOST_SECONDS
from convlab.checks.search.functions import EditedFunction
from convlab.checks.search.ranking import cost, interleaved, likely_changes
from convlab.checks.search.report import Repair, report
from convlab.checks.search.syntax import Change, Edit, edited_part, replacing

Test: TypeAlias = tuple[Case, Any]  # a case, and its right result
Limits: TypeAlias = Sequence[tuple[Case, Sequence[Any]]]

LIKELY = 3  # the cost below which an edit seldom works by accident
DELETIONS, RENAMINGS = ("extra_term", "extra_line"), ("swapped_names", "wrong_variable")
HELPER_COST = 1  # a slip is likelier in the answer itself
MOST_OF_TWO = 5  # the cost of each of two edits
RIVALS_COST = 2  # how much less likely an edit of another line may be, and still leave a doubt
# Shares of the work: for one slip, for rivals, to find the likeliest first of two, and the second.
ONE_EDIT, RIVALS, FIRST_OF_TWO, SECOND_OF_TWO = 0.6, 0.1, 0.08, 0.32
HANGING = 200_000  # the work that an edit which never ends is charged
MOST_FIRSTS, SCORED_TESTS = 4, 6


class Search:
    """Tries changes, within a budget of counted work. So a slow machine finds the same."""

    def __init__(self, program: Any, tests: Sequence[Test], limits: Limits, tolerance: float):
        self.program, self.limits, self.tolerance = program, limits, tolerance
        self.tests = [(by_value(case), right) for case, right in tests]  # new for each run
        self.watchdog, self.first_scores = Watchdog(), dict[Change, float]()
        self.seconds, self.work, self.lines_a_run, self.hangs = 5.0, program.work, 0, 0

    def measure(self) -> float:
        """Count the lines of Python that the unedited answer takes. Return its score."""

        def count(*_: object) -> Any:
            self.lines_a_run += 1
            return count

        score, start = self.score((), 0), time.process_time()
        sys.settrace(count)
        self.score((), 0)
        sys.settrace(None)
        # After this long an edit is taken to hang. A run that fails early says little about that.
        self.seconds = (0.05 if score else 0.3) + 5 * (time.process_time() - start)
        return score

    def score(self, change: Change, test: int) -> float:
        """1 if the result is right, 0 if there is none, and else how near it is."""
        case, right = self.tests[test]
        seconds = self.seconds * (20 if self.first_scores.get(change) == 1 else 1 + test)
        try:
            self.program.edit(change)
            with self.program.interrupted_after(2 * seconds):
                got = self.watchdog.run(seconds, self.program.run, pickle.loads(case))
            return 0.1 if is_huge(got, right) else _similarity(got, right, self.tolerance)
        except CAUGHT as error:  # most edits make no sense
            self.hangs += isinstance(error, OverLimit)
            return 0

    def works(self, change: Change) -> bool:
        """Whether it makes every case right, and keeps the exercise's budgets or conditions."""
        self.first_scores[change] = self.score(change, 0)
        if self.first_scores[change] < 1:
            return False
        for test in (*range(1, len(self.tests)), 0):  # the first again, in case of leftovers
            if self.score(change, test) < 1:
                return False
        with suppress(*CAUGHT):
            return all(self.program.meets(budgets, case) for case, budgets in self.limits)
        return False

    def affordable(
        self, share: float, changes: Sequence[Change], runs: int = 1
    ) -> Iterator[Change]:
        """The first changes, as far as a share of the work reaches.

        Those that need a compilation of their own are tried only in its first third.
        """
        work, hangs, run = share * self.work, self.hangs, runs * self.lines_a_run
        spent = 0.0
        for change in self.program.prepared(changes[: int(work / run)]):
            price = self.program.price(change)
            if spent + (self.hangs - hangs) * (HANGING + 10 * run) > work:
                return
            if price < HANGING or spent < work / 3:
                spent += price + run
                yield change

    def first_that_works(self, share: float, changes: Sequence[Change]) -> Change:
        return next(filter(self.works, self.affordable(share, changes)), ())

    def rival(self, found: Change, changes: Sequence[Change], other: Change = ()) -> Change:
        """A change to another line that works as well, and so leaves the slip's place in doubt.

        `other` is the change that mends a second slip. To move one line is to move its neighbours,
        and a wrong value can always be cancelled later, so neither of those counts.
        """
        lines, edit = {edit.node.line for edit in found}, found[0]

        def is_as_likely(change: Change) -> bool:
            if lines & {each.node.line for each in change} or not change[0].is_in_place:
                return False
            if len(change) > len(found):  # it would mend each use of a variable, one by one
                return False
            if edit.id in DELETIONS and change[0].id in RENAMINGS:  # it only goes round the step
                return False
            if change[0].slip == edit.slip and edit.only_adds:
                return dict(change[0].words).get("new") == dict(edit.words).get("new")
            is_vague = change[0].only_adds or change[0].id in ("wrong_comparison", "wrong_number")
            if is_vague and not edit.only_adds:
                return cost(change) <= cost(found) + 0.6
            return cost(change) <= max(cost(found), 1) + RIVALS_COST

        rivals = {other + c: c for c in changes if is_as_likely(c) and _are_apart(other, c)}
        untried = [both for both in rivals if self.first_scores.get(both, 1) == 1]
        first = {edit.id: 1} | {"swapped_names": 0}  # the likeliest to work
        untried.sort(key=lambda both: first.get(rivals[both][0].id, 2))
        return rivals.get(self.first_that_works(RIVALS, untried), ())

    def without_slack(self, found: Change) -> Change:
        """The change, relabelled "wrong_size" if a value that is 1 larger works too."""
        is_a_size = found[0].id in ("off_by_one", "missing_term", "missing_factor")
        if not is_a_size and found[0].slip != "extra_term/factor":
            return found
        formulas = [(edit.node.formula, edited_part(edit.node.formula, edit)) for edit in found]
        more = tuple(replacing(node, f"({text}) + 1", "wrong_size", 0) for node, text in formulas)
        if not self.works(more):
            return found
        return tuple(edit._replace(slip="wrong_size") for edit in found)

    def one_slip(self, changes: Sequence[Change], only_likely: bool) -> list[Repair]:
        """The likeliest change that works. Even an unlikely one can throw doubt on it."""
        likely = [c for c in changes if cost(c) < LIKELY and not c[0].only_adds]
        if not (found := self.first_that_works(ONE_EDIT, likely if only_likely else changes)):
            return []
        if _may_undo_a_step(found[0]):
            removal = self.first_that_works(RIVALS, [c for c in changes if c[0].id in DELETIONS])
            if removal and self.without_slack(removal) is removal:
                found = removal
        rival = self.rival(found, changes)
        if found[0].is_in_place:
            return [Repair(self.without_slack(found), rival)]
        # A line that is moved can work by accident, as when two names then share an array.
        is_moved = len(found[0].splices) > 1
        is_better = is_moved and rival and not rival[0].only_adds and rival[0].id not in RENAMINGS
        return [Repair(rival if is_better else found, ())]

    def two_slips(self, changes: Sequence[Change], start: float) -> list[Repair]:
        """A change that brings the results nearer, and a second that makes them right."""
        tests = range(min(SCORED_TESTS, len(self.tests)))

        def scores(change: Change) -> list[float]:
            return [self.score(change, test) for test in tests]

        def gain(change: Change) -> float:
            """How much the scores rise. A right change spoils no case that passes."""
            pairs = list(zip(scored[change], before, strict=True))
            if any(new < 1 for new, old in pairs if old == 1):
                return 0
            return sum(new - old for new, old in pairs)

        before, every = scores(()), self.tests
        changes = [change for change in changes if cost(change) < MOST_OF_TWO]
        likely = sorted(changes, key=lambda c: cost(c) - 3 * (self.first_scores.get(c, 0) > start))
        scored = {
            change: scores(change) for change in self.affordable(FIRST_OF_TWO, likely, len(tests))
        }
        firsts = sorted((c for c in scored if gain(c) > 0), key=lambda c: cost(c) / 10 - gain(c))
        for place, first in enumerate(firsts[:MOST_FIRSTS]):
            failing = int(np.argmax(np.less(scored[first], 1)))
            self.tests = [every[failing], *every[:failing], *every[failing + 1 :]]
            pairs = {first + other: other for other in changes if _are_apart(first, other)}
            share = SECOND_OF_TWO / 2 ** (place + 1)
            if both := self.first_that_works(share, list(pairs)):
                orders = (first, pairs[both]), (pairs[both], first)
                return [
                    Repair(a, self.rival(a, changes, b) if a[0].is_in_place else ())
                    for a, b in orders
                ]
        return []


def search(
    answer: Any,
    sources: Sequence[Any],
    tests: Sequence[Test],
    limits: Limits,
    tolerance: float,
    clue: str,
    raises: bool,
    effort: float,
    only_likely: bool,
    launch: Callable[..., Any] | None = None,
    given: str = "",
) -> tuple[list[str], str, str] | None:
    """The first of the `tests` is the one that is shown.

    `limits` are cases with their budgets or conditions. `effort` is a share of the full work, and
    only the full search looks for two slips at once.
    """
    shown = tests[0][0]
    if launch:
        from convlab.checks.search.kernels import EditedKernel  # it loads the simulator
    program: Any = (
        EditedKernel(answer, launch, shown) if launch else EditedFunction(answer, sources, shown)
    )
    changes = [change for code in program.codes for change in likely_changes(code, clue, given)]
    changes.sort(key=lambda c: cost(c) + HELPER_COST * (c[0].node.code is not program.codes[0]))
    by_cost = 0 if launch else 2500  # a function can afford many before it must choose
    changes[by_cost:] = interleaved(changes[by_cost:])
    searching = Search(program, tests, limits, tolerance)
    searching.work *= effort
    with searching.watchdog:
        start = searching.measure()
        if start == 1 or program.was_refused or (start == 0 and not raises):
            return None  # the answer does not act here as it did in the notebook
        found = searching.one_slip(changes, only_likely)
        if not found and effort == 1 and not only_likely:
            found = searching.two_slips(changes, start)
        return report(program, found, tests) if found else None


def _may_undo_a_step(edit: Edit) -> bool:
    """Whether the edit could merely cancel a step that should not be there at all."""
    is_test = any(node.field == "condition" for node in edit.node.path)
    is_else = edit.node.type == "if_statement" and not edit.is_in_place
    return edit.only_adds or edit.id in RENAMINGS or is_test or is_else


def _similarity(got: Any, right: Any, tolerance: float) -> float:
    if same(got, right, tolerance):
        return 1
    if len(items := items_beside(got, right)) > 1:
        return float(np.mean([_similarity(*pair, tolerance) for pair in items]))
    got, right = as_numbers(got), as_numbers(right)
    if got is None or right is None or got.shape != right.shape:
        return 0.1
    a, b = (np.nan_to_num(each * 1.0, posinf=0, neginf=0) for each in (got, right))
    likeness = abs(np.vdot(a, b)) / (np.linalg.norm(a) * np.linalg.norm(b) or 1)
    return round(float(0.6 - 0.3 * wrong_cells(got, right, tolerance).mean() + likeness / 5), 4)


def _are_apart(first: Change, second: Change) -> bool:
    """Whether two changes touch different formulas. Else they are a single edit in disguise."""
    for a, b in product(first, second):
        overlap = any(s[0] <= t[1] and t[0] <= s[1] for s, t in product(a.splices, b.splices))
        if a.node.code is b.node.code and (overlap or a.node.formula is b.node.formula):
            return False
    return True


def main() -> None:
    reply = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # what the answer prints
    time.sleep = lambda _: None  # the limits go by processor time, which a sleep does not use
    job = pickle.loads(Path("request").read_bytes())
    if sys.platform == "linux":  # elsewhere, only the parent watches
        import resource

        with suppress(ValueError):  # a limit may be lower already
            resource.setrlimit(resource.RLIMIT_CPU, (MOST_SECONDS, MOST_SECONDS))
        with suppress(OSError, ValueError, psutil.Error):
            room = psutil.Process().memory_info().vms + MOST_BYTES // 2
            if not job.get("launch"):  # a compiler would inherit it
                resource.setrlimit(resource.RLIMIT_AS, (room, room))
    warnings.simplefilter("ignore")
    json.dump(search(**job), reply)
    reply.close()
    os._exit(0)  # do not wait for the answer's threads


if __name__ == "__main__":
    main()
