"""Read who sent each file from its place in the download. What fits no known form is a question.

To add a course system, add its pattern to SYSTEMS, and an example to tests/grader/test_layouts.py.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from convlab_grader.contents import File, Kind, Sender
from convlab_grader.names import ENDINGS, group_key, stem, without_assignment
from convlab_grader.source import Master
from convlab_grader.times import read_time

CANVAS, MOODLE, BLACKBOARD, BRIGHTSPACE = "Canvas", "Moodle", "Blackboard", "Brightspace"
GRADESCOPE, GRADESCOPE_NAMES = "Gradescope", "submission_metadata.yml"
HAND_MADE = "a folder or file for each student"

# A pattern fits the name of one file or folder. It has the group `name`, and may have `id`,
# `time`, `late`, and `file` for the student's own name of the file. The first that fits counts.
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


def find_senders(
    files: Sequence[File],
    masters: Sequence[Master],
    layout: str | None,
    is_known: Callable[[str], bool],
    groups: Collection[str],
) -> list[File]:
    """Return the files that are somebody's, with their senders. A team's is there once for each.

    `layout` is what the teacher stated. `is_known` tells whether a name is a student's.
    `groups` are the roster's.
    """
    titles = {name.lower(): name for name in (*SYSTEMS, GRADESCOPE)}
    if not layout:
        found = _by_systems(files, list(titles.values()))
        if not _is_canvas(found, files, is_known, groups):
            found = _by_systems(files, [system for system in titles.values() if system != CANVAS])
    elif layout.lower() in titles:
        found = _by_systems(files, [titles[layout.lower()]])
    else:
        found = _with_timestamps(list(_by_placeholders(files, layout, list(titles))))
    found = _blackboard_users(found, masters, is_known)
    taken = {file.path for file in found}
    rest = [file for file in files if file.path not in taken]
    if not layout:
        wrappers = {file.place[:depth] for file in found for depth in range(len(file.place))}
        found += _with_timestamps(_HandMade(masters, is_known, wrappers).senders(rest))
    if all(file.kind is Kind.FOLDER for file in found):
        cause = "It needs a folder or a file for each student"
        if layout:
            cause = f"The layout {layout!r} fits no file"
        raise ValueError(f"The download holds no submissions. {cause}.")
    if layout:
        found += [_unclaimed(file, "it does not fit --layout") for file in rest if file.is_work]
    return found


def _sent(file: File, sender: Sender, rest: Sequence[str], **known: Any) -> File:
    return replace(file, sender=sender, name="/".join(rest) or file.place[-1], **known)


def _unclaimed(file: File, doubt: str) -> File:
    return _sent(file, Sender("other", "/".join(file.place)), (), owner_doubt=doubt)


def _time(text: str) -> datetime | None:
    text = re.sub(r"^(\d{4}-\d\d-\d\d)-(\d\d)-(\d\d)-(\d\d)$", r"\1 \2:\3:\4", text)  # Blackboard
    text = re.sub(r" (\d\d?)[_-]?(\d\d)(?= ?[AP]M$)", r" \1:\2", text)  # Brightspace
    with suppress(ValueError):  # a month in another language, say
        return read_time(text)
    return None


def _by_systems(files: Sequence[File], systems: Sequence[str]) -> list[File]:
    found = list(_gradescope(files)) if GRADESCOPE in systems else []
    taken = {file.path for file in found}
    patterns = {system: SYSTEMS[system] for system in systems if system in SYSTEMS}
    named = (_by_pattern(file, patterns) for file in files if file.path not in taken)
    return found + [file for file in named if file]


def _by_pattern(file: File, patterns: dict[str, str]) -> File | None:
    """Go by the outermost name that fits, since the student chose the names inside it."""
    for depth, part in enumerate(file.place, 1):
        for system, pattern in patterns.items():
            if match := re.fullmatch(pattern, part):
                said = defaultdict(str, match.groupdict(""))
                sender = Sender(system, said["name"] or said["id"], said["id"])
                rest = [*filter(None, [said["file"]]), *file.place[depth:]]
                is_late = bool(said["late"]) if system == CANVAS else None
                return _sent(file, sender, rest, time=_time(said["time"]), is_late=is_late)
    return None


def _is_canvas(
    found: Sequence[File],
    files: Sequence[File],
    is_known: Callable[[str], bool],
    groups: Collection[str],
) -> bool:
    """Tell Canvas's names from those that people write, such as lab_1_2012001_x.ipynb."""
    theirs = [file for file in found if file.sender.layout == CANVAS]
    senders = {file.sender for file in theirs}
    if any(file.is_late or is_known(file.sender.name) for file in theirs):
        return len({sender.id for sender in senders}) > len(senders) / 2
    taken = {file.path for file in found}
    others = [file for file in files if file.kind is Kind.NOTEBOOK and file.path not in taken]
    folders = [(file, folder) for file in theirs for folder in file.place[:-1]]
    others += {file for file, name in folders if is_known(name) or group_key(name) in groups}
    return (
        len(theirs) > len(others)
        and len({sender.id for sender in senders}) == len(senders)
        and (len(senders) > 1 or not _is_crowded(theirs))
    )


