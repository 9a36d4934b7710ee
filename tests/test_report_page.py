"""index.html and diff.html, in headless Chromium."""

import json
import runpy
from pathlib import Path

import pytest
from playwright.sync_api import expect
from report_samples import command, program, report, result

from dlconform.reports import _pages, read, write

FROZEN = Path(__file__).parent / "data" / "results-schema-1.json"
BENCHMARK = runpy.run_path(str(Path(__file__).parent.parent / "benchmarks" / "report_size.py"))
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    program("chromium")
    with BENCHMARK["chromium"]() as launched:
        yield launched


@pytest.fixture
def page(browser):
    """A page that must raise no error, break no rule of its own policy and fetch nothing."""
    with browser.new_page() as opened:
        faults = []
        opened.on("pageerror", faults.append)
        opened.on("console", faults.append)
        opened.on("request", lambda request: request.is_navigation_request() or faults.append(request))
        yield opened
        assert faults == []


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    return write(read(FROZEN), tmp_path_factory.mktemp("sample"))


def visit(page, index, view=""):
    page.goto(index.as_uri() + view)
    page.wait_for_selector("body[data-ready]")


def test_the_first_screen_has_the_verdict_and_keeps_statuses_apart(page, sample):
    visit(page, sample)
    expect(page.locator("#overview h1")).to_have_text("✕ Failed")
    expect(page.locator("#scoreboard")).to_be_in_viewport(ratio=0.99)
    gradients = page.locator("#scoreboard td").first
    expect(gradients.locator(".rates")).to_have_text("33.3% pass 75% covered")
    expect(gradients.locator(".count")).to_have_text(["‼ 1", "◷ 1", "✕ 1", "▲ 1", "✓ 2", "○ 1", "∅ 1"])
    gradients.get_by_label("known defect: 1").click()
    expect(page.locator("#results code")).to_have_text(["gradients/AveragePool(x=3)/float32@torch/cpu/inductor"])


def test_filters_narrow_the_matrix_and_live_in_the_address(page, sample):
    visit(page, sample, "#view=matrix")
    rows = page.locator("#matrix tbody th")
    expect(rows).to_have_text(["AveragePool", "Conv", "Erf", "mlp", "Relu", "Tan"])
    expect(page.locator("#matrix thead span")).to_contain_text(["Example GPU A", "Example GPU B"])
    page.get_by_label("only failures").check()
    expect(rows).to_have_text(["AveragePool", "Conv", "mlp", "Relu"])
    page.get_by_label("only new").check()
    expect(rows).to_have_text(["Conv", "mlp", "Relu"])
    page.get_by_label("suite", exact=True).select_option("gradients")
    page.get_by_label("Search", exact=True).fill("sigsegv CONV")
    expect(rows).to_have_text(["Conv"])

    shared = page.url.partition("#")[2]
    page.goto("about:blank")
    visit(page, sample, f"#{shared}")
    expect(rows).to_have_text(["Conv"])
    expect(page.get_by_label("only new")).to_be_checked()
    visit(page, sample, "#view=matrix&differences=1")
    expect(rows).to_have_text(["mlp", "Relu"])
    visit(page, sample, "#view=matrix&differences=1&subject=Relu")
    expect(page.locator("#matrix td a")).to_have_text(["✓ 1", "✓ 1", "✕ 1"])


def test_the_keyboard_leads_from_the_search_to_a_failure(page, sample):
    visit(page, sample, "#view=matrix&subject=Relu")
    page.keyboard.press("/")
    expect(page.get_by_label("Search", exact=True)).to_be_focused()
    for key in ["Tab"] * 8 + ["ArrowRight", "ArrowRight", "Enter"]:
        page.keyboard.press(key)
    expect(page.locator("#results [role=status]")).to_have_text("1 result")
    for key in ["Tab"] * 11 + ["Enter"]:
        page.keyboard.press(key)
    expect(page.locator("#result h1")).to_have_text("✕ zero-gradient")
    expect(page.locator("#result .verdict")).to_contain_text("Example GPU B")


