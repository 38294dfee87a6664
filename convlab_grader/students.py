"""Gather the files of a download by student, and find which assignments the download is for."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from convlab_grader.contents import OTHER_EDITION, File, Kind
from convlab_grader.layouts import MOODLE
from convlab_grader.source import Master


@dataclass(eq=False)
class Student:
    """Somebody who is on the roster, or who sent a file."""

    name: str  # in the results
    files: list[File] = field(default_factory=list)
    row: int = 0  # on the roster, if they are on it. So are the next four
    listed_name: str = ""
    number: str = ""  # Canvas's or Moodle's
    ids: Sequence[str] = ()  # other ids, logins and addresses
    listed_groups: Sequence[str] = ()  # as `group_key` spells them. The first counts
    groups: dict[Master, str] = field(default_factory=dict)
    questions: dict[Master, str] = field(default_factory=dict)  # why no file may not mean no work

    @property
    def known_as(self) -> list[str]:
        return list(filter(None, [self.listed_name, self.number, *self.ids]))

    def all_names(self) -> set[str]:
        senders = [file.sender for file in self.files]
        sent_as = (name for each in senders for name in (each.name, each.id, *each.aliases))
        return {self.name, *self.known_as, *sent_as} - {""}


def by_sender(files: Iterable[File]) -> list[Student]:
    """Make a student of each sender. Namesakes get their id."""
    namesakes: dict[str, dict[str, list[File]]] = defaultdict(lambda: defaultdict(list))
    for file in files:
        namesakes[file.sender.name][file.sender.id] += [] if file.kind is Kind.FOLDER else [file]
    students = []
    for name, by_id in namesakes.items():
        together = [file for theirs in by_id.values() for file in theirs]
        # Moodle's number changes with each assignment.
        assignments = [{file.master for file in theirs} - {None} for theirs in by_id.values()]
        are_disjoint = all(assignments) and sum(map(len, assignments)) == len(
            set().union(*assignments)
        )
        if len(by_id) == 1 or (are_disjoint and all(f.sender.layout == MOODLE for f in together)):
            students.append(Student(name, together))
        else:
            students += [Student(f"{name} ({id})" if id else name, by_id[id]) for id in by_id]
    return in_order(students)


def in_order(students: Sequence[Student]) -> list[Student]:
    """Sort by name, and number those that are alike, since a name is all that tells rows apart."""
    uses: Counter[str] = Counter()
    for student in students:
        uses[student.name] += 1
        if uses[student.name] > 1:
            student.name += f" #{uses[student.name]}"
    return sorted(students, key=lambda student: (student.name.casefold(), student.name))


def handed_in_by_most(files: Iterable[File], masters: Sequence[Master]) -> list[Master]:
    """Return what more than half of the senders handed in, or half of them beside that."""
    each = [{m for file in s.files for m in _named(file, masters)} for s in by_sender(files)]
    each = list(filter(None, each))
    counts = Counter(master for theirs in each for master in theirs)
    most = {master for master in counts if 2 * counts[master] > len(each)}
    beside = Counter(master for theirs in each if theirs & most for master in theirs)
    return [master for master in masters if 2 * beside[master] >= max(len(each), 1)]


def sort_by_assignment(
    files: Sequence[File], masters: Sequence[Master], asked: Collection[Master], earlier: list[File]
) -> None:
    """Find what a download is for, and set aside each notebook of another assignment."""
    notebooks = [file for file in files if file.master]
    others = [file for file in notebooks if file.cause == OTHER_EDITION]
    if 2 * len(others) > len(notebooks):
        raise ValueError(f"Nothing is graded: {'/'.join(others[0].place)} {OTHER_EDITION}.")
    found, before = handed_in_by_most(files, masters), assignments_in(earlier, masters)
    if before:  # then a few files of a new assignment may be the wrong files, handed in late
        size = max(_senders(earlier, master) for master in before)
        found = [m for m in found if m in before or 2 * _senders(files, m) > size]
    expected = [master for master in masters if master in asked or master in found] or before
    if notebooks and not expected:
        options = (f"--assignment {m.name}" for m in assignments_in(notebooks, masters))
        raise ValueError(
            f"No assignment was handed in by most students. Say which are due: {' '.join(options)}"
        )
    for file in files:
        if file.master and file.master not in expected:
            cause = f"is a notebook of {file.master.name} (if that is due, name it: --assignment)"
            file.master, file.cause = None, cause
        named = [master for master in _named(file, masters) if master in expected]
        file.may_be_for = [master.name for master in named or expected]
    for file in earlier:  # nothing was recognised in its own download
        file.may_be_for = file.may_be_for or [master.name for master in expected]


def assignments_in(files: Iterable[File], masters: Sequence[Master]) -> list[Master]:
    names = {name for file in files for name in file.may_be_for}
    return [master for master in masters if master.name in names]


def _senders(files: Iterable[File], master: Master) -> int:
    return len({file.sender for file in files if file.master is master})


def _named(file: File, masters: Sequence[Master]) -> list[Master]:
    """Return a notebook's assignment, or the one in the name of a file that is not a notebook."""
    if file.kind is Kind.NOTEBOOK:
        return [file.master] if file.master else []
    by_folder = [master for master in masters if master.path.parent.name in file.place]
    by_file = [master for master in by_folder or masters if master.path.stem in file.place[-1]]
    return by_file or by_folder
