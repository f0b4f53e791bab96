"""The validator's page, in a real browser."""

import shutil

import pytest
from user_files import altered, brnn, saved, stack

import brnn_rt

LAYER = '</text></svg><img src=x onerror="document.title=1"> $\\frac$ & 層'
LABELS = ["<b>", "<script>document.title=1</script>", "&amp;", "{{ 7 * 7 }}"]


@pytest.fixture(scope="module")
def browser():
    webdriver = pytest.importorskip("selenium.webdriver")
    driver, chromium = shutil.which("chromedriver"), shutil.which("chromium")
    if not driver or not chromium:
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    # The page is a local file, so the browser needs to resolve no name.
    for flag in ("headless", "no-sandbox", "disable-dev-shm-usage", "host-resolver-rules=MAP * ~NOTFOUND"):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder, source = tmp_path_factory.mktemp("report"), stack(names=("first", LAYER))
    brnn_rt.convert(altered(source, LAYER, 0.5), folder / "<i>.brnn", labels=LABELS)
    reference = saved(source, folder / "model.onnx")
    assert (
        brnn("validate", folder / "<i>.brnn", "-r", reference, "--chunk", 8, "--report", folder / "r.html").status == 1
    )
    return folder / "r.html"


def test_the_page_shows_the_verdict_and_three_plots_and_loads_nothing(browser, page):
    browser.get(page.as_uri())
    assert browser.find_element("id", "verdict").text.startswith("FAIL")
    for section in ("layers", "time", "stream"):
        assert browser.find_element("css selector", f"#{section} svg").size["height"] > 150
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert browser.get_log("browser") == []


def test_names_and_labels_stay_text(browser, page):
    browser.get(page.as_uri())
    assert browser.title == "Fail: <i>.brnn"
    assert browser.find_elements("css selector", "script, img, b, i") == []
    browser.find_element("tag name", "summary").click()
    assert browser.find_element("css selector", "#layers tr.fail td").text == LAYER
    assert LAYER[:40] in browser.find_element("css selector", "#layers svg").text
    assert any(label in browser.find_element("id", "inputs").text for label in LABELS)


def test_the_page_fits_a_phone(browser, page):
    browser.set_window_size(400, 800)
    browser.get(page.as_uri())
    assert browser.execute_script("return document.documentElement.scrollWidth <= window.innerWidth")


def test_a_report_never_replaces_what_it_is_about(tmp_path):
    source = saved(stack(), tmp_path / "model.onnx")
    before = source.read_bytes()
    assert brnn("validate", source, "-r", source, "--report", source).status == 2
    assert source.read_bytes() == before
