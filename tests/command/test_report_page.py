"""The page of `h5tame report --html`, used in headless Chromium with mouse and keyboard."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from support.reports import HOSTILE, RELEASED, committing, hostile, job, memory, process, record, report, write

# Playwright adds those that stop Chromium's own background requests.
FLAGS = ["--disable-gpu", "--disable-quic"]
# No step is timed; this only ends a hang.
PATIENCE_MS = 120_000
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "chromium is not on the PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS, timeout=PATIENCE_MS)


@pytest.fixture
def show(browser, tmp_path):
    """Opens the page of a log. Whatever a test does with it, it must request nothing and log no error."""
    context = browser.new_context(offline=True)
    context.set_default_timeout(PATIENCE_MS)
    page, file = context.new_page(), tmp_path / "report.html"
    requests, complaints = [], []
    context.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", complaints.append)
    # A request that the page's own policy stops is reported here.
    page.on("console", lambda message: complaints.append(message.text))

    def show(log):
        report(log if log is RELEASED else write(tmp_path / "log.jsonl", log), "--html", file)
        page.goto(file.as_uri())
        return page

    yield show
    context.close()
    assert requests == [file.as_uri()] and complaints == []


def paths(page):
    return page.locator("#datasets td.path").all_text_contents()


def header(page, name):
    return page.locator("#datasets").get_by_role("button", name=name, exact=True)


def legend(page):
    names, sizes = (page.locator(f".legend {tag}").all_text_contents() for tag in ["bdi", "b"])
    return dict(zip(names, sizes, strict=True))


def test_findings_come_first_with_their_evidence_and_changes(show):
    page = show(job())
    assert page.locator("h2").all_text_contents()[:4] == ["Findings", "Leaks", "Memory", "Datasets"]
    assert page.locator("#answers dd").first.text_content().startswith("Yes: 3,000 HDF5 identifiers")
    assert page.locator(".badge").all_text_contents() == ["Not cured", "Cured by h5tame"]
    first = page.locator("article").first
    assert first.locator(".evidence li").all_text_contents() == ["chunk 4 × 64", "chunk size 2.0 KiB"]
    assert first.locator("dd").all_text_contents() == ["Mend it.", "H5Pset_chunk", "chunks="]
    first.get_by_text("All 2 places").press("Enter")
    expect(first.locator("td.path")).to_have_text(["/run10", "/run2"])
    assert page.locator("#leaks td.symbol").all_text_contents() == ["Reader::next(int)"]


def test_the_graph_splits_the_memory_of_the_chosen_process_at_the_chosen_moment(show):
    page = show(job())
    expect(page.locator(".legend p")).to_have_text("At 1.00 s, the highest sample")
    parts = {"The process": 800, "The rest": 160, "h5tame's cache": 40, "HDF5: other": 10}
    parts |= {"HDF5: b.h5": 6, "HDF5: a.h5": 584}
    assert legend(page) == {name: f"{mib}.0 MiB" for name, mib in parts.items()}
    file, rest = (page.locator(f"polygon.{name}").evaluate("e => e.getBBox().y") for name in ["file0", "rest"])
    floor = float(page.locator(".cursor").get_attribute("y2"))
    assert (floor - file) / (floor - rest) == pytest.approx(584 / 800, abs=0.01)
    page.get_by_role("slider").press("ArrowRight")
    assert legend(page)["The process"] == "300.0 MiB"
    page.get_by_role("combobox").press("ArrowDown")
    expect(page.locator(".legend b").first).to_have_text("400.0 MiB")
    page.get_by_role("slider").hover(position={"x": 70, "y": 100})
    expect(page.locator(".legend b").first).to_have_text("110.0 MiB")


def test_datasets_sort_and_search_by_keyboard_alone(show):
    page = show(job())
    assert paths(page) == ["/run10", "/Alpha", "/run2"]
    page.keyboard.press("/")
    page.keyboard.type("RUN a.h5")
    assert paths(page) == ["/run10", "/run2"]
    for key in ["Tab", "Space", "Tab", "Tab", "Tab", "Enter"]:
        page.keyboard.press(key)
    assert paths(page) == ["/run2", "/run10"] and header(page, "Stalls").is_visible()
    assert page.locator("#datasets [aria-sort=ascending]").text_content() == "Dataset"
    page.keyboard.press("Enter")
    assert paths(page) == ["/run10", "/run2"]
    page.get_by_label("Search datasets").fill("absent")
    assert paths(page) == [] and page.locator("#datasets [role=status]").text_content() == "0 found among 3 datasets"


def test_files_show_their_commits_among_all_columns(show):
    files = show(committing()).locator("#files")
    files.get_by_label("All columns").check()
    names, cells = (files.locator(cell).all_text_contents() for cell in ("thead th", "tbody td"))
    row = dict(zip(names, cells, strict=True))
    assert [row["Commits"], row["Committed"], row["Recoveries"]] == ["2,400", "6.0 MiB", "1"]


def test_a_hundred_thousand_datasets_are_all_there_and_few_are_in_the_document(show):
    count = 100_000
    page = show(
        record("dataset", file="a.h5", path=f"/d{n}", peak_bytes=n, reads=n * 7919 % count) for n in range(count)
    )
    assert paths(page)[:2] == ["/d99999", "/d99998"] and page.locator("*").count() < 2000
    header(page, "Reads").click()
    assert paths(page) == [f"/d{n}" for n in sorted(range(count), key=lambda n: -(n * 7919 % count))[:25]]
    header(page, "Dataset").click()
    header(page, "Next").click()
    assert paths(page) == [f"/d{n}" for n in range(25, 50)]
    header(page, "Last").click()
    assert paths(page)[-1] == "/d99999"
    page.get_by_label("Search datasets").fill("a.h5:/d4321")
    assert paths(page) == ["/d4321", *(f"/d4321{n}" for n in range(10))]


def test_hostile_names_stay_text(show):
    page = show(hostile())
    for n, name in enumerate(HOSTILE):
        page.get_by_role("combobox").select_option(index=n)
        if name.isprintable():
            expect(page.locator(".legend bdi").last).to_have_js_property("textContent", f"HDF5: {name}")
            assert paths(page)[n] == name
    assert paths(page)[9:11] == [r"one\r\ntwo\u{0}\u{9b}", r"\u{202e}txt.5h\u{2066}\u{2028}"]
    assert page.evaluate("window.broken") is None and page.locator("img, main script").count() == 0
    assert (page.locator("main").text_content() + page.title()).replace("\n", "").isprintable()
    page.get_by_label("Search datasets").fill('"><img')
    assert paths(page) == [HOSTILE[1]]


def test_a_heap_that_was_not_counted_is_not_drawn_as_empty(show):
    page = show([process(), memory(1, 9, 0, held=2)])
    expect(page.locator(".legend bdi")).to_have_text(["The process", "The rest, with HDF5's", "h5tame's cache"])
    assert "were not counted" in page.locator(".caption").text_content()


def test_the_heading_names_every_mode(show):
    page = show([process(1, settings={"mode": "observe"}), process(2, settings={"mode": "tame"})])
    assert "2 processes · observe and tame mode" in page.locator("#run").text_content()


def test_a_narrow_page_fits_its_window_and_shows_the_command_of_the_graph(show):
    page = show(job())
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.locator("#memory .command").evaluate("e => e.clientWidth > 0 && e.clientWidth == e.scrollWidth")


def test_a_log_of_the_first_release_has_a_page(show):
    page = show(RELEASED)
    assert paths(page) == ["/images", "/température/été"]
    assert page.get_by_text("This log has no memory samples.").is_visible()


@pytest.mark.parametrize("log", [[], [process(), memory(0, 0, 0)]], ids=["empty", "one-sample"])
def test_a_log_with_next_to_nothing_has_a_page(show, log):
    page = show(log)
    assert page.get_by_text("No findings.").is_visible()
    expect(page.locator(".plot polyline")).to_have_count(len(log) // 2)
