"""Build the site as `make site` does, and read it from disk in a browser."""

import re
from importlib.util import find_spec
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect

import helpers
import posterior_clinic
from posterior_clinic.workshop.lessons import DOCS, find_lessons, has_tag

LESSONS = find_lessons()
PAGES = [f"notebooks/{path.stem}.html" for path in LESSONS]
PAGES += ["README.html", "CHANGELOG.html"]
PAGES += [f"docs/{path.stem}.html" for path in sorted(DOCS.glob("*.md"))]
PHONE = {"width": 375, "height": 700}

FIND_CLIPPED_ELEMENTS = """() => [...document.querySelectorAll("article *")]
    .filter(e => e.matches(".cell_output *, .table-wrapper, div.math"))
    .filter(e => getComputedStyle(e).overflowX != "visible" && e.scrollWidth > e.clientWidth + 2)
    .filter(e => !e.closest("mjx-container"))
    .filter(e => !e.previousElementSibling?.matches(".scroll-cue:not([hidden])"))
    .map(e => e.textContent.trim().slice(0, 80))"""


def open_page(page, url):
    page.goto(url)
    page.evaluate("async () => { await window.MathJax?.startup?.promise }")


def submit_search(page, site, query):
    """Return the URL of each result, relative to the site."""
    page.goto(f"{site}/docs/index.html")
    page.locator(".sidebar-search").fill(query)
    page.keyboard.press("Enter")
    expect(page.locator(".search-summary")).to_contain_text(query)
    return page.locator(".search a").evaluate_all("all => all.map(a => a.getAttribute('href'))")


def test_front_page_links_to_every_page_and_next_is_lesson_0(page, site):
    page.goto(f"{site}/index.html")
    page.wait_for_url("**/docs/index.html")
    links = page.locator(".sidebar-tree a").evaluate_all("links => links.map(a => a.href)")
    assert set(links) == {f"{site}/{name}" for name in PAGES if name != "docs/index.html"}
    page.click("a.next-page")
    expect(page.locator("h1")).to_contain_text("Lesson 0")


def test_search_ranks_reference_pages_first_and_shows_excerpts(page, site):
    urls = submit_search(page, site, "divergences")
    assert urls[0] == "docs/glossary.html#divergence"
    assert any(url.startswith("docs/diagnosis.html") for url in urls[:3])
    assert any(url.startswith("notebooks/") for url in urls)
    excerpts = page.locator(".search .context").all_inner_texts()
    assert len(excerpts) == len(urls)
    assert all(excerpts)
    page.locator(".search a").first.click()
    expect(page.locator("#divergence > h2")).to_be_in_viewport()


@pytest.mark.parametrize(
    ("queries", "anchor", "highlight_pattern"),
    [
        (["R-hat", "rhat", "r_hat", "R hat"], "r-hat", r"r[-_ ]?hat"),
        (["non-centred", "noncentered"], "centred-and-non-centred", r"non[-_]?cent\w+"),
        (["marginalisation", "marginalization"], "marginalisation", r"margin\w*"),
        (["ESS"], "ess", r"ess"),
    ],
)
def test_search_ignores_spelling_and_highlights_whole_terms(
    page, site, queries, anchor, highlight_pattern
):
    results = [submit_search(page, site, query) for query in queries]
    assert results[0][0] == f"docs/glossary.html#{anchor}"
    assert len(results[0]) > 2
    assert all(urls == results[0] for urls in results)
    highlights = page.locator(".highlighted").all_inner_texts()
    assert highlights
    assert all(re.fullmatch(highlight_pattern, text, re.IGNORECASE) for text in highlights)


@pytest.mark.parametrize(
    "message",
    [
        "Initial evaluation of model at starting point failed",
        "The rhat statistic is larger than 1.01",
        "The effective sample size per chain is smaller than 100",
        "after tuning. Increase `target_accept` or reparameterize",
        "reached the maximum tree depth",
    ],
)
def test_search_finds_pymc_message(page, site, message):
    sources = Path(find_spec("pymc").origin).parent.rglob("*.py")
    assert any(message in path.read_text(encoding="utf-8") for path in sources)
    urls = submit_search(page, site, message)
    assert any(url.startswith("docs/diagnosis.html") for url in urls[:3])


@pytest.mark.parametrize("query", ["<img src=x> zzzz", "constructor zzzz", "(("])
def test_search_without_matches_shows_the_query_as_text(page, site, query):
    assert submit_search(page, site, query) == []


