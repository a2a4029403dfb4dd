"""Both widgets in one real JupyterLab, which the tests share."""

import base64

import pytest

from emlr_kit import OnlineEMLR
from emlr_kit.widgets import watch
from tests.browser import drag
from tests.lab import open_lab

expect = pytest.importorskip("playwright.sync_api", reason="pip install playwright").expect

SET_UP = """
import itertools, pathlib, time
from emlr_kit import OnlineEMLR, load
from emlr_kit.widgets import explore, watch
from tests.plants import regimes
X, y = regimes(1000)
model, rows = load("model.emlr"), list(zip(X.to_dict("records"), y))
online = OnlineEMLR(model)
"""
WATCH = "watcher = watch(online, itertools.cycle(rows), rows_per_second=100); watcher"
# What JupyterLab itself logs when a kernel is replaced under a notebook.
LOST_KERNEL = "widget model not found", "Failed to load resource", "WebSocket connection"


@pytest.fixture(scope="module")
def server(tmp_path_factory, regime_model):
    folder = tmp_path_factory.mktemp("lab")
    regime_model.save(folder / "model.emlr")
    watch(OnlineEMLR(regime_model), [({}, 1.0)]).wait()  # compile here, where no clock is running
    size = {"width": 1400, "height": 3000}
    with open_lab(folder, [""], viewport=size, tolerated=LOST_KERNEL) as lab:
        yield lab


@pytest.fixture
def lab(server):
    assert server.python(SET_UP) == ""
    yield server
    server.python("'watcher' in dir() and watcher.close()")
    server.command("notebook:clear-all-cell-outputs")


def button(cell, name):
    return cell.get_by_role("button", name=name, exact=True)


def test_the_explorer_and_python_share_a_selection(lab):
    cell, page = lab.start("explorer = explore(model, X, y, time=True); explorer"), lab.page
    cell.locator('[data-leaf="1"]').click()
    check = "print(explorer.selected_leaf, *set(model.apply(X)[explorer.selected_rows]))"
    lab.await_python(check, "1 1")
    page.keyboard.press("ArrowLeft")
    lab.await_python(check, "0 0")
    box = cell.locator(".emlr-timeline .emlr-chart").bounding_box()
    drag(page, (box["x"] + 500, box["y"] + 50), (box["x"] + box["width"], box["y"] + 50))
    check = "chosen = explorer.selected_rows; print(chosen == list(range(chosen[0], 1000)))"
    lab.await_python(check, "True")
    lab.python("explorer.selected_leaf = 2")
    expect(cell.locator(".emlr-leaf.emlr-on")).to_have_attribute("data-leaf", "2")
    lab.python("explorer.selected_rows = [17]")
    expect(cell.locator(".emlr-row h3")).to_have_text("Row 17")
    lab.python("explorer.selected_leaf = explorer.selected_leaf")
    expect(cell.locator(".emlr-row header")).to_contain_text("1 of ")
    expect(cell.locator(".emlr-still")).to_be_hidden()
    selected = cell.locator(".emlr-timeline > .emlr-hint").text_content()
    refused = lab.start("explorer.selected_rows = [True] * 150")
    expect(refused).to_contain_text("mask of length 150, but X has length 1,000")
    expect(cell.locator(".emlr-timeline > .emlr-hint")).to_have_text(selected)

    cell.locator(".emlr-scroller").focus()
    page.keyboard.press("Tab")
    expect(cell.get_by_role("columnheader", name="leaf", exact=True)).to_be_focused()

    light = cell.locator(".emlr").evaluate("e => getComputedStyle(e).backgroundColor")
    lab.command("apputils:change-theme", {"theme": "JupyterLab Dark"})
    expect(cell.locator(".emlr")).not_to_have_css("background-color", light)


def test_the_live_views_controls(lab):
    cell = lab.start(WATCH)
    button(cell, "Pause").click()
    expect(button(cell, "Play")).to_be_visible()
    rows = int(lab.python("print(watcher.rows_seen)"))
    button(cell, "Step").click()
    expect(cell.locator("h2")).to_contain_text(f"{rows + 1:,} row")
    cell.locator('.emlr-bands [data-leaf="2"]').click()
    expect(cell.locator(".emlr-lasting h3")).to_have_text("Lasting slopes in leaf 2")
    button(cell, "Play").click()
    cell.get_by_label("Leaf").fill("0")
    lab.page.keyboard.press("Enter")
    expect(cell.locator(".emlr-lasting h3")).to_have_text("Lasting slopes in leaf 0")
    expect(cell.locator(".emlr-rule")).to_contain_text("load <= 0.3")
    cell.get_by_label("Column").select_option("feed")
    expect(cell.locator(".emlr-lasting .emlr-curve")).to_have_count(1)
    lab.await_python("print(watcher.selected_leaf, watcher.selected_column)", "0 feed")


