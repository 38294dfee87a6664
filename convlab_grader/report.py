"""One notebook's score, for a terminal."""

from convlab_grader.score import BY_HAND, NOT_CHECKED, Grade
from convlab_grader.source import Master


def score_text(master: Master, grade: Grade) -> str:
    width = max((len(mark.name) for mark in grade.marks), default=0)
    left = sum(mark.points for mark in grade.marks if mark.verdict in (NOT_CHECKED, BY_HAND))
    lines = [f"{master.name}: {grade.score:g} of {master.max_score:g} points"]
    if left:
        lines[0] += f", with {left:g} that only your teacher can give"
    for mark in grade.marks:
        earned = "?" if mark.verdict in (NOT_CHECKED, BY_HAND) else f"{mark.score:g}"
        lines.append(f"  {mark.name:{width}}  {earned}/{mark.points:g}  {mark.summary}")
    for remark in grade.remarks:
        if remark.is_error:
            first, last = remark.code.strip().splitlines()[0], remark.text.splitlines()[-1]
            lines.append(f"In the cell that starts with {first!r}:\n  {last}")
    return "\n".join(lines)
