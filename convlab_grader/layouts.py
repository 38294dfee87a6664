"""Read who sent each file from its place in the download. What fits no known form is a question.

To add a course system, add its pattern to SYSTEMS, and an example to tests/grader/test_layouts.py.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import product, zip_longest

from convlab_grader.contents import File, Kind, Place, Sender
from convlab_grader.names import ENDINGS, group_key, stem, without_assignment
from convlab_grader.source import Master
from convlab_grader.times import read_time

CANVAS, MOODLE, BLACKBOARD, BRIGHTSPACE = "Canvas", "Moodle", "Blackboard", "Brightspace"
GRADESCOPE, GRADESCOPE_NAMES = "Gradescope", "submission_metadata.yml"
HAND_MADE = "a folder or file for each student"

# A pattern fits the name of one file or folder. It has the group `name`, and may have `id`,
# `time`, `late`, and `file` for the student's own name of the file. The first that fits counts.
# `id` is looked up on the roster. If it is a number of the system's own, see `Roster._by_id`.
SYSTEMS = {
    MOODLE: r"(?P<name>[^_]+)(_(?P<id>\d+))?_assignsubmission_[a-z]+(_(?P<file>.*))?",
    BLACKBOARD: r"(?P<name>.+_.+)_attempt_(?P<time>\d{4}(-\d\d){5})(_(?P<file>.+)|\.txt)?",
    BRIGHTSPACE: r"(?P<id>\d+)-\d+ - (?P<name>.+?) - (?P<time>((?! - ).)*?\d{4}.*?\d\d.*?)"
    r"( - (?P<file>.+))?",
    "nbgrader": r"(?P<name>[^+]+)\+[^+]+\+(?P<time>\d{4}-[^+]+)(\+.*)?",
    CANVAS: r"(?P<name>.*?)_?(?P<late>LATE_)?(?P<id>(?<=_)[1-9]\d*|anon_[^_]+)"
    r"_([1-9]\d*_|(?=(text|link)\.html$))(?P<file>.*\.\w+)",
}
PLACEHOLDERS = {
    "{student}": "(?P<name>[^/]+?)",
    "{id}": "(?P<id>[^/]+?)",
    "*": "[^/]*?",
}
COPY_MARK = r"^Copy of | ?\(\d{1,3}\)$"
ATTEMPT_MARK = r"(?i)[ _-]+(20\d\d-\d\d-\d\d[\dT _.:-]*|(attempt|v)[ _-]?\d\d?)$"
NUMBER = r"[ _-]*(?<!\d)(\d\d)$"
NOT_A_STUDENT = "", "submitted", "submissions"

Names = list[tuple[str, int]]  # each with the depth at which it ends


@dataclass
class Layouts:
    """Reads a download. Each way of reading takes only the files that have no sender yet."""

    masters: Sequence[Master]
    is_known: Callable[[str], bool]  # whether a name is a student's
    groups: Collection[str]  # the roster's

    def find_senders(self, downloaded: Sequence[File], stated: str | None) -> list[File]:
        """Return the files that are somebody's. A team's is there once for each member."""
        titles = {name.lower(): name for name in (*SYSTEMS, GRADESCOPE)}
        systems = [titles[name] for name in titles if not stated or name == stated.lower()]
        files = _by_systems(downloaded, systems)
        if not stated and not self._is_canvas(files):
            files = _by_systems(downloaded, [system for system in systems if system != CANVAS])
        self._blackboard_users([file for file in files if file.sender.layout == BLACKBOARD])
        rest = [file for file in files if not file.sender.layout]
        if not stated:
            found = (file.place for file in files if file.sender.layout)
            self._hand_made(rest, {place[:depth] for place in found for depth in range(len(place))})
        elif not systems:
            _by_placeholders(rest, stated, list(titles))
        _read_timestamps(rest)
        if stated and not any(file.sender.layout and file.place[-1] for file in files):
            raise ValueError(f"The layout {stated!r} fits no file of the download.")
        doubt = "it does not fit --layout" if stated else "its name does not say whose it is"
        for file in (file for file in rest if file.is_work and not file.sender.layout):
            _set_sender(file, Sender("other", "/".join(file.place)), ())
            file.owner_doubt = doubt
        if not any(file.sender.layout and file.place[-1] for file in files):
            raise ValueError("The download holds no submissions, as folders or as files.")
        return [file for file in files if file.sender.layout]

    def _is_canvas(self, files: Sequence[File]) -> bool:
        """Tell Canvas's names from those that people write, such as lab_1_2012001_x.ipynb."""
        theirs = [file for file in files if file.sender.layout == CANVAS]
        senders, ids = {file.sender for file in theirs}, {file.sender.id for file in theirs}
        if any(file.is_late or self.is_known(file.sender.name) for file in theirs):
            return len(ids) > len(senders) / 2
        others = {file for file in files if file.kind is Kind.NOTEBOOK and not file.sender.layout}
        folders = [(file, name) for file in theirs for name in file.place[:-1]]
        others |= {file for file, name in folders if self.is_known(name)}
        others |= {file for file, name in folders if group_key(name) in self.groups}
        is_one_each = len(ids) == len(senders) and (len(senders) > 1 or not _is_crowded(theirs))
        return len(theirs) > len(others) and is_one_each

    def _blackboard_users(self, files: Sequence[File]) -> None:
        """Cut <assignment>_<user>, where both may hold underscores. A receipt names the user."""
        receipts = {}
        for file in (file for file in files if file.kind is Kind.NOTE and "_attempt_" in file.name):
            text = file.path.read_text(encoding="utf-8-sig", errors="replace")
            if receipt := re.match(r"\w+ ?: (.+) \((\S+)\)", text):
                receipts[receipt[2]] = [receipt[1]]
        for file in files:
            whole = file.sender.name
            tails = [whole[match.end() :] for match in re.finditer("_", whole)]
            known = [tail for tail in tails if tail in receipts] or filter(self.is_known, tails)
            untitled = without_assignment(whole, self.masters)
            user = [*known, untitled if untitled in tails else tails[0]][0]
            file.sender = Sender(BLACKBOARD, user, user, receipts.get(user, ()))

    def _hand_made(self, files: Sequence[File], wrappers: Collection[Place]) -> None:
        """Read folders and files that people named. The students should be at one depth.

        `wrappers` are the folders that hold a course system's download.
        """
        above = {file.place[:end] for file in files for end in range(len(file.place) - 1)}
        above |= {file.place[:-1] for file in files if file.place[-1]}
        files = [file for file in files if file.place[-1] or file.place[:-1] not in above]
        are_numbered = all(  # with their assignment's number, as in ann_01.ipynb
            any(file.master.name[:2] in re.findall(NUMBER, stem(part)) for part in file.place)
            for file in files
            if file.master
        )
        names = {file: self._names(file, are_numbered, wrappers) for file in files}
        work = [file for file in files if file.is_work]
        depth = self._depth([names[file] for file in work], _is_crowded(work))
        at_depth = {file: each[min(depth, len(each) - 1)] for file, each in names.items() if each}
        for file, usual in at_depth.items():  # late/ann/p.ipynb may lie beside bo/p.ipynb
            at_depth[file] = next((n for n in [usual, *names[file]] if self.is_known(n[0])), usual)
            if at_depth[file] != usual:
                file.owner_doubt = f"{'/'.join(file.place)} lies at another depth than the rest"
        senders = {name for file, (name, _) in at_depth.items() if file.is_work}
        for file, (name, end) in at_depth.items():
            is_in_folder = len(names[file]) > depth and end < len(file.place)
            if is_in_folder or name in senders or self.is_known(name):
                _set_sender(file, Sender(HAND_MADE, name), file.place[end:])
        if not any(map(self.is_known, senders)):
            _ask_if_unclear([file for file in at_depth if file.master])

    def _names(self, file: File, is_numbered: bool, wrappers: Collection[Place]) -> Names:
        """List the names in a file's place that could be a student's."""
        names = []
        for end, part in enumerate(file.place, 1):
            name = stem(part) if end == len(file.place) or part.lower().endswith(".zip") else part
            is_file = name != part
            if not self.is_known(name):
                name = re.sub(COPY_MARK, "", name) if is_file else name
                name = re.sub(ATTEMPT_MARK, "", without_assignment(name, self.masters))
                name = re.sub(NUMBER, "", name) if is_numbered else name
            if is_file and not self.is_known(name):  # Google Classroom writes Jane Doe - p.ipynb
                sides = name.split(" - ")
                name = next(filter(self.is_known, sides), sides[0])
            if name.lower() not in NOT_A_STUDENT and file.place[:end] not in wrappers:
                names.append((name, end))
        return names

    def _depth(self, paths: Sequence[Names], is_crowded: bool) -> int:
        """Choose the depth with the most known names, or else the first with several names."""
        levels = [{each[0] for each in level if each} for level in zip_longest(*paths)]
        known = [sum(map(self.is_known, names)) for names in levels]
        if any(known):
            return known.index(max(known))
        return next((i for i, names in enumerate(levels) if len(names) > 1 and is_crowded), 0)


