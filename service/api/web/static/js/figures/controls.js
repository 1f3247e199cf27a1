// The options above a figure. Each is `{name, label, input}`, and an empty input leaves the choice to the server.

import { gives, schemas, stepFields } from "../core/algorithms.js";
import { call, path } from "../core/api.js";
import { here, remember } from "../core/router.js";
import { isMixed } from "../form/schema.js";
import { isUnfinished } from "../jobs/progress.js";
import { select } from "../widgets/inputs.js";

const MOST_CHOICES = 300;
const AUTOMATIC = ["", "Automatic"];

const control = (name, label, choices, chosen) => ({ name, label, input: select(choices, chosen) });

export function controlsFor({ columns, job }, kind) {
  if (kind === "dendrogram") {
    return [
      control(
        "leaves",
        "Leaves, at most",
        ["30", "60", "150", "500", "2000"].map((count) => [count, count]),
        innerWidth < 700 ? "30" : "150",
      ),
    ];
  }
  if (kind === "heatmap") return heatmapControls(job);
  if (!kind.startsWith("scatter") || !columns.length) return [];
  const having = (wanted) =>
    columns
      .filter(({ role }) => role === wanted)
      .slice(0, MOST_CHOICES)
      .map(({ name }) => [name, name]);
  const features = having("feature");
  const names = kind === "scatter" ? ["x", "y"] : ["x", "y", "z"];
  const axes =
    features.length >= names.length
      ? names.map((name) => control(name, `${name} axis`, [AUTOMATIC, ...features]))
      : [];
  for (const { input } of axes)
    input.addEventListener("change", () =>
      completeAxes(
        axes.map((axis) => axis.input),
        input,
      ),
    );
  if (job) return axes;
  return [
    ...axes,
    control("color", "Colour by", [["", "Nothing"], ...having("annotation"), ...features]),
    control("standardize", "Scaling", [
      ["", "None"],
      ["zscore", "z-scores"],
    ]),
  ];
}

/** The figure's query. It may have to wait for the job that orders a heat map's columns. */
export async function chosenOptions(controls, { job }, signal) {
  const query = Object.fromEntries(controls.map(({ name, input }) => [name, input.value || null]));
  if (query.column_job) query.column_job = here().query.column_job ?? (await columnTree(job, signal));
  return query;
}

function heatmapControls({ spec, canUseDataset }) {
  const hasCategories = isMixed(spec.metric) || Object.values(spec.types ?? {}).includes("nominal");
  if (!spec.metric || hasCategories || gives(spec.algorithm, "distances")) return []; // It shows distances.
  const scale = control("scale", "Show", [
    AUTOMATIC,
    ["none", "Values"],
    ["columns", "z-scores by column"],
    ["rows", "z-scores by row"],
  ]);
  if (!canUseDataset || spec.transpose || spec.centers_of || spec.columns.length < 3) return [scale];
  const orders = [
    ["", "As in the file"],
    ["tree", "By a tree (runs a job)"],
  ];
  return [scale, control("column_job", "Column order", orders, here().query.column_job && "tree")];
}

async function columnTree({ spec }, signal) {
  const names = ["dataset", ...stepFields(schemas[spec.algorithm], "rows", "columns", "missing", "scaling")];
  const preparation = Object.fromEntries(names.map((name) => [name, spec[name]]));
  const metric = spec.metric === "sqeuclidean" ? "euclidean" : spec.metric;
  const body = { ...preparation, algorithm: "hierarchical", transpose: true, metric, scores: false };
  let tree = await call("POST", path("jobs"), { body, signal });
  while (isUnfinished(tree))
    tree = await call("GET", path("jobs", tree.id), { headers: { Prefer: "wait=30" }, signal });
  if (tree.state === "succeeded") remember({ column_job: tree.id });
  return tree.id;
}

/** The axes are all columns or all automatic, and no column is on two of them. */
function completeAxes(inputs, changed) {
  for (const input of inputs.filter((each) => each !== changed)) {
    if (!changed.value) input.value = "";
    else if (!input.value || input.value === changed.value) {
      input.value = [...input.options].find(
        ({ value }) => value && inputs.every((each) => each.value !== value),
      ).value;
    }
  }
}
