"""Tell which edition of an assignment a notebook is, and choose the numbers of a new one."""

import hashlib
import hmac
from collections.abc import Sequence
from dataclasses import dataclass

from convlab_grader.notebook import NotebookCell, Role, stamp_in
from convlab_grader.source import Master


@dataclass(frozen=True)
class Edition:
    stamp: str  # the teacher's own assignment that it was handed out as
    values: int  # what chose the numbers in its tasks. With 0 they are the master's
    is_master: bool  # it is no hand-out, and has the model answers
    is_other: bool  # the master is public, and this was handed out from a varied copy
    has_other_tests: bool  # than the public master, whether a teacher or a student changed them


def edition_of(cells: Sequence[NotebookCell], master: Master) -> Edition:
    """Compare a notebook with its master.

    Only a public master has other editions: a teacher may mend their own after handing it out.
    """
    text = "\n".join(cell.source for cell in cells)
    stamp, (has_own_checks, values) = stamp_in(cells), master.course.connection(text)
    tests, originals = (
        [cell for cell in cells if cell.role is Role.TEST],
        master.with_role(Role.TEST),
    )
    intact = [test for test in tests if test.is_as_handed_out]  # no student has edited these
    # A hand-out has checksums and no hidden tests. A master is the other way round.
    is_master = "BEGIN HIDDEN TESTS" in text or ("BEGIN SOLUTION" in text and not intact)
    known = {(test.grade_id, test.points): test.skeleton for test in originals}
    is_other = bool(stamp) or has_own_checks
    is_other |= any(known.get((test.grade_id, test.points)) != test.skeleton for test in intact)
    has_other_tests = is_other or (is_master and tests != originals)
    has_other_tests |= any((test.grade_id, test.points) not in known for test in tests)
    is_public = master.is_public
    return Edition(stamp, values, is_master, is_public and is_other, is_public and has_other_tests)


def hmac_seed(secret: str | None, *purpose: str) -> int:
    """Return a number that only the secret's holder can foretell, or 0 if there is no secret."""
    if not secret:
        return 0
    digest = hmac.digest(secret.encode(), ascii(purpose).encode(), hashlib.sha256)
    return 1 + int.from_bytes(digest[:4]) // 2


def values_for(secret: str | None, master: Master, student: str = "") -> int:
    """Return the seed of the numbers in one student's tasks, or with no name the class's."""
    return hmac_seed(secret, "values", master.name, student)