def _set_sender(file: File, sender: Sender, rest: Sequence[str]) -> None:
    """Give a file its sender. `rest` is the part of its place that the student chose."""
    file.sender, file.name = sender, "/".join(filter(None, rest)) or file.place[-1]


def _parse_time(text: str) -> datetime | None:
    text = re.sub(r"^(\d{4}-\d\d-\d\d)-(\d\d)-(\d\d)-(\d\d)$", r"\1 \2:\3:\4", text)  # Blackboard
    text = re.sub(r" (\d\d?)[_-]?(\d\d)(?= ?[AP]M$)", r" \1:\2", text)  # Brightspace
    with suppress(ValueError):  # a month in another language, say
        return read_time(text)
    return None


def _by_systems(downloaded: Sequence[File], systems: Sequence[str]) -> list[File]:
    """Return copies of the files, with the senders that these course systems name."""
    files = list(map(replace, downloaded))
    if GRADESCOPE in systems:
        for record in (file for file in downloaded if file.place[-1] == GRADESCOPE_NAMES):
            files = list(_by_gradescope(files, record))
    for file in files:
        # Go by the outermost name that fits, since the student chose the names inside it.
        for (depth, part), system in product(enumerate(file.place, 1), SYSTEMS):
            match = system in systems and re.fullmatch(SYSTEMS[system], part)
            if match and not file.sender.layout:
                said = defaultdict(str, match.groupdict(""))
                sender = Sender(system, said["name"] or said["id"], said["id"])
                _set_sender(file, sender, [said["file"], *file.place[depth:]])
                file.time = _parse_time(said["time"])
                file.is_late = bool(said["late"]) if "late" in match.groupdict() else None
    return files


