"""From a file to its results, in a real browser."""

import csv
import io
import json
import os
import re
import subprocess
import sys

import numpy as np
from playwright.sync_api import expect
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import pdist, squareform
from scipy.stats import zscore

from tests.service.helpers import as_csv, blobs, same_partition
from tests.service.server import eventually

NAMES = [f"site {row}" for row in range(30)]
MEASURED = blobs(30) * [1, 1, 1000]
SITES = as_csv(["name", "a", "b", "c"], [[name, *row] for name, row in zip(NAMES, MEASURED, strict=True)])
DIFFERENT_GLYPHS = """(texts) => new Set(texts.map((text) => {
    const pen = document.createElement("canvas").getContext("2d");
    pen.font = getComputedStyle(document.body).font;
    pen.fillText(text, 0, 20);
    return pen.canvas.toDataURL();
})).size"""

TEXT_WIDTHS = """(cells) => cells.map((cell) => {
    const range = new Range();
    range.selectNodeContents(cell);
    return range.getBoundingClientRect().width;
})"""


def downloaded_clusters(visitor):
    table = visitor.download("Download the table as CSV").decode("utf-8-sig")
    return [int(row["cluster"]) for row in csv.DictReader(io.StringIO(table))]


def test_defaults_lead_from_upload_to_download(admin, site):
    page = admin.page
    admin.upload("sites.csv", SITES)
    expect(page.get_by_role("cell", name="site 0")).to_be_visible()
    expect(admin.field("Scaling")).to_have_value("zscore")
    page.get_by_role("checkbox", name="c", exact=True).uncheck()
    expect(admin.field("Scaling")).to_have_value("none")
    page.get_by_role("checkbox", name="c", exact=True).check()
    job = site.job({"id": admin.run()})
    assert (job["spec"]["standardize"], job["spec"]["k"]) == ("zscore", list(range(2, 9)))
    assert same_partition(downloaded_clusters(admin), np.arange(30) % 3)

    admin.show_figure("Scatter")
    expect(page.locator(".scatterlayer .point")).to_have_count(30 + 3)
    for name in ("Choice of k", "3-D", "Heat map", "Silhouette"):
        admin.show_figure(name)
    assert admin.download("Download the figure as PDF").startswith(b"%PDF")

    labels = site.array(job, "labels")
    mean = page.get_by_role("region", name="Profiles").get_by_role("cell").first.inner_text().split()[0]
    assert mean == f"{MEASURED[labels == 0, 0].mean():.4g}"
    admin.button("Members of Cluster 1").click()
    expect(page.locator(".members li")).to_have_text([NAMES[row] for row in np.flatnonzero(labels == 1)])
    page.keyboard.press("Escape")

    page.reload()
    expect(page.get_by_role("tab", selected=True)).to_have_text("Silhouette")
    page.go_back()
    expect(page.get_by_role("heading", level=1)).to_have_text("sites.csv")


def test_dragging_the_cut_changes_the_clusters(admin, site):
    page, tree = admin.page, linkage(zscore(MEASURED, ddof=1), "ward")
    admin.open(f"datasets/{site.upload(SITES)['id']}")
    page.get_by_role("radio", name="Hierarchical").check()
    admin.field("k").fill("2")
    admin.run()
    admin.show_figure("Tree")
    cut = page.get_by_role("slider")

    def expect_cut_into(k):
        expect(cut).to_have_attribute("aria-valuenow", str(k))
        sizes = sorted(np.bincount(fcluster(tree, k, "maxclust"))[1:], reverse=True)
        expect(page.locator(".cut-clusters li")).to_contain_text([f" {size} member" for size in sizes])

    expect_cut_into(2)
    page.locator(".cut text").hover()
    top, bottom = (page.locator(".tree polyline").last.bounding_box(), page.locator(".tree rect").first)
    floor = bottom.bounding_box()["y"] - 3
    page.mouse.down()
    page.mouse.move(400, floor + (top["y"] - floor) * tree[-3:-1, 2].mean() / tree[-1, 2], steps=3)
    expect_cut_into(3)
    page.mouse.up()
    for key in ("ArrowDown", "ArrowDown", "ArrowDown", "ArrowUp"):
        cut.press(key)
    expect_cut_into(5)

    admin.button("Use these 5 clusters").click()
    expect(page.locator(".cluster")).to_have_count(5)
    assert same_partition(downloaded_clusters(admin), fcluster(tree, 5, "maxclust"))


def test_an_ambiguous_file_is_settled_and_read_again(admin, site):
    with admin.refused(422):
        admin.upload("masses.csv", "name;mass;size\na;1,234;1\nb;2,500;2\nc;3,750;3\n")
        expect(admin.page.get_by_role("alert")).to_contain_text("may have decimals or thousands")
    admin.button("Decimal mark: Comma").click()
    expect(admin.page.get_by_role("cell", name="1.234")).to_be_visible()
    first = admin.record_id

    admin.page.get_by_text("Read the file another way").click()
    admin.field("Decimal mark").select_option(".")
    admin.button("Read it again").click()
    expect(admin.page.get_by_role("cell", name="1234")).to_be_visible()
    assert site.http.get(f"/v1/datasets/{first}").status_code == 404


