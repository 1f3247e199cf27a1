"""The drawings themselves, and that every job has the figures that it lists."""

import base64
import io
import re
import zlib
from xml.etree import ElementTree

import numpy as np
import pytest
from fontTools.ttLib import TTFont
from PIL import Image
from pydantic import TypeAdapter
from scipy.spatial.distance import pdist

from service.plots.drawing import files
from service.plots.options import ScatterOptions
from service.plots.schemas import AnyFigure
from tests.service.helpers import as_csv, blobs, refusal
from tests.service.plots.figures import ask, content, fetch

NAMES = ["中国", "=1+1", "<script>", "$x$", "_first", "a\x01b"]
KINDS = {"scatter", "scatter3d", "silhouette", "dendrogram", "heatmap", "sweep", "k_distance"}


@pytest.fixture(scope="module")
def named(server):
    rows = [
        [name, *values, NAMES[row % 5]]
        for row, (name, values) in enumerate(zip(NAMES, blobs(6), strict=True))
    ]
    return server.upload(as_csv(["name", "$a$", "b", "c", "_class"], rows), name_column="name")


@pytest.fixture(scope="module")
def tree(server, named):
    return server.run(named, "hierarchical", cut={"k": 2})


def texts(reply):
    return {node.text for node in ElementTree.fromstring(reply.content).findall(".//{*}text")}


def pixels(reply):
    return np.asarray(Image.open(io.BytesIO(reply.content)).convert("RGB"))


@pytest.mark.parametrize("kind", ["dendrogram", "heatmap", "silhouette"])
def test_names_stay_plain_text(server, tree, kind):
    reply = fetch(server, tree, f"{kind}.svg", title="<b>$1 & $2")
    assert texts(reply) >= {*NAMES[:-1], "a b", "<b>$1 & $2"}
    assert b"<script" not in reply.content


def test_a_legend_keeps_awkward_levels(server, named):
    shown = texts(fetch(server, named, "scatter.svg", color="_class", x="$a$", y="b"))
    assert shown >= {"_class", "_first (1)", "$x$ (1)", "中国 (2)", "$a$"}


def test_chinese_needs_no_installed_font(server, tree):
    svg = fetch(server, tree, "dendrogram.svg").text
    family, embedded = re.search(r"font-family:('[^']+');src:url\(data:font/ttf;base64,([^)]+)", svg).groups()
    assert re.search(f"font-family: {family}[^>]*>中国<", svg)
    assert set(TTFont(io.BytesIO(base64.b64decode(embedded))).getBestCmap()) == set(map(ord, "中国"))
    for title in ("一", "十"):  # Each figure has glyphs of its own.
        pdf = fetch(server, tree, "dendrogram.pdf", title=title).content
        assert b"/Type3" not in pdf
        streams = [zlib.decompress(each) for each in re.findall(rb"(?s)>>\nstream\n(.*?)\nendstream", pdf)]
        fonts = [TTFont(io.BytesIO(each)) for each in streams if each.startswith(b"\0\1\0\0\0")]
        assert set(map(ord, f"中国{title}")) in [set(font.getBestCmap()) for font in fonts if "glyf" in font]
    # A missing glyph would be the same box for both.
    one, ten = (pixels(fetch(server, tree, "silhouette.png", title=title, dpi=50)) for title in "一十")
    assert ten.sum() < one.sum()


def test_size_and_colours(server, tree):
    image = pixels(fetch(server, tree, "silhouette.png", width=5, height=4, dpi=80))
    assert image.shape == (320, 400, 3)
    for group in content(server, tree, "silhouette")["groups"]:
        assert (image == list(bytes.fromhex(group["color"][1:]))).all(axis=2).mean() > 0.01


@pytest.mark.parametrize(
    ("kind", "size"), [("scatter", (3.3, 2.6)), ("silhouette", (2, 2)), ("sweep", (3.3, None))]
)
def test_a_small_figure_overprints_nothing(server, named, kind, size):
    title = "A title of some length, " * 4 + "各省按收入降水寿命和二氧化硫浓度的聚类结果"
    figure = TypeAdapter(AnyFigure).validate_python(content(server, server.run(named, "gmm", k=[2, 3]), kind))
    figure.title = title
    with files.styled():
        sheet = files.figure_of(figure, ScatterOptions(width=size[0], height=size[1]))
        sheet.draw_without_rendering()
        labels = [axis.label for axes in sheet.axes for axis in (axes.xaxis, axes.yaxis)]
        boxes = [text.get_window_extent() for text in [*sheet.texts, *labels] if text.get_text()]
    boxes.append(sheet.axes[0].bbox)
    assert sheet.axes[0].bbox.height > 0.12 * sheet.bbox.height
    for place, box in enumerate(boxes):
        assert sheet.bbox.padded(1).count_contains(box.corners()) == 4
        assert not box.count_overlaps(boxes[:place])


def test_a_chain_of_5000_leaves(server):
    chain = server.upload(np.arange(5000.0)[:, None] ** 2)
    job = server.run(chain, "hierarchical", linkage="single", cut={"k": 3000}, scores=False)
    figure = content(server, job, "dendrogram", leaves=0)
    assert sorted(map(int, figure["leaves"]["labels"])) == list(range(5000))
    assert len(fetch(server, job, "dendrogram.svg", leaves=0, dpi=100).content) < 500_000
    assert len(content(server, job, "silhouette")["groups"]) == 3000


def awkward_jobs(server, penguins, points):
    means = server.run(points, "kmeans", k=9)
    knn = server.run(penguins, "knn", class_column="sex")
    columns = server.run(points, "kmeans", k=3, transpose=True)
    line, one_row = server.upload(blobs(d=1)), server.upload(np.ones((1, 4)))
    yield server.run(None, "hierarchical", centers_of=means["id"], cut={"k": 3})
    yield server.run(None, "dbscan", centers_of=means["id"], min_samples=2)
    yield server.run(None, "kmedoids", centers_of=columns["id"], k=2)
    yield server.run(None, "predict", job=knn["id"])
    yield server.run(points, "gmm", k=2, rows={"job": means["id"], "cluster": 0})
    yield server.run(points, "dbscan", eps=0)
    yield server.run(points, "distances", metric="mahalanobis")
    yield server.run(penguins, "diana", metric="gower", cut={"height": 0.5})
    yield server.run(penguins, "kmedoids", k=2, metric="minkovdm", class_column="species")
    yield server.run(penguins, "evaluate", label_column="sex", missing="median", transform="log")
    yield server.run(line, "gmm", k=[1, 2])
    yield server.run(one_row, "kmeans", k=1)
    yield server.run(server.upload(pdist(np.zeros((3, 1))), kind="distances"), "hierarchical")


def test_every_job_has_the_figures_that_it_lists(server, penguins, points):
    drawn = set()
    for job in awkward_jobs(server, penguins, points):
        listed = server.get(f"/v1/jobs/{job['id']}/plots").json()["items"]
        assert {"scatter", "heatmap"} <= set(listed)
        for kind in KINDS - set(listed):
            assert "scatter" in refusal(ask(server, job, f"{kind}.png"), "no_such_figure")
        for kind in listed:
            assert content(server, job, kind)["kind"] == kind
            if kind not in drawn or job["arrays"]["rows"]["shape"][0] <= 3:
                assert pixels(fetch(server, job, f"{kind}.png", dpi=30)).std() > 0
                drawn.add(kind)
    assert drawn == KINDS
