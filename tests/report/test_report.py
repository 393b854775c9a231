"""Reports, opened in a real browser."""

import shutil
from dataclasses import replace
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

import elbowroom as er

pytestmark = pytest.mark.filterwarnings("ignore::elbowroom.ElbowroomWarning")

MARKUP = "<img src=x onerror=alert(1)>&amp;{{ 7 * 7 }}$\\x$ 猫"
UNLABELLED = ["distance", "noise", "bits", "classes", "fragile"]
OF_MODELS = ["distance", "noisy", *UNLABELLED[1:]]
QUICK = {"sample": 8, "effort": 0.25, "examples": True}
rng = np.random.default_rng(0)
LABELS = np.arange(240) % 2
TABLE = rng.normal(size=(240, 3)) + LABELS[:, None]
PIXELS = (rng.integers(0, 200, (240, 3, 6, 8)) + 30 * LABELS[:, None, None, None]).astype(np.uint8)
PAIR = er.LinearModel([1.0, 1, 1], -1.5), er.LinearModel([1.0, 1, 1], -4)


@pytest.fixture(scope="module")
def compared():
    return er.compare(*PAIR, TABLE, LABELS, budget=[0.2, 0.5], snr_db=10, max_drop=0.02, effort=0.1)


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
        "private": er.audit(er.LinearModel([1.0, 0, 0], -105), table, budget=0.8, sample=8, effort=0.25),
        "images": er.audit(brightness, images, budget=[0.3, 2], **QUICK),
        "searched": er.audit(lambda x: (x**2).sum(axis=1) > 3, TABLE, labels=LABELS, budget=0.3, sample=3),
        "unlabelled": er.audit(er.LinearModel([1.0, 0, 0]), TABLE, budget=0.3, **QUICK),
        "constant": er.audit(er.LinearModel([0.0, 0, 0], 1), TABLE, labels=LABELS, budget=0, **QUICK),
        "one row": er.audit(er.LinearModel([1.0]), [[0.5]], budget=0.1, **QUICK),
        "data": er.audit(None, images, budget=[2], effort=0.1, examples=True),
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
    def written(result):
        path = tmp_path_factory.mktemp("report") / "report.html"
        er.write_report(result, path)
        return path

    return written


@pytest.fixture
def opened(browser, written):
    """Opens a report at a phone's width. At the end, nothing may have been fetched or logged."""
    page, events = browser.new_page(viewport={"width": 390, "height": 800}), []
    page.on("request", lambda request: request.is_navigation_request() or events.append(request.url))
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", lambda error: events.append(error.message))

    def opened(result, unfolded=True):
        page.goto(written(result).as_uri())
        if unfolded:
            page.evaluate("document.querySelectorAll('details').forEach(section => section.open = true)")
        return page

    yield opened
    page.close()
    assert events == []


def cells(table):
    return table.locator("tbody tr").evaluate_all("rows => rows.map(r => [...r.cells].map(c => c.innerText))")


@pytest.mark.parametrize(
    ("kind", "sections", "n_charts"),
    [
        ("table", ["limit", *OF_MODELS, "conflicts"], 6),
        ("private", ["limit", *OF_MODELS, "conflicts"], 6),
        ("images", ["limit", *OF_MODELS, "conflicts"], 6),
        ("unlabelled", ["limit", *UNLABELLED], 5),
        ("constant", ["limit", *OF_MODELS], 6),
        ("one row", UNLABELLED, 5),
        ("data", ["limit", "conflicts"], 1),
        ("unlabelled data", ["limit"], 1),
    ],
)
def test_the_page_shows_its_findings_and_figures(opened, audits, kind, sections, n_charts):
    page = opened(audits[kind])
    assert page.locator("details").evaluate_all("s => s.map(e => e.id)") == [*sections, "settings"]
    assert page.inner_text("main p") == audits[kind].answer()
    assert sorted(page.locator(".finding").all_inner_texts()) == sorted(audits[kind].findings().values())
    assert page.locator("img.chart").count() == n_charts
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert not {"nan", "inf", "None", "nan%"} & set(page.inner_text("main").split())


@pytest.mark.parametrize(("width", "height"), [(390, 800), (1280, 720)])
@pytest.mark.parametrize("kind", ["table", "images", "comparison"])
def test_the_first_screen_holds_the_verdict_the_gate_and_a_chart_or_the_decisions(
    opened, audits, compared, kind, width, height
):
    found = compared
    if kind != "comparison":
        found = replace(audits[kind], model_name="model.onnx", data_name="rows.csv", min_robust_accuracy=0.9)
    page = opened(found, unfolded=False)
    page.set_viewport_size({"width": width, "height": height})
    for part in (
        ".answer",
        ".gate.failed",
        "#decisions td >> nth=0" if kind == "table" else "#verdict .chart",
    ):
        box = page.locator(part).bounding_box()
        assert box["y"] + box["height"] <= height
    assert page.locator(".chart:visible").count() == 1
    assert len(page.inner_text("main").split()) < 450


def test_what_is_folded_still_prints(opened, audits):
    page = opened(audits["table"], unfolded=False)
    hidden = "[...document.querySelectorAll('table, img')].filter(e => !e.checkVisibility()).length"
    assert page.evaluate(hidden) > 10
    page.emulate_media(media="print")
    assert page.evaluate(hidden) == 0