def test_pause_says_that_it_waits_for_a_busy_kernel_and_an_interrupt_pauses(lab):
    cell = lab.start(WATCH)
    busy = lab.start(
        "print('busy', flush=True)\nwhile not pathlib.Path('go').exists(): time.sleep(0.05)"
    )
    expect(busy.locator(".jp-OutputArea")).to_contain_text("busy")
    button(cell, "Pause").click()
    expect(cell).to_contain_text("Rows are still being learned")
    expect(button(cell, "Pausing…")).to_be_visible()
    (lab.folder / "go").touch()
    expect(button(cell, "Play")).to_be_visible()
    expect(cell).not_to_contain_text("Rows are still being learned")
    assert lab.python("print(watcher.playing)") == "False"

    rows = int(lab.python("print(watcher.rows_seen)"))
    waiting = lab.start("watcher.play(); watcher.wait()")
    expect(button(cell, "Pause")).to_be_visible()
    expect(cell.locator("h2 span")).not_to_contain_text(f"{rows:,} rows")
    lab.kernel("interrupt")
    expect(waiting).to_contain_text("KeyboardInterrupt")
    expect(button(cell, "Play")).to_be_visible()
    assert lab.python("print(watcher.playing, watcher.finished)") == "False False"


def test_running_the_cell_again_stops_the_first_run(lab):
    first = lab.start(WATCH)
    lab.await_python(
        "print('watcher' in dir() and watcher.online is online and watcher.rows_seen > 0)", "True"
    )
    second = lab.start("old, watcher = watcher, watch(online, rows[:20]); watcher")
    expect(first).to_contain_text("a newer one took over")
    expect(button(first, "Play")).to_be_disabled()
    expect(second.locator(".emlr")).to_contain_text("had already learned")
    expect(second.locator("h2")).to_contain_text("20 rows, finished")
    assert lab.python("print(online.health().rows_seen - old.rows_seen)") == "20"


def test_a_partly_used_iterator_is_said_to_be_so(lab):
    lab.python(
        "rest = iter(rows[:50]); w = watch(online, rest, playing=False); w.step(20); w.wait()"
    )
    view = lab.start("watch(OnlineEMLR(model), rest)").locator(".emlr")
    expect(view.locator("h2")).to_contain_text("30 rows, finished")
    expect(view).to_contain_text("first 20 rows of this stream, which this model has not seen")
    expect(view).not_to_contain_text("learned again")


def test_a_model_in_a_cell_shows_its_typical_error(lab, regime_model):
    expect(lab.start("model")).to_contain_text(
        f"Typical error {regime_model.model_.held_out.mae:.3g}"
    )


def test_a_run_that_no_cell_shows_is_paused(lab):
    expect(button(lab.start(WATCH), "Pause")).to_be_visible()
    lab.command("notebook:clear-all-cell-outputs")
    lab.await_python("print(watcher.playing)", "False")
    expect(lab.start("watcher")).to_contain_text("no cell showed it")


def test_a_bad_row_can_be_skipped(lab):
    cell = lab.start("watch(online, [*rows[:5], ({'air': 'wet'}, 1), None, None, *rows[5:9]])")
    expect(cell.locator(".emlr-failure")).to_contain_text("row 5 (counting from 0)")
    expect(cell.locator(".emlr-failure")).to_contain_text("'wet'")
    button(cell, "Skip it").click()
    expect(cell.locator(".emlr-failure")).to_contain_text("row 6 ")
    button(cell, "Skip all bad rows").click()
    expect(cell.locator("h2")).to_contain_text("12 rows, finished")
    expect(cell).to_contain_text("bad row: 3 rows")


def test_skipping_a_row_starts_no_run(lab):
    cell = lab.start("watcher = watch(online, [None, *rows], playing=False); watcher")
    button(cell, "Step").click()
    button(cell, "Skip it").click()
    expect(cell.locator("h2")).to_contain_text("1 row, paused")
    expect(button(cell, "Play")).to_be_focused()


def picture_in(cell):
    image = cell.locator(".emlr-still img")
    expect(image).to_be_visible()
    assert image.evaluate("async (image) => (await image.decode(), image.naturalWidth)") > 0
    return base64.b64decode(image.get_attribute("src").split(",")[1]).decode()


def test_without_its_kernel_a_view_says_so_and_a_saved_one_is_a_current_picture(lab):
    explorer = lab.start("explorer = explore(model, X, y); explorer")
    finished = lab.start("watch(OnlineEMLR(model), rows[:150])")
    playing = lab.start(WATCH)
    explorer.locator('[data-leaf="2"]').click()
    expect(finished.locator("h2")).to_contain_text("150 rows, finished")
    expect(button(playing, "Pause")).to_be_visible()
    lab.await_python("print(explorer.selected_leaf, watcher.rows_seen > 20)", "2 True")
    lab.page.wait_for_function(
        "(img) => !atob(document.querySelector(img).src.split(',')[1]).includes('after 0 rows')",
        arg=f".{lab.python('print(watcher._still_class)')} img",
    )

    lab.kernel("restart")
    for cell in (explorer, playing):
        expect(cell.locator(".emlr-notice:visible")).to_contain_text("Cut off from its kernel")
    expect(playing.locator("h2")).to_contain_text("disconnected")
    expect(button(playing, "Play")).to_be_disabled()

    lab.command("docmanager:save")
    lab.page.reload()
    lab.await_idle()
    assert "Leaf 2: " in picture_in(explorer)
    assert "taken at " in picture_in(explorer)
    for theme in ("Light", "Dark"):
        lab.command("apputils:change-theme", {"theme": f"JupyterLab {theme}"})
        image = explorer.locator(".emlr-still img")
        expect(image).to_have_css("color-scheme", theme.lower())
    assert "after 150 rows" in picture_in(finished)
    assert "after 0 rows" not in picture_in(playing)
    errors = lab.page.get_by_text("model not found")
    expect(errors).to_have_count(3)
    expect(errors.locator("visible=true")).to_have_count(0)