def _by_gradescope(files: Sequence[File], record: File) -> Iterator[File]:
    """Yield the files, and each that the export's `record` lists once for each submitter."""
    import yaml

    depth = len(record.place)
    try:
        # As plain text, an id keeps its leading zeros.
        listed = yaml.load(record.path.read_bytes(), yaml.BaseLoader)
        for file in files:
            *above, folder = file.place[:depth]
            is_listed = tuple(above) == record.place[:-1] and folder in listed
            people = listed[folder][":submitters"] if is_listed else []
            if not people:
                yield file
            for person in people:
                ids = [person[each] for each in (":sid", ":email") if person.get(each)]
                sender = Sender(GRADESCOPE, person[":name"], [*ids, ""][0], ids)
                copy = replace(file, time=_parse_time(listed[folder].get(":created_at", "")))
                _set_sender(copy, sender, file.place[depth:])
                yield copy
    except (yaml.YAMLError, TypeError, KeyError, AttributeError) as error:
        raise ValueError(f"{'/'.join(record.place)} is damaged: {error}") from None


def _by_placeholders(files: Sequence[File], layout: str, systems: Sequence[str]) -> None:
    """Go by the teacher's pattern for the start of each path, such as */{student}."""
    if layout.count("{student}") != 1 or layout.count("{id}") > 1:
        raise ValueError(
            f"--layout is one of {', '.join(systems)}, or a pattern with {{student}} in it once, "
            f'such as "*/{{student}}" or "lab_*_{{student}}_*". It is not {layout!r}.'
        )
    pieces = re.split(r"(\{student\}|\{id\}|\*)", layout.replace("\\", "/").rstrip("/"))
    pattern = "".join(PLACEHOLDERS.get(piece, re.escape(piece)) for piece in pieces)
    for file in files:
        match = re.fullmatch(f"{pattern}{ENDINGS}?(/(?P<file>.*))?", "/".join(file.place))
        if match and not (file.kind is Kind.NOTE and match["file"] is None):
            sender = Sender(layout, match["name"], match.groupdict().get("id", ""))
            _set_sender(file, sender, [match["file"]])


def _read_timestamps(files: Sequence[File]) -> None:
    """Read the timestamp.txt that nbgrader leaves beside each submission."""
    times = {
        file.place[:-1]: _parse_time(file.path.read_text("utf-8", "replace").strip())
        for file in files
        if file.place[-1] == "timestamp.txt" and file.kind is Kind.NOTE
    }
    for file in files:
        file.time = times.get(file.place[:-1])


def _is_crowded(files: Sequence[File]) -> bool:
    """Whether there are more notebooks than assignments."""
    notebooks = [file for file in files if file.master or file.kind is Kind.DAMAGED]
    return len(notebooks) > max(1, len({file.master for file in notebooks} - {None}))


def _ask_if_unclear(notebooks: Sequence[File]) -> None:
    """Raise if the names may be sections, or attempts, and not students."""
    by_name = defaultdict(list)
    for file in notebooks:
        by_name[file.sender.name].append(file)
    crowded = [file for files in by_name.values() if _is_crowded(files) for file in files]
    unnumbered = Counter(re.sub(r"[ _-]*(?<!\d)\d\d?(?!\d)", "", name) for name in by_name)
    repeated = [name for name, count in unnumbered.items() if count > 1]
    if len(crowded) > max(2, len(notebooks) / 2):
        trouble = f"{crowded[0].sender.name} may be a section, or a student with several notebooks"
    elif repeated and len(unnumbered) > 1:
        trouble = f"the names like {repeated[0]} may be one student's attempts, or several students"
    else:
        return
    raise ValueError(
        f"The layout is ambiguous: {trouble}. Give a --roster that has the students' names, or say "
        f"where the student is in a path such as {'/'.join(notebooks[0].place)}: "
        '--layout "{student}" takes its first name, --layout "*/{student}" its second, and '
        '--layout "{student}_*" what comes before a _.'
    )
