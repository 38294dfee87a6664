"""Match the work that was found to the people who are in the class."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches

from convlab_grader.contents import File, Kind, Sender
from convlab_grader.layouts import BRIGHTSPACE, CANVAS, MOODLE
from convlab_grader.names import file_names, group_key, key, words
from convlab_grader.sheets import Sheet
from convlab_grader.source import Master
from convlab_grader.students import Student, by_sender, handed_in_by_most, in_order
from convlab_grader.times import read_time

PLAIN, POINTS_POSSIBLE = "plain", "pointspossible"
EXTENSION = re.compile(r"Extension granted until:? (.*?)( - |$)")


@dataclass
class Roster:
    kind: str
    sheet: Sheet
    header: int  # its row
    columns: dict[str, int]
    people: list[Student]

    def __post_init__(self) -> None:
        uses = Counter(person.listed_name for person in self.people)
        for person in (person for person in self.people if uses[person.listed_name] > 1):
            person.name += f" ({[*person.known_as, f'row {person.row}'][1]})"
        folders = file_names(person.name for person in self.people)  # as `release` writes them
        self._spellings = {p: (p.name, folders[p.name], p.listed_name, *p.ids) for p in self.people}
        self._exact: dict[str, set[Student]] = defaultdict(set)
        self._reordered: dict[str, set[Student]] = defaultdict(set)
        for person in self.people:
            for name in self._spellings[person]:
                self._exact[key(name)].add(person)
                self._exact[key(name.partition("@")[0])].add(person)
            for order in _word_orders(person.listed_name):
                self._reordered[order].add(person)

    def cell(self, person: Student, column: str) -> str:
        return self.sheet.rows[person.row][self.columns[column]] if column in self.columns else ""

    def called(self, name: str) -> set[Student]:
        """Find those of that name, id, login or address, in any spelling."""
        found = self._exact.get(key(name), set())
        if not any(name in self._spellings[person] for person in found):
            found = found | self._reordered.get(key(name), set())  # wangyang may be Yang Wang
        return found or self._reordered.get("".join(sorted(words(name)))) or set()

    def match(self, sender: Sender) -> tuple[Student | None, str]:
        """Find the person whom a sender is, and say why that is in doubt, or why there is none."""
        names = [name for name in (sender.name, *sender.aliases) if name != sender.id]
        if people := self._by_id(sender):
            if names and not any(self._agrees(name, p) for name in names for p in people):
                return None, (
                    f"{names[0]} has the number of {_names(people)} on the roster. "
                    "Say in your marks whom it belongs to, or who is in this group"
                )
        elif sender.layout != CANVAS or self.kind != CANVAS:  # else an unknown id is a stranger's
            people = next(filter(None, map(self.called, names)), set())
            people = {person for person in people if sender.id in person.ids} or people
            if not people:
                return self._by_part(sender.name)
        return self._only(people, sender.name)

    def _by_id(self, sender: Sender) -> set[Student]:
        if sender.layout == self.kind:
            return {person for person in self.people if sender.id and person.number == sender.id}
        if sender.layout in (CANVAS, MOODLE, BRIGHTSPACE):  # their numbers are on no other list
            return set()
        return self._exact.get(key(sender.id), set()) if sender.id else set()

    def _agrees(self, name: str, person: Student) -> bool:
        if people := self.called(name):
            return person in people or key(name) in _word_orders(person.listed_name)
        has_no_name = person.listed_name in person.ids
        return has_no_name or set(words(person.listed_name)) <= set(words(name))

    def _by_part(self, name: str) -> tuple[Student | None, str]:
        """Match a name that holds a person's id, login or whole name. Other words are a doubt."""
        parts = set(words(name))
        people = {p for part in parts if len(part) > 2 for p in self._exact.get(part, ())}
        people = people or {p for p in self.people if parts >= set(words(p.listed_name)) != set()}
        person, doubt = self._only(people, name)
        if person:
            own = {key(person.listed_name), *words(" ".join([person.listed_name, *person.ids]))}
            if not all(re.fullmatch(r"\d\d|.", part) for part in parts - own) or not parts & own:
                doubt = f"{name} is matched to the roster by a part of the name"
        return person, doubt

    def _only(self, people: set[Student], name: str) -> tuple[Student | None, str]:
        if len(people) == 1:
            return next(iter(people)), ""
        if people:
            return None, f"{name} matches several on the roster: {_names(people)}"
        names = {key(person.listed_name): person.name for person in self.people}
        closest = [f" (the closest is {names[n]})" for n in get_close_matches(key(name), names, 1)]
        return None, f"{name} is not on the roster{''.join(closest)}"

    def enrol(self, files: Sequence[File], due: Sequence[Master]) -> list[Student]:
        """Return everyone on the roster, with their work, and the senders who match nobody."""
        matches = {sender: self.match(sender) for sender in {file.sender for file in files}}
        own_assignments = self.worksheet_assignments(files, due)
        strangers: list[File] = []
        for file in (file for file in files if file.kind is not Kind.FOLDER):
            person, doubt = matches[file.sender]
            is_unlisted = file.sender.layout == MOODLE and not self._on_worksheet(file.sender)
            if is_unlisted and file.master in own_assignments:
                doubt = doubt or f"the number of {file.sender.name} is not in the worksheet"
            file.owner_doubt = file.owner_doubt or doubt
            (person.files if person else strangers).append(file)
        sent_as = {group_key(sender.name) for sender in matches}
        for person in self.people:
            self._doubt_shared_match(person.files)
            if self.kind == MOODLE:  # in another language, several cells may be the group
                person.listed_groups = [name for name in person.listed_groups if name in sent_as]
            has_time = self.cell(person, "handed in") not in ("", "-")
            status = self.cell(person, "status")
            if status.startswith("Submitted") or (has_time and not status):
                person.questions = dict.fromkeys(own_assignments, "the worksheet lists one")
        return in_order([*self.people, *by_sender(strangers)])

    def _doubt_shared_match(self, files: list[File]) -> None:
        """Doubt the files of several senders who match one person, unless their ids prove it."""
        senders = {file.sender for file in files}
        handed_in = {(file.sender, file.master) for file in files if file.master}
        is_one = len({key(sender.name) for sender in senders}) < 2
        is_one &= len(handed_in) == len({master for _, master in handed_in})
        if not is_one and not all(map(self._by_id, senders)):
            names = " and ".join(student.name for student in by_sender(files))
            for file in files:
                file.owner_doubt = file.owner_doubt or f"{names} match one person on the roster"

    def _on_worksheet(self, sender: Sender) -> set[Student]:
        """Find the lines of a Moodle worksheet that a folder of the same assignment is for."""
        if not sender.layout == self.kind == MOODLE:
            return set()
        own = {person for person in self._by_id(sender) if self._agrees(sender.name, person)}
        group = group_key(sender.name)
        return own or {person for person in self.people if group in person.listed_groups}

    def worksheet_assignments(self, files: Sequence[File], due: Sequence[Master]) -> list[Master]:
        """Return what was handed in under the numbers of this Moodle worksheet, if it is one."""
        listed = [file for file in files if self._on_worksheet(file.sender)]
        new = [file for file in listed if not file.is_kept]
        return handed_in_by_most(new, due) or handed_in_by_most(listed, due)

    def add_times(self, files: Sequence[File], due: Sequence[Master]) -> None:
        """Add the times and extensions that a Moodle worksheet gives, if it is in English."""
        masters = self.worksheet_assignments(files, due) if "status" in self.columns else []
        used = {(file.sender, file.listed_time) for file in files if file.listed_time}
        for file in (file for file in files if file.master in masters):
            if people := self._on_worksheet(file.sender):
                is_first = not file.listed_time
                self._add_time(file, sorted(people, key=lambda person: person.row))
                if is_first and (file.sender, file.listed_time) in used:  # for another notebook
                    file.listed_time = None

    def _add_time(self, file: File, people: Sequence[Student]) -> None:
        """Copy a time and an extension from the worksheet, unless it had another for this file."""
        statuses = [self.cell(person, "status") for person in people]
        extensions = {found and found[1] for found in map(EXTENSION.search, statuses)}
        time = extension = None
        with suppress(ValueError):  # then the time is unknown, and the teacher is asked
            if len(extensions) == 1:
                [until] = extensions
                extension = read_time(until) if until else None
                time = read_time(self.cell(people[0], "handed in"))
        if file.listed_time and time != file.listed_time:
            file.doubts += ("was handed in again, says the worksheet",)
            return
        if statuses[0].startswith("Draft"):
            file.doubts += ("is a draft, says the worksheet",)
        is_late = bool(re.search(r"\blate\b", statuses[0])) and not any(extensions)
        file.listed_time, file.extension, file.is_late = time, extension, is_late or None


def _names(people: set[Student]) -> str:
    return " and ".join(sorted(person.name for person in people))


def _word_orders(name: str) -> set[str]:
    """List the ways to join a name's words: Canvas writes Jane van Doe as vandoejane."""
    parts = words(" ".join(reversed(name.split(",", 1))))
    turned = {"".join(parts[start:] + parts[:start]) for start in range(len(parts))}
    return turned | {"".join(sorted(parts))}
