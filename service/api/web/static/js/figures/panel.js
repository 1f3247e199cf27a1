// One figure with its options, its caption and its downloads. The server decides what it shows.

import { get, withQuery } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { sentence } from "../core/wording.js";
import { download } from "../widgets/download.js";
import { loading, problem, prose } from "../widgets/feedback.js";
import { field } from "../widgets/inputs.js";
import { chosenOptions, controlsFor } from "./controls.js";
import { kDistance, silhouette, sweep } from "./curves.js";
import { heatmap, heatmapHeight } from "./heatmap.js";
import { chart, loadPlotly } from "./plotly.js";
import { scatter } from "./scatter.js";
import { cuttableTree } from "./tree.js";

// `onScreen` holds the options that apply to the page's drawing, and not to the files.
const KINDS = {
  scatter: { name: "Scatter", describe: scatter, onScreen: { points: 4000 } },
  scatter3d: { name: "3-D", describe: scatter },
  silhouette: { name: "Silhouette", describe: silhouette },
  dendrogram: { name: "Tree" },
  heatmap: { name: "Heat map", describe: heatmap, leastHeight: heatmapHeight },
  sweep: { name: "Choice of k", describe: sweep },
  k_distance: { name: "Choice of eps", describe: kDistance },
};

export const figureName = (kind) => KINDS[kind]?.name ?? sentence(kind);

let shown = new AbortController(); // A page shows one figure at a time.

/** `source` has the `address` of the figures, the `columns` to offer, and the `job` if there is one. */
export function figurePanel(source, kind, pageSignal) {
  const controls = controlsFor(source, kind);
  const [stage, caption, files] = [h("div.stack.stage"), h("figcaption"), h("div.row")];
  const address = (extension, query) => withQuery(`${source.address}/${kind}.${extension}`, query);

  async function draw() {
    shown.abort();
    shown = new AbortController();
    const signal = AbortSignal.any([pageSignal, shown.signal]);
    fill(stage, loading());
    try {
      const query = await chosenOptions(controls, source, signal);
      const { describe, onScreen, leastHeight } = KINDS[kind];
      const [figure, Plotly] = await Promise.all([
        get(address("json", { ...query, ...onScreen }), {}, signal),
        describe && loadPlotly(),
      ]);
      signal.throwIfAborted();
      fill(
        files,
        h("small", "Download"),
        ["svg", "png", "pdf"].map((format) =>
          download(address(format, query), format.toUpperCase(), "the figure"),
        ),
      );
      fill(
        caption,
        h("strong", `${figure.title}. `),
        figure.notes.map(({ message }) => [prose(message), " "]),
      );
      if (kind === "dendrogram") fill(stage, cuttableTree(figure, source.job, signal));
      else if (kind === "scatter3d" && !hasWebGL())
        fill(stage, h("img.still", { src: address("png", query), alt: figure.title }));
      else
        fill(
          stage,
          chart(Plotly, figure.title, (theme) => describe(figure, theme), signal, leastHeight?.(figure)),
        );
    } catch (error) {
      if (signal.aborted) return;
      fill(stage, problem(error));
      fill(caption);
      fill(files);
    }
  }
  draw();
  const options = h(
    "div.row.figure-options",
    { onchange: draw },
    controls.map(({ label, input }) => field(label, input)),
  );
  return h("figure.stack", options, stage, h("div.figure-foot", caption, files));
}

let webGL;
const hasWebGL = () => (webGL ??= Boolean(h("canvas").getContext("webgl")));
