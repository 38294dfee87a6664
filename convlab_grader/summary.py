"""The teacher's page: what was found, who needs a look, and how the class did."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from statistics import mean, median
from typing import Any

from convlab_grader.gradebook import MARKED
from convlab_grader.pages import render
from convlab_grader.rows import NEEDS_REVIEW, UNFINISHED, Row
from convlab_grader.score import BY_HAND, NOT_ATTEMPTED, PASSED, Mark
from convlab_grader.similar import find_similar
from convlab_grader.source import Master

MOST_MISTAKES = 10


def summary_page(rows: Sequence[Row], found: Sequence[str], links: Mapping[Any, str]) -> str:
    """Fill templates/summary.html. `links` has each row's feedback, and each master's answers."""
    masters = dict.fromkeys(row.master for row in rows)
    return render(
        "summary.html",
        is_unfinished=any(row.status == UNFINISHED for row in rows),
        found=found,
        assignments=[_section(m, [row for row in rows if row.master is m]) for m in masters],
        links=links,
    )


def _section(master: Master, rows: Sequence[Row]) -> dict[str, Any]:
    ran = {row.student.name: row for row in rows if row.marks}
    scores, marks = [row.score or 0 for row in ran.values()], {s: ran[s].marks for s in ran}
    places = {row.student.name: row.file.place for row in rows if row.file}
    alike = find_similar(master, marks)
    return {
        "master": master,
        "rows": sorted(rows, key=lambda row: row.status != NEEDS_REVIEW),
        "statuses": sorted(Counter(row.status for row in rows).items()),
        "averages": (mean(scores), median(scores)) if ran else None,
        "charts": _charts(scores, master.max_score, rows) if ran else {},
        "rankings": _rankings(rows),
        "marks": marks,
        "like_model": [each for each in alike if len(each.students) == 1],
        # A group hands in one file, so its members are no pair.
        "pairs": [each for each in alike if len({places[s] for s in each.students}) == 2],
    }


def _charts(scores: Sequence[float], most: float, rows: Sequence[Row]) -> dict[str, dict[str, int]]:
    """Count the students by tenths of the full score, by exercise passed and by mistake."""
    tenths = Counter(int(round(10 * score / most, 6)) if most else 10 for score in scores)
    labels = {10: "100%"} | {n: f"{10 * n} to {10 * n + 9}%" for n in reversed(range(10))}
    marks = [mark for row in rows for mark in row.marks]
    passes = Counter({mark.name: 0 for mark in marks})
    passes.update(m.name for m in marks if m.verdict == PASSED or 0 < m.points <= m.score)
    mistakes = Counter(
        f"{mark.name}: {mistake}"
        for mark in marks
        if mark.verdict not in (PASSED, BY_HAND, MARKED, NOT_ATTEMPTED)
        for mistake in mark.mistakes or [mark.verdict]
    )
    return {
        "Students by score": {label: tenths[tenth] for tenth, label in labels.items()},
        "Students who pass each exercise": passes,
        "Commonest mistakes": dict(mistakes.most_common(MOST_MISTAKES)),
    }


def _rankings(rows: Sequence[Row]) -> dict[str, list[tuple[int, Row, Mark]]]:
    """Rank the students in each exercise that measures a figure, the lowest first."""
    measured = [(m.figure, row, m) for row in rows for m in row.marks if m.figure is not None]
    rankings = defaultdict(list)
    for figure, row, mark in sorted(measured, key=lambda entry: entry[0]):
        better = sum(other < figure for other, _, each in measured if each.name == mark.name)
        rankings[mark.name].append((1 + better, row, mark))
    return rankings
