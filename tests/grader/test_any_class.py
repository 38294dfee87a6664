"""Seeded random classes with mishaps, over several runs into one folder.

Every number in upload.csv must be the one that the student earned, or that the teacher gave.
"""

import random
from dataclasses import dataclass, field
from itertools import count

import pytest

from tests.grader.submissions import SECOND, command, earning, read_upload, saved, zip_of

NAMES = ["Jane Doe", "Bo Li", "Zoë O'Neil", "Ann van Dyk", "José García-López", "李 明", "Li Bo"]
NAMES += ["Wei Zhang", "Wei Zhang", "Mary Jane Doe", "Max New"]
FILES = ["p.ipynb", "01_missing_channel (1).ipynb", "Copy of work.ipynb.txt", "hw_1_2_x.zip"]
PENALTY = 0.5


@dataclass(frozen=True)
class System:
    place: str
    header: str
    row: str
    scale: float = 1
    knows_lateness: bool = True


SYSTEMS = {
    "Canvas": System(
        "{sortable}_{late}{id}_{unique}_{file}",
        "Student,ID,Section,Missing channel (7)\nPoints Possible,,,20",
        "{name},{id},A,",
        scale=2,
    ),
    "Moodle": System(
        "{name}_{folder_id}_assignsubmission_file/{file}",
        "Identifier,Full name,Status,Group,Maximum Grade,Last modified (submission),Grade",
        "Participant {id},{name},{status},{group},100,{time},",
        scale=10,
    ),
    "Blackboard": System(
        "HW_1_u{id}_attempt_2026-10-0{day}-12-00-00_{file}",
        "Name,Username,Missing channel [Total Pts: 50 Score] |7",
        "{name},u{id},",
        scale=5,
    ),
    "Brightspace": System(
        "9{id}-77 - {name} - Oct {day}, 2026 926 AM/{file}",
        "Name,Team,Missing channel",
        "{name},{group},",
    ),
    "folders": System(
        "{title}/{file}", "Name,Id,Group", "{name},{id},{group}", knows_lateness=False
    ),
}


@dataclass(eq=False)
class Author:
    """A student or a group. `sent` has each attempt's day, score and files."""

    name: str
    members: dict  # names, by id
    sent: list = field(default_factory=list)
    downloaded: list = field(default_factory=list)  # the attempts that the teacher has fetched
    total: float | None = None  # the teacher's, for the work downloaded at that time
    had_mishap: bool = False


class Class:
    def __init__(self, rng, system):
        self.rng, self.kind, self.system, self.unique = rng, system, SYSTEMS[system], count(1)
        self.scores = iter(rng.sample(range(10, 101), 90))
        names = NAMES if system != "Brightspace" else list(dict.fromkeys(NAMES))
        people = list(enumerate(rng.sample(names, 8), 101))
        self.has_groups = system != "Blackboard" and rng.random() < 0.35
        self.authors = [Author(name, {id: name}) for id, name in people]
        if self.has_groups:
            self.authors = [Author(f"Team {n}", dict(people[n::4])) for n in range(4)]
        self.has_deadline = self.system.knows_lateness and rng.random() < 0.5
        self.wrong_files_left = len(self.authors) // 4
        self.has_zeros = rng.random() < 0.5
        self.marks = ["student,assignment,item,value,comment", ",,missing," + "0" * self.has_zeros]
        if self.has_deadline:
            self.marks += [",,deadline,2026-10-01", f",,late penalty,{PENALTY}"]
        self.are_groups_known = system != "Canvas" or rng.random() < 0.7
        if self.has_groups and system == "Canvas" and self.are_groups_known:
            self.marks += [f"{id},,group,{a.name}" for a in self.authors for id in a.members]

    def hand_in(self, author, day, mishap):
        rng, score, file = self.rng, next(self.scores) / 10, self.rng.choice(FILES)
        if mishap == "wrong" and not self.wrong_files_left:  # else it is what the class handed in
            mishap = "cut"
        self.wrong_files_left -= mishap == "wrong"
        contents = {"": earning(score), "wrong": earning(score, SECOND), "cut": f"{{{score}"}
        content = contents[mishap]
        author.had_mishap |= bool(mishap or author.sent)
        has_namesake = [each.name for each in self.authors].count(author.name) > 1
        first, _, last = author.name.lower().partition(" ")
        place = self.system.place.format(
            name=author.name,
            title=f"{author.name} ({min(author.members)})" if has_namesake else author.name,
            sortable="".join(
                filter(str.isalnum, first + last if self.has_groups else last + first)
            ),
            id=min(author.members),
            folder_id=104 - self.authors.index(author) if self.has_groups else min(author.members),
            late="LATE_" if day > 1 else "",
            unique=next(self.unique),
            day=day,
            file=file,
        )
        if file.endswith(".zip"):
            content = zip_of({rng.choice(["p.ipynb", "ann/final.ipynb"]): content})
        author.sent.append((day, None if mishap else score, {place: content}))

    def download(self, authors):
        files, keeps_attempts = {}, self.kind in ("Blackboard", "Brightspace")
        for author in (author for author in authors if author.sent):
            is_traced = self.are_groups_known or not self.has_groups  # to the members' rows
            if author.downloaded != author.sent and is_traced:
                author.total = None
            author.downloaded = list(author.sent)
            for *_, theirs in author.sent if keeps_attempts else author.sent[-1:]:
                files |= theirs
        wrapper = self.rng.choice(["", "submissions/", "CS 101 autumn/"])
        if self.has_groups and self.kind == "folders":  # one group in a folder is a question
            wrapper = ""
        return {wrapper + place: content for place, content in files.items()} | {"notes.txt": ""}

    def roster(self):
        rows = [
            self.system.row.format(
                name=name,
                id=id,
                group=author.name if self.has_groups else "",
                status="Submitted for grading" if author.sent else "No submission",
                time=f"{author.sent[-1][0]} October 2026 9:26 AM" if author.sent else "-",
            )
            for author in self.authors
            for id, name in author.members.items()
        ]
        return "\n".join([self.system.header, *rows])

    def mark_by_hand(self, author):
        """The teacher replaces any earlier line of theirs. `row` names a namesake too."""
        author.total, author.had_mishap = next(self.scores) / 10, True
        for id, name in author.members.items():
            row = (
                name
                if self.kind == "Brightspace"
                else f"u{id}"
                if self.kind == "Blackboard"
                else id
            )
            self.marks = [line for line in self.marks if not line.startswith(f"{row},01,total")]
            self.marks.append(f"{row},01,total,{author.total}")

    def right_score(self, author):
        """None if no number would be right."""
        if author.total is not None:
            return author.total
        if not author.downloaded:
            return 0 if self.has_zeros else None
        earned = [
            score - (PENALTY if self.has_deadline and day > 1 else 0)
            for day, score, _ in author.downloaded
            if score is not None
        ]
        if not earned:
            return None
        return max(earned) if self.kind in ("Blackboard", "Brightspace") else earned[-1]

    def is_plain(self, author):
        """Whether nothing about the author could call for a review."""
        words = [sorted(each.name.split()) for each in self.authors]
        is_alike = words.count(sorted(author.name.split())) > 1
        is_unknown = self.has_groups and not self.are_groups_known
        is_late = any(
            day > 1 and score for a in self.authors for day, score, _ in a.downloaded[-1:]
        )
        is_unknown |= self.kind == "Canvas" and self.has_deadline and not is_late
        return author.downloaded and not (author.had_mishap or is_alike or is_unknown)


