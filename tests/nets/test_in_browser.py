"""The network explorer, the layout explorer and the loss curve in a real JupyterLab."""

import pytest
from playwright.sync_api import expect

from tests.viz import lab

CELLS = [
    """import time, numpy as np, convlab
from convlab import nets, viz
from convlab.nets.loading import _build
from tests.nets.weights import random_resnet
x = np.arange(24).reshape(1, 2, 3, 4).copy()""",
    "nets.explore(_build('small', {}, random_resnet()), viz.photo())",
    "convlab.explore_layout(x.T.reshape(1, 2, 3, 4))",
    "convlab.explore_layout(x.transpose(0, 2, 3, 1).copy().transpose(0, 3, 1, 2))",
    """import os
def losses():
    while not os.path.exists("seen"):
        yield time.sleep(0.05) or 1
    yield 0
viz.loss_curve({"run": losses()})""",
]

chromium = lab.chromium


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("lab")


@pytest.fixture(scope="module")
def page(chromium, folder, pytestconfig):
    first = f"import sys; sys.path.insert(0, {str(pytestconfig.rootpath)!r})\n{CELLS[0]}"
    with lab.notebook(chromium, folder, [first, *CELLS[1:]]) as tab:
        lab.run_cell(tab.page, 0)
        yield tab.page
        assert (tab.errors, tab.outside) == ([], [])


def test_from_a_layer_to_a_cell_to_its_sum(page):
    area = lab.run_cell(page, 1)
    overview, total = area.locator(".convlab-picture"), area.locator('[data-note="sum"]').first
    for key, opened in ("layer 6", "layer2.0.conv2[0,14,14]"), ("channel 3", "conv2[3,14,14]"):
        overview.locator(f'[data-key="{key}"]').click()
        expect(overview).to_contain_text(opened)
    box = overview.locator('[data-key="map"]')
    side = box.bounding_box()["width"] / 28
    box.click(position={"x": 20.5 * side, "y": 26.5 * side})
    expect(total).to_contain_text("y[0,3,26,20]")
    for key in ["ArrowLeft"] * 5 + ["ArrowUp"]:  # further than the window below reaches
        page.keyboard.press(key)
    expect(total).to_contain_text("y[0,3,25,15]")
    area.locator('[data-tensor="y"][data-index="0,4,26,16"]').click()
    expect(overview).to_contain_text("layer2.0.conv2[4,26,16]")
    overview.locator('[data-key="layer 1"]').click()
    expect(overview).to_contain_text("no sum to show")
    page.keyboard.type("xdd")
    expect(page.locator(".jp-CodeCell")).to_have_count(len(CELLS))
    area.get_by_label("layer", exact=True).select_option(label="fc")
    expect(total).to_contain_text("y[0,4,0,0]")


def test_the_sum_is_always_that_of_the_cell_that_is_named(page):
    area = lab.run_cell(page, 1)
    overview, total = area.locator(".convlab-picture"), area.locator('[data-note="sum"]').first

    def assert_both_show(layer, cell):
        expect(overview).to_contain_text(f"{layer}[{cell}] = ")
        lab.run_cell(page, 0)  # by its end, the kernel has had all that the browser sent back
        expect(overview).to_contain_text(f"{layer}[{cell}] = ")
        expect(total).to_contain_text(f"y[0,{cell}] = ")

    overview.locator('[data-key="layer 3"]').click()  # a smaller map, so shorter sliders
    assert_both_show("layer1.0.conv2", "0,28,28")
    area.locator(".widget-slider", has_text="from q").get_by_role("slider").press("End")
    assert_both_show("layer1.0.conv2", "0,28,52")
    overview.locator('[data-key="layer 6"]').click()
    assert_both_show("layer2.0.conv2", "0,14,26")
    area.locator('[data-tensor="y"]').first.hover()
    page.mouse.move(0, 0)
    assert_both_show("layer2.0.conv2", "0,14,26")


def test_from_edit_mode_a_click_on_the_overviews_text_keeps_the_keys(page):
    area = lab.run_cell(page, 1)
    page.locator(".cm-content").first.click()
    area.get_by_text("receptive field").click()
    page.keyboard.type("xdd")
    expect(page.locator(".jp-CodeCell")).to_have_count(len(CELLS))
    expect(page.locator(".cm-content").first).not_to_contain_text("xdd")


def test_a_copy_is_no_view_and_channels_last_is_not_copied_again(page):
    expect(lab.run_cell(page, 2)).to_contain_text("with no other array")
    area = lab.run_cell(page, 3)
    area.get_by_label("compare with").select_option("channels_last")
    expect(area).to_contain_text("no copy: it is in that order already; channels_last")


def test_the_loss_curve_shows_while_it_runs_and_leaves_one_picture(page, folder):
    page.evaluate(
        """() => {
            jupyterapp.shell.currentWidget.content.activeCellIndex = 4;
            jupyterapp.commands.execute("notebook:run-cell");
        }"""
    )
    cell = page.locator(".jp-CodeCell").nth(4)
    expect(cell.locator("img")).to_have_count(1)
    (folder / "seen").touch()
    expect(cell.locator(".jp-OutputArea-executeResult img")).to_have_count(1)
    expect(cell.locator("img")).to_have_count(1)
