// Choosing columns and correcting their types. Only one page of them is ever in the document.

import { fill, h } from "../core/dom.js";
import { number } from "../core/format.js";
import { choiceName } from "../core/wording.js";
import { empty } from "../widgets/feedback.js";
import { button, select } from "../widgets/inputs.js";
import { pager, table } from "../widgets/layout.js";

const PAGE = 12;

/** `typeNames` come from the schema, `start` may hold `columns` and `types`, and `sample` suggests levels. */
export function columnPicker(dataset, typeNames, start, sample, onChange) {
  const having = (wanted) => dataset.columns.filter(({ role }) => role === wanted).map(({ name }) => name);
  const features = having("feature");
  const chosen = new Set(start.columns ?? (features.length ? features : having("annotation")));
  let isStated = Boolean(start.columns);
  const types = new Map(Object.entries(start.types ?? {}));
  const typeOf = (column) => types.get(column.name) ?? column.type;
  // An earlier job's order is kept, as its centres, cofactors and weights go by position.
  const earlier = new Map(start.columns?.map((name, at) => [name, at]));
  const place = ({ name }) => earlier.get(name) ?? earlier.size;
  const ordered = dataset.columns.toSorted((a, b) => place(a) - place(b));
  const chosenColumns = () => ordered.filter(({ name }) => chosen.has(name));

  const [list, paging, tally] = [h("div"), h("div"), h("span.muted", { role: "status" })];
  const search = h("input", {
    type: "search",
    placeholder: "Find columns",
    "aria-label": "Find columns",
    oninput: filter,
  });
  let matches, offset;

  function filter() {
    const text = search.value.toLowerCase();
    matches = dataset.columns.filter(({ name }) => name.toLowerCase().includes(text));
    fill(paging, pager("Columns", matches.length, PAGE, draw));
    draw(0);
  }

  function draw(from) {
    offset = from;
    const rows = matches.slice(from, from + PAGE).map(row);
    const headings = ["Use", "Type"];
    fill(list, rows.length ? table("Columns", headings, rows) : empty("No column has that in its name"));
  }

  function choose(columns, isChosen) {
    for (const { name } of columns) chosen[isChosen ? "add" : "delete"](name);
    isStated = true;
    count();
    onChange();
  }

  const count = () => fill(tally, `${number(chosen.size)} of ${number(dataset.columns.length)} chosen`);

  function row(column) {
    const onchange = (event) => choose([column], event.target.checked);
    const box = h("input", { type: "checkbox", checked: chosen.has(column.name), onchange });
    const role = column.role === "name" && h("span.badge", "row names");
    const missing = column.missing > 0 && h("span.badge", `${number(column.missing)} missing`);
    return [h("label.pick", box, h("span", column.name, role, missing)), typeEditor(column)];
  }

  function typeEditor(column) {
    const type = typeOf(column);
    const choices = typeNames.map((name) => [name, choiceName(name)]);
    const kind = select(choices, type.ordinal ? "ordinal" : type, { "aria-label": `Type of ${column.name}` });
    const label = `Levels of ${column.name}, lowest first, one to a line`;
    const levels = h("textarea", { rows: 3, "aria-label": label }, type.ordinal?.join("\n"));
    const ordering = h("div", { hidden: !type.ordinal }, levels, h("small", "Lowest first, one to a line."));

    function onchange() {
      ordering.hidden = kind.value !== "ordinal";
      if (!ordering.hidden) levels.value ||= [...new Set(sample.get(column.name))].sort(inOrder).join("\n");
      const listed = levels.value.split("\n").filter(Boolean);
      const ordinal = column.type === "interval" ? listed.map(Number) : listed;
      types.set(column.name, ordering.hidden ? kind.value : { ordinal });
      onChange();
    }
    return h("div", { onchange }, kind, ordering);
  }

  function bulk(label, isChosen) {
    const apply = () => {
      choose(isChosen ? matches.filter(({ role }) => role !== "name") : matches, isChosen);
      draw(offset);
    };
    return button(label, apply, {
      class: "small",
      "aria-label": `Choose ${label.toLowerCase()} of the listed columns`,
    });
  }

  /** The chosen `names`, less those `reserved` for classes, and the `types` that differ from the dataset's. */
  function read(reserved) {
    const used = chosenColumns().filter(({ name }) => !reserved.includes(name));
    const retyped = used.filter((column) => typeOf(column) !== column.type);
    const isDefault = used.length === features.length && used.every(({ name }, at) => name === features[at]);
    return {
      names: used.map(({ name }) => name),
      isDefault,
      isStated,
      types: retyped.length
        ? Object.fromEntries(retyped.map((column) => [column.name, typeOf(column)]))
        : undefined,
    };
  }

  filter();
  const tools = h(
    "div.row",
    dataset.columns.length > PAGE && search,
    bulk("All", true),
    bulk("None", false),
    count(),
  );
  return {
    element: h("div.stack.columns", tools, list, paging),
    read,
    namesOfType: (type) =>
      chosenColumns()
        .filter((column) => typeOf(column) === type)
        .map(({ name }) => name),
  };
}

const inOrder = (a, b) =>
  typeof a === "number" ? a - b : String(a).localeCompare(b, "en", { numeric: true });