@pytest.mark.parametrize("system", SYSTEMS)
def test_every_uploaded_number_was_earned_or_given(grade_files, system):
    numbers = 0
    for seed in range(8):
        rng, result = random.Random(f"{system} {seed}"), None
        course = Class(rng, system)
        for day in 1, 2, 3:
            share = 0.8 if day == 1 else 0.3
            active = rng.sample(course.authors, round(share * len(course.authors)))
            for author in active:
                can_slip = author is active[0] or (
                    day == 1 and len(active) > 4 and author is active[1]
                )
                course.hand_in(author, day, rng.choice(["", "wrong", "cut"]) if can_slip else "")
            others = rng.choice([course.authors, [], rng.sample(course.authors, 2)])
            result = grade_files(
                course.download([*active, *others]),
                form=rng.choice([".zip", ""]),
                roster=course.roster(),
                marks="\n".join(course.marks),
                after=result,
            )
            members = [author for author in course.authors for _ in author.members]
            for author, row in zip(members, result.uploaded[-len(members) :], strict=True):
                about = seed, day, author.name, result.notes
                assert row[-1] or not course.is_plain(author), about
                if row[-1]:
                    score = float(row[-1]) / course.system.scale
                    assert score == pytest.approx(course.right_score(author)), about
                    numbers += 1
            course.mark_by_hand(rng.choice(course.authors))
    assert numbers > 80  # of 192 cells


@pytest.mark.parametrize("system", SYSTEMS)
def test_no_order_of_the_downloads_uploads_a_score_for_older_work(no_kernel, tmp_path, system):
    """Three days' downloads are graded in any order, each saved or copied over the one before."""
    numbers = 0
    for seed in range(4):
        rng, root = random.Random(f"{system} {seed}"), tmp_path / str(seed)
        course, days = Class(rng, system), []
        for day in 1, 2, 3:
            for author in rng.sample(course.authors, len(course.authors) // day):
                course.hand_in(author, day, rng.choice(["", "", "", "cut"]))
            days.append((course.download(course.authors), course.roster()))
        path = root / ("in.zip" if seed % 4 > 1 else "in")
        for download, roster in [days[0], *rng.sample(days, 3)][seed % 2 :]:
            saved(root, {"r": roster, "m": "\n".join(course.marks)})
            words = ["--assignment=1", "--roster", root / "r", "--marks", root / "m"]
            if system == "folders" and course.has_groups:  # else they may be sections
                words.append("--layout={student}")
            command("grade", saved(path, download), "--out", root / "out", *words)
        members = [author for author in course.authors for _ in author.members]
        for author, row in zip(members, read_upload(root / "out")[-len(members) :], strict=True):
            if row[-1]:
                score = float(row[-1]) / course.system.scale
                assert score == pytest.approx(course.right_score(author)), (seed, author.name)
                numbers += 1
    assert numbers > 3  # of 32 cells