def _blackboard_users(
    files: Sequence[File], masters: Sequence[Master], is_known: Callable[[str], bool]
) -> list[File]:
    """Cut <assignment>_<user>, where both may hold underscores. A receipt names the user."""
    receipts = {}
    for file in files:
        if file.sender.layout == BLACKBOARD and file.kind is Kind.NOTE and "_attempt_" in file.name:
            text = file.path.read_text(encoding="utf-8-sig", errors="replace")
            if receipt := re.match(r"\w+ ?: (.+) \((\S+)\)", text):
                receipts[receipt[2]] = [receipt[1]]

    def with_user(file: File) -> File:
        whole = file.sender.name
        tails = [whole[match.end() :] for match in re.finditer("_", whole)]
        known = [tail for tail in tails if tail in receipts] or list(filter(is_known, tails))
        untitled = without_assignment(whole, masters)
        user = [*known, untitled if untitled in tails else tails[0]][0]
        return replace(file, sender=Sender(BLACKBOARD, user, user, receipts.get(user, ())))

    return [with_user(file) if file.sender.layout == BLACKBOARD else file for file in files]


def _gradescope(files: Sequence[File]) -> Iterator[File]:
    for record in (file for file in files if file.place[-1] == GRADESCOPE_NAMES):
        import yaml

        depth = len(record.place)
        try:
            # As plain text, an id keeps its leading zeros.
            listed = yaml.load(record.path.read_bytes(), yaml.BaseLoader)
            for file in files:
                *above, folder = file.place[:depth]
                if tuple(above) == record.place[:-1] and folder in listed:
                    time = _time(listed[folder].get(":created_at", ""))
                    for person in listed[folder][":submitters"]:
                        known = [person[each] for each in (":sid", ":email") if person.get(each)]
                        sender = Sender(GRADESCOPE, person[":name"], [*known, ""][0], known)
                        yield _sent(file, sender, file.place[depth:], time=time)
        except (yaml.YAMLError, TypeError, KeyError, AttributeError) as error:
            raise ValueError(f"{'/'.join(record.place)} is damaged: {error}") from None


def _by_placeholders(files: Sequence[File], layout: str, systems: Sequence[str]) -> Iterator[File]:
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
            yield _sent(file, sender, [match["file"] or ""])


def _with_timestamps(files: Sequence[File]) -> list[File]:
    """Read the timestamp.txt that nbgrader leaves beside each submission."""
    times = {
        file.place[:-1]: _time(file.path.read_text(encoding="utf-8", errors="replace").strip())
        for file in files
        if file.place[-1] == "timestamp.txt" and file.kind is Kind.NOTE
    }
    return [replace(file, time=times.get(file.place[:-1])) for file in files]


def _is_crowded(files: Sequence[File]) -> bool:
    """Whether there are more notebooks than assignments."""
    notebooks = [file for file in files if file.master or file.kind is Kind.DAMAGED]
    return len(notebooks) > max(1, len({file.master for file in notebooks} - {None}))


@dataclass
class _HandMade:
    """Folders and files that people named. All the students are at one depth."""

    masters: Sequence[Master]
    is_known: Callable[[str], bool]
    wrappers: set[tuple[str, ...]]  # folders that hold a course system's download

    def senders(self, files: Sequence[File]) -> list[File]:
        above = {file.place[:end] for file in files for end in range(len(file.place) - 1)}
        above |= {file.place[:-1] for file in files if file.place[-1]}
        files = [file for file in files if file.place[-1] or file.place[:-1] not in above]
        are_numbered = self._are_numbered(files)
        names = {file.path: self._names(file, are_numbered) for file in files}
        work = [file for file in files if file.is_work]
        depth = self._depth([names[file.path] for file in work], _is_crowded(work))
        at_depth = {path: each[min(depth, len(each) - 1)] for path, each in names.items() if each}
        senders = {at_depth[file.path][0] for file in work if file.path in at_depth}
        found = []
        for file in files:
            name, end = at_depth.get(file.path, ("", len(file.place)))
            is_in_folder = len(names[file.path]) > depth and end < len(file.place)
            if name and (file.is_work or is_in_folder or name in senders or self.is_known(name)):
                found.append(_sent(file, Sender(HAND_MADE, name), file.place[end:]))
            elif file.is_work:
                found.append(_unclaimed(file, "its name does not say whose it is"))
        if not any(map(self.is_known, senders)):
            _ask_if_unclear([file for file in found if file.master])
        return found

    def _names(self, file: File, is_numbered: bool) -> list[tuple[str, int]]:
        """List the names in a file's place that could be a student's, with where each ends."""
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
            if name.lower() not in NOT_A_STUDENT and file.place[:end] not in self.wrappers:
                names.append((name, end))
        return names

    def _are_numbered(self, files: Sequence[File]) -> bool:
        """Whether every notebook's place has its assignment's number, as in ann_01.ipynb."""
        return all(
            any(file.master.name[:2] in re.findall(NUMBER, stem(part)) for part in file.place)
            for file in files
            if file.master
        )

    def _depth(self, paths: Sequence[Sequence[tuple[str, int]]], is_crowded: bool) -> int:
        """Choose the depth with the most known names, or else the first with several names."""
        levels = defaultdict(set)
        for names in paths:
            for depth, (name, _) in enumerate(names):
                levels[depth].add(name)
        known = {depth: sum(map(self.is_known, names)) for depth, names in levels.items()}
        if any(known.values()):
            return max(known, key=known.__getitem__)
        return next((depth for depth in levels if len(levels[depth]) > 1 and is_crowded), 0)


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
        f"The layout is ambiguous: {trouble}. Add --roster, or say where the student is in a path "
        f'such as {"/".join(notebooks[0].place)}: --layout "{{student}}" takes its first name, '
        '--layout "*/{student}" its second, and --layout "{student}_*" what comes before a _.'
    )
