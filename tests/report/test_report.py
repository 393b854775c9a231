"""Reports, opened in a real browser."""

import base64
import io
import shutil
from dataclasses import replace
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pytest
from PIL import Image

import elbowroom as er

pytestmark = pytest.mark.filterwarnings("ignore::elbowroom.ElbowroomWarning")

MARKUP = "<img src=x onerror=alert(1)>&amp;{{ 7 * 7 }}$\\x$ 猫"
OF_MODELS = ["distance", "noise", "predicted", "bits", "classes", "fragile"]
QUICK = {"sample": 8, "effort": 0.25}
rng = np.random.default_rng(0)
LABELS = np.arange(240) % 2
TABLE = rng.normal(size=(240, 3)) + LABELS[:, None]
PIXELS = (rng.integers(0, 200, (240, 3, 6, 8)) + 30 * LABELS[:, None, None, None]).astype(np.uint8)


@pytest.fixture(scope="module")
def audits():
    """One of each kind. The table's features stand for 100 + 10 x, and only the first moves its model."""
    names = {"class_names": ("plain", f"class {MARKUP}"), "name": f"data {MARKUP}"}
    units = {"offset": np.full(3, 100.0), "spread": np.full(3, 10.0)}
    table = er.Dataset(TABLE, LABELS, feature_names=(f"column {MARKUP}", "b", "c"), **units, **names)
    images = er.Dataset(PIXELS, LABELS, row_names=tuple(f"{i} {MARKUP}" for i in range(240)), **names)
    brightness = er.LinearModel(np.ones(144), -144 * 114.5 / 255)
    found = {
        "table": er.audit(er.LinearModel([1.0, 0, 0], -105), table, budget=[0.2, 0.8], **QUICK),
        "rival": er.audit(er.LinearModel([1.0, 1, 1], -315), table, budget=[0.5], **QUICK),
        "images": er.audit(brightness, images, budget=[0.3, 2], **QUICK),
        "searched": er.audit(lambda x: (x**2).sum(axis=1) > 3, TABLE, labels=LABELS, budget=0.3, sample=3),
        "unlabelled": er.audit(er.LinearModel([1.0, 0, 0]), TABLE, budget=0.3, **QUICK),
        "constant": er.audit(er.LinearModel([0.0, 0, 0], 1), TABLE, labels=LABELS, budget=0, **QUICK),
        "one row": er.audit(er.LinearModel([1.0]), [[0.5]], budget=0.1, **QUICK),
        "data": er.audit(None, images, budget=[2], effort=0.1),
        "unlabelled data": er.audit(None, TABLE, budget=0.3, effort=0.1),
    }
    return {
        k: replace(v, model_name=v.model_name and f"model {MARKUP}", command=MARKUP) for k, v in found.items()
    }


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    @cache
    def written(*results):
        path = tmp_path_factory.mktemp("report") / "report.html"
        er.write_report(results, path)
        return path

    return written


@pytest.fixture
def opened(browser, written):
    """Opens a report at a phone's width. At the end, nothing may have been fetched or logged."""
    page, events = browser.new_page(viewport={"width": 390, "height": 800}), []
    page.on("request", lambda request: request.is_navigation_request() or events.append(request.url))
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", lambda error: events.append(error.message))

    def opened(*results):
        page.goto(written(*results).as_uri())
        return page

    yield opened
    page.close()
    assert events == []


def cells(table):
    return table.locator("tbody tr").evaluate_all("rows => rows.map(r => [...r.cells].map(c => c.innerText))")


@pytest.mark.parametrize(
    ("kind", "sections", "n_charts"),
    [
        ("table", ["accuracy", *OF_MODELS, "conflicts"], 5),
        ("images", ["accuracy", *OF_MODELS, "conflicts"], 5),
        ("unlabelled", ["accuracy", *OF_MODELS], 5),
        ("constant", ["accuracy", *OF_MODELS], 5),
        ("one row", OF_MODELS, 4),
        ("data", ["accuracy", "conflicts"], 1),
        ("unlabelled data", ["accuracy"], 1),
    ],
)
def test_the_page_shows_its_findings_and_figures(opened, audits, kind, sections, n_charts):
    page = opened(audits[kind])
    assert page.locator("section").evaluate_all("s => s.map(e => e.id)") == [
        "findings",
        *sections,
        "settings",
    ]
    assert page.locator(".findings dd").all_inner_texts() == [
        f for f in audits[kind].findings().values() if f
    ]
    assert page.locator("img.chart").count() == n_charts
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert not {"nan", "inf", "None", "nan%"} & set(page.inner_text("main").split())