def test_a_failures_page_shows_its_evidence_and_its_script(page, sample):
    (failure,) = (each for each in read(FROZEN).results if each.known)
    visit(page, sample)
    page.locator("#known-defects a").first.click()
    expect(page.locator(".expected .worst")).to_have_text("0.5")
    expect(page.locator(".actual .worst")).to_have_text("0.3333")
    expect(page.locator(".actual .over")).to_have_text(["0.3333", "nan"])
    expect(page.locator(".heat th")).to_have_text(["2", "3", "1", "2"])
    expect(page.locator(".heat td[style]")).to_have_text(["0", "1.7e5", "inf", "0"])
    expect(page.locator("#result .rerun")).to_have_text(failure.rerun)
    expect(page.locator("#result").get_by_text("upstream report")).to_have_attribute("href", "https://example.org/1")
    with page.expect_download() as download:
        page.get_by_text("Download").click()
    assert Path(download.value.path()).read_text() == failure.script

    page.go_back()
    page.locator("#new-failures").get_by_role("link", name="mlp").click()
    expect(page.locator("#result")).to_contain_text("The first layer over its budget is act (Relu).")
    expect(page.locator(".layers rect.fail")).to_have_count(2)


def test_integers_beyond_what_a_double_holds_are_shown_and_marked_exactly(page, tmp_path):
    right, seen = str(2**53 + 1), str(2**53)
    rows = {"expected": [[right, right, 6]], "actual": [[2**53, right, 6]], "budget": [[0, 0, 0]]}
    evidence = {"tensor": "output", "shape": [3], "worst": [0], "origin": [0], **rows}
    visit(page, write(report(result("Add", "fail", evidence=evidence)), tmp_path))
    page.locator("#new-failures").get_by_role("link", name="Add").first.click()
    expect(page.locator(".expected .worst")).to_have_text(right)
    expect(page.locator(".actual .over")).to_have_text([seen])


def test_the_tables_of_semantics_and_the_environment(page, sample):
    visit(page, sample, "#view=semantics")
    expect(page.locator("#routes td")).to_contain_text(["load_state_dict", "one replica"])
    expect(page.locator(".observations td div")).to_have_text(["0 at x = 0"])
    page.get_by_role("link", name="Environment").click()
    for fact in ("Example CPU", "Example GPU A (16 GiB)", "580.1", "CUDA 13.0", "cuDNN 9.1"):
        expect(page.locator("#environment").get_by_text(fact)).to_be_visible()


