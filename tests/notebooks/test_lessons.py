"""What nbval does not check in the committed lessons."""

import re
from pathlib import Path

import nbformat
import numpy as np
import pytest

from convlab import viz
from tests.notebooks.pictures import assert_same_pictures, pictures

ROOT = Path(__file__).parents[2]
LESSONS = sorted((ROOT / "notebooks").glob("*.ipynb"))
PAGES = [ROOT / "README.md", ROOT / "notebooks/glossary.md", *sorted(ROOT.glob("docs/*.md"))]
ASSIGNMENTS = sorted([*ROOT.glob("exercises/*/*.ipynb"), *ROOT.glob("solutions/*/*.ipynb")])
# A cell's output may go unchecked only if the cell times something or examines the machine.
MAY_VARY = re.compile(r"perf_counter\(|repeat\(|doctor\(\)|progress\(\)|bench\.measure|\blive\b")

each_lesson = pytest.mark.parametrize("lesson", LESSONS, ids=lambda path: path.stem)


def cells(path, kind):
    return [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == kind]


def prose(path):
    if path.suffix == ".md":
        return re.sub(r"```.*?```", "", path.read_text(encoding="utf-8"), flags=re.DOTALL)
    return "\n".join(cell.source for cell in cells(path, "markdown"))


def links(path):
    return re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(path)))


def test_the_first_part_is_numbered_00_to_14():
    assert [path.name[:2] for path in LESSONS[:15]] == [f"{number:02}" for number in range(15)]


@each_lesson
def test_it_was_saved_after_one_clean_run_from_the_top(lesson):
    code = cells(lesson, "code")
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    for output in (output for cell in code for output in cell.outputs):
        assert output.output_type != "error"
        assert output.get("name") != "stderr"


@each_lesson
def test_only_timings_and_the_machine_go_unchecked(lesson):
    for cell in cells(lesson, "code"):
        assert "NBVAL" not in cell.source
        if tags := cell.metadata.get("tags"):
            assert tags == ["nbval-ignore-output"]
            assert MAY_VARY.search(cell.source)


@each_lesson
def test_it_reads_well_with_no_kernel(lesson):
    assert "vnd.jupyter.widget" not in lesson.read_text(encoding="utf-8")
    assert lesson.stat().st_size < 500_000
    assert any(pictures(cell.outputs) for cell in cells(lesson, "code")[:3])


@each_lesson
def test_a_folded_answer_ends_its_cell(lesson):
    """JupyterLab leaves no gap under the fold, so a paragraph there would read as the answer."""
    for cell in cells(lesson, "markdown"):
        assert not re.search(r"</details>\s*\S", cell.source)


@pytest.mark.parametrize("number", range(1, len(LESSONS)))
def test_a_lesson_links_to_its_assignment_and_is_linked_from_before(number):
    lesson = LESSONS[number]
    assert f"../exercises/{lesson.stem}/{lesson.name}" in links(lesson)
    if number <= 14:  # the second part branches off from several lessons
        assert lesson.name in links(LESSONS[number - 1])


@pytest.mark.parametrize(
    "page", [*LESSONS, *ASSIGNMENTS, *PAGES], ids=lambda path: path.relative_to(ROOT).as_posix()
)
def test_links_within_the_project_resolve(page):
    for link in links(page):
        if link.startswith("https://"):
            continue
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if page.suffix == ".ipynb":  # a learner's working folder has no manual
            assert not target.resolve().is_relative_to(ROOT / "docs"), link
        if anchor:
            headings = re.findall(r"^#+ (.+)$", prose(target), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            assert anchor in slugs, link


def outputs(picture):
    bundle = picture._repr_mimebundle_()
    return [{"data": bundle[0] if isinstance(bundle, tuple) else bundle}]


def grid(shape=(4, 4), lit=0):
    values = np.arange(np.prod(shape)).reshape(shape)
    return outputs(viz.grids({"x": values}, highlight={"x": values == lit}))


@pytest.mark.parametrize(
    ("saved", "drawn"),
    [
        (grid(), []),
        (grid(), grid(shape=(4, 5))),
        (grid(), grid(lit=5)),
        (outputs(viz.images({"a": viz.photo()})), outputs(viz.images({"a": viz.photo()[::-1]}))),
    ],
    ids=["missing", "size", "highlight", "photo"],
)
def test_a_changed_picture_is_noticed(saved, drawn):
    assert_same_pictures(saved, saved)
    with pytest.raises(AssertionError):
        assert_same_pictures(saved, drawn)
