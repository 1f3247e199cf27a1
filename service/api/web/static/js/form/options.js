// One option of an algorithm, generated from its schema as `{element, input, read}`.

import { fill, h } from "../core/dom.js";
import { choiceName, fieldName } from "../core/wording.js";
import { prose } from "../widgets/feedback.js";
import { field, select } from "../widgets/inputs.js";
import { isSweepable, variants } from "./schema.js";
import * as values from "./values.js";

// Objects that take one of these fields, which their schemas say only in words.
const ALTERNATIVES = { cut: ["k", "height", "inconsistency"], init: ["rows", "centers"] };
const ONLY_WITH = { depth: "inconsistency" };
const SYNONYMS = ["manhattan", "chebyshev"];
const RECORDS = { job: "jobs", centers_of: "jobs", against: "datasets" };
const FORM_NAMES = { array: "A list", object: "By name", number: "A number", integer: "A number" };

/** `context` has the algorithm's schema as `root`, and the `dataset`. */
export function option(name, schema, value, context, isRequired = false) {
  const forms = variants(schema, context.root);
  let control;
  if (isSweepable(schema, context.root)) control = values.countsInput(value);
  else if (forms.length > 1 || forms[0].enum || forms[0].properties)
    control = choice(name, schema, value, context);
  else control = single(name, forms[0], value, context, schema.default);

  const { input, read, details, hint = schema.description } = control;
  input.required = isRequired;
  const element = field(fieldName(name), input, hint && prose(hint));
  if (details) element.append(details);
  return { element, input, read };
}

function single(name, form, value, { root, dataset }, fallback) {
  if (form.type === "boolean") return values.checkbox(value ?? fallback);
  if (form.type === "integer" || form.type === "number") return values.numberInput(form, value, fallback);
  if (name in RECORDS) return values.recordInput(RECORDS[name], value);
  if (name.endsWith("_column")) return values.columnInput(dataset, value);
  if (form.items?.enum) return values.severalOf(form.items.enum, value);
  if (name === "rows" || name === "order") {
    const takesNames = variants(form.items, root).some(({ type }) => type === "string");
    const hasNames = dataset.kind === "distances" || dataset.columns.some(({ role }) => role === "name");
    return values.rowsInput(value, takesNames && hasNames);
  }
  return values.jsonInput(form, value);
}

/** A menu of the fixed values and the forms that the option may take, with the chosen form's inputs below it. */
function choice(name, schema, value, context) {
  const entries = variants(schema, context.root).flatMap((form) => entriesFor(name, form, context));
  const fallback = name === "missing" ? null : schema.default; // Stating `drop` allows more than its default.
  if (fallback === null && !entries.some(({ key }) => key === "none")) {
    entries.unshift({ key: "", label: name === "cut" ? "No cut" : "Default", fits: () => false });
  }
  const first = entries.find((entry) => entry.fits(value ?? fallback)) ?? entries[0];
  const input = select(
    entries.map(({ key, label }) => [key, label]),
    first.key,
    { onchange: () => open() },
  );
  const details = h("div.nested");
  let inner;

  function open(start) {
    inner = entries[input.selectedIndex].build?.(start);
    fill(details, inner?.element);
  }
  open(value);
  return { input, details, read: () => (inner ? inner.read() : input.value || undefined) };
}

function entriesFor(name, form, context) {
  if (form.enum) {
    const listed = form.enum.filter((key) => !SYNONYMS.includes(key));
    return listed.map((key) => ({ key, label: choiceName(key), fits: (value) => value === key }));
  }
  if (!form.properties) {
    const fits = (value) => value != null && (Array.isArray(value) ? "array" : typeof value) === form.type;
    const build = (value) => option(name, form, value, context, true);
    return [{ key: form.type, label: FORM_NAMES[form.type], fits, build }];
  }
  const alternatives =
    ALTERNATIVES[name]?.filter((key) => key in form.properties) ?? form.required.slice(0, 1);
  return alternatives.map((key) => {
    const belongs = (other) =>
      other === key || (!alternatives.includes(other) && (ONLY_WITH[other] ?? key) === key);
    const label = { init: `Given ${fieldName(key).toLowerCase()}`, rows: "One cluster of a job" }[name];
    return {
      key,
      label: label ?? (key === "k" ? "Number of clusters" : fieldName(key)),
      fits: (value) => value?.[key] != null,
      build: (value) => group(form, Object.keys(form.properties).filter(belongs), key, value, context),
    };
  });
}

function group(form, names, leading, value, context) {
  const isRequired = (name) => name === leading || form.required?.includes(name);
  const parts = names.map((name) =>
    option(name, form.properties[name], value?.[name] ?? undefined, context, isRequired(name)),
  );
  return {
    element: parts.map(({ element }) => element),
    read: () => Object.fromEntries(names.map((name, at) => [name, parts[at].read()])),
  };
}
