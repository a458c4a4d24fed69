"""The report in headless Chromium, which must be on PATH."""

import shutil

import pytest

import noniid_lib
from tests.report.sample import SCRIPT, huge, made, odd

pytestmark = pytest.mark.extra

_QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium")
    assert chromium, "install Chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[*_QUIET.split(), "--disable-sync"])


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a report, which must ask for nothing but itself, and raise no error or dialog."""
    page, path, requests, faults = browser.new_page(offline=True), tmp_path / "report.html", [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))  # where a blocked request would show
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))

    def open_report(partitions):
        noniid_lib.report(partitions, path)
        page.goto(path.as_uri())
        return page

    yield open_report
    page.close()
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    assert not faults


def hover(page, heading, x, y, panel=0):
    """The tooltip's lines at a point of a panel, from 0 to 1 across and down."""
    figure = page.locator(f"section:has(h2:text-is('{heading}')) figure")
    figure.scroll_into_view_if_needed()
    page.evaluate("new Promise(requestAnimationFrame)")  # the scroll event hides the tooltip
    box = figure.locator(f"#panel-{panel}").bounding_box()
    page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"])
    assert page.locator("#tip").is_visible()
    return page.locator("#tip").inner_text().split("\n")


def test_hovering_gives_each_cell_of_each_panel(opened):
    partitions = [made(), made(seed=1)]
    page = opened(partitions)
    for panel, partition in enumerate(partitions):
        for device, row in enumerate(partition.matrix()):
            label = device % 5
            name, where, rows = hover(page, "Classes on each device", (device + 0.5) / 8, (label + 0.5) / 5, panel)
            assert (name, where) == (str(label), f"device {device}")
            assert rows.startswith(f"{row[label]} of its {row.sum()} rows")
    page.mouse.move(0, 0)
    assert page.locator("#tip").is_hidden()


def test_hovering_finds_the_class_in_a_stack(opened):
    page = opened(made({"kind": "iid", "devices": 2}))
    for heading in ("Class mix", "Rows on each device"):
        assert [hover(page, heading, 0.75, y)[:2] for y in (0.9, 0.1)] == [["0", "device 1"], ["4", "device 1"]]


def test_a_class_named_script_stays_text(opened):
    partition = odd()
    page, names = opened(partition), partition.summary.class_names
    assert hover(page, "Classes on each device", 0.3, (names.index(SCRIPT) + 0.5) / len(names))[0] == SCRIPT
    assert page.locator("svg").get_by_text(SCRIPT, exact=True).first.is_visible()
    assert page.locator("script:not([type])").count() == 1


def test_a_huge_partition_renders(opened):
    page = opened(huge())
    assert page.locator("figure svg").count() == 6
    assert hover(page, "Classes on each device", 0.001, 0.001)[0] == "0 – 99"
