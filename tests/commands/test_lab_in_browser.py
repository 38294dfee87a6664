"""A learner's first two days with `convlab lab`, in a real browser."""

import json
import re
import sys

import nbformat
import pytest
from playwright.sync_api import expect

from convlab.commands.course import FIRST_LESSON, copy_course
from convlab.core.folders import folder
from tests.commands.test_progress import ANSWER, FIRST
from tests.notebooks.test_shape import LONGEST_LINE
from tests.viz import lab

START = "convlab", "lab", "--"
ASSIGNMENT = f"exercises/{FIRST}/{FIRST}.ipynb"
chromium = lab.chromium


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
def server(home):
    with lab.jupyterlab(home, START) as started:
        yield started


def place_of(path, text):
    return next(i for i, cell in enumerate(nbformat.read(path, 4).cells) if text in cell.source)


def run(page, number):
    lab.run_cell(page, number)
    return page.locator(".jp-Cell").nth(number)


def test_a_saved_explorer_is_a_picture_next_day_until_it_is_run(chromium, tmp_path):
    with lab.jupyterlab(tmp_path, START) as today, lab.opened(chromium, today, FIRST_LESSON) as tab:
        lab.command(tab.page, "notebook:run-all-cells")
        expect(tab.page.locator(".convlab-explorer").first).to_be_visible()
        lab.save(tab.page)
    assert "widget-view" in (tmp_path / "convlab-course" / FIRST_LESSON).read_text("utf-8")
    with lab.jupyterlab(tmp_path, START) as later, lab.opened(chromium, later, FIRST_LESSON) as tab:
        expect(tab.page.get_by_alt_text("Explorer of convlab.conv2d(x, w)")).to_be_visible()
        expect(tab.page.get_by_text("model not found")).to_have_count(0)
        first = tab.page.locator(".jp-Cell").nth(1)
        expect(first).to_contain_text("A still of this explorer as it first opened. Run the cells")
        expect(run(tab.page, 1).locator(".convlab-explorer")).to_be_visible()
        expect(first).not_to_contain_text("A still")

        tab.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
        tab.page.wait_for_function(
            """getComputedStyle(document.querySelector(".convlab-box"), "::before")
                .content.includes("A still: its kernel has stopped")"""
        )


def test_my_score_needs_no_terminal_and_the_terminal_agrees(chromium, server, home):
    path = home / "convlab-course" / ASSIGNMENT
    answer, spare = place_of(path, "def output_value"), place_of(path, 'check("output_value"')
    with lab.opened(chromium, server, ASSIGNMENT) as tab:
        page = tab.page
        lab.set_source(page, answer, ANSWER)
        lab.set_source(page, spare, "import convlab; convlab.score()")
        run(page, answer)
        expect(run(page, spare)).to_contain_text("Save the notebook and run this again")
        lab.save(page)
        expect(run(page, spare).locator(".jp-OutputArea")).to_contain_text(
            re.compile(rf"^{FIRST}: 1 of")
        )

        printed = []
        page.on("websocket", lambda ws: ws.on("framereceived", lambda frame: printed.append(frame)))
        lab.command(page, "terminal:create-new", cwd=f"exercises/{FIRST}")
        page.locator(".xterm").click()
        page.keyboard.type(f"{sys.executable} -m convlab check {FIRST}.ipynb\n")
        for _ in range(lab.PATIENCE * 10):
            if " points" in str(printed):
                break
            page.wait_for_timeout(100)
        assert f"{FIRST}: 1 of" in str(printed)


def test_a_lesson_that_was_only_opened_is_updated(chromium, server, home, tmp_path):
    name, course = "notebooks/02_loop_nest.ipynb", home / "convlab-course"
    with lab.opened(chromium, server, name) as tab:
        tab.page.wait_for_function(
            "jupyterapp.shell.currentWidget.model.getMetadata('language_info').version"
        )
        lab.save(tab.page)
    assert (course / name).read_bytes() != (folder("notebooks").parent / name).read_bytes()
    newer = nbformat.read(course / name, 4)
    newer.cells[0].source = "# A new edition"
    (tmp_path / "notebooks").mkdir()
    nbformat.write(newer, tmp_path / name)
    record = json.loads((course / ".convlab.json").read_bytes())
    del record["cells"]  # as earlier releases left it
    (course / ".convlab.json").write_text(json.dumps(record))
    assert copy_course([tmp_path / "notebooks"], course).updated == [name]


def test_fractions_in_the_filter_give_right_numbers(chromium, server, home):
    name = f"notebooks/{FIRST}.ipynb"
    cells = nbformat.read(home / "convlab-course" / name, 4).cells
    with lab.opened(chromium, server, name) as tab:
        lab.set_source(
            tab.page, 1, cells[1].source.replace("[7, 11], [13, 17]", "[.5, 0], [0, .25]")
        )
        lab.command(tab.page, "notebook:run-all-cells")
        expect(
            tab.page.get_by_text("[1.75 2.5  4.   4.75] [ 8.5   9.25 10.75 11.5 ]").first
        ).to_be_visible()
        expect(tab.page.locator('[data-tensor="y"]').first).to_have_text("10.25")
        expect(
            tab.page.locator('[data-mime-type$="stderr"], [data-mime-type$="error"]')
        ).to_have_count(0)


def test_the_longest_line_that_lessons_may_have_fits_a_window_of_1024_pixels(chromium, server):
    longest = "m" * LONGEST_LINE
    with lab.opened(chromium, server, "notebooks/05_groups.ipynb") as tab:
        tab.page.set_viewport_size({"width": 1024, "height": 768})
        lab.set_source(tab.page, 2, longest)
        editor = tab.page.locator(".jp-CodeCell .cm-scroller").first
        expect(editor).to_contain_text(longest)
        assert editor.evaluate("(box) => box.scrollWidth - box.clientWidth") == 0


@pytest.mark.parametrize("teacher", [False, True])
def test_only_a_teachers_folder_shows_nbgrader(chromium, tmp_path, teacher):
    pytest.importorskip("nbgrader")
    (tmp_path / "convlab-course").mkdir()
    if teacher:
        (tmp_path / "convlab-course/nbgrader_config.py").touch()
    with lab.jupyterlab(tmp_path, START) as server, lab.opened(chromium, server, ASSIGNMENT) as tab:
        expect(tab.page.get_by_role("menuitem", name="Help")).to_be_visible()
        expect(tab.page.get_by_role("menuitem", name="Nbgrader")).to_have_count(int(teacher))
        if not teacher:
            expect(tab.page.locator(".jp-Dialog")).to_have_count(0)