def test_the_figures_are_the_true_ones(opened, audits):
    page, rows = opened(audits["table"]), audits["table"].rows
    margin = (TABLE[:, 0] - 0.5) * (2 * LABELS - 1)
    assert f"right on {np.mean(margin > 0):.1%}" in page.inner_text(".answer")
    kept = [np.mean(margin[rows] > budget) for budget in (0.2, 0.8)]
    assert [row[1].split()[0] for row in cells(page.locator("#figures"))] == [f"{k:.1%}" for k in kept]
    assert [row[1] for row in cells(page.locator("#limit"))] == [f"{1 - k:.1%}" for k in kept]
    right = np.sort(margin[rows][margin[rows] > 0])
    assert len(right) < len(rows)
    middle = f"{right[(len(right) - 1) // 2]:.3g}"
    assert cells(page.locator("#distance"))[2] == ["median", middle]
    assert f"median {middle} in l2, over {len(right)} rows that the model gets right" in page.inner_text(
        "#distance summary"
    )
    plain = next(row for row in cells(page.locator("#classes")) if row[0] == "plain")
    assert plain[1:3] == [
        str(np.sum(LABELS[rows] == 0)),
        f"{np.mean(margin[rows][LABELS[rows] == 0] > 0):.1%}",
    ]
    x = TABLE[audits["table"].examples[0].row, 0]
    (moved,) = cells(page.locator("#fragile article").first)
    assert moved[1:3] == [f"{100 + 10 * x:.5g}", f"{10 * (0.5 - x):+.3g}"]


def test_noise_is_given_in_decibels(opened, audits):
    page, rows = opened(audits["table"]), audits["table"].rows
    margin, signal = (TABLE[:, 0] - 0.5) * (2 * LABELS - 1), np.sqrt(np.mean(TABLE**2, axis=1))
    for name, _, interval, _ in cells(page.locator("#noisy table").first)[1:]:
        truth = stats.norm.cdf(margin / signal * 10 ** (float(name.removesuffix(" dB")) / 20)).mean()
        lower, upper = (float(end.removesuffix("%")) for end in interval.split(" to "))
        assert lower < 100 * truth < upper
    sd = abs(margin[rows]) / stats.norm.isf(0.015)
    shown = cells(page.locator("#noise"))[0]
    assert shown[2:] == [f"{sd.min():.3g}", f"{20 * np.log10(signal[rows][sd.argmin()] / sd.min()):.3g} dB"]


@pytest.mark.parametrize(
    ("kind", "marks"),
    [
        ("table", ["exact", "estimate", "exact", "exact"]),
        ("searched", ["upper bound", "estimate", "estimate", "exact"]),
    ],
)
def test_each_headline_says_what_kind_of_figure_it_is(opened, audits, kind, marks):
    assert opened(audits[kind]).locator("summary .mark").all_inner_texts() == marks


def test_an_attacks_figure_is_given_no_lower_limit(opened, audits):
    kept = int((~audits["searched"].scored.broken).sum())
    assert 0 < kept < 3
    ((_, shown, *_),) = cells(opened(audits["searched"]).locator("#figures"))
    limit = stats.beta.ppf(0.975, kept + 1, 3 - kept)
    assert shown == f"at most {kept / 3:.1%}\n95% interval: at most {limit:.1%}"


@pytest.mark.parametrize(("kind", "name"), [("table", "column"), ("images", "class")])
def test_names_stay_text(opened, audits, kind, name):
    page = opened(audits[kind])
    assert page.inner_text("h1") == f"model {MARKUP} on data {MARKUP}"
    assert f"{name} {MARKUP}" in page.inner_text("#fragile")
    assert page.inner_text("pre") == MARKUP
    assert page.locator("[onerror], script").count() == 0


def test_without_examples_the_fragile_rows_are_named_by_number(opened, audits):
    page, rows = opened(audits["private"]), audits["private"].rows
    margin = (TABLE[rows, 0] - 0.5) * (2 * LABELS[rows] - 1)
    nearest = np.where(margin > 0, margin, np.inf).argmin()
    first = cells(page.locator("#fragile"))[0]
    assert (first[0], first[4]) == (str(rows[nearest]), f"{margin[nearest]:.3g}")
    assert cells(page.locator("#distance table").last)[0][:2] == [f"column {MARKUP}", "100.0%"]


def test_a_comparison_has_its_own_page(opened, compared):
    page = opened(replace(compared, new_name=MARKUP))
    assert MARKUP in page.inner_text("h1") and page.locator("[onerror], script").count() == 0
    old, new = ((TABLE.sum(axis=1) > edge) == LABELS for edge in (1.5, 4))
    assert cells(page.locator("#figures"))[0][:3] == ["clean", f"{old.mean():.1%}", f"{new.mean():.1%}"]
    assert cells(page.locator("#classes"))[0][0].split()[0] == "1"
    lost = [int(row) for row, _, figures in cells(page.locator("#rows")) if "clean" in figures]
    assert lost and (old & ~new)[lost].all()
    assert page.evaluate("document.documentElement.scrollWidth") == 390


@pytest.mark.parametrize("kind", ["images", "table", "private", "constant"])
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
        (table.ceiling, "got a CeilingResult"),
        ([table, table], "got a list.*use compare"),
    ]:
        with pytest.raises(er.InputError, match=message):
            er.write_report(results, path)
    assert path.read_text() == "the last report"
    with pytest.raises(er.InputError, match="Cannot write"):
        er.write_report(audits["data"], tmp_path / "missing" / "r.html")
