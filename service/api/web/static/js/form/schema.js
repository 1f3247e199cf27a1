// Reading the JSON Schemas of `GET /v1/algorithms`.

import { schemas, stepFields } from "../core/algorithms.js";

/** The forms that a value may take, without null, and with references followed into `root`. */
export function variants(schema, root) {
  if (schema.$ref) return variants(root.$defs[schema.$ref.split("/").pop()], root);
  if (schema.anyOf) return schema.anyOf.flatMap((each) => variants(each, root));
  return schema.type === "null" || "const" in schema ? [] : [schema];
}

/** Whether it takes one whole number or a list of them, as `k` does where it can be swept. */
export function isSweepable(schema, root) {
  const types = variants(schema, root).map(({ type }) => type);
  return types.join() === "integer,array";
}

/** The names of the column types. */
export function columnTypes(root) {
  const [byColumn] = variants(root.properties.types, root);
  return variants(byColumn.additionalProperties, root).flatMap((each) => each.enum ?? each.required);
}

/** Whether a job left out over half its rows, which the server allows only if `missing` is stated. */
function lostMostRows({ spec, arrays, notes }, dataset) {
  if (!notes.some(({ code }) => code === "rows_left_out" || code === "undefined_rows")) return false;
  const nChosen = spec.rows?.length ?? dataset?.n_rows;
  return spec.transpose || nChosen == null || 2 * arrays.rows.shape[0] < nChosen;
}

/** A job's completed spec, less what the server would fill in again. */
export function withoutDefaults(job, dataset) {
  const { spec } = job;
  const root = schemas[spec.algorithm];
  const inherited = stepFields(root, "missing", "scaling", "transpose", "metric");
  // What a job leaves unsaid may come from the job that it names, or from its metric.
  const inherits = Boolean(spec.job || spec.centers_of || spec.rows?.job);
  const isDefault = (name, value) =>
    !(inherits && inherited.includes(name)) &&
    !(name === "missing" && lostMostRows(job, dataset)) &&
    value === (name === "missing" && spec.metric === "gower" ? "pairwise" : root.properties[name]?.default);
  const features = dataset?.columns.filter(({ role }) => role === "feature").map(({ name }) => name);
  const usesFeatures =
    !inherits &&
    !isMixed(spec.metric) &&
    !spec.types &&
    JSON.stringify(spec.columns) === JSON.stringify(features);
  const kept = Object.entries(spec).filter(([name, value]) =>
    root.keeps_preparation
      ? ["algorithm", "dataset", "scores", "seed", ...root.own_fields].includes(name)
      : (value != null || name === "transform") &&
        !isDefault(name, value) &&
        !(name === "columns" && usesFeatures),
  );
  return JSON.parse(
    JSON.stringify(Object.fromEntries(kept), (name, value) =>
      name === "transform" ? value : (value ?? undefined),
    ),
  );
}

/** Under these metrics the default columns include text. */
export const isMixed = (metric) => metric === "gower" || metric === "minkovdm";
