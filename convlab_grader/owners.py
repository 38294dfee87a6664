"""Move work to whom it belongs: to the student whom the teacher names, or to a group's members."""

from collections import defaultdict
from collections.abc import Sequence

from convlab_grader.contents import File
from convlab_grader.history import History
from convlab_grader.layouts import CANVAS
from convlab_grader.marks_file import (
    BELONGS_TO,
    GROUP,
    GROUP_WORK,
    MarkLine,
    by_key,
    students_called,
)
from convlab_grader.names import group_key, key
from convlab_grader.source import Master
from convlab_grader.students import Student, in_order

NOBODY = "nobody"

FilesByStudent = dict[Student, list[File]]


def assign_owners(
    students: Sequence[Student], due: Sequence[Master], lines: Sequence[MarkLine], history: History
) -> list[Student]:
    """Follow the teacher's lines that say whose the work is, and then share the groups' work."""
    everyone, had_files = list(students), {student for student in students if student.files}
    lines = sorted((line for line in lines if line.value), key=lambda line: bool(line.assignment))
    _reassign(everyone, [line for line in lines if line.item == BELONGS_TO], history)
    members = {
        line.row: _person(line, line.student, everyone) for line in lines if line.item == GROUP
    }
    held = {student: list(student.files) for student in everyone}
    for master in due:
        answer, groups = "", {}
        for line in (line for line in lines if master in line.masters):
            if line.item == GROUP:
                groups[members[line.row]] = group_key(line.value)
            elif line.item == GROUP_WORK:
                answer = line.value.lower()
                if answer not in ("yes", "no") or line.student:
                    raise line.error(f"{GROUP_WORK} takes yes or no, and no student")
        work = {s: [file for file in files if file.is_for(master)] for s, files in held.items()}
        _share_work(work, master, groups, answer)
        # Work that matches nobody may be that of somebody who seems to have none.
        for stranger in (student for student in everyone if not student.row):
            if any(file.owner_doubt and file.is_for(master) for file in stranger.files):
                for student in (student for student in everyone if student.row):
                    student.questions[master] = f"the work of {stranger.name} may be theirs"
    return in_order([s for s in everyone if s.files or s.row or s not in had_files])


def _person(line: MarkLine, name: str, students: list[Student]) -> Student:
    """Find a student. With no roster, somebody who sent nothing is known only by the line."""
    enrolled = [student for student in students if student.row]
    if name and not enrolled and not students_called(name, students):
        students.append(Student(name))
    return line.find(name, enrolled or students)


def _reassign(students: list[Student], lines: Sequence[MarkLine], history: History) -> None:
    """Give each line's files to their owner, all at once, so that two students can swap."""
    owners: dict[File, Student] = {}
    stated = by_key(lines)
    for line_key, line in stated.items():
        is_nobodys = line.value.lower() == NOBODY
        owner = Student(NOBODY) if is_nobodys else _person(line, line.value, students)
        holder, files = _files_meant(line, students)
        # It is for the files that were there when it was written.
        repeats = [each for each in stated if stated[each].student == line.student]
        then = history.claim(line_key, repeats, [file.digest for file in files])
        if holder.row and holder is not owner:  # what they send later is their own
            files = [file for file in files if file.digest in then]
            owner.questions |= dict.fromkeys(line.masters, f"see row {line.row} of your marks")
        for file in (file for file in files if file.digest in then or not _is_loose(file)):
            if owners.setdefault(file, owner).name != owner.name:
                raise line.error(f"it has an owner already. For several, use {GROUP!r}")
    for student in students:
        student.files = [file for file in student.files if file not in owners]
    for file, owner in owners.items():
        owner.files.append(file)
        file.owner_doubt = ""


def _is_loose(file: File) -> bool:
    """Whether only its own name says whose it is. Anybody may send a homework.ipynb."""
    folders = [part for part in file.place[:-1] if not part.lower().endswith(".zip")]
    return not file.sender.id and not any(file.sender.name in part for part in folders)


def _files_meant(line: MarkLine, students: Sequence[Student]) -> tuple[Student, list[File]]:
    """Find the files that a line is about: by their path, by their sender, or a whole row's."""
    named = {
        file: student
        for student in students
        for file in student.files
        if line.student
        in ("/".join(file.place), file.sender.name, f"{file.sender.name} ({file.sender.id})")
    }
    if len({file.sender for file in named}) != 1:
        holder = line.find(line.student, students)
        return holder, [file for file in holder.files if any(map(file.is_for, line.masters))]
    return next(iter(named.values())), [f for f in named if any(map(f.is_for, line.masters))]


def _share_work(
    work: FilesByStudent, master: Master, stated: dict[Student, str], answer: str
) -> None:
    """Share the files that bear a group's name, and the members' own if the teacher says so.

    A roster's groups may be tutorial groups, so they alone share nobody's own file.
    """
    groups = defaultdict(list)
    for student in work:
        if name := stated.get(student) or (answer != "no" and [*student.listed_groups, ""][0]):
            student.groups[master] = name
            groups[name].append(student)
    for name, members in groups.items():
        shared = _take_by_name(name, work, members)
        authors = [member for member in members if work[member]]
        if answer == "yes" or name in stated.values():
            shared += [file for author in authors for file in work[author]]
        for member in members:
            member.files += [file for file in shared if file not in member.files]
            if not shared and len(authors) == 1:
                member.questions[master] = (
                    f"{authors[0].name} of the same group has one: "
                    f"say {GROUP_WORK!r} yes or no in your marks"
                )


def _take_by_name(group: str, work: FilesByStudent, members: Sequence[Student]) -> list[File]:
    """Take the files that were sent under a group's name from whoever holds them."""
    taken = []
    for holder, file in ((holder, file) for holder, files in work.items() for file in files):
        name = file.sender.name
        if group_key(name) == group and key(name) not in map(key, holder.known_as):
            holder.files = [other for other in holder.files if other is not file]
            others = [s.name for s in work if file.sender.id in s.known_as and s not in members]
            file.owner_doubt = ""
            if file.sender.layout == CANVAS and others:  # it writes one member's id
                file.owner_doubt = f"{name} has the number of {others[0]}, who is not in the group"
            taken.append(file)
    return taken