def test_the_figures_are_the_true_ones(opened, audits):
    page, rows = opened(audits["table"]), audits["table"].rows
    margin = (TABLE[:, 0] - 0.5) * (2 * LABELS - 1)
    assert page.locator(".tiles b").first.inner_text() == f"{np.mean(margin > 0):.1%}"
    shown = [row[1].split()[0] for row in cells(page.locator("#accuracy"))]
    kept = [np.mean(margin[rows] > budget) for budget in (0.2, 0.8)]
    assert shown == [f"{share:.0%}" for share in kept] + [f"{1 - share:.1%}" for share in kept]
    assert cells(page.locator("#distance"))[2] == ["median", f"{np.sort(abs(margin[rows]))[3]:.3g}"]
    plain = next(row for row in cells(page.locator("#classes")) if row[0] == "plain")
    assert plain[1:3] == [str(np.sum(LABELS[rows] == 0)), str(np.sum(margin[rows][LABELS[rows] == 0] > 0))]
    x = TABLE[audits["table"].examples[0].row, 0]
    (moved,) = cells(page.locator("#fragile article").first)
    assert moved[1:3] == [f"{100 + 10 * x:.5g}", f"{10 * (0.5 - x):+.3g}"]


@pytest.mark.parametrize(
    ("kind", "marks"),
    [
        ("table", ["exact", "exact", "exact", "exact", "exact"]),
        ("searched", ["estimate", "upper bound", "upper bound", "estimate", "exact"]),
    ],
)
def test_each_headline_says_what_kind_of_figure_it_is(opened, audits, kind, marks):
    assert opened(audits[kind]).locator(".tiles .mark").all_inner_texts() == marks


def test_a_picture_is_its_row(opened, audits):
    url = opened(audits["images"]).locator("#fragile img").first.get_attribute("src")
    picture = Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))
    assert np.array_equal(picture, PIXELS[audits["images"].examples[0].row].transpose(1, 2, 0))


@pytest.mark.parametrize(("kind", "name"), [("table", "column"), ("images", "class")])
def test_names_stay_text(opened, audits, kind, name):
    page = opened(audits[kind])
    assert page.inner_text("h1") == f"model {MARKUP} on data {MARKUP}"
    assert f"{name} {MARKUP}" in page.inner_text("#fragile")
    assert page.inner_text("pre") == MARKUP
    assert page.locator("[onerror], script").count() == 0


def test_models_are_compared_at_one_budget(opened, audits):
    page = opened(audits["table"], audits["rival"])
    names = [f"{number}: {audits['table'].model_name}" for number in (1, 2)]
    assert page.locator(".comparison thead th").all_inner_texts() == names
    title, *shares = cells(page.locator(".comparison"))[1]
    budget = float(title.removeprefix("Robust accuracy at "))
    expected = [f"{audits[kind].distance.robust_accuracy(budget):.0%}" for kind in ("table", "rival")]
    assert [share.split()[0] for share in shares] == expected


@pytest.mark.parametrize("kind", ["images", "table", "constant"])
def test_saved_results_give_the_same_page_whatever_the_plot_style(audits, written, tmp_path, kind):
    figures = plt.get_fignums()
    audits[kind].save(tmp_path / "audit.json")
    with plt.style.context("dark_background"):
        er.write_report(er.load_result(tmp_path / "audit.json"), tmp_path / "saved.html")
    assert (tmp_path / "saved.html").read_bytes() == written(audits[kind]).read_bytes()
    assert plt.get_fignums() == figures


def test_what_does_not_belong_on_a_page_is_refused(audits, tmp_path):
    table, path = audits["table"], tmp_path / "r.html"
    path.write_text("the last report")
    for results, message in [
        ([], "got none"),
        (table.ceiling, "got a CeilingResult"),
        ([table, audits["images"]], "same data"),
        ([table, replace(table, norm=1.0)], "same norm"),
        ([table, replace(table, noise=replace(table.noise, flip_probability=0.1))], "same noise"),
    ]:
        with pytest.raises(er.InputError, match=message):
            er.write_report(results, path)
    assert path.read_text() == "the last report"
    with pytest.raises(er.InputError, match="Cannot write"):
        er.write_report(audits["data"], tmp_path / "missing" / "r.html")
