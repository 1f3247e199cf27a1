// The form that turns a dataset, its columns and a method into a job.

import { schemas, takes } from "../core/algorithms.js";
import { ApiError } from "../core/api.js";
import { h } from "../core/dom.js";
import { uploads } from "../datasets/upload.js";
import { showRequest } from "../jobs/request.js";
import { submit } from "../jobs/submit.js";
import { attempt } from "../widgets/feedback.js";
import { button } from "../widgets/inputs.js";
import { card } from "../widgets/layout.js";
import { algorithmPicker } from "./algorithms.js";
import { columnPicker } from "./columns.js";
import { methodOptions } from "./method.js";
import { columnTypes, isMixed } from "./schema.js";
import { reasonToScale } from "./suggestions.js";

/** `start` is a request, whole or in part, to begin from. */
export function analysisForm(dataset, sample, start, signal) {
  const isTable = dataset.kind === "table";
  const usable = Object.keys(schemas).filter((name) => takes(name, dataset.kind));
  const columns = isTable && columnPicker(dataset, columnTypes(schemas[usable[0]]), start, sample, advise);
  const options = methodOptions(dataset, start);
  const errors = h("div");
  let algorithm;

  function choose(chosen) {
    options.show(schemas[(algorithm = chosen)]);
    advise();
  }

  function advise() {
    if (!columns) return;
    // A job that builds on another takes that one's preparation, and an earlier job's is repeated as it was.
    const isFresh = !takes(algorithm, "job") && !start.dataset;
    options.suggest(
      "standardize",
      "zscore",
      isFresh && reasonToScale(columns.namesOfType("interval"), sample),
    );
    const hasCategories = columns.namesOfType("nominal").length > 0;
    options.suggest(
      "metric",
      "gower",
      isFresh && hasCategories && "some of the chosen columns are categories",
    );
  }

  function request() {
    const spec = { dataset: dataset.id, algorithm, ...options.read() };
    const starts = spec.init?.rows ?? spec.init?.centers;
    if (starts && Array.isArray(spec.k)) spec.k = starts.length;
    if (!columns || schemas[algorithm].keeps_preparation) return spec;
    const { names, isDefault, isStated, types } = columns.read([spec.class_column, spec.label_column]);
    if (spec.job && !isStated) return { ...spec, types };
    if (!names.length) throw new ApiError({ detail: "Choose at least one column." });
    const needsNames = !isDefault || isMixed(spec.metric) || spec.rows?.job;
    return { ...spec, columns: needsNames ? names : undefined, types };
  }

  async function run() {
    await submit(request(), signal);
    if (uploads.has(dataset.id)) uploads.get(dataset.id).hasJobs = true;
  }

  const hasNumbers = dataset.columns.some(({ role }) => role === "feature");
  // An algorithm that takes distances also takes text, through Gower's dissimilarity.
  const first = start.algorithm ?? usable.find((name) => hasNumbers || takes(name, "distances"));
  const asCode = attempt(errors, () => form.reportValidity() && showRequest(request()));
  const form = h(
    "form.stack",
    { onsubmit: attempt(errors, run) },
    algorithmPicker(usable, first, choose),
    options.element,
    errors,
    h("div.row", h("button.primary.large", "Run"), button("Copy as code", asCode, { class: "quiet" })),
  );
  return columns
    ? h("div.halves", card("Columns", columns.element), card("Method", form))
    : card("Method", form);
}
