import re
from itertools import count
from types import SimpleNamespace

import pytest

from convlab_grader import grade
from convlab_grader.notebook import Role
from convlab_grader.score import BY_HAND, PASSED, Grade, Mark
from tests.grader.submissions import command, read_grades, read_upload, saved


def as_it_says(master, steps, folder, settings, variation):
    """The score in the notebook's comment "# earns 7", spread over its tests. Else full marks."""
    said = re.search(r"# earns ([\d.]+)", "\n".join(step.source for step in steps))
    left, marks = float(said[1]) if said else master.max_score, []
    for test in master.with_role(Role.TEST):
        earned = min(left, test.points)
        verdict = PASSED if earned == test.points else "wrong"
        marks.append(Mark(test.mark_name, test.points, earned, verdict))
        left -= earned
    marks += [Mark(c.mark_name, c.points, 0, BY_HAND) for c in master.with_role(Role.BY_HAND)]
    return Grade(marks)


@pytest.fixture
def no_kernel(monkeypatch):
    monkeypatch.setattr(grade, "score", as_it_says)
    monkeypatch.setattr(grade, "software_digest", lambda course: "no kernel")
    monkeypatch.setattr(grade, "proven_sandbox", lambda masters: None)


@pytest.fixture
def grade_files(no_kernel, tmp_path, capsys):
    """Run the command on a download, given as names and contents, with all but the kernels.

    `after` is an earlier result, whose folder is then used again.
    """
    pytest.importorskip("nbgrader")
    runs = count()

    def grade_files(files, *words, form=".zip", after=None, **tables):
        root = tmp_path / str(next(runs))
        root.mkdir()
        for option, content in tables.items():
            saved(root, {f"{option}.csv": content})
            words += f"--{option}", root / f"{option}.csv"
        out = after.out if after else root / "out"
        command("grade", saved(root / f"download{form}", files), "--out", out, *words)
        rows = read_grades(out)
        return SimpleNamespace(
            out=out,
            printed=capsys.readouterr().out,
            rows=rows,
            scores={(row["student"], row["assignment"][:2]): row["score"] for row in rows},
            outcomes={row["student"]: (row["score"], row["status"]) for row in rows},
            uploaded=read_upload(out),
            notes={row["student"]: row["note"] for row in rows},
        )

    return grade_files