def test_types_and_start_rows_reach_the_job(admin, site):
    page = admin.page
    rows = [[100 + row, row % 2, ["low", "high", "mid"][row % 3]] for row in range(9)]
    admin.open(f"datasets/{site.upload(as_csv(['id', 'x', 'grade'], rows))['id']}")
    page.get_by_role("checkbox", name="grade").check()
    admin.field("Type of grade").select_option("ordinal")
    page.get_by_label("Levels of grade").fill("low\nmid\nhigh")
    page.get_by_text("More options").click()
    admin.field("Start").select_option("rows")
    page.get_by_role("textbox", name="Rows").fill("104\nnobody")
    with admin.refused(422):
        admin.button("Run", exact=True).click()
        expect(page.get_by_role("alert")).to_contain_text("nobody")
    page.get_by_role("textbox", name="Rows").fill("104\n#0")
    spec = site.job({"id": admin.run()})["spec"]
    assert (spec["k"], spec["init"]["rows"]) == (2, ["104", 0])
    assert (spec["columns"], spec["types"]) == (
        ["x", "grade"],
        {"grade": {"ordinal": ["low", "mid", "high"]}},
    )

    page.get_by_role("link", name="Adjust").click()
    assert site.job({"id": admin.run()})["spec"] == spec


def test_adjusting_nothing_repeats_the_job(admin, site):
    fields = {"columns": ["c", "a", "b"], "transform": {"arcsinh": [1000, 1, 2]}}
    job = site.run(site.upload(SITES), "hierarchical", **fields)
    admin.open(f"jobs/{job['id']}")
    admin.page.get_by_role("link", name="Adjust").click()
    assert site.job({"id": admin.run()})["spec"] == job["spec"]


def test_a_job_is_shown_with_its_own_height_and_labels(admin, site):
    rows = [[value, label] for value, label in zip([0, 1, 10, 11], [7, 7, 1, 1], strict=True)]
    dataset = site.upload(as_csv(["x", "batch"], rows))
    tree = site.run(dataset, "hierarchical", columns=["x"], linkage="single", cut={"height": 2})
    admin.open(f"jobs/{tree['id']}")
    expect(admin.page.locator(".cut-bar strong")).to_have_text("2 clusters at height 2.")
    admin.open(f"jobs/{site.run(dataset, 'evaluate', label_column='batch')['id']}")
    expect(admin.page.locator(".cluster h3")).to_have_text(["batch: 1", "batch: 7"])


def test_every_option_of_every_algorithm_has_a_control(admin, site):
    admin.open(f"datasets/{site.upload(SITES)['id']}")
    form = admin.page.get_by_role("region", name="Method")
    expect(form).to_be_visible()
    for name, schema in site.get("/v1/algorithms").json().items():
        if (radio := form.locator(f"[type=radio][value={name}]")).count():
            radio.check()
        else:
            admin.field("Other methods").select_option(name)
        free = [field for field in schema["properties"].values() if "const" not in field]
        n_options = sum(field.get("type") != "null" for field in free) - len(["dataset", "columns", "types"])
        assert form.locator(".fields > .field").count() == n_options, name


