// A tree whose cut can be dragged, with the clusters that the cut gives.

import { fill, h } from "../core/dom.js";
import { counted, number } from "../core/format.js";
import { clusterName } from "../core/wording.js";
import { submit } from "../jobs/submit.js";
import { attempt, swatch } from "../widgets/feedback.js";
import { button } from "../widgets/inputs.js";
import { countAt, cutInto, heightFor, risingHeights } from "./cuts.js";
import { drawTree } from "./tree-drawing.js";

const MOST_LISTED = 12;

export function cuttableTree(figure, job, signal) {
  const { tree, leaves, palette } = figure;
  const nLeaves = leaves.sizes.length;
  const heights = risingHeights(tree);
  const ceiling = 1.08 * (heights.at(-1) || 1);
  const colorOf = (cluster) => (cluster ? palette[cluster.number % palette.length] : "var(--muted)");
  const [frame, found, errors] = [
    h("div.tree"),
    h("ul.plain.cut-clusters", { "aria-label": "Clusters of this cut" }),
    h("div"),
  ];
  const keep = button(
    "",
    attempt(errors, () =>
      submit({ algorithm: "cut", job: job.id, cut: { k } }, signal, { figure: "dendrogram" }),
    ),
    { class: "primary" },
  );

  // A job's own clusters need not come from a level line. They are shown as they are until the line moves.
  let isOwn = "labels" in job.arrays;
  let k = Math.min(job.result.n_clusters ?? 2, nLeaves);
  let drawing;
  const status = h("strong");
  const preview = h("span", "This is a preview: the downloads and the other figures do not follow it. ");

  function restingHeight() {
    const isOwnLevel = isOwn && tree.cut_height != null && job.result.n_clusters <= nLeaves;
    return isOwnLevel && tree.cut_height <= ceiling ? tree.cut_height : heightFor(heights, k, ceiling);
  }

  function paint(height = restingHeight()) {
    const { clusters, clusterOf } = cutInto(k, tree, leaves);
    const showsOwn = isOwn && (tree.cut_height == null || job.result.n_clusters > nLeaves);
    const ofNode = (node) => colorOf(clusterOf[node]);
    const own = (color) => (palette.includes(color) ? color : colorOf(null));
    drawing.links.forEach(
      (link, at) => (link.style.stroke = showsOwn ? own(tree.link_colors[at]) : ofNode(nLeaves + at)),
    );
    drawing.feet.forEach((foot, at) => (foot.style.fill = showsOwn ? own(leaves.colors[at]) : ofNode(at)));
    const label = showsOwn
      ? "The colours are this job's clusters"
      : `${counted(k, "cluster")} at height ${number(height)}`;
    drawing.placeCut(height, k, label);
    fill(status, `${label}. `);
    fill(found, !showsOwn && summaries(clusters, leaves, colorOf));
    keep.hidden = isOwn;
    preview.hidden = isOwn;
    fill(keep, `Use ${k === 1 ? "this" : "these"} ${counted(k, "cluster")}`);
  }

  function move(count, height) {
    k = Math.max(1, Math.min(nLeaves, count));
    isOwn = tree.cut_height != null && k === job.result.n_clusters;
    paint(height);
  }

  function draw() {
    const hadFocus = frame.contains(document.activeElement);
    drawing = drawTree(
      figure,
      ceiling,
      frame.clientWidth,
      (height) => move(countAt(heights, height), height),
      (step) => move(k + step),
    );
    fill(frame, drawing.element);
    paint();
    if (hadFocus) frame.querySelector("[role=slider]").focus();
  }
  let width;
  const observer = new ResizeObserver(
    () => width !== (width = frame.clientWidth) && width && requestAnimationFrame(draw),
  );
  observer.observe(frame);
  signal.addEventListener("abort", () => observer.disconnect());
  const advice = h(
    "span",
    status,
    preview,
    h("span.muted", "Drag the dashed line, or focus it and press the arrow keys."),
  );
  return [frame, h("div.row.spread.cut-bar", advice, job.canUseDataset && keep), errors, found];
}

function summaries(clusters, { labels, sizes }, colorOf) {
  const listed = clusters.slice(0, MOST_LISTED).map((cluster) => {
    const named = cluster.leaves
      .filter((leaf) => sizes[leaf] === 1)
      .slice(0, 6)
      .map((leaf) => labels[leaf]);
    const members = named.join(", ") + (named.length && cluster.size > named.length ? ", …" : "");
    return h(
      "li",
      h("strong", swatch(colorOf(cluster)), clusterName(cluster.number)),
      ` · ${counted(cluster.size, "member")}`,
      h("small", members),
    );
  });
  return [
    listed,
    clusters.length > MOST_LISTED &&
      h("li.muted", `and ${number(clusters.length - MOST_LISTED)} smaller ones`),
  ];
}