@pytest.mark.parametrize("name", PAGES)
def test_page_renders_maths_and_fits_every_width(page, site, name):
    open_page(page, f"{site}/{name}")
    page.locator("article details").evaluate_all("all => all.forEach(d => d.open = true)")
    assert page.locator(".math:not(:has(mjx-container svg))").count() == 0
    assert page.locator("[data-mjx-error], mjx-container [fill='red']").count() == 0
    for width in [1440, 1280, 768, PHONE["width"]]:
        page.set_viewport_size({"width": width, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.evaluate(
        "async () => { for (const _ of [0, 1, 2]) await new Promise(requestAnimationFrame) }"
    )
    assert page.evaluate(FIND_CLIPPED_ELEMENTS) == []


def test_phone_wraps_printed_sentences_and_enlarges_figures(page, site):
    page.set_viewport_size(PHONE)
    open_page(page, f"{site}/notebooks/02_damping_failed_then_fixed.html")
    report = page.locator(".cell_output pre", has_text="Converged").first
    assert report.evaluate("pre => pre.scrollWidth <= pre.clientWidth")

    figure = page.locator(".cell_output .enlarge img").first
    figure.click()
    enlarged = page.locator("dialog[open] img")
    assert enlarged.bounding_box()["width"] > 1.5 * figure.bounding_box()["width"]

    scroll_offset = page.evaluate("scrollY")
    swipe = {"x": 180, "y": 500, "yDistance": -300, "gestureSourceType": "touch"}
    page.context.new_cdp_session(page).send("Input.synthesizeScrollGesture", swipe)
    assert page.evaluate("scrollY") == scroll_offset

    page.get_by_role("button", name="Close", exact=True).click()
    expect(enlarged).to_have_count(0)


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_lesson_has_collapsed_solutions_alt_text_and_downloads(page, site, path):
    cells = nbformat.read(path, as_version=4).cells
    open_page(page, f"{site}/notebooks/{path.stem}.html")
    assert page.locator(".tag_answer, .tag_check").count() == 0
    assert "Not attempted yet." not in page.locator("article").text_content()

    exercise_count = sum(has_tag(cell, "exercise") for cell in cells)
    solution_code = [c for c in cells if has_tag(c, "solution") and c.cell_type == "code"]
    assert page.locator("details.solution").count() == exercise_count
    assert page.get_by_role("link", name="Go to solution").count() == exercise_count
    assert page.locator("details.solution .cell").count() == len(solution_code)
    for section in page.locator("#solutions > section").all():
        assert re.fullmatch(r"Solution \d+.*\s+Show the solution\s*", section.inner_text())
    for summary, body in [("Show the solution", ".cell, p"), ("Hint", "p")]:
        details = page.locator(f"details:has(> summary:text-is('{summary}'))").first
        expect(details.locator(body).first).to_be_hidden()
        details.locator("> summary").click()
        expect(details.locator(body).first).to_be_visible()

    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    saved = [o.metadata["image/png"]["alt"] for o in outputs if "image/png" in o.get("data", {})]
    expect(page.locator(".slider-figure > img")).to_have_count(0)
    figures = page.locator(".cell_output :is(img, .slider-figure)")
    assert figures.evaluate_all("all => all.map(e => e.alt ?? e.ariaLabel)") == saved

    downloads = []
    for link in page.locator(".downloads a").all():
        with page.expect_download() as event:
            link.click()
        assert event.value.suggested_filename == path.name
        downloads.append(event.value.path())
    assert downloads[0].read_bytes() == path.read_bytes()
    learner_cells = nbformat.read(downloads[1], as_version=4).cells
    assert sum(has_tag(cell, "answer") for cell in learner_cells) == exercise_count
    assert not any(has_tag(cell, "solution") for cell in learner_cells)


@pytest.mark.parametrize("paper", ["A4", "Letter"])
def test_cheat_sheet_prints_on_one_page(page, site, paper):
    open_page(page, f"{site}/docs/cheat-sheet.html")
    margin = dict.fromkeys(["top", "right", "bottom", "left"], "1cm")
    assert len(re.findall(rb"/Type /Page\b", page.pdf(format=paper, margin=margin))) == 1


def test_api_reference_documents_public_names(page, site):
    page.goto(f"{site}/docs/api.html")
    names = set(page.locator("dt .sig-name").all_inner_texts())
    for module in [posterior_clinic, posterior_clinic.line, posterior_clinic.motion, helpers]:
        for name in module.__all__:
            value = getattr(module, name)
            assert not hasattr(value, "__qualname__") or {name, value.__name__} & names, name
    assert "Alias for field number" not in page.content()
    for name in ["fit_line", "fit_motion", "read_table"]:
        entry = page.locator(f"dl.py:has(> dt[id='posterior_clinic.{name}'])")
        expect(entry.locator(".field-list > dt").first).to_contain_text("Parameters")


def test_jupyter_anchors_resolve_and_broken_links_fail_the_build(tmp_path, build_site):
    source = tmp_path / "source"
    (source / "notebooks").mkdir(parents=True)
    (source / "docs").mkdir()
    lesson = nbformat.v4.new_notebook(
        cells=[nbformat.v4.new_markdown_cell("# New\n\n## Attempt 1: No AR(1) data?")]
    )
    nbformat.write(lesson, source / "notebooks" / "99_new.ipynb")
    (source / "docs" / "index.md").write_text(
        "# Index\n\n[valid](../notebooks/99_new.ipynb#Attempt-1:-No-AR(1)-data?), "
        "[a directory](../notebooks/), [broken](missing.md)\n\n"
        "```{toctree}\n:glob:\n../notebooks/*\n```\n"
    )
    result = build_site(source, tmp_path / "html")
    assert result.returncode != 0
    assert result.stderr.count("WARNING") == 1
    assert "missing.md" in result.stderr
    index = (tmp_path / "html" / "docs" / "index.html").read_text(encoding="utf-8")
    assert '99_new.html#attempt-1-no-ar-1-data"><span class="std std-ref">valid' in index