def test_hostile_names_stay_text(admin, site, tmp_path):
    page = admin.page
    columns = ["<a href='/x'>x</a>", "<b>it's</b> $(touch owned) %{y}", "__proto__"]
    names = [f"<img src=x onerror=alert({row})><i>&amp;" for row in range(30)]
    rows = [[name, *row, 1] for name, row in zip(names, blobs(30), strict=True)]
    admin.upload("<u>.csv", as_csv(["name", *columns, "unused"], rows))
    expect(page.get_by_role("heading", level=1)).to_have_text("<u>.csv")
    page.get_by_role("checkbox", name="unused").uncheck()
    page.get_by_role("radio", name="Hierarchical").check()
    job = site.job({"id": admin.run()})
    expect(page.get_by_role("rowheader")).to_have_text(columns)

    admin.show_figure("Tree")
    assert sorted(page.locator(".leaf title").all_text_contents()) == sorted(names)
    admin.show_figure("Heat map")
    expect(page.locator(".xtick", has_text=columns[0])).to_have_count(1)
    admin.show_figure("Scatter")
    admin.field("x axis").select_option(columns[0])
    expect(page.locator(".xtitle")).to_contain_text(columns[0])
    expect(page.locator(".ytitle")).to_contain_text(columns[1])
    page.locator(".scatterlayer .point").first.hover(force=True)
    expect(page.locator(".hovertext")).to_contain_text(
        re.compile(r"<img src=x onerror=alert\(\d+\)><i>&amp;")
    )
    assert page.locator("main :is(img, b, i, u), .chart :any-link").count() == 0

    admin.button("Copy as code").click()
    environment = {
        "PATH": os.environ["PATH"],
        "JULEI_TOKEN": site.token,
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    for language, command in {"Python": [sys.executable, "-c"], "curl": ["sh", "-c"]}.items():
        page.get_by_role("tab", name=language).click()
        code = page.locator("dialog pre").inner_text()
        assert site.token not in code
        assert "/session/" not in code
        subprocess.run([*command, code], env=environment, cwd=tmp_path, check=True, capture_output=True)
        repeat = site.get("/v1/jobs", limit=1).json()["items"][0]
        assert repeat["id"] != job["id"]
        assert json.dumps(repeat["spec"]) == json.dumps(job["spec"])
        job = repeat
    assert not (tmp_path / "owned").exists()


def test_a_wide_table_shows_one_page_of_columns(admin, site):
    admin.open(f"datasets/{site.upload(blobs(6, 20_000))['id']}")
    expect(admin.page.get_by_text("20,000 of 20,000 chosen")).to_be_visible()
    assert admin.page.locator("*").count() < 2000
    admin.button("Choose none").click()
    admin.field("Find columns").fill("x1999")
    admin.button("Choose all").click()
    columns = site.job({"id": admin.run()})["spec"]["columns"]
    assert columns == ["x1999", *(f"x1999{digit}" for digit in range(10))]


def test_a_matrix_of_distances_with_chinese_names(admin, site):
    page, names = admin.page, [*"一二三四五六"]
    rows = [[name, *row] for name, row in zip(names, squareform(pdist(blobs(6))), strict=True)]
    job = site.run(site.upload(as_csv(["", *names], rows), kind="distances"), "hierarchical", cut={"k": 2})
    admin.open(f"jobs/{job['id']}")
    admin.show_figure("Heat map")
    assert sorted(page.locator(".ytick").all_text_contents()) == sorted(names)
    page.evaluate("document.fonts.ready")
    # With no font for them, all would be the same box.
    assert page.evaluate(DIFFERENT_GLYPHS, names) == len(names)

    with page.expect_download() as started:
        page.get_by_role("link", name="Download the figure as SVG").click()
    assert started.value.suggested_filename == "heatmap.svg"
    site.http.delete(f"/v1/jobs/{job['id']}")
    with admin.refused(404):
        page.get_by_role("link", name="Download the table as Excel").click()
        expect(page.get_by_role("dialog")).to_contain_text(
            site.http.get(f"/v1/jobs/{job['id']}").json()["detail"][:20]
        )


def test_a_chinese_heading_is_drawn_again_when_its_font_arrives(admin):
    admin.upload("countries.csv", as_csv(["国家", "寿命"], [["中国", 78.2], ["日本", 84.5], ["乍得", 52.5]]))
    headings = admin.page.get_by_role("columnheader").filter(has_text=re.compile("国家|寿命"))
    expect(headings).to_have_count(2)
    admin.page.evaluate("document.fonts.ready")
    eventually(lambda: min(headings.evaluate_all(TEXT_WIDTHS)) > 20, "glyphs in place of narrow boxes")


def test_a_heat_map_names_fifty_samples(admin, site):
    job = site.run(site.upload(blobs(50, 70).T), "hierarchical", transpose=True)
    admin.open(f"jobs/{job['id']}")
    admin.show_figure("Heat map")
    expect(admin.page.locator(".ytick")).to_have_count(50)


def test_a_large_download_is_asked_for_once(admin, site):
    job = site.run(site.upload(blobs(4600).astype(np.float32)), "distances")
    admin.open(f"jobs/{job['id']}")
    asked = []
    admin.context.on("request", lambda request: "/arrays/" in request.url and asked.append(request.url))
    content = admin.download("Download distances as NumPy")
    np.testing.assert_array_equal(np.load(io.BytesIO(content)), site.array(job, "distances"))
    assert len(asked) == 1


def test_a_fill_value_is_made_missing_and_losing_most_rows_takes_a_choice(admin, site):
    page, rows = admin.page, blobs(60)
    rows[20:, 2] = -9999
    admin.upload("filled.csv", as_csv(["a", "b", "c"], rows))
    expect(page.get_by_role("list", name="Notes")).to_contain_text("-9999 in column 'c'")
    page.get_by_text("Not right?").click()
    admin.field("Cells that mean missing").fill("-9999")
    admin.button("Read it again").click()
    expect(page.get_by_text("40 missing")).to_be_visible()
    with admin.refused(422):
        admin.button("Run", exact=True).click()
        expect(page.get_by_role("alert")).to_contain_text("'c' lacks 40")
    page.get_by_text("More options").click()
    expect(admin.field("Missing cells")).to_have_value("")
    admin.field("Missing cells").select_option("drop")
    assert sum(site.job({"id": admin.run()})["result"]["sizes"]) == 20
    page.get_by_text("Adjust", exact=True).click()
    expect(admin.field("Missing cells")).to_have_value("drop")
