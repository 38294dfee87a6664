"""Write an autograder for Gradescope. There, this module runs as a program on one submission."""

import json
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from typing import Any

from convlab_grader.contents import Kind, Sender, identify
from convlab_grader.course import Course
from convlab_grader.download import list_download
from convlab_grader.execute import Settings
from convlab_grader.files import write_whole, zipped
from convlab_grader.gradebook import grade_rows
from convlab_grader.marks_file import MISSING
from convlab_grader.notebook import Role
from convlab_grader.rows import NEEDS_REVIEW, Row
from convlab_grader.score import Mark
from convlab_grader.source import Master, load_masters
from convlab_grader.students import Student

SECONDS_PER_CELL, MOST_MEGABYTES, GRADERS_MEGABYTES = 30, 2000, 150
MEMORY_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"
# The course's packages go into the zip, so that it grades as the teacher's own copy does.
SETUP = """#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")"
# Ubuntu 22.04 has Python 3.10, which Gradescope's own programs need. It stays as it is.
python=python3
if ! python3 -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
  python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' || python=python3.11
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$python-venv"
fi
"$python" -m venv ../venv
../venv/bin/pip install --quiet --no-cache-dir -r requirements.txt
packages=$(../venv/bin/python -c 'import site; print(site.getsitepackages()[0])')
cp -r packages/. "$packages"
../venv/bin/python -m compileall -q $(ls packages | sed "s|^|$packages/|")
"""
RUN = """#!/usr/bin/env bash
set -euo pipefail
exec venv/bin/python -m convlab_grader.gradescope {course}
"""


def autograder(masters: Sequence[Master], secret: str | None) -> bytes:
    """Return the zip to upload. It holds the model answers."""
    course = masters[0].course
    course_class = f"{course.__module__}:{type(course).__name__}"
    files = {
        "setup.sh": SETUP.encode(),
        "run_autograder": RUN.format(course=course_class).encode(),
        "requirements.txt": "\n".join([*course.requirements(), ""]).encode(),
        "secret.txt": (secret or "").encode(),
    }
    paths = {"packages" / place: path for place, path in course.files().items()}
    for master in masters:
        for path in master.path, *master.declarations(), *master.data_files():
            paths[Path("assignments", path.relative_to(master.path.parents[1]))] = path
    return zipped(files | {name.as_posix(): path.read_bytes() for name, path in paths.items()})


def grade_submission(root: Path, course: Course) -> dict[str, Any]:
    """Grade what lies in `root`, which is /autograder, and return what results.json holds."""
    users = json.loads((root / "submission_metadata.json").read_bytes()).get("users") or [{}]
    secret = (root / "source" / "secret.txt").read_text(encoding="utf-8")
    masters = load_masters(root / "source" / "assignments", course)
    names = [str(user.get("name", "")) for user in users]
    with TemporaryDirectory() as scratch:
        files = list_download(root / "submission", Path(scratch))
        for file in files:
            identify(file, masters)
            file.name, file.sender = "/".join(file.place), Sender(name=names[0], aliases=names)
        student = Student(names[0], [file for file in files if file.kind is not Kind.FOLDER])
        rows = [Row(student, master) for master in masters]
        settings = Settings(SECONDS_PER_CELL, _megabytes(), confined=True, jobs=1)
        grade_rows(rows, settings, secret, Path(scratch, "grades"))
    return _results(rows)


def _megabytes() -> int:
    """Return the memory that a notebook may take. The teacher chooses the container's size."""
    for path in map(Path, MEMORY_LIMITS):
        with suppress(OSError, ValueError):  # it is absent, or says "max"
            return min(MOST_MEGABYTES, int(path.read_bytes()) // 2**20 - GRADERS_MEGABYTES)
    return MOST_MEGABYTES


def _results(rows: Sequence[Row]) -> dict[str, Any]:
    tests, lines, leaderboard = [], [], []
    for row in rows:
        marks = [mark for mark in row.marks if not mark.is_waiting]
        most = sum(test.points for test in row.master.with_role(Role.TEST))
        for mark in marks or [Mark("not graded", most, 0, row.status)]:
            name = f"{row.master.name}: {mark.name}" if len(rows) > 1 else mark.name
            tests.append(
                {
                    "name": name,
                    "score": mark.score,
                    "max_score": mark.points,
                    "status": "passed" if mark.score >= mark.points else "failed",
                    "output": f"{mark.summary}\n{mark.advice}\n\n{mark.details}".strip(),
                    "output_format": "text",
                }
            )
            if mark.figure is not None:
                title = f"{name} ({mark.unit})"
                leaderboard.append({"name": title, "value": round(mark.figure, 2), "order": "asc"})
        if row.status in (NEEDS_REVIEW, MISSING):
            lines.append(f"{row.master.name} ({row.status}): {'; '.join(row.notes)}.")
        for remark in row.file.grade.remarks if row.file and row.file.grade else ():
            if remark.is_error:
                lines.append(f"This cell:\n{remark.code}\nended with:\n{remark.text}")
    output = "\n\n".join(lines)
    return {"output": output, "output_format": "text", "tests": tests, "leaderboard": leaderboard}


if __name__ == "__main__":
    try:
        results = grade_submission(Path.cwd(), resolve_name(sys.argv[1])())
    except OSError as error:  # with no results.json, Gradescope gives no score and shows this
        sys.exit(str(error))
    write_whole(Path("results", "results.json"), json.dumps(results, indent=1))