def luminance(color):
    channels = [int(color[at : at + 2], 16) / 255 for at in (1, 3, 5)]
    linear = [value / 12.92 if value <= 0.04045 else ((value + 0.055) / 1.055) ** 2.4 for value in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


def test_text_is_legible_in_light_and_dark(page, sample):
    visit(page, sample)
    tones = ["card", "text", "muted", "link", "pass", "fail", "crash", "known", "void", "unsupported"]
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        colors = page.evaluate("t => t.map(n => getComputedStyle(document.body).getPropertyValue('--' + n))", tones)
        card, *inks = (luminance(color) + 0.05 for color in colors)
        assert min(card / ink if scheme == "light" else ink / card for ink in inks) >= 4.5


def test_foreign_text_stays_text(browser, tmp_path):
    markup = "javascript:0//'\"></script></title><img src=x class=planted>{{7*7}}\udcff"

    def plant(value, key=""):
        if isinstance(value, dict):
            return {markup * (key == "known_defects") + name: plant(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [plant(item, key) for item in value]
        return markup + value if isinstance(value, str) and key != "outcome" else value

    (tmp_path / "results.json").write_text(json.dumps(plant(json.loads(FROZEN.read_text()))))
    index = write(read(tmp_path), tmp_path)
    command("diff", FROZEN, tmp_path, "--report-dir", tmp_path)
    # With the page's policy off, so that the escaping is tested by itself.
    with browser.new_page(bypass_csp=True) as page:

        def check(section):
            expect(page.locator(section)).to_contain_text("<img src=x class=planted>{{7*7}}")
            assert page.locator(".planted, [href^=javascript]").count() == 0

        for view in ("matrix", "results", "semantics", "environment", "overview"):
            visit(page, index, f"#view={view}")
            check(f"#{view}")
        for link in page.locator(".causes a[href*='view=result&']").evaluate_all(
            "links => links.map(link => link.hash)"
        ):
            page.goto("about:blank")
            visit(page, index, link)
            check("#result dl")
        for view, link in (("cause", "a[href*='view=cause']"), ("defect", "a[href*='view=defect']")):
            visit(page, index)
            page.locator(link).first.click()
            check(f"#{view}")
        page.goto((tmp_path / "diff.html").as_uri())
        check("main")


def test_a_regression_links_to_its_page(page, tmp_path):
    write(report(result()), tmp_path / "old")
    write(report(result(outcome="fail")), tmp_path / "new")
    command("diff", tmp_path / "old", tmp_path / "new", "--report-dir", tmp_path / "new")
    page.goto((tmp_path / "new/diff.html").as_uri())
    page.locator(".change a").click()
    expect(page.locator("#result h1")).to_have_text("✕ wrong-value")


def test_an_empty_report_and_a_stale_address_are_explained(page, tmp_path):
    index = write(report(errors=["nothing was checked"]), tmp_path)
    visit(page, index, "#view=nonsense")
    expect(page.get_by_text("nothing was checked")).to_be_visible()
    visit(page, index, "#view=matrix")
    expect(page.get_by_text("No result matches.")).to_be_visible()
    visit(page, index, "#view=result&id=gone")
    expect(page.get_by_text("This report has no result gone")).to_be_visible()


GPUS = ("NVIDIA H100 80GB HBM3", "NVIDIA A100-SXM4-40GB")
MODES = ("eager", "inductor", "channels-last", "autocast", "tf32", "scalar", "no-onednn", "lazy")


def on_gpu(gpu, driver="580", failing=()):
    """A run of 60 operators on 8 targets."""
    targets = [{"name": f"torch/cuda:0/{mode}", "hardware": gpu} for mode in MODES]
    results = [
        result(f"Op{n:02}", "fail" if n in failing else "pass", target["name"], hardware=gpu)
        for n in range(60)
        for target in targets
    ]
    backends = {"torch": {"version": "2.13", "targets": targets}}
    return report(*results, environment={"gpus": [{"name": gpu}], "driver": driver, "backends": backends})


def merged(folder, *runs):
    parts = [write(run, folder / str(number)).parent for number, run in enumerate(runs)]
    command("merge", *parts, "--report-dir", folder / "all")
    return folder / "all" / "index.html"


@pytest.fixture(scope="module")
def two_gpus(tmp_path_factory):
    return merged(tmp_path_factory.mktemp("gpus"), *map(on_gpu, GPUS))


def is_uncovered(locator):
    """Whether all four corners of an element are on the screen, with nothing on top."""
    return locator.evaluate("""element => {
        const { left, right, top, bottom } = element.getBoundingClientRect();
        return [left + 3, right - 3].every(x => [top + 3, bottom - 3].every(y =>
            element.contains(document.elementFromPoint(x, y))));
    }""")


def test_back_undoes_one_filter_and_each_view_has_its_title(page, sample):
    visit(page, sample)
    titles = [page.title()]
    page.get_by_role("link", name="Results", exact=True).click()
    page.get_by_label("suite", exact=True).select_option("gradients")
    page.get_by_label("Search", exact=True).press_sequentially("conv")
    page.get_by_label("status", exact=True).select_option("pass")
    for label, count in (("status", "2 results"), ("Search", "8 results")):
        titles.append(page.title())
        page.go_back()
        expect(page.get_by_label(label, exact=True)).to_have_value("")
        expect(page.locator("#results [role=status]")).to_have_text(count)
    expect(page.get_by_label("suite", exact=True)).to_have_value("gradients")
    page.locator("#results tr a").first.click()
    expect(page.locator("#result h1")).to_be_visible()
    assert len({*titles, page.title()}) == 4


def test_back_returns_to_the_place_in_a_list_and_in_the_matrix(page, two_gpus):
    page.set_viewport_size({"width": 700, "height": 600})
    visit(page, two_gpus, "#view=results")
    page.get_by_text("Show more").click()
    for view, link in (
        ("result", page.locator("#results tr a").nth(160)),
        ("results", page.locator("#matrix td a").last),
    ):
        link.scroll_into_view_if_needed()
        before = link.bounding_box()
        link.click()
        expect(page.locator(f"#{view}")).to_be_visible()
        page.go_back()
        expect(link).to_be_focused()
        assert link.bounding_box() == pytest.approx(before, abs=2)
        page.get_by_role("link", name="Matrix").click()


@pytest.mark.parametrize("size", [(844, 390), (390, 844), (700, 600)])
def test_the_matrixs_headers_hide_no_cell_and_name_their_own_columns(page, two_gpus, size):
    page.set_viewport_size(dict(zip(("width", "height"), size, strict=True)))
    visit(page, two_gpus, "#view=matrix")
    assert is_uncovered(page.locator("#matrix tbody tr").nth(2).locator("a").first)
    page.locator("#matrix td a").first.focus()
    for key in ["ArrowDown"] * 30 + ["ArrowRight"] * 15:
        page.keyboard.press(key)
    assert is_uncovered(page.locator(":focus")) and is_uncovered(page.locator("#matrix .corner"))
    name = page.locator("#matrix [scope=colgroup] span").last
    expect(name).to_have_text(f"torch on {GPUS[0]}")
    expect(name).to_be_in_viewport(ratio=0.4)
    for key in ["ArrowUp"] * 25 + ["ArrowLeft"] * 14:
        page.keyboard.press(key)
    assert is_uncovered(page.locator(":focus"))


def test_a_phone_gets_whole_words_and_no_wide_page(page, sample):
    page.set_viewport_size({"width": 390, "height": 844})
    for view, narrowest in (("overview", ".causes td:nth-child(2)"), ("semantics", ".observations td")):
        visit(page, sample, f"#view={view}")
        expect(page.locator(narrowest).first).to_be_visible()
        assert page.locator(narrowest).first.bounding_box()["width"] > 180
        assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_a_diff_of_two_gpus_names_what_changed_and_loses_no_row(page, tmp_path, two_gpus):
    new = merged(tmp_path, on_gpu(GPUS[0]), on_gpu(GPUS[1], "590", failing=range(60)))
    write(on_gpu(GPUS[1]), tmp_path / "one")
    assert command("diff", two_gpus.parent, new.parent, "--report-dir", new.parent) == 1
    page.goto(new.with_name("diff.html").as_uri())
    expect(page.locator(".notice")).to_have_text([f"driver on {GPUS[1]}: 580 -> 590"])
    expect(page.locator("h2").first).to_have_text("The regressions have 1 cause")
    page.locator(".causes a").click()
    expect(page.locator("#result .verdict")).to_contain_text(GPUS[1])

    command("diff", two_gpus.parent, tmp_path / "one", "--report-dir", tmp_path / "lost")
    page.goto((tmp_path / "lost/diff.html").as_uri())
    page.locator(".change summary").first.click()
    page.get_by_text("the full list").first.click()
    assert page.inner_text("body").count("Lost coverage\t") == 60 * len(MODES)


def test_an_incomplete_run_and_a_crash_say_so(page, tmp_path, sample):
    visit(page, write(report(result(), partial="interrupted: 9 checks have no result"), tmp_path))
    expect(page.locator("#overview h1")).to_have_text("◐ Incomplete")
    expect(page.get_by_text("9 checks have no result")).to_be_visible()
    visit(page, sample, "#view=results&status=crash")
    page.locator("#results tr a").click()
    expect(page.locator("#result h1")).to_have_text("‼ crash")
    expect(page.locator("#result .message").first).to_contain_text("SIGSEGV")


@pytest.fixture(scope="module")
def gaps(tmp_path_factory):
    eager, inductor, ddp = (f"torch/cpu/{mode}" for mode in ("eager", "inductor", "ddp"))
    routes = [{"name": name, "reach": "one replica"} for name in ("copy_", "load")]
    where = [{"ops": ["averagepool"], "targets": ["*/inductor"]}]
    torch = {
        "version": "2.13",
        "operators": ["AveragePool", "Sin", "Relu"],
        "names": {"AveragePool": "avg_pool2d", "inductor": "torch.compile"},
        "targets": [{"name": eager, "routes": routes}, {"name": inductor}, {"name": ddp, "models_only": True}],
        "defects": {"overhang": {"summary": "The last window is divided wrongly.", "kind": "wrong", "where": where}},
    }
    write_failure = result("Net", "fail", suite="weight_sync", variant="copy_", known="stale")
    write_failure.ops = ["Relu"]
    results = [
        *(result("AveragePool", size=size) for size in range(8)),
        result("AveragePool", target=inductor),
        result("Relu", notes={"kink": "0 at x = 0"}),
        result("Erf", "unsupported"),
        result("Sin", "fail", notes={"batch-only": "passes alone"}),
        result("Sin", "fail", inductor, suite="device_parity", blamed=eager),
        write_failure,
        result("Net", target=ddp),
    ]
    results[-1].ops = ["Relu"]
    known = {"stale": {"backend": "torch", "summary": "A copy is cached.", "kind": "wrong"}}
    environment = {"backends": {"torch": torch}, "models": ["Net"]}
    return write(report(*results, environment=environment, known_defects=known), tmp_path_factory.mktemp("gaps"))


def test_a_cell_says_what_it_rests_on_and_what_was_not_checked(page, gaps):
    visit(page, gaps, "#view=matrix")
    rows = {"AveragePool": ["∅", "✓ 8", "✓ 1 ?"], "Erf": ["∅", "∅ 1", "∅"], "Relu": ["∅", "✓ 1", "·"]}
    for name, cells in rows.items():
        expect(page.locator("#matrix tr", has_text=name).locator("a")).to_have_text(cells)
    for label, reason in {
        "Erf on torch/cpu/inductor": "unsupported: the framework has no Erf",
        "Relu on torch/cpu/ddp": "unsupported: it runs only models",
        "Relu on torch/cpu/inductor": "not in this run's profile or selection",
        "AveragePool on torch/cpu/inductor": "The last window is divided wrongly.",
    }.items():
        visit(page, gaps, "#view=matrix")
        page.get_by_label(label).click()
        expect(page.locator("#results .notice")).to_contain_text(reason)
    page.get_by_role("link", name="overhang").click()
    expect(page.locator("#defect")).to_contain_text("silently wrong")
    expect(page.locator("#defect")).to_contain_text("This run did not exercise it.")


def test_a_target_that_blames_its_baseline_is_shown_as_right(page, gaps):
    visit(page, gaps, "#view=matrix&subject=Sin")
    expect(page.locator("#matrix td a")).to_have_text(["✕ 2", "✓ 1"])
    page.locator("#matrix td a").first.click()
    page.get_by_role("link", name="device_parity/").click()
    expect(page.locator("#result .verdict")).to_contain_text("Sin on torch/cpu/eager")
    page.locator("#result .counts a", has_text="✕ torch/cpu/eager").click()
    expect(page.locator("#result .counts a")).to_have_text(["✓ torch/cpu/inductor"])
    expect(page.locator("#result .verdict .tag")).to_have_text("batch-only")


def test_the_overview_has_totals_and_leads_to_a_bug_report(page, gaps):
    visit(page, gaps)
    expect(page.locator("#scoreboard .total .count")).to_have_text(["✕ 2", "▲ 1", "✓ 11", "∅ 1"])
    expect(page.locator("#scoreboard .defects")).to_have_text("1 known defect (1 silently wrong)")
    expect(page.locator("#overview h2").first).to_have_text("2 new failures, 1 cause")
    page.get_by_role("link", name="Bug report").click()
    (file,) = (gaps.parent / "bugs").iterdir()
    expect(page.locator("#cause .bug")).to_have_text(file.read_text())


def test_routes_show_outcomes_and_kinks_name_their_case(page, gaps):
    visit(page, gaps, "#view=semantics")
    expect(page.locator("#routes .outcome")).to_have_text(["torch/cpu/eager ▲ 1", "torch/cpu/eager not checked"])
    expect(page.locator(".observations a")).to_have_text(["Relu(x=3)"])
    page.locator("#routes .count").click()
    expect(page.locator("#results tr code")).to_have_text(["weight_sync/Net(x=3)/float32@torch/cpu/eager"])


def test_the_search_knows_the_frameworks_names_and_the_defects_sentences(page, gaps):
    for words, count in (
        ("avg_pool2d torch.compile", "1 result"),
        ("torch.compile", "2 results"),
        ("cached", "1 result"),
    ):
        visit(page, gaps, f"#view=results&q={words}")
        expect(page.locator("#results [role=status]")).to_have_text(count)
    page.get_by_label("Search", exact=True).fill("last window")
    expect(page.get_by_role("link", name="overhang")).to_be_visible()


def test_a_script_that_does_not_fit_is_linked(page, tmp_path, monkeypatch):
    monkeypatch.setattr(_pages, "PAGE_BYTES", 0)
    failure = result(outcome="fail")
    visit(page, write(report(failure), tmp_path))
    page.locator("#new-failures a").first.click()
    expect(page.locator("#result .notice a")).to_have_attribute("href", failure.script_path)


def test_100_000_results_are_small_and_usable(browser, page, tmp_path):
    index = tmp_path / "index.html"
    index.write_text(_pages.report_files(BENCHMARK["large_report"](100_000))[1], "utf-8")
    assert index.stat().st_size < 10_000_000
    # Ten times the aim, since other tests share the machine. The benchmark measures it.
    assert BENCHMARK["seconds_to_usable"](browser, index) < 20
    visit(page, index, "#view=results&new=1")
    page.get_by_text("Show more").click()
    expect(page.locator("#results tr")).to_have_count(200)
    page.locator("#results tr a").last.click()
    expect(page.locator("#result .script")).to_contain_text("import numpy")
