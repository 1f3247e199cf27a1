// A window on a dataset's cells, which costs the same however large the dataset is.

import { get, path } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { problem } from "../widgets/feedback.js";
import { pager, table } from "../widgets/layout.js";

const ROWS = 6;
const COLUMNS = 20;

export function preview(dataset, signal) {
  const holder = h("div.preview");
  const view = { offset: 0, limit: ROWS, column_offset: 0, column_limit: COLUMNS };
  let latest;

  async function move(change) {
    const { offset } = Object.assign(view, change);
    const request = (latest = get(path("datasets", dataset.id, "rows"), view, signal));
    const content = await request.then((page) => cells(page, offset), problem);
    if (request === latest) fill(holder, content);
  }
  move({});
  return [
    holder,
    h(
      "div.row.spread",
      pager("Rows", dataset.n_rows, ROWS, (offset) => move({ offset })),
      pager("Columns", dataset.columns.length, COLUMNS, (column_offset) => move({ column_offset })),
    ),
  ];
}

function cells({ columns, rows }, offset) {
  const isNumeric = columns.map((_, at) => rows.some((row) => typeof row[at] === "number"));
  const aligned = (tag, at, content) => h(isNumeric[at] ? `${tag}.number` : tag, content);
  const text = (value) => (typeof value === "number" && value % 1 ? Number(value.toPrecision(7)) : value);
  return table(
    "The dataset's rows",
    ["Row", ...columns.map((name, at) => aligned("th", at, name))],
    rows.map((row, at) => [
      h("td.muted", offset + at),
      ...row.map((value, place) => aligned("td", place, text(value) ?? h("span.muted", "missing"))),
    ]),
  );
}
