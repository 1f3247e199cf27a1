import { path } from "../core/api.js";
import { h } from "../core/dom.js";
import { number } from "../core/format.js";
import { download } from "../widgets/download.js";
import { card, table } from "../widgets/layout.js";

const TABLE_FORMATS = { xlsx: "Excel", csv: "CSV", parquet: "Parquet" };
const ARRAY_FORMATS = { csv: "CSV", npy: "NumPy", mat: "MATLAB", json: "JSON" };
const SHEET = { rows: 1_048_575, columns: 16_383 };

const cellsIn = (shape) => shape.reduce((count, length) => count * length, 1);

export function downloads(job, hasRows) {
  const file = (...parts) => path("jobs", job.id, ...parts);
  const answers = job.arrays.labels ?? job.arrays.predictions;
  const fitsSheet =
    answers?.shape[0] <= SHEET.rows && (job.spec.transpose || !(job.spec.columns?.length > SHEET.columns));
  const tableCells = answers?.shape[0] * (job.spec.transpose ? 2 : (job.spec.columns?.length ?? 1) + 1);
  const formats = Object.entries(TABLE_FORMATS).filter(([extension]) => extension !== "xlsx" || fitsSheet);
  const line = (title, about, links) =>
    h("div.row.spread", h("div", h("strong", title), h("p.muted", about)), h("div.row", links));

  const arrays = Object.entries(job.arrays).map(([name, { shape }]) => [
    h("code", name),
    shape.map(number).join(" × "),
    h(
      "td.actions",
      Object.entries(ARRAY_FORMATS).map(([extension, label]) =>
        download(file("arrays", `${name}.${extension}`), label, name, cellsIn(shape)),
      ),
    ),
  ]);
  const tables = formats.map(([extension, label]) =>
    download(file(`table.${extension}`), label, "the table", tableCells),
  );
  return card(
    "Download",
    hasRows && answers && line("Your table", "Every row and column, with this job's answer added.", tables),
    hasRows &&
      job.arrays.linkage &&
      line(
        "The tree",
        "With the rows' names, for a tree viewer.",
        download(file("tree.newick"), "Newick", "the tree"),
      ),
    h(
      "details",
      { open: !hasRows || !answers },
      h("summary", "Arrays"),
      table("Arrays", ["Name", "Shape", h("th.actions", "Formats")], arrays),
    ),
  );
}
