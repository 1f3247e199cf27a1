// The inputs for single values. Each is `{input, read, hint}`, and `read()` is undefined if it was left empty.

import { algorithmTitle } from "../core/algorithms.js";
import { get, path } from "../core/api.js";
import { h } from "../core/dom.js";
import { counted, moment } from "../core/format.js";
import { choiceName } from "../core/wording.js";
import { announce } from "../widgets/feedback.js";
import { select } from "../widgets/inputs.js";

const RANGE = /^(\d+)\s*(?:-|–|\.\.|to)\s*(\d+)$/;
const LONGEST_RANGE = 1000;
const MOST_CHOICES = 500;

export function numberInput(schema, value, fallback) {
  const limits = { min: schema.minimum ?? schema.exclusiveMinimum, max: schema.maximum };
  const step = schema.type === "integer" ? 1 : "any";
  const input = h("input", { type: "number", step, value, placeholder: fallback ?? "Automatic", ...limits });
  return { input, read: () => (input.value === "" ? undefined : input.valueAsNumber) };
}

export function checkbox(value) {
  const input = h("input", { type: "checkbox", checked: value });
  return { input, read: () => input.checked };
}

export function severalOf(names, value = []) {
  const options = names.map((name) =>
    h("option", { value: name, selected: value.includes(name) }, choiceName(name)),
  );
  const input = h("select", { multiple: true }, options);
  return { input, read: () => nonEmpty(Array.from(input.selectedOptions, (option) => option.value)) };
}

/** `3`, `2-8` or `2, 4, 8`. */
export function countsInput(value) {
  const isRange = value?.length > 2 && value.every((each, at) => each === value[0] + at);
  const shown = isRange ? `${value[0]}-${value.at(-1)}` : [value].flat().join(", ");
  function parse(text) {
    const counts = text.split(",").flatMap((part) => {
      const [, first = part, last = part] = part.trim().match(RANGE) ?? [];
      const length = last - first + 1;
      if (!(first >= 1 && Number.isInteger(+first) && length >= 1 && length <= LONGEST_RANGE))
        throw new RangeError();
      return Array.from({ length }, (_, at) => +first + at);
    });
    return counts.length > 1 ? counts : counts[0];
  }
  const input = h("input", { type: "text", value: shown });
  const hint = "The number of clusters. Give a range, such as 2-8, to try each and keep the best.";
  return {
    ...parsed(input, parse, "Give a number such as 3, a range such as 2-8, or a list such as 2, 4, 8."),
    hint,
  };
}

/** Rows, one to a line. Where rows have names, which may be digits too, a number is marked by `#`. */
export function rowsInput(value = [], hasNames) {
  const numbered = hasNames ? /^#(\d+)$/ : /^#?(\d+)$/;
  const text = value.map((row) => (hasNames && typeof row === "number" ? `#${row}` : row)).join("\n");
  const input = h("textarea", { rows: 3 }, text);
  const lines = () =>
    input.value
      .split(hasNames ? "\n" : /[\s,]+/)
      .map((line) => line.trim())
      .filter(Boolean);
  return {
    input,
    read: () =>
      nonEmpty(lines().map((line) => (numbered.test(line) ? Number(line.match(numbered)[1]) : line))),
    hint: hasNames ? "One row's name to a line, or its number, such as #0." : "Row numbers, counting from 0.",
  };
}

export function columnInput({ columns }, value) {
  const likely = [
    ...columns.filter(({ role }) => role !== "feature"),
    ...columns.filter(({ role }) => role === "feature"),
  ];
  const names = new Set([value ?? [], likely.slice(0, MOST_CHOICES).map(({ name }) => name)].flat());
  const input = select([["", "None"], ...Array.from(names, (name) => [name, name])], value);
  return { input, read: () => input.value || undefined };
}

/** One of the user's `jobs` or `datasets`. The choices are fetched when the input first comes into view. */
export function recordInput(collection, value) {
  const input = select([["", "None"], ...(value ? [[value, value]] : [])], value);
  function describe({ name, spec, dataset_name, result }) {
    if (!spec) return name;
    const data = `${spec.transpose ? "the columns of " : ""}${dataset_name ?? "deleted data"}`;
    const found = result.n_clusters == null ? "" : `, ${counted(result.n_clusters, "cluster")}`;
    return `${algorithmTitle(spec.algorithm)} on ${data}${found}`;
  }
  const observer = new IntersectionObserver(async (entries) => {
    if (!entries.some((entry) => entry.isIntersecting)) return;
    observer.disconnect();
    const { items } = await get(path(collection), { brief: true, limit: MOST_CHOICES }).catch((error) => {
      announce(error.message);
      return { items: [] };
    });
    for (const item of items.filter(({ state = "succeeded" }) => state === "succeeded")) {
      const option =
        item.id === value ? input.options[1] : input.appendChild(h("option", { value: item.id }));
      option.text = `${describe(item)}, ${moment(item.created_at)}`;
    }
  });
  observer.observe(input);
  return { input, read: () => input.value || undefined };
}

/** For the rare value with no input of its own, such as a matrix. */
export function jsonInput(schema, value) {
  const placeholder =
    schema.type === "object" ? '{"name": 2}' : schema.items?.items ? "[[0, 1], [2, 3]]" : "[1, 2]";
  const input = h("textarea", { rows: 2, placeholder }, JSON.stringify(value));
  return parsed(input, JSON.parse, `Write it as JSON, such as ${placeholder}.`);
}

const nonEmpty = (list) => (list.length ? list : undefined);

/** Text that `parse` refuses makes the input invalid, so the browser stops the form and shows `advice`. */
function parsed(input, parse, advice) {
  function read() {
    input.setCustomValidity("");
    try {
      return input.value.trim() ? parse(input.value) : undefined;
    } catch {
      input.setCustomValidity(advice);
    }
  }
  input.addEventListener("input", read);
  return { input, read };
}
