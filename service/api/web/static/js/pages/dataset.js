// One dataset: how it was read, a look at it, and the form that starts a job on it.

import { schemas } from "../core/algorithms.js";
import { get, path } from "../core/api.js";
import { h } from "../core/dom.js";
import { bytes, counted, moment } from "../core/format.js";
import { go, link } from "../core/router.js";
import { clusterName } from "../core/wording.js";
import { preview } from "../datasets/preview.js";
import { correction, readingSummary } from "../datasets/reading.js";
import { figurePanel } from "../figures/panel.js";
import { analysisForm } from "../form/analysis.js";
import { withoutDefaults } from "../form/schema.js";
import { fetchSample } from "../form/suggestions.js";
import { notes } from "../widgets/feedback.js";
import { card, pageHeader, tabs } from "../widgets/layout.js";
import { ownerActions } from "../widgets/records.js";

export async function datasetPage({ id, query, signal }) {
  const dataset = await get(path("datasets", id), {}, signal);
  const [sample, start] = await Promise.all([fetchSample(dataset, signal), startFrom(query, dataset, signal)]);
  const isTable = dataset.kind === "table";
  const facts = [
    counted(dataset.n_rows, "row"),
    isTable ? counted(dataset.n_columns, "column") : "a matrix of distances",
    bytes(dataset.size_bytes),
    moment(dataset.created_at),
    dataset.shared_by && `shared by ${dataset.shared_by}`,
  ];
  const splitting =
    start.rows?.job &&
    `Only the rows of ${clusterName(start.rows.cluster).toLowerCase()} of the earlier job are used.`;
  const form = [
    splitting && notes([{ message: splitting }]),
    analysisForm(dataset, sample, start, signal),
  ];
  const reading = card(
    "How it was read",
    readingSummary(dataset),
    notes(dataset.notes),
    isTable && views(dataset, signal),
    !dataset.shared_by && correction(dataset, signal),
  );
  return [
    pageHeader(
      dataset.name,
      facts,
      ownerActions("datasets", dataset, () => go(link(["datasets"]))),
    ),
    start.algorithm ? [form, reading] : [reading, form],
  ];
}

function views(dataset, signal) {
  if (!dataset.columns.some(({ role }) => role === "feature")) return preview(dataset, signal);
  const source = { address: path("datasets", dataset.id, "plots"), columns: dataset.columns };
  const open = (key) => (key === "table" ? preview(dataset, signal) : figurePanel(source, key, signal));
  return tabs("Views of the data", { table: "Table", scatter: "Scatter", scatter3d: "3-D" }, "table", open);
}

/** The request that the address asks to begin from: `from` a job, perhaps on one `cluster`, or `score` one. */
async function startFrom({ from, cluster, score }, dataset, signal) {
  if (!from && !score) return {};
  let job = await get(path("jobs", from ?? score), {}, signal);
  if (score) return { algorithm: "evaluate", job: score, columns: job.spec.columns, types: job.spec.types };
  // Its preparation can be changed only in the earlier job, so begin from that, with this one's own fields.
  while (schemas[job.spec.algorithm].keeps_preparation) {
    const { spec } = job;
    job = await get(path("jobs", spec.job), {}, signal);
    for (const name of schemas[spec.algorithm].own_fields) if (name !== "job") job.spec[name] = spec[name];
  }
  const start = withoutDefaults(job, dataset);
  if (!cluster) return start;
  return { ...start, init: undefined, centers_of: undefined, rows: { job: from, cluster: Number(cluster) } };
}
